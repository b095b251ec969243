"""Deferred import of vendor packages."""

import importlib
from typing import Any

from ..common.errors import DeviceError
from ..common.shell_commands import format_pip_command


def import_vendor_module(module: str, package: str) -> Any:
    """Import `module`, or raise `DeviceError` with the command that installs the distribution `package`."""
    try:
        return importlib.import_module(module)
    except (ImportError, OSError) as error:
        command = format_pip_command("install", package)
        raise DeviceError(f"This device needs the {package} package ({error}). Run: {command}") from None
