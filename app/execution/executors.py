"""Choose between local and cluster execution."""

from collections.abc import Generator, Sequence
from contextlib import closing

from ...common.progress import ProgressCallback, ignore_progress
from .local import execute_locally
from .tasks import BatchTask, TaskResult


def execute_tasks[Value](
    tasks: Sequence[BatchTask[Value]], scheduler: str | None = None, report: ProgressCallback | None = None
) -> Generator[tuple[int, TaskResult[Value]]]:
    """Yield each task's index and result as it finishes, and issue its warnings in this process.

    Parameters
    ----------
    tasks
        Independent tasks. One that raises does not stop the others.
    scheduler
        Address of a Dask scheduler. By default the tasks run in this process.
    report
        Called with the numbers of finished and total tasks.
    """
    if scheduler is None:
        results = execute_locally(tasks, report or ignore_progress)
    else:
        from .dask import execute_on_cluster

        results = execute_on_cluster(tasks, scheduler, report or ignore_progress)
    with closing(results):
        for index, result in results:
            result.emit_warnings(stacklevel=3)
            yield index, result
