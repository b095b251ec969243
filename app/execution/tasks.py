"""Independent tasks and their results, common to local and cluster execution."""

import logging
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from ...common.errors import SolopixError

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class BatchTask[Value]:
    """One unit of a batch."""

    function: Callable[[], Value]
    """It must be idempotent, since it is run again if its worker dies."""
    shared_path: Path
    """A small file or a directory, by which a cluster worker verifies that it shares this file system."""


@dataclass(frozen=True)
class TaskResult[Value]:
    """The return value or the exception of a task, and its distinct (message, category) warnings."""

    value: Value | None = None
    error: Exception | None = None
    warnings: tuple[tuple[str, type[Warning]], ...] = ()

    def emit_warnings(self, stacklevel: int) -> None:
        """Issue the recorded warnings in this process. `stacklevel` counts from the caller."""
        for message, category in self.warnings:
            warnings.warn(message, category, stacklevel=stacklevel + 1)


def capture_result[Value](function: Callable[[], Value]) -> TaskResult[Value]:
    """Call `function`, recording its exception and its warnings."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = TaskResult(function())
        except Exception as error:  # Returned, so that the other tasks continue
            _logger.info("Task failed", exc_info=True)
            result = TaskResult(error=error)
    distinct = dict.fromkeys(
        (str(warning.message), _find_portable_category(warning.category)) for warning in caught
    )
    return replace(result, warnings=tuple(distinct))


def format_error(error: BaseException) -> str:
    """Return the message of `error`, with its type unless it is a `SolopixError`."""
    return str(error) if isinstance(error, SolopixError) else f"{type(error).__name__}: {error}"


def _find_portable_category(category: type[Warning]) -> type[Warning]:
    """Return the nearest solopix or built-in base class; unpickling one of torch's would import torch."""
    return next(base for base in category.__mro__ if base.__module__.startswith(("solopix", "builtins")))
