"""Execute tasks on the workers of a Dask cluster."""

import logging
import math
import multiprocessing
import pickle
import platform
import queue
import re
import threading
import time
import traceback
import uuid
import warnings
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import TYPE_CHECKING, cast

from ...common.errors import SolopixError, UsageError
from ...common.progress import ProgressCallback
from ...common.shell_commands import format_pip_command
from .tasks import BatchTask, TaskResult, capture_result, format_error

if TYPE_CHECKING:
    from distributed import Client, Future

_logger = logging.getLogger(__name__)

_CONNECT_TIMEOUT_S = 5
_POLL_INTERVAL_S = 0.5
_NO_WORKERS_WARNING_DELAY_S = 5
# Warning capture and torch's seed are process-wide, so a multithreaded worker runs one task at a time.
_TASK_LOCK = threading.Lock()


def execute_on_cluster[Value](
    tasks: Sequence[BatchTask[Value]], address: str, report: ProgressCallback
) -> Generator[tuple[int, TaskResult[Value]]]:
    """Yield each task's index and result as it finishes on the cluster at `address`.

    Raises
    ------
    SolopixError
        If the scheduler is unreachable, or a worker has another solopix version or other files.
    """
    pending: dict[Future, int] = {}
    finished: queue.SimpleQueue[tuple[Future, TaskResult | BaseException]] = queue.SimpleQueue()
    submitted_count = 0
    warning_time_s = time.monotonic() + _NO_WORKERS_WARNING_DELAY_S
    with _connect_client(address) as client:
        while pending or submitted_count < len(tasks):
            report(submitted_count - len(pending), len(tasks))
            with _convert_connection_errors(address):
                worker_count = len(cast(dict, client.nthreads()))
            if worker_count:
                warning_time_s = time.monotonic() + _NO_WORKERS_WARNING_DELAY_S
            elif time.monotonic() > warning_time_s:
                warning_time_s = math.inf
                warnings.warn(f"The scheduler at {address} has no workers. Waiting for one.", stacklevel=4)
            # One task per worker: Dask counts a worker's death against every task that was queued on it.
            while submitted_count < len(tasks) and len(pending) < max(worker_count, 1):
                with _convert_connection_errors(address):
                    future = _submit_task(client, tasks[submitted_count])
                future.add_done_callback(partial(_start_fetch, finished))
                pending[future] = submitted_count
                submitted_count += 1
            try:
                future, result = finished.get(timeout=_POLL_INTERVAL_S)
            except queue.Empty:
                continue
            if isinstance(result, BaseException):
                with _convert_connection_errors(address):
                    raise result
            yield pending.pop(future), result


@contextmanager
def _connect_client(address: str) -> Iterator[Client]:
    if not re.fullmatch(r"((tcp|tls)://)?[^/\s]+:\d{1,5}", address):
        raise UsageError(f"`scheduler` is '{address}', but must be like tcp://HOST:8786.")
    try:
        from distributed import Client
        from distributed.utils import silence_logging_cmgr
    except ImportError:
        raise SolopixError(
            "`scheduler` needs Dask, which the 'cluster' extra of solopix provides. "
            f"Run: {format_pip_command('install', 'distributed')}"
        ) from None
    # Dask's timeout does not cover a port that accepts the connection and never replies, such as its
    # dashboard's.
    with ThreadPool(1) as pool:
        connection = pool.apply_async(
            lambda: Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
        )
        try:
            client = connection.get(_CONNECT_TIMEOUT_S + 1)
        except (OSError, ValueError, TypeError, RuntimeError, multiprocessing.TimeoutError) as error:
            cause = str(error) or "the port is open, but does not reply"
            raise SolopixError(
                f"No Dask scheduler answers at {address} ({cause}). Check the address and the firewall."
            ) from None
    _logger.info("Connected to the Dask scheduler at %s", address)
    # Dask's tracebacks would obscure the error message if the scheduler is lost.
    with silence_logging_cmgr(logging.CRITICAL), client:
        yield client


@contextmanager
def _convert_connection_errors(address: str) -> Iterator[None]:
    try:
        yield
    except OSError, CancelledError:
        _logger.info("Lost the Dask scheduler at %s", address, exc_info=True)
        raise SolopixError(
            f"The connection to the scheduler at {address} was lost. Finished results are saved."
        ) from None


def _submit_task[Value](client: Client, task: BatchTask[Value]) -> Future:
    from distributed.protocol.pickle import dumps

    # Unpickled inside the task: a worker without solopix would die if Dask itself unpickled it.
    payload = dumps(
        partial(_execute_on_worker, task, version("solopix"), _read_path_signature(task.shared_path))
    )
    with warnings.catch_warnings():
        # The model is sent with each task, since scattered data would be lost with its worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(lambda data: pickle.loads(data)(), payload, key=f"solopix-{uuid.uuid4().hex}")


def _start_fetch(finished: queue.SimpleQueue, future: Future) -> None:
    """Put `future` and its result or exception into `finished`, from a new thread.

    A result that is lost with its worker blocks until another worker computes it. The caller must
    meanwhile keep reporting, and warn if no worker is left.
    """

    def fetch_result() -> None:
        try:
            finished.put((future, _fetch_result(future)))
        except BaseException as error:  # noqa: BLE001 - the caller's thread raises it
            finished.put((future, error))

    threading.Thread(target=fetch_result, daemon=True).start()


def _fetch_result(future: Future) -> TaskResult:
    from distributed import KilledWorker

    error = future.exception()
    if isinstance(error, KilledWorker):
        return TaskResult(error=SolopixError("Every worker that ran it died, perhaps for lack of memory."))
    if isinstance(error, Exception) and not isinstance(error, SolopixError | CancelledError):
        raise SolopixError(
            f"A worker cannot load its task ({format_error(error)}). "
            "Install this version of solopix on every worker."
        )
    return future.result()


def _read_path_signature(path: Path) -> bytes | bool:
    """Return the content of a file, or else whether `path` is a directory."""
    return path.read_bytes() if path.is_file() else path.is_dir()


def _execute_on_worker[Value](
    task: BatchTask[Value], client_version: str, expected_signature: bytes | bool
) -> TaskResult[Value]:
    """Return the task's own errors in the result. Raise for a misconfigured cluster, which ends the batch."""
    worker_name = f"The worker on {platform.node()}"
    if version("solopix") != client_version:
        raise SolopixError(
            f"{worker_name} has solopix {version('solopix')}, but the client has {client_version}."
        )
    if _read_path_signature(task.shared_path) != expected_signature:
        raise SolopixError(
            f"{worker_name} does not see the same {task.shared_path}. "
            "Workers need the files at the same paths."
        )
    with _TASK_LOCK:
        result = capture_result(task.function)
    if result.error is None or isinstance(result.error, SolopixError):
        return result
    traceback.print_exception(result.error)
    return replace(result, error=SolopixError(format_error(result.error)))
