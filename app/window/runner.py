"""The window's current operation: connecting, acquiring, replaying or loading a run."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from PySide6.QtCore import QObject, Signal

from ...acquisition.plan import Plan
from ...acquisition.storage import schema
from ...common.errors import SolopixError
from ..imaging.live_messages import LiveSource
from ..measurement.session import Session
from ..measurement.sweep import QueueEntry
from ..rigs.config import Rig
from ..rigs.persistent_connection import PersistentConnection
from ..runs.cursor import RunCursor
from ..runs.run import Run
from .background_task import BackgroundTask, Job, ResultHandler, describe_error

# Workflows are imported on the worker thread, at first use, to keep start-up fast.
if TYPE_CHECKING:
    from ..measurement.queue import RunQueue

_TAIL_SAMPLE_COUNT = 2**17


@dataclass(frozen=True, eq=False)
class LoadedRun:
    """A stored run, with the data that the viewer needs.

    Attributes
    ----------
    cursor : RunCursor
        Reads the buckets at any frame and bucket count.
    source : LiveSource
        Describes the patterns to the panes.
    scene : ndarray or None
        The ground truth of a simulated run.
    tail_counts : ndarray or None
        The last raw samples, of shape (samples, channels), if they were stored.
    """

    cursor: RunCursor
    source: LiveSource
    scene: np.ndarray | None
    tail_counts: np.ndarray | None

    @property
    def run(self) -> Run:
        """The stored run."""
        return self.cursor.run

    @classmethod
    def load(cls, run_directory: str | Path) -> Self:
        """Read the run in `run_directory`."""
        run = Run(run_directory)
        source = LiveSource.from_header(run.header, run.load_array(schema.PATTERNS))
        return cls(RunCursor(run), source, run.load_array(schema.SCENE), _read_tail_counts(run))


def _read_tail_counts(run: Run) -> np.ndarray | None:
    """Return the samples up to the end of the last block; later samples record only the dark level."""
    segment = run.segments[-1]
    record = next((record for record in reversed(segment.records) if record.has_readings), None)
    if not (run.sample_count and record and record.start and record.period):
        return None
    slot_count = len(record.block.get_slots(run.grouping.steps))
    stop_index = segment.first_sample + int(record.start + record.period * slot_count)
    # Reconstruction does not need the samples, so corrupt ones must not prevent loading.
    with suppress(SolopixError):
        counts = run.counts(max(0, stop_index - _TAIL_SAMPLE_COUNT), stop_index)
        if len(counts):
            return counts
    return None


class Runner(QObject):
    """Runs one operation at a time off the GUI thread. The window calls `poll_acquisition` periodically."""

    status_changed = Signal(str)
    failed = Signal(str)
    message_logged = Signal(str)
    session_started = Signal(object)
    """Emitted with the `Session`."""
    run_loaded = Signal(object)
    """Emitted with the `LoadedRun`."""
    queue_entry_finished = Signal(object)
    """Emitted with the entry's outcome."""
    queue_finished = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.connection = PersistentConnection()
        self.session: Session | None = None
        self.queue: RunQueue | None = None
        self.loaded_run: LoadedRun | None = None
        self._task = BackgroundTask()
        self._reported_outcome_count = 0
        self._stop_requested = False
        self._queue_warning = ""
        self._acquisition: Session | RunQueue | None = None
        self._replay_directory: tempfile.TemporaryDirectory[str] | None = None
        self._task.failed.connect(self._report_failure)

    @property
    def idle(self) -> bool:
        """Whether no operation is in progress."""
        return not (self.session or self.queue or self._task.running)

    @property
    def acquiring(self) -> bool:
        """Whether new data is being acquired, which excludes a replay."""
        return bool(self.queue or (self.session and not self.session.header.replay_of))

    def start_run(self, plan: Plan, rig: Rig) -> None:
        """Connect to `rig` and start acquiring `plan`."""

        def create_session() -> Session:
            from ..measurement.acquire import start

            devices = self.connection.connect(rig)
            self._task.check_cancelled()
            return start(plan, devices)

        self._start_acquisition("Connecting…", create_session)

    def start_queue(self, entries: Sequence[QueueEntry]) -> None:
        """Validate all `entries`, then acquire them in order."""

        def create_queue() -> RunQueue:
            from ..measurement.estimate import format_duration
            from ..measurement.queue import RunQueue, validate_entries

            duration_s = validate_entries(entries, self.connection, self._task.check_cancelled)
            self.message_logged.emit(
                f"Starting a queue of {len(entries)} run(s). "
                f"Estimated duration: {format_duration(duration_s)}."
            )
            return RunQueue(entries, self.connection)

        self._start_acquisition("Validating the queue…", create_queue)

    def resume_run(self, run: Run) -> None:
        """Acquire the missing buckets of `run`, on the rig stored with it."""

        def create_session() -> Session:
            from ..measurement.resume import start_resume

            self.connection.disconnect()
            return start_resume(run)

        self._start_acquisition("Measuring a reference…", create_session)

    def replay_run(self, run: Run, speed: float) -> None:
        """Replay `run` at `speed` times real time, and compare the result with the original."""
        # A replay holds no new data, so it is written to a temporary directory.
        self._replay_directory = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        output_directory = Path(self._replay_directory.name) / "replay"

        def create_session() -> Session:
            from ..measurement.replay import start_replay

            return start_replay(run, output_directory, speed=speed, keep_samples=False)

        self._start_acquisition("Opening…", create_session)

    def load_run(self, run_directory: str | Path) -> None:
        """Load a stored run, then emit `run_loaded`."""
        self.start_job("Opening…", partial(LoadedRun.load, run_directory), self._set_loaded_run)

    def start_job(self, status: str, job: Job, on_result: ResultHandler) -> None:
        """Show `status` and run `job` in the background. The runner is not idle until it ends."""
        self._stop_requested = False
        self._queue_warning = ""
        self.status_changed.emit(status)
        self._task.start(job, on_result)

    def stop(self) -> None:
        """Request that the current operation stop, without waiting for it."""
        self._stop_requested = True
        self._task.cancel()
        if self._acquisition:
            self._acquisition.stop()

    def poll_acquisition(self) -> None:
        """Emit the queue's new outcomes, and finalize a session that has ended."""
        if self.queue:
            self._poll_queue(self.queue)
        session = self.session
        if session and not self.queue and not session.running:
            self.session = None
            self._task.start(
                partial(self._load_session_result, session),
                lambda result: self._report_session_result(session, *result),
            )

    def shut_down(self) -> None:
        """Stop the acquisition and release the devices. The run's event log records any failure."""
        self._task.shut_down()
        if self._acquisition:
            self._acquisition.stop()
            with suppress(SolopixError, OSError):
                self._acquisition.wait()
        self.session = None
        self.queue = None
        self._acquisition = None
        self._delete_replay_directory()
        with suppress(SolopixError):
            self.connection.disconnect()

    def _poll_queue(self, queue: RunQueue) -> None:
        # Read before the outcomes, so that none is missed if the queue ends in between.
        was_running = queue.running
        for outcome in queue.outcomes[self._reported_outcome_count :]:
            self._reported_outcome_count += 1
            self.queue_entry_finished.emit(outcome)
        if queue.session and queue.session is not self.session:
            self._track_acquisition(queue.session)
        if was_running:
            return
        self.queue = None
        self.queue_finished.emit()
        if failures := [
            entry for entry in queue.outcomes if entry.status_text not in ("completed", "stopped")
        ]:
            self._queue_warning = (
                f"{len(failures)} of the queue's runs failed or had problems. See the Queue tab."
            )
        if self.session is None:
            self._report_failure(str(queue.outcomes[-1]) if queue.outcomes else "The queue was stopped.")

    def _start_acquisition(self, status: str, create_acquisition: Callable[[], Session | RunQueue]) -> None:
        def create_and_register() -> Session | RunQueue:
            try:
                # Set on the worker thread, so that `shut_down` can stop it before it is delivered.
                self._acquisition = create_acquisition()
            except Exception:
                self.connection.disconnect()
                raise
            return self._acquisition

        self.start_job(status, create_and_register, self._track_acquisition)

    def _track_acquisition(self, acquisition: Session | RunQueue) -> None:
        if self._stop_requested:
            acquisition.stop()
        if isinstance(acquisition, Session):
            self.session = acquisition
            if not acquisition.header.replay_of:
                self.loaded_run = None
            self.session_started.emit(acquisition)
        else:
            self.queue = acquisition
            self._reported_outcome_count = 0

    def _load_session_result(self, session: Session) -> tuple[LoadedRun, str]:
        """Return the run to display and, for a replay, its comparison with the original."""
        if session.error:
            self.connection.disconnect()
            if not session.folder.exists():
                raise session.error
        if not (session.header.replay_of and self.loaded_run):
            return LoadedRun.load(session.folder), ""
        from ..measurement.replay import compare_replay

        return self.loaded_run, compare_replay(self.loaded_run.run, Run(session.folder))

    def _report_session_result(self, session: Session, loaded_run: LoadedRun, comparison: str) -> None:
        self._delete_replay_directory()
        self._set_loaded_run(loaded_run)
        self.message_logged.emit(comparison)
        messages = []
        # A cause that is stored with the run is already among its warnings.
        if session.error and (message := describe_error(session.error)) != loaded_run.run.cause:
            messages.append(message)
        if self._queue_warning:
            messages.append(self._queue_warning)
        if messages:
            self.failed.emit("\n".join(messages))

    def _set_loaded_run(self, loaded_run: LoadedRun) -> None:
        self.loaded_run = loaded_run
        self.run_loaded.emit(loaded_run)

    def _report_failure(self, message: str) -> None:
        self._delete_replay_directory()
        self.queue_finished.emit()
        self.status_changed.emit("Not completed.")
        self.failed.emit(message)

    def _delete_replay_directory(self) -> None:
        if self._replay_directory:
            self._replay_directory.cleanup()
        self._replay_directory = None
