"""Identification of the files that are dropped on the window."""

import re
from enum import Enum, auto
from pathlib import Path

from PySide6.QtCore import QMimeData

from ..runs.catalog import is_run_directory

# Rigs and plans are both TOML; only a rig has a display table.
_DISPLAY_TABLE = re.compile(rb"(?m)^\s*(\[display\]|display\s*[.=])")


class FileKind(Enum):
    """The kinds of path that the window can open."""

    RUN = auto()
    MODEL = auto()
    RIG = auto()
    PLAN = auto()
    DATA = auto()


def get_dropped_paths(mime_data: QMimeData) -> list[Path]:
    """Return the local paths in the data of a drag or drop event."""
    return [Path(url.toLocalFile()) for url in mime_data.urls() if url.isLocalFile()]


def identify_file(path: Path) -> FileKind:
    """Return the kind of `path`. Anything unrecognized is data to import."""
    if is_run_directory(path):
        return FileKind.RUN
    match path.suffix.lower():
        case ".safetensors":
            return FileKind.MODEL
        case ".toml":
            return FileKind.RIG if _DISPLAY_TABLE.search(path.read_bytes()) else FileKind.PLAN
        case _:
            return FileKind.DATA
