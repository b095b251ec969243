"""Built-in experiment presets, and the location of the user's saved plans."""

from dataclasses import dataclass
from pathlib import Path

from ...acquisition.plan import Plan
from ...common.directories import get_rigs_directory

PaneChoice = tuple[str, str, str | None]
"""Method, channel and model."""


@dataclass(frozen=True)
class Preset:
    """A built-in experiment: its description, plan, panes and simulated scene."""

    help: str
    plan: Plan
    panes: tuple[PaneChoice, ...]
    rig: str = "sim-dmd"
    """Applied, with `scene` and `materials`, only if the current rig is a built-in simulated one."""
    scene: str = "glyph:3"
    materials: str | None = "steel,stone"


DEMO_PRESET_NAME = "Demo: a steel digit on stone"
PRESETS = {
    # The exposure is far longer than the rig needs, so that the images build up visibly.
    DEMO_PRESET_NAME: Preset(
        "Two materials of equal reflectance, with contrast in S1 but not in S0.",
        Plan(patterns="random-binary", size=64, count=400, exposure_s=0.012),
        (
            ("tv", "total", None),
            ("tv", "polarization", None),
            ("lrcs", "polarization", None),
            ("iunet", "polarization", "characters"),
        ),
    ),
    "Polarization paper (Xu 2023)": Preset(
        "Random patterns at 6 % sampling, orthonormalized, and IU-net.",
        Plan(patterns="random-binary", size=64, count=246),
        (
            ("correlation", "polarization", None),
            ("orthonormal", "polarization", None),
            ("iunet", "polarization", "characters"),
        ),
    ),
    "Regression paper (Jiao 2020)": Preset(
        "A printed card under a projector's grey patterns at 40 % sampling, and LRCS.",
        Plan(patterns="random-grey", size=32, count=410),
        (("tv", "total", None), ("lrcs", "total", None)),
        rig="sim-projector",
        materials=None,
    ),
    "Blind imaging behind a diffuser": Preset(
        "The patterns are scrambled, so TV fails while LRCS recovers the object.",
        Plan(patterns="random-binary", size=32, count=410),
        (("tv", "polarization", None), ("lrcs", "polarization", None)),
        rig="sim-scatter",
    ),
    "Live video": Preset(
        "The coarsest 10 % of the Hadamard patterns, repeated until stopped.",
        Plan(size=64, ratio=0.1, frames=0, exposure_s=2e-4),
        (("inverse", "total", None), ("tv", "total", None)),
        scene="moving",
        materials=None,
    ),
    "Full Hadamard set": Preset(
        "All patterns, for the highest resolution.",
        Plan(size=64),
        (("inverse", "total", None), ("tv", "total", None)),
        scene="chart",
        materials=None,
    ),
    "Angle of polarization": Preset(
        "Two wave plate angles give AoLP and DoLP.",
        Plan(size=32, stokes=True),
        (("tv", "total", None), ("tv", "aop", None), ("tv", "dolp", None)),
        scene="polarizers",
        materials=None,
    ),
}


def get_presets_directory() -> Path:
    """Return the directory of the user's saved plans."""
    return get_rigs_directory() / "plans"


def list_saved_presets() -> dict[str, Path]:
    """Return the paths of the user's saved plans, by name."""
    return {path.stem: path for path in sorted(get_presets_directory().glob("*.toml"))}
