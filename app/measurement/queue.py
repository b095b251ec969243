"""Measure several plans in sequence, unattended."""

import logging
import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...acquisition.blocks import describe_repeats
from ...common.directories import make_timestamped_path
from ...common.errors import SolopixError, UsageError
from ...common.filesystem import check_path_unused
from ...patterns.build import build_patterns
from ..rigs.persistent_connection import PersistentConnection
from .acquire import start
from .estimate import estimate_run
from .session import Session
from .sweep import QueueEntry

_logger = logging.getLogger(__name__)
_MAX_NAME_LENGTH = 60
_POLL_INTERVAL_S = 0.1


@dataclass(frozen=True)
class QueueResult:
    """The result of one queue entry."""

    entry: QueueEntry
    folder: Path | None
    """The run's directory, or None if the run could not start."""
    status: str
    """completed, stopped or failed."""
    problems: tuple[str, ...] = ()
    """The run's warnings, or the error that ended it."""
    fault_names: tuple[str, ...] = ()
    """The names of the faults among `problems`."""
    repeats: tuple[str, ...] = ()
    """The reasons why blocks were repeated. These are not problems."""

    @property
    def status_text(self) -> str:
        """The status, with a marker if a completed run has problems."""
        return "completed WITH PROBLEMS" if self.problems and self.status == "completed" else self.status

    def __str__(self) -> str:
        name = self.folder or self.entry.label or "A plan"
        return " ".join([f"{name}: {self.status_text}.", *self.problems, *self.repeats])


def validate_entries(
    entries: Sequence[QueueEntry],
    connection: PersistentConnection,
    check_cancelled: Callable[[], None] = lambda: None,
) -> float:
    """Connect the first entry's rig, and raise `SolopixError` for any entry that is known to be invalid.

    Returns
    -------
    float
        The estimated total duration in seconds, omitting entries whose real rig is not the connected one.
    """
    if entries:
        connection.connect(entries[0].rig)
    duration_s = 0.0
    for number, entry in enumerate(entries, 1):
        check_cancelled()
        try:
            if not entry.plan.frames:
                raise UsageError("`frames` is 0, so the run would never end. Give a number of frames.")
            entry.rig.check_calibration()
            patterns = build_patterns(entry.plan)
            if devices := connection.get_cached_devices(entry.rig):
                duration_s += estimate_run(entry.plan, patterns, devices).duration_s
        except SolopixError as error:
            name = f"Run {number} ({entry.label})" if entry.label else f"Run {number}"
            raise type(error)(f"{name}: {error}") from None
    return duration_s


class RunQueue:
    """A queue of runs, started on construction. A failed run is recorded, and the next one starts.

    Parameters
    ----------
    entries
        The runs to measure.
    connection
        Connects each entry's rig.
    out
        A new directory for the numbered runs; by default one in the runs directory.
    """

    def __init__(
        self, entries: Sequence[QueueEntry], connection: PersistentConnection, out: str | Path | None = None
    ) -> None:
        self.folder = make_timestamped_path("queue") if out is None else Path(out)
        check_path_unused(self.folder)
        self.entries = tuple(entries)
        self.outcomes: list[QueueResult] = []
        self.session: Session | None = None
        """The session of the latest run."""
        self._connection = connection
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._measure_entries, name="queue")
        self._thread.start()

    @property
    def running(self) -> bool:
        """Whether the queue has not yet ended."""
        return self._thread.is_alive()

    def stop(self) -> None:
        """Stop the current run, keeping its data, and skip the remaining entries."""
        self._stop_event.set()
        if session := self.session:
            session.stop()

    def wait(self, on_progress: Callable[[RunQueue], None] = lambda queue: None) -> list[QueueResult]:
        """Wait for the queue to end, calling `on_progress` about ten times a second. Return the results."""
        try:
            while self.running:
                on_progress(self)
                self._thread.join(_POLL_INTERVAL_S)
        finally:
            # Ctrl+C must not leave the display running.
            self.stop()
            self._thread.join()
            on_progress(self)
        return self.outcomes

    def _measure_entries(self) -> None:
        for number, entry in enumerate(self.entries, 1):
            if self._stop_event.is_set():
                return
            name = re.sub(r"[^\w.=-]+", "_", entry.label)[:_MAX_NAME_LENGTH]
            directory = self.folder / f"{number:03}-{name}".rstrip("-._")
            self.outcomes.append(self._measure_entry(entry, directory))

    def _measure_entry(self, entry: QueueEntry, directory: Path) -> QueueResult:
        try:
            self.session = start(entry.plan, self._connection.connect(entry.rig), directory)
            if self._stop_event.is_set():
                self.session.stop()
            run = self.session.wait()
        except (SolopixError, OSError, MemoryError) as error:
            _logger.info("Queue entry failed: %s", directory, exc_info=True)
            # Reconnect for the next entry: an unplugged device may be available again.
            self._connection.disconnect()
            return QueueResult(
                entry, directory if directory.exists() else None, "failed", (str(error) or repr(error),)
            )
        fault_names = tuple(fault.name for fault in run.faults)
        repeats = tuple(describe_repeats(run.records))
        return QueueResult(entry, directory, run.status, tuple(run.warnings), fault_names, repeats)


def run_queue(
    entries: Sequence[QueueEntry],
    out: str | Path | None = None,
    *,
    fast: bool = False,
    on_progress: Callable[[RunQueue], None] = lambda queue: None,
) -> list[QueueResult]:
    """Validate all entries, then measure them in order, and return their results.

    Parameters
    ----------
    entries
        The runs to measure, as returned by `sweep`.
    out
        A new directory for the numbered runs; by default one in the runs directory.
    fast
        Run a simulated rig's clock as fast as possible.
    on_progress
        Called with the queue about ten times a second.
    """
    connection = PersistentConnection(fast)
    try:
        validate_entries(entries, connection)
        return RunQueue(entries, connection, out).wait(on_progress)
    finally:
        connection.disconnect()
