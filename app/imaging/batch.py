"""Reconstruct and save the images of many runs, locally or on a cluster."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from copy import copy
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ...acquisition.storage import schema
from ...common.channels import check_channel_name
from ...common.errors import SolopixError, UsageError
from ...common.images import format_shape
from ...common.io.image_writer import check_image_path, save_images
from ...common.progress import ProgressCallback
from ...reconstruction.methods import find_method
from ...reconstruction.metrics import score
from ...reconstruction.model import Model, load_model
from ..execution.executors import execute_tasks
from ..execution.tasks import BatchTask, TaskResult, capture_result, format_error
from ..rigs.config import Rig, load_rig
from ..runs.reprocess import reprocess
from ..runs.run import Run, RunWarning, open_run
from .reconstruct import examine, resolve_method_and_channel


@dataclass(frozen=True)
class SavedImage:
    """The image file of one run, and the warnings about it."""

    run: Path
    path: Path
    description: str
    """Method, channel, size and estimated error."""
    warnings: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.path}: {self.description}"


@dataclass(frozen=True)
class _Options:
    method: str | None
    model: Model | None
    channel: str | None
    count: int | None
    order: str | None
    rig: Rig | None
    window: tuple[float, float] | None


@dataclass(frozen=True, eq=False)
class _RunImages:
    images: np.ndarray
    channel: str
    description: str


def reconstruct_many(
    runs: Sequence[str | Path | Run],
    out: str | Path,
    method: str | None = None,
    *,
    model: str | Path | Model | None = None,
    channel: str | None = None,
    count: int | None = None,
    order: str | None = None,
    rig: str | Path | Rig | None = None,
    window: tuple[float, float] | None = None,
    file_type: str = "npy",
    overwrite: bool = False,
    scheduler: str | None = None,
    report: ProgressCallback | None = None,
    show: Callable[[SavedImage], None] | None = None,
) -> list[SavedImage]:
    """Reconstruct each run and save its images under the run's name.

    Parameters
    ----------
    runs
        Runs or their directories.
    out
        The output directory. For one run it may be a file.
    method, model, channel, count, order
        As for `reconstruct`.
    rig, window
        A rig whose calibration, and an averaging window, replace the run's own, as for `reprocess`.
    file_type
        The extension of the files in a directory, such as "npy", "png" or "tif".
    overwrite
        Replace existing files.
    scheduler
        Address of a Dask scheduler. By default the runs are reconstructed in this process.
    report
        Called with the numbers of completed and total runs, or frames for one local run.
    show
        Called with each `SavedImage` as it is saved.

    Returns
    -------
    list of SavedImage
        In the order of `runs`.

    Raises
    ------
    SolopixError
        After the other runs are saved, if any run failed. Each failure gets a `RunWarning` with its cause.
    """
    runs = [run if isinstance(run, Run) else Path(run) for run in runs]
    directories = list(map(_get_directory, runs))
    paths = _build_image_paths(directories, Path(out), file_type)
    for path in paths:
        check_image_path(path, overwrite)
    if method is not None:
        find_method(method)
    if channel is not None:
        check_channel_name(channel)
    model = load_model(model) if isinstance(model, str | Path) else model
    options = _Options(method, model, channel, count, order, None if rig is None else load_rig(rig), window)
    saved: dict[int, SavedImage] = {}

    def handle_result(index: int, result: TaskResult[_RunImages]) -> None:
        if result.error and len(runs) == 1:
            raise result.error
        if result.error:
            message = f"No image of {directories[index]}. {format_error(result.error)}"
            warnings.warn(message, RunWarning, stacklevel=3)
        if output := result.value:
            save_images(output.images, paths[index], channel=output.channel, overwrite=overwrite)
            messages = tuple(message for message, _ in result.warnings)
            saved[index] = SavedImage(directories[index], paths[index], output.description, messages)
            if show:
                show(saved[index])

    if len(runs) == 1 and scheduler is None:
        result = capture_result(partial(_reconstruct_run, runs[0], options, report))
        result.emit_warnings(stacklevel=2)
        handle_result(0, result)
    else:
        tasks = [
            BatchTask(partial(_reconstruct_run, run, options), _get_directory(run) / schema.HEADER)
            for run in (runs if scheduler is None else map(_make_absolute, runs))
        ]
        with closing(execute_tasks(tasks, scheduler, report)) as results:
            for index, result in results:
                handle_result(index, result)
    if failed := [str(directory) for index, directory in enumerate(directories) if index not in saved]:
        suffix = f" The other images are in {out}." if saved else ""
        raise SolopixError(f"{len(failed)} of {len(runs)} runs gave no image: {', '.join(failed)}.{suffix}")
    return [saved[index] for index in sorted(saved)]


def _get_directory(run: Path | Run) -> Path:
    return run.folder if isinstance(run, Run) else run


def _make_absolute(run: Path | Run) -> Path | Run:
    """Resolve the run's directory, since a cluster worker has another working directory."""
    if isinstance(run, Path):
        return run.resolve()
    run = copy(run)
    run.folder = run.folder.resolve()
    return run


def _build_image_paths(run_directories: list[Path], out: Path, file_type: str) -> list[Path]:
    if len(run_directories) == 1 and out.suffix and not out.is_dir():
        return [out]
    if any(path.is_file() for path in (out, *out.parents)):
        raise SolopixError(f"{out} cannot be the output directory: it or one of its parents is a file.")
    names = [directory.resolve().name for directory in run_directories]
    # File names are case-insensitive on Windows and macOS.
    for name, run_count in Counter(map(str.casefold, names)).items():
        if run_count > 1:
            raise UsageError(
                f"{run_count} runs are named {name}, so their image files would collide. "
                "Reconstruct them separately."
            )
    return [out / f"{name}.{file_type}" for name in names]


def _reconstruct_run(
    source: Path | Run, options: _Options, report: ProgressCallback | None = None
) -> _RunImages:
    """Write nothing, so that a cluster worker may die at any time."""
    if options.rig or options.window:
        run = reprocess(source, options.rig, options.window)
    else:
        run = open_run(source)
    method, channel = resolve_method_and_channel(
        options.method, options.channel, options.model, run.header.detectors
    )
    reconstruction = examine(
        run,
        method,
        model=options.model,
        channel=channel,
        count=options.count,
        order=options.order,
        report=report,
    )
    images = reconstruction.images
    description = f"{method}, {channel}, {format_shape(images.shape)}, {reconstruction.trust}"
    ground_truth = run.true_image(channel)
    last_image = images.reshape(-1, *images.shape[-2:])[-1]
    if ground_truth is not None and (quality := score(last_image, ground_truth, channel)):
        description += f", {quality} against the simulated scene"
    return _RunImages(images, channel, description)
