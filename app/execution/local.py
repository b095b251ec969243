"""Execute tasks sequentially in this process."""

from collections.abc import Generator, Sequence

from ...common.progress import ProgressCallback
from .tasks import BatchTask, TaskResult, capture_result


def execute_locally[Value](
    tasks: Sequence[BatchTask[Value]], report: ProgressCallback
) -> Generator[tuple[int, TaskResult[Value]]]:
    """Yield each task's index and result, in order."""
    for index, task in enumerate(tasks):
        report(index, len(tasks))
        yield index, capture_result(task.function)
