"""A run in progress on a background thread."""

import atexit
import logging
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from ...acquisition.live import Progress
from ...acquisition.recorder import Recorder
from ...acquisition.storage import schema
from ...drivers.clock import Clock
from ...drivers.sleep_inhibitor import inhibit_sleep
from ..runs.run import Run

ProgressCallback = Callable[[Progress], None]

_logger = logging.getLogger(__name__)
_POLL_INTERVAL_S = 0.1
# After this timeout a device is assumed to have hung, and Ctrl+C stops waiting for it.
_STOP_TIMEOUT_S = 3.0
_active_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


class Session:
    """A run in progress. It starts on construction and is stopped at exit. All methods are thread-safe.

    Parameters
    ----------
    measure
        Performs the run, on the session's thread.
    recorder
        The recorder into which `measure` writes.
    clock
        The rig's clock.
    arrays
        The arrays stored with the run, by name.
    exit_stack
        Closed when the run ends.

    Attributes
    ----------
    folder : pathlib.Path
        The run's directory.
    live : LiveData
        The latest buckets, samples and progress.
    error : Exception or None
        The exception that ended the run, if it failed.
    """

    def __init__(
        self,
        measure: Callable[[], None],
        recorder: Recorder,
        clock: Clock,
        arrays: Mapping[str, np.ndarray | None],
        exit_stack: ExitStack,
    ) -> None:
        self.folder: Path = recorder.writer.directory
        self.header = recorder.writer.header
        self.live = recorder.live
        self.clock = clock
        self.pattern_stack = arrays.get(schema.PATTERNS)
        self.scene = arrays.get(schema.SCENE)
        self.error: Exception | None = None
        self._controls = recorder.controls
        self._ended = threading.Event()
        # A non-daemon thread would keep a continuous run going after its script has crashed.
        threading.Thread(
            target=self._run_measurement, args=(measure, recorder, exit_stack), name="engine", daemon=True
        ).start()
        _active_sessions.add(self)

    @property
    def progress(self) -> Progress:
        """The latest progress."""
        return self.live.progress

    @property
    def running(self) -> bool:
        """Whether the run has not yet ended. A paused run is still running."""
        return not self._ended.is_set()

    @property
    def paused(self) -> bool:
        """Whether a pause has been requested."""
        return self._controls.pause_event.is_set()

    def pause(self) -> None:
        """Pause after the blocks that are already queued on the display."""
        self._controls.pause_event.set()

    def resume(self) -> None:
        """Continue a paused run."""
        self._controls.pause_event.clear()

    def stop(self) -> None:
        """Request a stop, and return immediately. The data measured so far is kept."""
        self._controls.stop_event.set()

    def close(self) -> None:
        """Stop, and wait until the run is saved and its devices are idle.

        Ctrl+C is ignored for the first few seconds.
        """
        self.stop()
        deadline_s = time.monotonic() + _STOP_TIMEOUT_S
        while self.running:
            try:
                self._ended.wait(_POLL_INTERVAL_S)
            except KeyboardInterrupt:
                if time.monotonic() > deadline_s:
                    raise

    def join(self, on_progress: ProgressCallback | None = None) -> None:
        """Wait as `wait` does, without opening the finished run."""
        try:
            while not self._ended.wait(_POLL_INTERVAL_S):
                if on_progress:
                    on_progress(self.progress)
        finally:
            # Ctrl+C must not leave the display running.
            self.close()
        if on_progress:
            on_progress(self.progress)
        if self.error:
            raise self.error

    def wait(self, on_progress: ProgressCallback | None = None) -> Run:
        """Wait until the run has ended, and return it.

        If the run failed, its exception is raised; the data measured until then remains in `folder`.

        Parameters
        ----------
        on_progress
            Called about ten times a second, and once at the end. An exception from it stops the run.
        """
        self.join(on_progress)
        return Run(self.folder)

    def _run_measurement(
        self, measure: Callable[[], None], recorder: Recorder, exit_stack: ExitStack
    ) -> None:
        _logger.info("Run started: %s (%s)", self.folder, self.header.source)
        try:
            with exit_stack, inhibit_sleep():
                recorder.run_and_log_outcome(measure)
        except Exception as error:
            # Not ERROR: `wait` raises it again, and logging's default handler would also print it.
            _logger.info("Run failed: %s", self.folder, exc_info=True)
            self.error = error
        else:
            _logger.info("Run ended: %s, %d buckets", self.folder, self.progress.measured)
        finally:
            self._ended.set()


@atexit.register
def _close_sessions() -> None:
    for session in list(_active_sessions):
        session.close()
