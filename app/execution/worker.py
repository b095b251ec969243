"""A spawned worker process and the pipe to it."""

import logging
import multiprocessing
import os
import pkgutil
import signal
import sys
from collections.abc import Callable, Generator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import Any

from ...common.errors import SolopixError
from .log_file import inherit_log_file

_logger = logging.getLogger(__name__)

_POLL_INTERVAL_S = 0.05
_LOW_PRIORITY_NICENESS = 10


class WorkerDiedError(SolopixError):
    """A worker process exited or closed its pipe unexpectedly."""


class WorkerProcess:
    """A daemon process that exchanges pickled messages with this one and ignores Ctrl+C.

    Parameters
    ----------
    target_path
        "module:function". Only the worker imports it, and calls it with its end of the pipe.
    *arguments
        Further arguments of the target.
    low_priority
        Lower the worker's scheduling priority before it imports the target.
    """

    def __init__(self, target_path: str, *arguments: Any, low_priority: bool = False) -> None:
        context = multiprocessing.get_context("spawn")
        self._target_path = target_path
        self._pipe, self._child_pipe = context.Pipe()
        self._process = context.Process(
            target=inherit_log_file(_run_target),
            args=(self._child_pipe, target_path, arguments, low_priority),
            daemon=True,
        )

    def start(self) -> None:
        """Start the process. Raise `WorkerDiedError` if it dies before it has read its arguments."""
        with self._child_pipe, self._convert_pipe_errors():
            self._process.start()

    def send_message(self, message: object) -> None:
        """Send `message`. Raise `WorkerDiedError` if the worker is dead."""
        with self._convert_pipe_errors():
            self._pipe.send(message)

    def receive_message(self, check_cancelled: Callable[[], None]) -> Any:
        """Wait for the next message, calling `check_cancelled` periodically; it raises to cancel.

        Raise `WorkerDiedError` if the worker is dead.
        """
        while True:
            check_cancelled()
            with self._convert_pipe_errors():
                if self._pipe.poll(_POLL_INTERVAL_S):
                    return self._pipe.recv()

    def stop(self, timeout_s: float = 0.0) -> None:
        """Close the pipe, wait up to `timeout_s` for the worker to exit, then kill it."""
        self._pipe.close()
        if self._process.is_alive():
            self._process.join(timeout_s)
            self._process.kill()
            self._process.join()

    @contextmanager
    def _convert_pipe_errors(self) -> Generator[None]:
        """Convert the errors of a dead worker's pipe to `WorkerDiedError`.

        `recv` raises `EOFError`, or `OSError` within a message. On Windows `poll` raises `BrokenPipeError`,
        as does `start` if the worker dies before it has read its arguments.
        """
        try:
            yield
        except (EOFError, OSError) as error:
            _logger.info(
                "Worker %s died with exit code %s", self._target_path, self._process.exitcode, exc_info=True
            )
            raise WorkerDiedError(
                "The worker process ended unexpectedly, perhaps for lack of memory. Try a smaller job."
            ) from error


def _run_target(
    pipe: Connection[Any, Any], target_path: str, arguments: tuple[Any, ...], low_priority: bool
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Windows already gives priority to the foreground window.
    if low_priority and sys.platform != "win32":
        os.nice(_LOW_PRIORITY_NICENESS)
    pkgutil.resolve_name(target_path)(pipe, *arguments)
