"""Functions for `run_in_process`, whose arguments and results can be pickled."""

import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...common.progress import ProgressCallback
from ...reconstruction.training import Snapshot, Watcher

if TYPE_CHECKING:
    from ..imaging.preview import RunPreview


def train_with_callbacks(
    report: ProgressCallback, show: Callable[[Snapshot], None], **arguments: Any
) -> None:
    """Call `train` with `arguments`, passing its progress to `report` and its snapshots to `show`."""
    from ..training.train import train

    # `run_in_process` forwards warnings to the caller's log.
    train(**arguments, watcher=Watcher(report, show, log=warnings.warn))


def import_to_directory(**arguments: Any) -> str:
    """Call `import_run`, and return the run's headline followed by a line for each adjustment."""
    from ..io.import_run import import_run

    run = import_run(**arguments)
    return "\n".join([run.format_headline(), *run.summary(verify=False)["adjustments"]])


def preview_import(**arguments: Any) -> RunPreview:
    """Import into a temporary directory, and return a preview of the run."""
    from ..imaging.preview import preview_run
    from ..io.import_run import import_run

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary_directory:
        return preview_run(import_run(out=Path(temporary_directory) / "preview", **arguments))
