"""The commands that exchange data with other programs: import and export."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ...acquisition.importers.options import ImportOptions
from ...acquisition.plan import Plan
from ...common.errors import UsageError
from ...reconstruction.validation.settings import ValidationSettings
from .console import print_status, print_warning, show_progress_bar
from .flags import add_setting_flags
from .options import ChannelOption, MethodOption, ModelOption, RunDirectoryArgument


@add_setting_flags(
    Plan, only=("order", "size", "count", "seed", "speckle_px", "fill", "design_images", "specimen", "notes")
)
@add_setting_flags(ValidationSettings)
@add_setting_flags(ImportOptions)
def import_data(
    out: Annotated[Path, Option(help="A new directory for the run.", show_default=False)],
    buckets: Annotated[
        str | None, Option(help="FILE[:KEY] of buckets: npy, npz, MAT, HDF5, TDMS, CSV or text.")
    ] = None,
    trace: Annotated[str | None, Option(help="FILE[:KEY] of samples, as (samples, columns).")] = None,
    patterns: Annotated[
        str | None,
        Option(help="A family, FILE[:KEY] or a directory of images. If omitted, the run is blind."),
    ] = None,
    plan: Annotated[
        Path | None, Option(help="Instead of --patterns: the plan.toml that 'solopix patterns' wrote.")
    ] = None,
    **values: Any,
) -> None:
    """Create a run from data measured elsewhere.

    The pattern order and other unstated properties are inferred from the data where possible.
    """
    from ..io.import_run import import_run

    if plan and patterns:
        raise UsageError("Give --patterns or --plan, not both.")
    pattern_source = Plan.from_file_and_overrides(plan, {}) if plan else patterns
    run = import_run(buckets, out=out, patterns=pattern_source, trace=trace, **values)
    if run.header.imported and run.header.imported.restored_edges:
        print_status(
            f"{run.header.imported.restored_edges} missing sync edge(s) were restored from their gaps."
        )
    for adjustment in run.summary(verify=False)["adjustments"]:
        print_status(adjustment)
    for warning in run.warnings:
        print_warning(warning)
    print(run.format_headline())


def export_data(
    run: RunDirectoryArgument,
    out: Annotated[
        Path, Option(help="A new .h5, .mat, .npz, .csv, .tif, .png or .gif file.", show_default=False)
    ],
    method: MethodOption = None,
    model: ModelOption = None,
    channel: ChannelOption = None,
    no_images: Annotated[bool, Option("--no-images", help="Omit the images from a data file.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing file.")] = False,
) -> None:
    """Export a run, with its units and metadata."""
    from ..io.export_run import export_run

    with show_progress_bar(f"Exporting {run.name}") as report:
        path = export_run(
            run,
            out,
            method=method,
            model=model,
            channel=channel,
            images=not no_images,
            overwrite=overwrite,
            report=report,
        )
    print(path)
