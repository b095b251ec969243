"""Progress reporting for long operations."""

from collections.abc import Callable

ProgressCallback = Callable[[int, int], None]
"""Called with the completed and the total number of work units. It may raise to cancel the operation."""


def ignore_progress(done: int, total: int) -> None:
    """Discard a progress report; the default `ProgressCallback`."""
