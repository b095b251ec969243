"""Commands for error messages, which work as printed in the environment that is running."""

import importlib.util
import re
import shlex
import shutil
import sys
from pathlib import PureWindowsPath
from typing import Literal


def quote_executable(path: str) -> str:
    """Quote the absolute `path` for sh or, on Windows, for both cmd and PowerShell."""
    if sys.platform != "win32":
        return shlex.quote(path)
    if re.fullmatch(r"[\w.:\\-]+", path):
        return path
    # PowerShell reads a line that starts with a quote as a string, and cmd rejects its `&` operator.
    anchor = PureWindowsPath(path).anchor
    return f'{anchor}"{path[len(anchor) :]}"'


def format_module_command(module: str, *arguments: str) -> str:
    """Return the command that runs `module` with the running interpreter."""
    return " ".join([quote_executable(sys.executable), "-m", module, *arguments])


def format_pip_command(action: Literal["install", "uninstall"], *arguments: str) -> str:
    """Return the command that installs or uninstalls packages in the running environment."""
    pip_command = format_module_command("pip", action, *arguments)
    if importlib.util.find_spec("pip"):
        return pip_command
    # An environment that uv created has no pip.
    if shutil.which("uv"):
        return " ".join(["uv pip", action, *arguments, "--python", quote_executable(sys.executable)])
    return f"{format_module_command('ensurepip')} and then: {pip_command}"
