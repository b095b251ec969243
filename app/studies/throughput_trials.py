"""Exposure rates of whole simulated runs, on the simulated clock."""

import math
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...acquisition.plan import Plan
from ...sim_hardware.bench import Bench
from ...sim_hardware.clock import SimulatedClock
from ...sim_hardware.emulators import alp, ni_daq
from ..measurement.acquire import acquire
from ..rigs.config import load_rig
from ..rigs.connection import Devices

_FAST_EXPOSURE_S = 44e-6
_SLOW_EXPOSURE_S = 1e-3
_SAMPLE_RATE_HZ = 133_333
_QUIET_BENCH = {"noise_v_per_root_hz": 0.0, "drift_per_minute": 0.0}
_BENCHES = {"default": {}, "quiet": _QUIET_BENCH, "dark": _QUIET_BENCH | {"mains_v": 0.0}}


@dataclass(frozen=True)
class DmdThroughput:
    """The result of `measure_dmd_throughput`."""

    exposures_per_s: float
    """Over all frames but the first."""
    error: float
    """The largest relative difference of a bucket from that of a slow run."""
    first_upload_s: float
    later_upload_s: float


@dataclass(frozen=True, eq=False)
class _TimedRun:
    buckets: np.ndarray
    first_upload_s: float
    later_upload_s: float
    later_duration_s: float


def measure_projector_throughput(bad_refresh_fraction: float, seed: int) -> float:
    """Return the exposures per second of a 32×32 run on `sim-projector`, from connecting until it ends."""
    rig = load_rig("sim-projector")
    rig = rig.changed(bench=rig.bench.changed(bad_refreshes=bad_refresh_fraction, seed=seed))
    plan = Plan(size=32, exposure_s=1 / 60, keep_samples=False)
    with tempfile.TemporaryDirectory() as directory, Devices(rig, fast=True) as devices:
        run = acquire(plan, devices, Path(directory) / "run")
        assert run.summary()["verified"], run.warnings
        return 2 * run.bucket_count / devices.clock.now()


def measure_dmd_throughput(plan: Plan, time_constant_s: float, bench_name: str) -> DmdThroughput:
    """Run `plan` at 44 µs with the ViALUX and NI drivers on their emulators, and compare it with 1 ms.

    Parameters
    ----------
    plan
        With at least two frames. The first uploads the patterns.
    time_constant_s
        Of the detectors.
    bench_name
        "default"; "quiet", without detector noise and lamp drift; or "dark", also without mains flicker.
    """
    settings = {"time_constant_s": time_constant_s} | _BENCHES[bench_name]
    fast = _acquire_on_emulators(plan.changed(exposure_s=_FAST_EXPOSURE_S), settings)
    expected = _acquire_on_emulators(plan.changed(exposure_s=_SLOW_EXPOSURE_S, frames=1), settings).buckets[0]
    preloaded = fast.buckets[1:]
    exposure_count = preloaded[..., 0].size * (2 if plan.pairs else 1)
    scale = np.abs(expected).max(axis=0) if plan.pairs else np.abs(expected)
    error = float(np.max(np.abs(preloaded - expected) / scale))
    return DmdThroughput(
        exposure_count / fast.later_duration_s, error, fast.first_upload_s, fast.later_upload_s
    )


def _acquire_on_emulators(plan: Plan, bench_settings: dict[str, float]) -> _TimedRun:
    rig = load_rig("sim-dmd")
    bench = Bench(rig.bench.changed(**bench_settings), SimulatedClock(math.inf))
    with (
        tempfile.TemporaryDirectory() as directory,
        alp.plugged_in(bench, resolution=plan.shape[0]) as dmd,
        ni_daq.plugged_in(bench) as card,
    ):
        detector = card.settings | {"sample_rate_hz": _SAMPLE_RATE_HZ}
        sync = rig.sync.changed(time_constant_s=bench.settings.time_constant_s)
        rig = rig.changed(display=dmd.settings, detector=detector, bench=bench.settings, sync=sync)
        with Devices(rig, bench=bench) as devices:
            run = acquire(plan.changed(warm_up_s=0), devices, Path(directory) / "run")
        first_frame_stop = 1 + max(i for i, record in enumerate(run.records) if record.block.frame == 0)
        uploads_s = [record.upload_s for record in run.records]
        return _TimedRun(
            run.buckets,
            sum(uploads_s[:first_frame_stop]),
            sum(uploads_s[first_frame_stop:]),
            bench.clock.now() - dmd.sequence_intervals_s[first_frame_stop - 1][1],
        )
