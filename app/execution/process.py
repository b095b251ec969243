"""Run a job in a child process, which keeps torch out of the GUI process and can always be cancelled."""

import logging
import pkgutil
import traceback
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from ...common.errors import SolopixError, describe_memory_error
from .worker import WorkerProcess

_logger = logging.getLogger(__name__)

# Time for a cancelled job to write a checkpoint or to remove a partial file.
_EXIT_TIMEOUT_S = 5.0


class _JobCancelled(BaseException):
    """Unwinds the job after the parent has closed the pipe."""


def run_in_process(
    function_path: str,
    arguments: Mapping[str, Any],
    callbacks: Mapping[str, Callable[..., None]],
    check_cancelled: Callable[[], None],
    warn: Callable[[str], None],
) -> Any:
    """Call a function in a child process and return its result.

    Parameters
    ----------
    function_path
        "module:function". Only the child imports it.
    arguments
        Picklable keyword arguments.
    callbacks
        Further keyword arguments. The child gets proxies, and the callbacks run in this process.
    check_cancelled
        Called periodically; it raises to cancel.
    warn
        Receives the text of each warning that the function issues.

    Raises
    ------
    SolopixError
        If the function raises or the child dies.
    """
    worker = WorkerProcess(f"{__name__}:_execute_job", function_path, arguments, list(callbacks))
    try:
        worker.start()
        while True:
            match worker.receive_message(check_cancelled):
                case "result", value:
                    return value
                case "error", message, traceback_text:
                    _logger.info("Job %s failed:\n%s", function_path, traceback_text)
                    raise SolopixError(message)
                case "warning", message:
                    warn(message)
                case "callback", name, *values:
                    callbacks[name](*values)
    finally:
        worker.stop(_EXIT_TIMEOUT_S)


def _execute_job(
    pipe: Connection[Any, Any], function_path: str, arguments: Mapping[str, Any], callback_names: list[str]
) -> None:
    def send_message(*message: Any) -> None:
        try:
            pipe.send(message)
        except OSError:
            raise _JobCancelled from None

    warnings.showwarning = lambda message, *args, **kwargs: send_message("warning", str(message))
    proxies = {name: partial(send_message, "callback", name) for name in callback_names}
    with suppress(_JobCancelled):
        try:
            send_message("result", pkgutil.resolve_name(function_path)(**arguments, **proxies))
        except MemoryError as error:
            send_message("error", describe_memory_error(error), traceback.format_exc())
        except (SolopixError, OSError) as error:
            send_message("error", str(error), traceback.format_exc())
        except Exception as error:
            send_message("error", f"Internal error in solopix: {error!r}", traceback.format_exc())
            raise
