"""Flags that several commands share."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ...common.channels import CHANNELS, STOKES_CHANNELS, get_channel_label
from ...reconstruction.methods import METHODS
from ..imaging.method_labels import get_method_label

if TYPE_CHECKING:
    from ..rigs.config import Rig


def format_choices(names: Iterable[str], get_label: Callable[[str], str]) -> str:
    """Return a list of `names` for a help text, each followed by its label where that differs."""
    labels = {name: get_label(name) for name in names}
    return ", ".join(name if label.lower() == name else f"{name} ({label})" for name, label in labels.items())


_METHOD_CHOICES = format_choices(METHODS, get_method_label)
_CHANNEL_CHOICES = format_choices(CHANNELS + STOKES_CHANNELS, get_channel_label)

RunDirectoryArgument = Annotated[Path, Argument(metavar="RUN", help="A run directory.", show_default=False)]
RigOption = Annotated[
    str, Option("--rig", help="A rig's TOML file, or sim-dmd, sim-projector or sim-scatter.")
]
PlanOption = Annotated[Path | None, Option("--plan", help="A plan's TOML file. Flags override it.")]
SceneOption = Annotated[
    str | None, Option(help="Simulated rigs: an image file, glyph:TEXT, chart, polarizers, moving or white.")
]
MaterialsOption = Annotated[
    str | None, Option(help="Simulated rigs: OBJECT,BACKGROUND from steel, stone, wood and the rig's own.")
]
FaultsOption = Annotated[
    list[str] | None, Option("--fault", help="Simulated rigs: a fault to inject. May be repeated.")
]
FastOption = Annotated[bool, Option("--fast", help="Simulated rigs: do not wait for real time.")]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]
FitOption = Annotated[
    str | None, Option(help="pad or resize. Default: pad images that nearly fill the field.")
]
NoCalibrationOption = Annotated[bool, Option("--no-calibration", help="Do not apply the rig's calibration.")]
MethodOption = Annotated[str | None, Option(help=f"{_METHOD_CHOICES}. Default: the model's, or tv.")]
ChannelOption = Annotated[str | None, Option(help=f"{_CHANNEL_CHOICES}. Default: the model's, or total.")]
ModelOption = Annotated[str | None, Option(help="A model file, or a shipped model: general or characters.")]
RunOutputOption = Annotated[
    Path | None, Option(help="A new directory for the run. Default: one in Documents/solopix.")
]
SchedulerOption = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Compute on the Dask cluster with this scheduler: tcp://HOST:8786."),
]


def load_rig_from_flags(
    name: str, scene: str | None, materials: str | None, faults: list[str] | None, no_calibration: bool
) -> Rig:
    """Load the rig `name`, and apply the simulation and calibration flags to it."""
    from ..rigs.config import load_rig

    rig = load_rig(name).with_bench(scene, materials, faults or ())
    return rig.changed(calibration=None) if no_calibration else rig
