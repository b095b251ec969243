"""Whole simulated runs: images, replay, pause, stop rules and device failures."""

import time

import numpy as np
import pytest

import solopix
from solopix import Plan


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def compute_scene_correlation(run, method="inverse", channel="total"):
    image = solopix.reconstruct(run, method, channel=channel)
    return np.corrcoef(image.ravel(), run.true_image(channel).ravel())[0, 1]


def load_glyph_rig(rig):
    return solopix.load_rig(rig).with_bench("glyph:F")


@pytest.mark.parametrize("rig", ["sim-dmd", "sim-projector"])
def test_full_hadamard_run_shows_the_scene_upright_and_replays_identically(tmp_path, rig):
    run = solopix.acquire(Plan(size=32), load_glyph_rig(rig), tmp_path / "run", fast=True)
    assert run.summary()["verified"]
    assert compute_scene_correlation(run) >= 0.95
    image = solopix.reconstruct(run, "inverse")
    # Most of an F lies in the top half and in the left half.
    assert image[:16].sum() > 1.3 * image[16:].sum()
    assert image[:, :16].sum() > 1.3 * image[:, 16:].sum()
    assert np.array_equal(solopix.replay(run, tmp_path / "replay").buckets, run.buckets)


@pytest.mark.parametrize("rig", ["sim-dmd", "sim-projector"])
@pytest.mark.parametrize(
    "values",
    [
        {"patterns": "fourier"},
        {"patterns": "fourier", "phase_steps": 3},
        {"patterns": "haar"},
        {"patterns": "raster"},
        {"patterns": "random-grey", "count": 250},
        {"patterns": "hadamard", "pairs": False},
    ],
    ids=str,
)
def test_every_family_gives_the_image_on_both_rigs(tmp_path, rig, values):
    run = solopix.acquire(Plan(size="8x16", **values), load_glyph_rig(rig), tmp_path / "run", fast=True)
    is_unpaired = values["patterns"] == "haar" or "pairs" in values
    assert run.summary()["verified"] != is_unpaired
    if is_unpaired:
        with pytest.warns(solopix.RunWarning, match="no inverses"):
            assert compute_scene_correlation(run) > 0.95
    else:
        assert compute_scene_correlation(run) > 0.95


@pytest.mark.parametrize("rig", ["sim-dmd", "sim-projector"])
def test_one_inverting_detector_gives_a_positive_image(tmp_path, rig):
    rig = load_glyph_rig(rig)
    rig = rig.changed(detector=rig.detector | {"photodiodes": 1}, bench=rig.bench.changed(inverted=True))
    run = solopix.acquire(Plan(size=8), rig, tmp_path / "run", fast=True)
    assert compute_scene_correlation(run) > 0.99
    with pytest.raises(solopix.UsageError, match="needs two detectors"):
        solopix.reconstruct(run, channel="polarization")


@pytest.mark.parametrize("rig", ["sim-dmd", "sim-projector"])
def test_continuous_run_pauses_resumes_stops_and_replays(tmp_path, rig):
    session = solopix.start(Plan(size=8, frames=0), rig, tmp_path / "run", fast=True)
    try:
        wait_until(lambda: session.progress.measured > 0)
        session.pause()
        wait_until(lambda: any(event["event"] == "pause" for event in solopix.Run(session.folder).events))
        measured = session.progress.measured
        time.sleep(0.2)
        paused_run = solopix.Run(session.folder)
        assert (paused_run.status, paused_run.bucket_count) == ("running", measured)
        session.resume()
        wait_until(lambda: session.progress.measured > measured + 128)
    finally:
        session.stop()
    run = session.wait()
    assert run.status == "stopped"
    assert run.frame_count >= 3
    newest = np.where(np.isnan(run.buckets[-1]), run.buckets[-2], run.buckets[-1])
    assert np.array_equal(newest, session.live.buckets())
    assert np.array_equal(solopix.replay(run, tmp_path / "replay").buckets, run.buckets, equal_nan=True)


def test_stop_rule_completes_a_run_early(tmp_path):
    def has_200_buckets(live):
        return live.progress.measured >= 200

    run = solopix.acquire(Plan(size=32), out=tmp_path / "run", fast=True, stop_rule=has_200_buckets)
    assert run.status == "completed"
    assert 200 <= run.bucket_count < 400


def test_stop_rule_does_not_replace_stop_at_error(tmp_path):
    plan, rig = Plan(size=64, stop_at_error=0.5), load_glyph_rig("sim-dmd")
    run = solopix.acquire(plan, rig, tmp_path / "run", fast=True, stop_rule=lambda live: False)
    assert run.status == "completed"
    assert run.bucket_count < 2048


def test_run_without_samples_replays_from_its_readings(tmp_path):
    run = solopix.acquire(Plan(size=8, frames=3, keep_samples=False), out=tmp_path / "run", fast=True)
    assert run.sample_count == 0
    assert run.buckets.shape == (3, 64, 2)
    assert np.array_equal(solopix.replay(run, tmp_path / "replay").buckets, run.buckets)


@pytest.mark.parametrize(("fault", "cause"), [("unplugged", "unplugged"), ("buffer-overflow", "overflowed")])
def test_detector_failure_keeps_the_acquired_data(tmp_path, fault, cause):
    rig = solopix.load_rig().with_bench(faults=[fault])
    with pytest.raises(solopix.DeviceError, match=cause):
        solopix.acquire(Plan(size=32), rig, tmp_path / "run", fast=True)
    run = solopix.open_run(tmp_path / "run")
    assert run.status == "failed"
    assert cause in run.cause
    assert run.bucket_count > 100
    with pytest.warns(solopix.RunWarning, match="failed"):
        assert compute_scene_correlation(run, "tv", "polarization") > 0.9
