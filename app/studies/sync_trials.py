"""Seeded runs on random faulty simulated rigs, scored against the bench's noise-free light."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...acquisition.plan import Plan
from ...acquisition.sync.disturbances import DISTURBANCE_CAUSES
from ...acquisition.sync.markers import LOW_CONTRAST
from ...common.errors import SolopixError
from ...sim_hardware.daq_card import SHOT_NOISE_FRACTION
from ...sim_hardware.optics import Optics
from ...sim_hardware.settings import BenchSettings
from ..measurement.acquire import acquire
from ..rigs.config import Rig, load_rig
from ..rigs.connection import Devices
from ..runs.run import Run, open_run

SIGMA_LIMIT = 8
"""The largest acceptable error in a verified run, in standard deviations of a bucket."""
DISTURBANCES = ("none", "beam-blocked", "spike", "ambient-step")

# Refreshes after the pulse test at which a forced slip may start. The range excludes the sync probe.
_FORCED_SLIP_RANGE = (77, 337)
_MAX_FAULT_RATE_FOR_FORCED_SLIPS = 0.005


@dataclass(frozen=True)
class SyncTrial:
    """The outcome of `run_trial`."""

    seed: int
    mode: str
    fault_rate: float
    """The fraction of refreshes that slip, or of sync edges that are lost."""
    disturbance: str
    completed: bool
    verified: bool
    repeat_count: int
    disturbance_repeat_count: int
    """The repeats that the disturbance checks requested."""
    max_error_sigma: float
    """Over all buckets and channels, in standard deviations. It includes the noise itself."""
    contrast_sigma: float
    """White minus black over a reading's noise, from the bench's settings."""
    reported_low_contrast: bool
    """The run gave noise as a reason for being unverified."""


def run_trial(seed: int, with_disturbances: bool = True) -> SyncTrial:
    """Measure one random rig. Without disturbances most rigs use code sync, where slips are hardest."""
    rng = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as directory:
        mode_probabilities = (0.4, 0.25, 0.35) if with_disturbances else (0.7, 0.15, 0.15)
        rig, plan, fault_rate = _draw_rig(rng, Path(directory), mode_probabilities)
        disturbance = "none"
        if with_disturbances:
            disturbance = str(rng.choice(DISTURBANCES))
            rig = rig.changed(bench=_draw_disturbance(rng, rig.bench, disturbance))
        run_directory = Path(directory) / "run"
        with Devices(rig, fast=True) as devices:
            if devices.bench and devices.bench.panel and fault_rate <= _MAX_FAULT_RATE_FOR_FORCED_SLIPS:
                devices.bench.panel.forced_slips = _draw_forced_slips(rng, rig)
            try:
                run = acquire(plan, devices, run_directory)
            except SolopixError:
                run = open_run(run_directory)
        summary = run.summary()
        return SyncTrial(
            seed=seed,
            mode=str(rig.sync.mode),
            fault_rate=fault_rate,
            disturbance=disturbance,
            completed=run.status == "completed",
            verified=summary["verified"],
            repeat_count=summary["repeated_blocks"],
            disturbance_repeat_count=sum(record.cause in DISTURBANCE_CAUSES for record in run.records),
            max_error_sigma=_compute_max_error_sigma(run, rig) if run.bucket_count else 0.0,
            contrast_sigma=_compute_contrast_sigma(run, rig),
            reported_low_contrast=any(record.cause == LOW_CONTRAST for record in run.records),
        )


def _draw_forced_slips(rng: np.random.Generator, rig: Rig) -> dict[int, int]:
    """Return one lost and one repeated refresh, close together, among the run's blocks."""
    # The pulse test's duration depends on the rig, so it is timed on an identical one.
    with Devices(rig, fast=True) as devices:
        devices.prepare_screen()
        offset = round(devices.clock.now() * rig.bench.panel_hz)
    first = offset + int(rng.integers(*_FORCED_SLIP_RANGE))
    sign = int(rng.choice([-1, 1]))
    return {first: sign, first + int(rng.integers(1, 16)): -sign}


def _draw_disturbance(rng: np.random.Generator, bench: BenchSettings, name: str) -> BenchSettings:
    """Add the named fault: as it is in a third of the draws, else at any time, size, sign and duration."""
    if name == "none":
        return bench
    if rng.random() < 1 / 3:
        return bench.with_fault(name)
    # From about the noise to the whole signal, and from part of an exposure to many blocks.
    size = 10 ** rng.uniform(-3, 0)
    volts = size * rng.choice([-1, 1])
    duration_s = 10 ** rng.uniform(-3.5, 0.8)
    settings = {
        "beam-blocked": {"beam_blocked_s": duration_s, "blocked_transmission": rng.choice([0, 1 - size])},
        "spike": {"spike_v": volts, "spike_s": duration_s},
        "ambient-step": {"ambient_step_v": volts},
    }[name]
    return bench.changed(disturbance_at=rng.choice([0, 1, rng.random()], p=[0.15, 0.15, 0.7]), **settings)


def _draw_rig(
    rng: np.random.Generator, directory: Path, mode_probabilities: tuple[float, float, float]
) -> tuple[Rig, Plan, float]:
    """Return a rig, a plan and the rig's fault rate. The scene is saved in `directory`."""
    mode = str(rng.choice(["code", "patch", "pulses"], p=mode_probabilities))
    is_dmd = mode == "pulses"
    rig = load_rig("sim-dmd" if is_dmd else "sim-projector")
    fault_rate = float(rng.choice([0, 0.002, 0.005, 0.01, 0.01, 0.03]))
    # Half of the scenes are sparse or dim, where neighbouring readings are hardest to distinguish.
    scene = np.where(rng.random((8, 8)) < rng.choice([0.05, 0.5, 1]), rng.random((8, 8)), 0)
    scene[tuple(rng.integers(8, size=2))] = 1
    np.save(directory / "scene.npy", scene * rng.choice([1, 1, 0.3, 0.1]))
    bench = rig.bench.changed(
        seed=int(rng.integers(2**31)),
        scene=str(directory / "scene.npy"),
        materials=rng.choice(["steel,stone", ""], p=[0.3, 0.7]) or None,
        delay_s=0.0 if is_dmd else rng.uniform(0, 0.2),
        panel_hz=rng.choice([59.94, 60]),
        panel_phase=rng.uniform(0.001, 0.999),
        clock_ppm=rng.uniform(-100, 100),
        mains_v=rng.choice([2e-4, 1e-3, 5e-3]),
        mains_hz=rng.choice([50, 60]),
        bad_refreshes=0.0 if is_dmd else fault_rate,
        lost_edges={"code": 0, "patch": fault_rate / 2, "pulses": fault_rate}[mode],
        late_flips=rng.choice([0, 0, 0.001]),
    )
    display = rig.display if is_dmd else rig.display | {"refresh_hz": float(rng.choice([59.94, 60]))}
    detector = rig.detector | {"photodiodes": int(rng.integers(1, 3)), "sync": mode != "code"}
    rig = rig.changed(bench=bench, display=display, detector=detector, sync=rig.sync.changed(mode=mode))
    plan = Plan(
        patterns=str(rng.choice(["hadamard", "random-binary"])),
        size=16,
        count=128,
        exposure_s=None if is_dmd else rng.choice([1, 1, 2, 4]) / 60,
        keep_samples=False,
    )
    return rig, plan, fault_rate


def _compute_true_light(run: Run, rig: Rig, exposures: np.ndarray) -> np.ndarray:
    """Return the noise-free (exposures, detectors) volts."""
    optics = Optics(rig.bench)
    optics.plate_deg = 0.0
    light = optics.compute_detected_light(exposures, np.zeros(len(exposures)), 1.0)
    return light.sum(axis=1, keepdims=True) if run.header.detectors == 1 else light


def _compute_contrast_sigma(run: Run, rig: Rig) -> float:
    assert run.patterns is not None
    marker = np.zeros((2, *run.patterns.shape), np.uint8)
    marker[0] = 255
    white_v, black_v = _compute_true_light(run, rig, marker)
    bucket_noise_v = _compute_true_noise(run, rig, (white_v + black_v) / 2, np.eye(run.header.detectors))
    return float(np.linalg.norm((white_v - black_v) / bucket_noise_v) * np.sqrt(2))


def _compute_max_error_sigma(run: Run, rig: Rig) -> float:
    """Compare the buckets with the bench's noise-free light, with one gain fitted for each detector."""
    assert run.patterns is not None
    light = _compute_true_light(run, rig, run.patterns.exposures())
    is_measured = ~np.isnan(run.buckets[0, :, 0])
    expected = (light[0::2] - light[1::2])[is_measured]
    buckets = run.buckets[0, is_measured]
    error = buckets - expected * np.sum(expected * buckets, axis=0) / np.sum(expected**2, axis=0)
    channels = np.array([[1, 0], [0, 1], [1, 1], [1, -1]])[:, : run.header.detectors]
    channels = channels[channels.any(axis=1)]
    return float(np.max(np.abs(error @ channels.T) / _compute_true_noise(run, rig, light.mean(0), channels)))


def _compute_true_noise(run: Run, rig: Rig, level_v: np.ndarray, channels: np.ndarray) -> np.ndarray:
    """Return a bucket's (channels,) standard deviation from the bench's settings, not the run's estimate."""
    bench = rig.bench
    timing = run.header.timing
    assert timing is not None
    window_s = timing.exposure_s * (timing.window[1] - timing.window[0])
    shot_factor = 1 - SHOT_NOISE_FRACTION + SHOT_NOISE_FRACTION * 4 * level_v
    white_variance = 2 * bench.noise_v_per_root_hz**2 / window_s * shot_factor
    flicker_hz = 2 * bench.mains_hz
    # With a sync line a pair's exposures are adjacent; code sync spreads them over all phases of the flicker.
    pair_gain = 1 if rig.sync.mode == "code" else 2 * np.sin(np.pi * flicker_hz * timing.exposure_s) ** 2
    mains_variance = (bench.mains_v * np.sinc(flicker_hz * window_s)) ** 2 * pair_gain
    return np.sqrt(channels**2 @ white_variance + channels.sum(1) ** 2 * mains_variance)
