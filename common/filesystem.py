"""Atomic creation of files and directories."""

import os
import shutil
import sys
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from .errors import SolopixError

_RETRY_DELAYS_S = (0.02, 0.05, 0.1, 0.3, 0.5, 1.0) if sys.platform == "win32" else ()


def check_path_unused(path: Path) -> None:
    """Raise `SolopixError` if `path` exists."""
    if path.exists():
        raise SolopixError(f"{path} already exists, and nothing is overwritten. Choose another name.")


def create_directory_atomically(path: Path, files: Mapping[str, bytes]) -> None:
    """Create a directory together with its initial files.

    If two processes try to create the same directory at once, exactly one succeeds.

    Parameters
    ----------
    path
        The directory to create.
    files
        Contents by file name.

    Raises
    ------
    SolopixError
        If `path` exists.
    """
    check_path_unused(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    # Windows cannot rename a directory that OneDrive or a virus scanner has open, so create it in place.
    staging_path = path if sys.platform == "win32" else _make_temporary_path(path)
    with ExitStack() as on_failure:
        try:
            staging_path.mkdir()
            on_failure.callback(shutil.rmtree, staging_path, ignore_errors=True)
            for name, data in files.items():
                (staging_path / name).write_bytes(data)
            if staging_path != path:
                staging_path.rename(path)
        except OSError:
            on_failure.close()
            check_path_unused(path)
            raise
        on_failure.pop_all()


def _make_temporary_path(path: Path) -> Path:
    return path.with_name(f".{uuid.uuid4().hex[:12]}.partial")


def retry_on_permission_error(operation: Callable[[], object]) -> None:
    """Call `operation`, retrying on Windows for about two seconds if it raises `PermissionError`.

    Windows cannot rename or remove a file that a virus scanner or an indexer has open.
    """
    for delay_s in _RETRY_DELAYS_S:
        try:
            operation()
            return
        except PermissionError:
            time.sleep(delay_s)
    operation()


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary binary file that replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = _make_temporary_path(path)
    try:
        with temporary_path.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        # Rename after closing: Windows cannot rename an open file.
        retry_on_permission_error(lambda: temporary_path.replace(path))
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary_path)):
            # Report the destination path instead of the temporary one.
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        with suppress(OSError):
            temporary_path.unlink()
