"""The commands that read a run: reconstruct and info."""

import glob
import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from .console import print_result, show_progress_bar
from .flag_names import format_flags_recursively
from .options import (
    ChannelOption,
    JsonOption,
    MethodOption,
    ModelOption,
    RunDirectoryArgument,
    SchedulerOption,
)


def reconstruct_runs(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="One or more runs.", show_default=False)],
    out: Annotated[
        Path, Option(help="A .npy, .png or .tif file; for several runs, a directory.", show_default=False)
    ],
    method: MethodOption = None,
    model: ModelOption = None,
    channel: ChannelOption = None,
    count: Annotated[
        int | None, Option(help="Use only the first COUNT buckets, to lower the sampling ratio.")
    ] = None,
    order: Annotated[str | None, Option(help="The pattern order in which --count selects buckets.")] = None,
    rig: Annotated[str | None, Option(help="Apply this rig's calibration instead of the stored one.")] = None,
    window: Annotated[
        tuple[float, float] | None,
        Option(metavar="START END", help="Averaging window within each exposure, such as 0.3 0.9."),
    ] = None,
    file_type: Annotated[
        str, Option(help="File type of the images in a directory: npy, png or tif.")
    ] = "npy",
    overwrite: Annotated[bool, Option("--overwrite", help="Replace existing files.")] = False,
    scheduler: SchedulerOption = None,
) -> None:
    """Reconstruct images from runs."""
    from ..imaging.batch import reconstruct_many

    run_directories = [match for run in runs for match in _expand_wildcards(run)]
    with show_progress_bar("Reconstructing") as report:
        reconstruct_many(
            run_directories, out, method, model=model, channel=channel,
            count=count, order=order, rig=rig, window=window, file_type=file_type, overwrite=overwrite,
            scheduler=scheduler, report=report, show=print_result,
        )  # fmt: skip


def _expand_wildcards(path: Path) -> list[Path]:
    """Return the paths that match `path`, or else `path`. Windows shells do not expand wildcards."""
    if path.exists():
        return [path]
    matches = sorted(glob.glob(str(path)))  # noqa: PTH207 - Path.glob rejects absolute patterns
    return list(map(Path, matches)) or [path]


def describe_run(run: RunDirectoryArgument, as_json: JsonOption = False) -> None:
    """Describe a run and verify its files.

    The exit status is 1 if the run is damaged.
    """
    from ..runs.run import Run
    from ..runs.summary import format_summary

    summary = format_flags_recursively(Run(run).summary())
    print(json.dumps(summary, indent=2) if as_json else "\n".join(format_summary(summary)))
    if summary["damaged"]:
        raise Exit(1)
