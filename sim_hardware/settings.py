"""The simulated bench's true values. The defaults describe an imperfect but healthy DMD rig."""

from typing import Any

from pydantic import Field

from ..common.errors import UsageError
from ..common.settings import Settings, setting
from ..common.validation import get_by_name
from .polarization import Material

# Fault name to the bench settings that cause it.
FAULTS: dict[str, dict[str, Any]] = {
    "no-light": {"white_v": 0.0, "mains_v": 0.0},
    "no-modulation": {"modulated": False},
    "clipping": {"white_v": 12.0},
    "slow-detector": {"time_constant_s": 0.012},
    "mains-flicker": {"mains_v": 0.1},
    "drift": {"drift_per_minute": 0.25},
    "nonlinear-display": {"gamma": 3.2},
    "auto-brightness": {"auto_brightness": 0.15},
    "dead-channel": {"gain_ratio": 0.0},
    "channel-crosstalk": {"ghosting": 0.12},
    "unpolarized-source": {"polarizer_extinction": 1.0},
    "polarizer-misaligned": {"polarizer_deg": 22.0},
    "swapped-channels": {"swapped": True},
    "refresh-mismatch": {"panel_hz": 50.0},
    "long-delay": {"delay_s": 0.6},
    "ac-coupling": {"ac_coupling_s": 0.05},
    "amplifier-saturation": {"amplifier_limit_v": 1.2},
    "dropped-refresh": {"bad_refreshes": 0.004},
    "lost-sync-edge": {"lost_edges": 0.004},
    "beam-blocked": {"beam_blocked_s": 0.05},
    "spike": {"spike_v": 1.0},
    "ambient-step": {"ambient_step_v": 0.2},
    "buffer-overflow": {"overflow_after_s": 1.0},
    "unplugged": {"unplugged_after_s": 1.0},
}

# For reproducing published studies. The only remaining error is 16-bit quantization.
IDEAL_BENCH_SETTINGS: dict[str, Any] = dict.fromkeys(
    (
        "drift_per_minute", "delay_s", "black_level", "colour_flicker", "unevenness", "polarizer_deg",
        "polarizer_extinction", "plate_zero_deg", "splitter_extinction", "dark_v", "noise_v_per_root_hz",
        "time_constant_s", "mains_v", "ghosting", "clock_ppm",
    ),
    0.0,
) | {"gain_ratio": 1.0}  # fmt: skip

_FRACTION_LIMITS = (0.0, 1.0)


class BenchSettings(Settings):
    """The `[bench]` table of a rig: the physical parameters of the simulation."""

    seed: int = setting(0, "Seed of the noise and of the fault timing.", limits=(0, 2**31 - 1))
    scene: str = setting("glyph:3", "An image file, glyph:TEXT, chart, polarizers, moving or white.")
    materials: str | None = setting(
        None, "OBJECT,BACKGROUND, such as steel,stone. If not set, the scene is the reflectance."
    )
    material: dict[str, Material] = Field(default_factory=dict)
    """User-defined materials, by name."""

    scene_area: tuple[float, float, float, float] | None = setting(
        None,
        "The scene's top, left, height and width, as fractions of the display's central square. "
        "If not set, it fills the area of the patterns.",
    )

    placement_error_px: float = setting(
        0.0, "Standard deviation of a known object's position on each axis.", unit="pixels", limits=(0, 16)
    )

    white_v: float = setting(
        3.0,
        "Sum of both detectors for a white pattern and scene.",
        unit="V",
        limits=(0, 100),
        label="White level",
    )
    drift_per_minute: float = setting(
        0.01, "Initial fractional decrease of the lamp's output per minute.", limits=(-1, 1)
    )
    modulated: bool = setting(True, "False if the patterns go to the wrong screen.")
    delay_s: float = setting(0.0, "Delay from the reported flip to the light.", unit="s", limits=(0, 2))
    panel_hz: float = setting(
        59.94,
        "Internal refresh rate of a projector.",
        unit="Hz",
        limits=(20, 500),
        label="Panel refresh rate",
    )
    panel_phase: float = setting(
        0.005, "Additional delay of the first image, as a fraction of a panel refresh.", limits=(0.001, 0.999)
    )
    gamma: float = setting(2.25, "True gamma exponent of a projector.", limits=(0.3, 5))
    black_level: float = setting(0.003, "Black level as a fraction of white.", limits=_FRACTION_LIMITS)
    colour_flicker: float = setting(
        0.4, "Modulation depth of a projector's colour sequence at the detectors.", limits=_FRACTION_LIMITS
    )
    auto_brightness: float = setting(
        0.0, "Fractional gain increase for a black image.", limits=_FRACTION_LIMITS
    )
    unevenness: float = setting(
        0.1,
        "Fraction of light lost in the field's darkest corner.",
        limits=_FRACTION_LIMITS,
        label="Vignetting",
    )

    polarizer_deg: float = setting(
        1.0,
        "Source polarizer's angle from the splitter's axis.",
        unit="°",
        limits=(-180, 180),
        label="Polarizer angle",
    )
    polarizer_extinction: float = setting(
        0.002,
        "Ratio of blocked-axis to pass-axis transmission; 1 means no polarizer.",
        limits=_FRACTION_LIMITS,
    )
    scatterer: str = setting(
        "none", "Scattering medium between the display and the scene.", choices=("none", "blur", "speckle")
    )
    blur: float = setting(
        0.04, "The blur's standard deviation, as a fraction of the field.", limits=_FRACTION_LIMITS
    )
    scatterer_seed: int = setting(0, "Seed of the diffuser's phase screens.", limits=(0, 2**31 - 1))
    plate_zero_deg: float = setting(
        0.4,
        "The mount's reading with the plate on axis.",
        unit="°",
        limits=(-90, 90),
        label="Wave plate zero",
    )
    splitter_extinction: float = setting(
        0.005, "Fraction of light that exits the splitter's wrong port.", limits=(0, 0.5)
    )

    gain_ratio: float = setting(0.96, "Ratio of perpendicular to parallel gain.", limits=(0, 10))
    swapped: bool = setting(False, "The photodiodes' cables are swapped.")
    inverted: bool = setting(False, "The amplifiers' output falls with light.")
    dark_v: float = setting(
        0.02,
        "Offset of the first detector; the second's is -0.6 times this.",
        unit="V",
        limits=(-5, 5),
        label="Dark offset",
    )
    noise_v_per_root_hz: float = setting(
        1.19e-5,
        "Standard deviation of a one-second mean, for a half-lit pattern.",
        unit="V/√Hz",
        limits=(0, 1),
        label="Noise density",
    )
    time_constant_s: float = setting(15e-6, "Time constant of the detectors.", unit="s", limits=(0, 1))
    ac_coupling_s: float | None = setting(
        None,
        "Time constant of the amplifiers' high-pass filter; DC if not set.",
        unit="s",
        limits=(1e-4, 1e3),
    )
    amplifier_limit_v: float | None = setting(
        None, "The output at which the amplifiers saturate; linear if not set.", unit="V", limits=(1e-3, 100)
    )
    amplifier_knee: float = setting(
        4.0, "Sharpness of that saturation: 2 is gradual, 20 is a hard limit.", limits=(1, 20)
    )
    mains_v: float = setting(
        2e-4, "Amplitude of room light at each detector.", unit="V", limits=(0, 10), label="Mains amplitude"
    )
    mains_hz: float = setting(
        50.0, "Room light flickers at twice this.", unit="Hz", limits=(10, 100), label="Mains frequency"
    )
    ghosting: float = setting(
        2e-4, "Fraction of a conversion that leaks into the next.", limits=(0, 0.5), label="Channel crosstalk"
    )
    clock_ppm: float = setting(
        50.0, "Error of the card's clock.", unit="ppm", limits=(-1000, 1000), label="Clock error"
    )

    bad_refreshes: float = setting(
        0.0, "Fraction of refreshes dropped or repeated inside the projector.", limits=(0, 0.5)
    )
    late_flips: float = setting(
        0.0, "Fraction of exposures that the computer flips one refresh late.", limits=_FRACTION_LIMITS
    )
    lost_edges: float = setting(
        0.0, "Fraction of exposures missing from the sync line.", limits=_FRACTION_LIMITS
    )
    disturbance_at: float = setting(
        0.5,
        "Fraction of a run's patterns after which the beam is blocked, or a spike or step occurs.",
        limits=_FRACTION_LIMITS,
    )
    beam_blocked_s: float = setting(0.0, "Duration of the beam blockage.", unit="s", limits=(0, 1e6))
    blocked_transmission: float = setting(0.0, "Transmission while the beam is blocked.", limits=(0, 2))
    spike_v: float = setting(0.0, "Amplitude of one spike at each detector.", unit="V", limits=(-10, 10))
    spike_s: float = setting(1e-3, "Duration of the spike.", unit="s", limits=(0, 1e6))
    ambient_step_v: float = setting(
        0.0, "Permanent change of room light at each detector.", unit="V", limits=(-10, 10)
    )
    overflow_after_s: float | None = setting(
        None, "Acquisition time at which the card's buffer overflows.", unit="s", limits=(0, 1e6)
    )
    unplugged_after_s: float | None = setting(
        None, "Acquisition time at which the card is unplugged.", unit="s", limits=(0, 1e6)
    )

    def check(self) -> None:
        """Raise `UsageError` if `scene_area` is empty."""
        if self.scene_area and min(self.scene_area[2:]) <= 0:
            raise UsageError(f"`scene_area` is {self.scene_area}, but its height and width must be above 0.")

    def with_fault(self, name: str) -> BenchSettings:
        """Return a copy with the settings of the fault `name`, a key of `FAULTS`."""
        return self.changed(**get_by_name(name, FAULTS, "fault"))


class EncodingSettings(Settings):
    """Settings of random phase encoding."""

    masks: int = setting(3, "3 for triple random phase encoding, 2 for double.", limits=(2, 3))
    key: int = setting(0, "Seed of the masks.", limits=(0, 2**31 - 1), label="Key (mask seed)")
    intensity: bool = setting(False, "Record |C|² as a camera does, and not the complex field.")
