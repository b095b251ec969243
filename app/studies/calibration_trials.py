"""Trials of `check` and `calibrate` on random simulated benches, shared by the tests and the benchmark."""

import tempfile
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np

from ...acquisition.plan import Plan
from ...reconstruction.metrics import score
from ...sim_hardware.polarization import MATERIALS
from ...sim_hardware.settings import FAULTS
from ..diagnostics.calibrate import calibrate
from ..diagnostics.check import check
from ..imaging.reconstruct import reconstruct
from ..measurement.acquire import acquire
from ..rigs.config import Rig, load_rig

# The faults that `check` diagnoses. Those listed after them are transient and occur only during a run.
DIAGNOSABLE_FAULTS = list(FAULTS)[: list(FAULTS).index("dropped-refresh")]

_POLARIZATION_FAULTS = {"unpolarized-source", "polarizer-misaligned", "swapped-channels"}
_TWO_DETECTOR_FAULTS = _POLARIZATION_FAULTS | {"dead-channel", "channel-crosstalk"}
_PROJECTOR_FAULTS = {"nonlinear-display", "refresh-mismatch"}
# Fault name to (bench setting, minimum, maximum).
_SEVERITY_RANGES = {
    "clipping": ("white_v", 9, 20),
    "slow-detector": ("time_constant_s", 0.008, 0.02),
    "mains-flicker": ("mains_v", 0.04, 0.2),
    "drift": ("drift_per_minute", 0.12, 0.4),
    "nonlinear-display": ("gamma", 2.8, 3.4),
    "auto-brightness": ("auto_brightness", 0.1, 0.25),
    "channel-crosstalk": ("ghosting", 0.06, 0.2),
    "polarizer-misaligned": ("polarizer_deg", 18, 60),
    "long-delay": ("delay_s", 0.45, 1.5),
}
_FLIP_RATES_HZ = (50, 75, 90, 120, 144, 165)
_DMD_START_DELAY_S = 1e-3


@dataclass(frozen=True)
class CheckTrial:
    """The faults injected into a bench, those that `check` reported, and its duration on the rig's clock."""

    injected: tuple[str, ...]
    reported: tuple[str, ...]
    rig_time_s: float

    @property
    def is_detected(self) -> bool:
        """Whether every injected fault was reported."""
        return set(self.injected) <= set(self.reported)

    @property
    def is_exact(self) -> bool:
        """Whether the reported faults are exactly the injected ones."""
        return set(self.injected) == set(self.reported)


def run_check_trials(seed: int) -> list[CheckTrial]:
    """Check one random bench with no fault, one fault and two. Two seeds in three have a projector."""
    rng = np.random.default_rng(seed)
    has_projector = seed % 3 != 0
    rig = _create_random_rig(rng, has_projector)
    candidates = [fault for fault in DIAGNOSABLE_FAULTS if has_projector or fault not in _PROJECTOR_FAULTS]
    double_faults = [faults for faults in combinations(candidates, 2) if not _is_masked(set(faults))]
    single_fault = (candidates[seed // 3 % len(candidates)],)
    double_fault = double_faults[rng.integers(len(double_faults))]
    trials = []
    for faults in ((), single_fault, double_fault):
        report = check(_inject_faults(rig, faults, rng), fast=True)
        trials.append(CheckTrial(faults, tuple(fault.name for fault in report.faults), report.rig_time_s))
    return trials


def measure_calibration_errors(seed: int) -> dict[str, float]:
    """Calibrate one random bench and return the error of each quantity, by name."""
    rng = np.random.default_rng([seed, 1])
    has_projector = seed % 3 != 0
    rig = _randomize_gamma(_create_random_rig(rng, has_projector), rng)
    bench = rig.bench
    rig = calibrate(rig, fast=True)
    calibration = rig.calibration
    assert calibration
    assert calibration.gain_ratio
    assert calibration.delay_s is not None
    delay_s = bench.delay_s + bench.panel_phase / bench.panel_hz if has_projector else _DMD_START_DELAY_S
    errors = {
        "gain ratio": abs(calibration.gain_ratio / bench.gain_ratio - 1),
        "delay (ms)": abs(calibration.delay_s - delay_s) * 1e3,
        "s1_normalized": max(_measure_s1_error(rig, material) for material in ("steel", "stone", "wood")),
    }
    if has_projector:
        errors["gamma"] = abs((calibration.gamma or 0) - bench.gamma)
    return errors


def measure_fourier_psnr_db(rig: Rig, calibrate_first: bool = True, phase_steps: int = 4) -> float:
    """Return the PSNR of the resolution chart, measured with 32 × 32 Fourier patterns."""
    if calibrate_first:
        rig = calibrate(rig, fast=True)
    plan = Plan(patterns="fourier", phase_steps=phase_steps, size=32, exposure_s=4 / 60)
    result = score(*_acquire_image_and_truth(rig.with_bench("chart"), plan, "total"))
    assert result is not None
    return result.psnr_db


def measure_fourier_loss_db(seed: int) -> float:
    """Return the PSNR that a random calibrated projector loses against a linear one."""
    rng = np.random.default_rng([seed, 2])
    rig = _randomize_gamma(_create_random_rig(rng, has_projector=True), rng)
    return measure_fourier_psnr_db(create_linear_rig(rig)) - measure_fourier_psnr_db(rig)


def create_linear_rig(rig: Rig) -> Rig:
    """Return a copy of `rig` whose true and configured gamma are both 1."""
    return rig.changed(bench=rig.bench.changed(gamma=1), display=rig.display | {"gamma": 1})


def _is_masked(faults: set[str]) -> bool:
    """Return whether one of two faults removes the modulation, levels or polarization that show the other."""
    return bool(
        faults & {"no-light", "no-modulation"}
        or ("dead-channel" in faults and faults <= _TWO_DETECTOR_FAULTS)
        or faults == {"unpolarized-source", "polarizer-misaligned"}
        or ("ac-coupling" in faults and "long-delay" not in faults)
        or ("amplifier-saturation" in faults and faults & {"auto-brightness", "clipping"})
    )


def _create_random_rig(rng: np.random.Generator, has_projector: bool) -> Rig:
    rig = load_rig("sim-projector" if has_projector else "sim-dmd").changed(calibration=None)
    refresh_hz = float(rng.choice([59.94, 60]))
    bench = rig.bench.changed(
        seed=int(rng.integers(2**31)),
        scene=f"glyph:{rng.choice(list('2378AFR'))}",
        materials=rng.choice(["steel,stone", "steel,wood", "stone,wood"]),
        white_v=rng.uniform(1, 3.2),
        drift_per_minute=rng.uniform(-0.02, 0.02),
        delay_s=rng.uniform(0, 0.2) if has_projector else 0.0,
        panel_hz=refresh_hz,
        gamma=rng.uniform(2.05, 2.35),
        black_level=rng.uniform(0, 0.01),
        colour_flicker=rng.uniform(0, 0.5),
        unevenness=rng.uniform(0, 0.25),
        polarizer_deg=rng.uniform(-3, 3),
        polarizer_extinction=rng.uniform(0, 0.01),
        plate_zero_deg=rng.uniform(-1.5, 1.5),
        splitter_extinction=rng.uniform(0.001, 0.02),
        gain_ratio=rng.uniform(0.8, 1.25),
        inverted=bool(rng.random() < 0.2),
        dark_v=rng.uniform(-0.05, 0.05),
        noise_v_per_root_hz=rig.bench.noise_v_per_root_hz * rng.uniform(0.5, 2),
        time_constant_s=rig.bench.time_constant_s * rng.uniform(0.3, 2),
        mains_v=rng.uniform(0, 1e-3),
        mains_hz=rng.choice([50, 60]),
        ghosting=rng.uniform(0, 2e-3),
        clock_ppm=rng.uniform(-100, 100),
    )
    display = rig.display | ({"refresh_hz": refresh_hz} if has_projector else {})
    wave_plate = rig.wave_plate if rng.random() < 0.7 else None
    return rig.changed(bench=bench, display=display, wave_plate=wave_plate)


def _randomize_gamma(rig: Rig, rng: np.random.Generator) -> Rig:
    return rig.changed(bench=rig.bench.changed(gamma=rng.uniform(1.6, 3.2)))


def _inject_faults(rig: Rig, faults: tuple[str, ...], rng: np.random.Generator) -> Rig:
    bench = rig.bench
    for fault in faults:
        bench = bench.with_fault(fault)
        if fault in _SEVERITY_RANGES:
            name, low, high = _SEVERITY_RANGES[fault]
            bench = bench.changed(**{name: rng.uniform(low, high)})
    if "ac-coupling" in faults:
        bench = bench.changed(ac_coupling_s=10 ** rng.uniform(-3, 0.7))
    if "amplifier-saturation" in faults:
        limit_v = bench.white_v * rng.uniform(0.25, 0.5)
        bench = bench.changed(amplifier_limit_v=limit_v, amplifier_knee=2 * 10 ** rng.uniform(0, 1))
    if "refresh-mismatch" in faults and rng.random() < 0.75:
        bench = bench.changed(panel_hz=rig.bench.panel_hz)
        rig = rig.changed(display=rig.display | {"refresh_hz": float(rng.choice(_FLIP_RATES_HZ))})
    if "clipping" in faults:
        # A narrow range clips even if the scene and the other fault attenuate the light.
        rig = rig.changed(detector=rig.detector | {"range_v": 3.0})
    return rig.changed(bench=bench)


def _measure_s1_error(rig: Rig, material: str) -> float:
    """Return the error of the mean S1 / S0 of a uniform target of `material`."""
    rig = rig.with_bench("white", f"{material},{material}")
    image, _ = _acquire_image_and_truth(rig, Plan(size=8), "s1_normalized")
    return abs(float(image.mean()) - MATERIALS[material][1, 1])


def _acquire_image_and_truth(rig: Rig, plan: Plan, channel: str) -> tuple[np.ndarray, np.ndarray]:
    with tempfile.TemporaryDirectory() as directory:
        run = acquire(plan.changed(keep_samples=False), rig, Path(directory) / "run", fast=True)
        truth = run.true_image(channel)
        assert truth is not None
        return reconstruct(run, "inverse", channel=channel), truth
