"""Cancellable background jobs whose results are delivered on the GUI thread."""

import logging
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, Signal

from ...acquisition.live import RunControls, StopRequested
from ...common.errors import SolopixError, describe_memory_error

_logger = logging.getLogger(__name__)

Job = Callable[[], Any]
"""A function that runs on a worker thread."""
ResultHandler = Callable[[Any], object]
"""A function that receives a job's result on the GUI thread."""


def describe_error(error: BaseException) -> str:
    """Return a message about `error` for the user, and log its traceback."""
    _logger.error("%s", type(error).__name__, exc_info=error)
    if isinstance(error, MemoryError):
        return describe_memory_error(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.strerror}: {error.filename}. Check that the drive is present, writable and not full."
    if isinstance(error, SolopixError | OSError):
        return str(error)
    return (
        f"Internal error in solopix: {error!r}. Stored runs are not affected. "
        "Please report it, and attach the log file (Help menu)."
    )


class BackgroundTask(QObject):
    """Runs one job at a time on a worker thread.

    Cancellation is cooperative: the job calls `check_cancelled` periodically. Signals and results are
    delivered on the GUI thread.

    Parameters
    ----------
    daemon : bool
        Whether `shut_down` may return without waiting for the job. Only for jobs without side effects.
    """

    failed = Signal(str)
    """Emitted with a message when the job raises or is cancelled."""
    ended = Signal()
    """Emitted after the result or failure has been delivered, unless another job has started."""
    _job_finished = Signal(object)

    def __init__(self, daemon: bool = False) -> None:
        super().__init__()
        self._daemon = daemon
        self._cancellation = RunControls()
        self._thread: threading.Thread | None = None
        self._pending_job: tuple[Job, ResultHandler] | None = None
        self._job_finished.connect(self._deliver_result)

    @property
    def running(self) -> bool:
        """Whether a job has started whose result has not yet been delivered."""
        return self._thread is not None

    def start(self, job: Job, on_result: ResultHandler = lambda result: None) -> None:
        """Run `job` and pass its result to `on_result`. Cancel any running job and discard its result."""
        if self._thread:
            self._pending_job = job, on_result
            self.cancel()
        else:
            self._start_thread(job, on_result)

    def check_cancelled(self) -> None:
        """Raise `StopRequested` if the job has been cancelled. Called on the worker thread."""
        self._cancellation.check_cancelled()

    def cancel(self) -> None:
        """Request cancellation of the running job."""
        self._cancellation.stop_event.set()

    def shut_down(self) -> None:
        """Cancel the job, wait for it unless it is a daemon, and discard its result."""
        self.cancel()
        if self._thread and not self._daemon:
            self._thread.join()
        self._thread = None
        self._pending_job = None

    def _start_thread(self, job: Job, on_result: ResultHandler) -> None:
        self._pending_job = None
        self._cancellation.stop_event.clear()
        self._thread = threading.Thread(
            target=self._run_job, args=(job, on_result), name="task", daemon=self._daemon
        )
        self._thread.start()

    def _run_job(self, job: Job, on_result: ResultHandler) -> None:
        try:
            callback = partial(on_result, job())
        except StopRequested:
            callback = partial(self.failed.emit, "Cancelled.")
        except Exception as error:  # noqa: BLE001 - shown to the user
            callback = partial(self.failed.emit, describe_error(error))
        if self._thread is threading.current_thread():
            self._job_finished.emit(callback)

    def _deliver_result(self, callback: Callable[[], object]) -> None:
        if self._thread is None:
            return
        self._thread = None
        if self._pending_job:
            self._start_thread(*self._pending_job)
            return
        callback()
        # The callback may have started another job.
        if not self._thread:
            self.ended.emit()
