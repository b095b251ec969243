"""A searchable list of the runs below a directory."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

from ...acquisition.storage import schema
from ...acquisition.storage.run_info import RunInfo, read_run_info
from ...common.errors import SolopixError
from ...common.images import format_shape

logger = logging.getLogger(__name__)

# A queue stores its runs in a subdirectory, and users group theirs by day or by project.
_MAX_DEPTH = 3


@dataclass(frozen=True)
class CatalogEntry:
    """One run directory in a `RunCatalog`."""

    directory: Path
    name: str
    info: RunInfo | None
    error: str = ""
    """Why the run cannot be read, if `info` is None."""

    @cached_property
    def created(self) -> datetime:
        """The creation time in the local time zone; the current time if the run cannot be read."""
        timestamp = datetime.fromisoformat(self.info.created) if self.info else datetime.now()
        return timestamp.astimezone()

    @cached_property
    def description_lines(self) -> tuple[str, str, str]:
        """Three lines: specimen and name, size and patterns, status and time."""
        if (info := self.info) is None:
            return self.name, "Cannot be read", self.error
        frames = f", {info.frame_count} frames" if info.frame_count > 1 else ""
        labels = []
        if info.status != "completed":
            labels.append(info.status)
        if info.has_problems:
            labels.append("WITH PROBLEMS")
        if info.simulated:
            labels.append("simulated")
        return (
            ", ".join(filter(None, [info.specimen, self.name])),
            f"{info.bucket_count} buckets{frames}, {info.plan.patterns} {format_shape(info.plan.shape)}",
            ", ".join([*labels, f"{self.created:%Y-%m-%d %H:%M}"]),
        )

    @cached_property
    def _search_text(self) -> str:
        details = (self.info.notes, self.info.source) if self.info else ()
        return " ".join([*self.description_lines, *details]).casefold()

    def matches_terms(self, search_terms: list[str]) -> bool:
        """Return whether the description, notes and source contain all the case-folded `search_terms`."""
        return all(term in self._search_text for term in search_terms)


class RunCatalog:
    """A cache of `CatalogEntry` values. A run is read again only if it has changed or was running."""

    def __init__(self) -> None:
        self._cache: dict[Path, tuple[object, CatalogEntry]] = {}

    def scan_directory(self, root: Path) -> list[CatalogEntry]:
        """Return the runs below `root`, newest first. An unreadable run is included, with its error."""
        cache = {}
        for directory in _find_run_directories(root, _MAX_DEPTH):
            signature = _read_change_signature(directory)
            cached_signature, entry = self._cache.get(directory, (None, None))
            is_current = (
                cached_signature == signature and entry and entry.info and entry.info.status != "running"
            )
            cache[directory] = (signature, entry if is_current else _read_entry(directory, root))
        self._cache = cache
        entries = (entry for _, entry in cache.values())
        return sorted(entries, key=lambda entry: (entry.created, entry.name), reverse=True)


def is_run_directory(directory: Path) -> bool:
    """Return whether `directory` contains a run header."""
    return (directory / schema.HEADER).is_file()


def _find_run_directories(root: Path, max_depth: int) -> Iterator[Path]:
    with suppress(OSError):
        for path in root.iterdir():
            if path.name.startswith("."):
                continue
            if is_run_directory(path):
                yield path
            elif max_depth > 1 and path.is_dir():
                yield from _find_run_directories(path, max_depth - 1)


def _read_change_signature(directory: Path) -> object:
    """Return a value that changes with the run. Appending to a file leaves its directory's mtime as it is."""
    try:
        paths = (directory / name for name in (schema.EVENTS, schema.NOTES))
        return directory.stat().st_mtime_ns, [path.stat().st_size for path in paths if path.exists()]
    except OSError:
        return object()


def _read_entry(directory: Path, root: Path) -> CatalogEntry:
    name = " in ".join(reversed(directory.relative_to(root).parts))
    try:
        return CatalogEntry(directory, name, read_run_info(directory))
    except (SolopixError, OSError) as error:
        logger.debug("Cannot read the run %s", directory, exc_info=True)
        return CatalogEntry(directory, name, None, str(error))
