"""The commands for trained methods: cards, collect, encode, train and reproduce."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ...acquisition.plan import Plan
from ...common.errors import UsageError
from ...common.filesystem import check_path_unused
from ...common.images import format_shape
from ...patterns.recipe import Recipe
from ...reconstruction.methods import METHODS
from ...reconstruction.training import Snapshot, TrainingSettings, Watcher
from ...sim_hardware.settings import EncodingSettings
from ..imaging.method_labels import get_method_label
from .console import create_terminal_guide, print_status, show_progress_bar, wait_with_progress
from .flags import add_setting_flags
from .measurement_commands import check_measured_run
from .options import (
    FastOption,
    FaultsOption,
    FitOption,
    MaterialsOption,
    NoCalibrationOption,
    PlanOption,
    RigOption,
    RunOutputOption,
    SchedulerOption,
    format_choices,
    load_rig_from_flags,
)

if TYPE_CHECKING:
    from ...calibration.guide import Plot
    from ...reconstruction.model import Model

_TRAINED_METHODS = [name for name, method in METHODS.items() if method.trainer]
_IMAGE_SOURCES_HELP = (
    "A directory, FILE[:KEY], glyphs[:COUNT], shapes[:COUNT], mnist, fashion-mnist or cifar100."
)
ImagesOption = Annotated[str, Option(help=_IMAGE_SOURCES_HELP)]
ObjectsOption = Annotated[
    int | None, Option(help="Number of objects. Default: the COUNT in --images, or 200.")
]
PlotOption = Annotated[
    Path | None, Option("--plot", help="A new PNG, SVG or PDF file for the curves and example images.")
]


def write_cards(
    out: Annotated[Path, Option(help="A new PDF file.", show_default=False)],
    images: ImagesOption = "glyphs",
    objects: ObjectsOption = None,
    size: Annotated[str, Option(help="Field size, N or HxW.")] = "32",
    fit: FitOption = None,
    width_mm: Annotated[float, Option(help="Width of the pattern field at the object plane.")] = 40.0,
) -> None:
    """Write printable object cards for 'collect --by-hand'."""
    from ..io.cards import print_cards

    page_count = print_cards(out, images, size, objects=objects, fit=fit, width_mm=width_mm)
    print(f"{out}: {page_count} page(s)")


@add_setting_flags(Plan, only=(*Recipe.model_fields, "exposure_s", "wave_plate_deg", "warm_up_s", "notes"))
def collect_training_data(
    rig: RigOption = "sim-dmd",
    plan: PlanOption = None,
    images: ImagesOption = "glyphs",
    objects: ObjectsOption = None,
    fit: FitOption = None,
    by_hand: Annotated[bool, Option("--by-hand", help="Prompt for each printed card.")] = False,
    out: RunOutputOption = None,
    model: Annotated[
        Path | None, Option(help="Also train an LRCS model, and save it in this new file.")
    ] = None,
    plot: PlotOption = None,
    no_calibration: NoCalibrationOption = False,
    materials: MaterialsOption = None,
    faults: FaultsOption = None,
    fast: FastOption = False,
    **values: Any,
) -> None:
    """Acquire training data from known objects.

    A blind method is trained on it. After Ctrl+C, 'resume' continues the collection. The exit status is 1 if
    the run has a fault.
    """
    from ..io.plots import check_plot_path, save_plots
    from ..training.collect import start_collecting
    from ..training.train import train

    if model:
        check_path_unused(model)
    if plot:
        check_plot_path(plot)
    loaded_rig = load_rig_from_flags(rig, None, materials, faults, no_calibration)
    plots: dict[str, Plot] = {}
    guide = replace(
        create_terminal_guide(loaded_rig.is_simulated("detector")),
        plot=lambda new_plot: plots.update({new_plot.title: new_plot}),
    )
    session = start_collecting(
        images,
        Plan.from_file_and_overrides(plan, values),
        loaded_rig,
        out,
        objects=objects,
        fit=fit,
        by_hand=by_hand,
        guide=guide,
        fast=fast,
    )
    run = wait_with_progress(session, "Collecting", guide)
    print(run.format_headline())
    if plot and plots:
        save_plots(list(plots.values()), plot)
    if model:
        _print_model_summary(model, train("lrcs", run=run, out=model))
    check_measured_run(run)


@add_setting_flags(EncodingSettings)
def encrypt_images(
    images: Annotated[str, Option(help=_IMAGE_SOURCES_HELP, show_default=False)],
    out: Annotated[Path, Option(help="A new .npy file of (images, pixels).", show_default=False)],
    size: Annotated[str | None, Option(help="Field size, N or HxW. Default: that of the images.")] = None,
    fit: FitOption = None,
    count: Annotated[int | None, Option(help="Use only the first COUNT images.", min=1)] = None,
    **values: Any,
) -> None:
    """Encrypt images by simulated random-phase encoding.

    The output serves as buckets for complex linear regression (clr) and DecNet (decnet).
    """
    from ..io.phase_encoding import encode_images

    print(encode_images(images, out, EncodingSettings(**values), size, fit, count))


@add_setting_flags(TrainingSettings)
def train_model(
    method: Annotated[str, Argument(help=format_choices(_TRAINED_METHODS, get_method_label))],
    out: Annotated[Path, Option(help="A new file for the model.", show_default=False)],
    images: Annotated[list[str] | None, Option(help=f"{_IMAGE_SOURCES_HELP} May be repeated.")] = None,
    buckets: Annotated[
        str | None, Option(help="FILE[:KEY] of measured buckets: frame k is of image k.")
    ] = None,
    like: Annotated[Path | None, Option(help="A run whose patterns simulate the buckets.")] = None,
    plan: Annotated[Path | None, Option(help="A plan's TOML file, instead of --like.")] = None,
    run: Annotated[Path | None, Option(help="Training data from 'collect', instead of --images.")] = None,
    channel: Annotated[
        str | None, Option(help="Default: total (S0), or with --run the channel with object contrast.")
    ] = None,
    size: Annotated[
        str | None, Option(help="Field size, N or HxW. Default: that of the run or the images.")
    ] = None,
    fit: FitOption = None,
    count: Annotated[int | None, Option(help="Use only the first COUNT images.")] = None,
    plot: PlotOption = None,
    **values: Any,
) -> None:
    """Train a model.

    After Ctrl+C, the same command resumes a network from its checkpoint.
    """
    from ...calibration.guide import Guide
    from ..io.plots import check_plot_path, save_plots
    from ..training.progress import format_snapshot, plot_snapshots
    from ..training.train import train

    if plot:
        check_plot_path(plot)
        if method == "clr":
            raise UsageError("clr has no curves to plot.")
    if like and plan:
        raise UsageError("Give --like or --plan, not both.")
    patterns = Plan.from_file_and_overrides(plan, {}) if plan else like
    snapshots: list[Snapshot] = []
    plots: list[Plot] = []

    def record_snapshot(snapshot: Snapshot) -> None:
        snapshots.append(snapshot)
        print_status(format_snapshot(snapshot))

    with show_progress_bar("Training") as report:
        model = train(
            method, images or (), buckets=buckets, like=patterns, run=run, out=out, channel=channel,
            size=size, fit=fit, count=count, settings=TrainingSettings(**values),
            watcher=Watcher(report, record_snapshot, log=print_status),
            guide=Guide(tell=print_status, plot=plots.append) if plot else None,
        )  # fmt: skip
    _print_model_summary(out, model)
    if plot:
        save_plots(plots or plot_snapshots(snapshots), plot)


def reproduce_study(
    study: Annotated[str, Argument(help="regression, polarization, or a table, such as table5.")],
    out: Annotated[Path, Option(help="Output directory. Existing results are reused.")] = Path("reproduced"),
    data: Annotated[Path | None, Option(help="Directory of the image sets. Default: download them.")] = None,
    quick: Annotated[
        bool, Option("--quick", help="Compute only a few small table cells, as a smoke test.")
    ] = False,
    scheduler: SchedulerOption = None,
) -> None:
    """Reproduce a paper's tables and figures.

    The results are listed beside the published values. An interrupted study resumes where it stopped.
    """
    from ..studies.reproduce import reproduce

    with show_progress_bar("Cells") as report:
        report_path = reproduce(study, out, data=data, quick=quick, scheduler=scheduler, report=report)
    print(report_path.read_text(encoding="utf-8"))
    print_status(f"Saved in {report_path}")


def _print_model_summary(path: Path, model: Model) -> None:
    metrics = (f"{name} {value:.6g}" for name, value in model.details.items() if type(value) in (int, float))
    print(f"{path}: {model.method}, {model.channel}, {format_shape(model.shape)}, {', '.join(metrics)}")
