"""The rotating log file that the command line, the window and their worker processes share.

The library only emits records. An application installs the handler, with `log_to_file`.
"""

import logging
import platform
import shlex
import sys
import threading
import warnings
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from ...common.directories import get_log_directory

MAX_LOG_BYTES = 2_000_000
_LOCK_TIMEOUT_S = 1.0
_LOCK_POLL_INTERVAL_S = 0.002
_RECORD_FORMAT = "%(asctime)s %(levelname)s [%(process)d] %(name)s: %(message)s"

_package_logger = logging.getLogger("solopix")
_logger = logging.getLogger(__name__)


class SharedFileHandler(logging.Handler):
    """Appends records to `path`, which other processes may be writing too.

    At `MAX_LOG_BYTES` the file replaces its one backup, STEM.1.log. Windows cannot rename an open file, so,
    unlike `RotatingFileHandler`, this opens the file for each record, under an inter-process lock.
    """

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self.setFormatter(logging.Formatter(_RECORD_FORMAT))

    def emit(self, record: logging.LogRecord) -> None:
        """Append `record`, or drop it if the file cannot be written."""
        from filelock import FileLock

        try:
            text = self.format(record)
        except TypeError, ValueError:
            self.handleError(record)
            return
        # A lock timeout is an OSError too. Logging must never stop a run.
        with suppress(OSError):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path.with_suffix(".lock")).acquire(_LOCK_TIMEOUT_S, _LOCK_POLL_INTERVAL_S):
                self._rotate_if_full()
                with self.path.open("a", encoding="utf-8", errors="backslashreplace") as file:
                    file.write(f"{text}\n")

    def _rotate_if_full(self) -> None:
        # The file may not exist yet, or be open in a viewer on Windows. The next record tries again.
        with suppress(OSError):
            if self.path.stat().st_size >= MAX_LOG_BYTES:
                self.path.replace(self.path.with_suffix(".1.log"))


def get_log_path() -> Path:
    """Return the path of the current log file."""
    return get_log_directory() / "solopix.log"


@contextmanager
def log_to_file(path: Path) -> Generator[None]:
    """Write solopix's records of level INFO and above, and any thread's uncaught exception, to `path`."""
    handler = SharedFileHandler(path)
    previous_hook = threading.excepthook

    def log_thread_exception(arguments: threading.ExceptHookArgs) -> None:
        _logger.error("Uncaught exception in %s", arguments.thread, exc_info=arguments.exc_value)
        previous_hook(arguments)

    with ExitStack() as cleanup:
        cleanup.callback(handler.close)
        cleanup.callback(_package_logger.removeHandler, handler)
        cleanup.callback(_package_logger.setLevel, _package_logger.level)
        cleanup.callback(setattr, threading, "excepthook", previous_hook)
        _package_logger.addHandler(handler)
        _package_logger.setLevel(logging.INFO)
        threading.excepthook = log_thread_exception
        try:
            yield
        except Exception:
            _logger.exception("Uncaught exception")
            raise


def log_command(arguments: Sequence[str]) -> None:
    """Log the version, the platform and the command line `arguments`."""
    from importlib.metadata import version

    _logger.info("solopix %s, Python %s, %s", version("solopix"), sys.version, platform.platform())
    _logger.info("Command: %s", shlex.join(["solopix", *arguments]))


def inherit_log_file(target: Callable[..., None]) -> Callable[..., None]:
    """Wrap the `target` of a worker process, so that it uses this process's log file if there is one."""
    for handler in _package_logger.handlers:
        if isinstance(handler, SharedFileHandler):
            return partial(_run_with_log_file, handler.path, target)
    return target


def _run_with_log_file(path: Path, target: Callable[..., None], *arguments: Any) -> None:
    show_warning = warnings.showwarning

    def log_and_show_warning(message: Warning | str, *details: Any, **options: Any) -> None:
        _logger.warning("%s", message)
        show_warning(message, *details, **options)

    warnings.showwarning = log_and_show_warning
    with log_to_file(path):
        target(*arguments)
