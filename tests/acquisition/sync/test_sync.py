"""Synchronisation and throughput of whole simulated runs."""

import statistics
from dataclasses import replace

import numpy as np
import pytest

import solopix
from solopix import Plan
from solopix.acquisition.sync.markers import MIN_CONTRAST_SIGMA, CodeSync
from solopix.app.studies.sync_trials import SIGMA_LIMIT, run_trial
from solopix.app.studies.throughput_trials import measure_dmd_throughput, measure_projector_throughput


def create_rig(name, **bench):
    rig = solopix.load_rig(name)
    return rig.changed(bench=rig.bench.changed(**bench))


def delay_photodiodes(detector, sample_count):
    """Delay the photodiode channels of `detector`, but not its sync line."""
    read = detector.read
    photodiode_count = detector.info.photodiodes
    pending = np.zeros((sample_count, photodiode_count), detector.info.sample_type)

    def read_delayed():
        nonlocal pending
        if (chunk := read()) is None:
            return None
        counts = chunk.counts.copy()
        joined = np.vstack([pending, counts[:, :photodiode_count]])
        counts[:, :photodiode_count], pending = np.split(joined, [len(counts)])
        return replace(chunk, counts=counts)

    detector.read = read_delayed


# In 32 and 100073, a slip moves a short block by a fraction of a refresh, and its pair's errors cancel.
# In 1630 the slips of both halves mirror each other, and in 1643 the probe overestimates the noise.
@pytest.mark.parametrize("seed", [*range(30), 32, 1630, 1643, 100073])
def test_slips_on_a_random_faulty_rig_are_detected(seed):
    trial = run_trial(seed, with_disturbances=False)
    if trial.verified:
        assert trial.max_error_sigma < SIGMA_LIMIT
    elif trial.reported_low_contrast:
        assert trial.contrast_sigma < MIN_CONTRAST_SIGMA
    else:
        assert trial.fault_rate > 0.01


def test_study_detects_slips_if_the_sum_check_is_disabled(monkeypatch):
    monkeypatch.setattr(CodeSync, "_check_group_sums", lambda *arguments: True)
    trials = (run_trial(seed, with_disturbances=False) for seed in range(30))
    assert any(trial.max_error_sigma > SIGMA_LIMIT for trial in trials if trial.verified)


@pytest.mark.parametrize(("bad_fraction", "min_rate"), [(0, 50), (0.01, 33)])
def test_projector_throughput_on_the_simulated_clock(bad_fraction, min_rate):
    rates = [measure_projector_throughput(bad_fraction, seed) for seed in range(5)]
    assert statistics.median(rates) >= min_rate


def test_dmd_throughput_on_the_simulated_clock():
    result = measure_dmd_throughput(Plan(size=32, frames=11), 5e-6, "quiet")
    assert result.exposures_per_s >= 20_000
    assert result.error <= 1e-3
    assert result.later_upload_s == 0


@pytest.mark.parametrize("patterns", ["hadamard", "random-binary", "raster", "fourier"])
@pytest.mark.parametrize("delay_exposures", [0.3, 0.6, 1, 2, 7.5])
def test_light_that_lags_the_sync_line_is_unverified_with_the_cause(tmp_path, delay_exposures, patterns):
    plan = Plan(patterns=patterns, size=16, count=200, exposure_s=1e-3)
    with solopix.Devices(solopix.load_rig("sim-dmd"), fast=True) as devices:
        sample_count = round(delay_exposures * plan.exposure_s * devices.detector.info.sample_rate_hz)
        delay_photodiodes(devices.detector, sample_count)
        run = solopix.acquire(plan, devices, tmp_path / "run")
    assert not run.summary()["verified"]
    assert "delayed relative to the sync line" in " ".join(run.warnings)
    assert all(record.verdict != "verified" for record in run.records)


@pytest.mark.parametrize(
    ("rig", "fault"), [("sim-dmd", "lost-sync-edge"), ("sim-projector", "dropped-refresh")]
)
def test_rejected_block_is_logged_and_repeated(tmp_path, rig, fault):
    clean, faulty = (
        solopix.acquire(Plan(count=512), solopix.load_rig(rig).with_bench(faults=faults), out, fast=True)
        for faults, out in (([], tmp_path / "clean"), ([fault], tmp_path / "faulty"))
    )
    assert faulty.summary()["verified"]
    assert faulty.summary()["repeated_blocks"] > 0
    assert (np.abs(faulty.buckets - clean.buckets) < 10 * clean.noise).all()
    assert np.array_equal(solopix.replay(faulty, tmp_path / "replay").buckets, faulty.buckets)


@pytest.mark.parametrize(
    ("plan", "mains_hz"),
    [({}, 50), ({"pairs": False}, 60), ({"patterns": "fourier", "exposure_s": 3e-3}, 60)],
    ids=str,
)
def test_noise_estimate_includes_strong_mains_flicker(tmp_path, plan, mains_hz):
    quiet = {"noise_v_per_root_hz": 0, "mains_v": 0}
    reference, run = (
        solopix.acquire(Plan(size=16, **plan), create_rig("sim-dmd", **bench), tmp_path / name, fast=True)
        for name, bench in (("quiet", quiet), ("flicker", {"mains_v": 0.02, "mains_hz": mains_hz}))
    )
    expected = reference.buckets[0]
    buckets = run.buckets[0]
    error = buckets - expected * np.sum(expected * buckets, axis=0) / np.sum(expected**2, axis=0)
    assert run.noise == pytest.approx(error.std(0), rel=0.25)


@pytest.mark.parametrize(
    ("rig", "bench", "cause"),
    [
        ("sim-dmd", {"lost_edges": 1.0}, "after 12 attempts: the sync line gave 0 edges"),
        ("sim-projector", {"modulated": False}, "do not see the patterns"),
    ],
)
def test_run_without_sync_fails_with_the_cause(tmp_path, rig, bench, cause):
    with pytest.raises(solopix.SolopixError, match=cause):
        solopix.acquire(Plan(size=8), create_rig(rig, **bench), tmp_path / "run", fast=True)
    assert solopix.open_run(tmp_path / "run").status == "failed"


@pytest.mark.parametrize(
    ("bench", "cause"),
    [
        ({"scene": "moving", "materials": None}, "the scene moves"),
        ({"noise_v_per_root_hz": 0.05}, "too noisy"),
    ],
)
def test_unverified_run_warns_with_the_cause(tmp_path, bench, cause):
    run = solopix.acquire(Plan(size=16), create_rig("sim-projector", **bench), tmp_path / "run", fast=True)
    assert run.status == "completed"
    assert not run.summary()["verified"]
    with pytest.warns(solopix.RunWarning, match=cause):
        solopix.reconstruct(run)
