"""Tests of the per-block fault monitors, the warm-up and resuming."""

import shutil

import numpy as np
import pytest

import solopix
from solopix import Plan

PLAN = Plan(size=32)


@pytest.mark.parametrize("rig", ["sim-dmd", "sim-projector"])
@pytest.mark.parametrize("fault", ["clipping", "no-modulation", "no-light", "dead-channel"])
def test_faulty_run_is_flagged(tmp_path, rig, fault):
    rig = solopix.load_rig(rig).with_bench(faults=[fault])
    try:
        run = solopix.acquire(Plan(size=8), rig, tmp_path / "run", fast=True)
    except solopix.SolopixError as error:
        # Without a sync line, unmodulated light also prevents synchronization.
        assert not rig.detector.get("sync", True)
        assert fault.startswith("no-")
        assert "No sync" in str(error)
        assert solopix.open_run(tmp_path / "run").status == "failed"
        return
    assert fault in run.format_headline()
    assert not run.summary()["verified"]
    with pytest.warns(solopix.RunWarning) as caught_warnings:
        solopix.reconstruct(run)
    assert any(fault in str(warning.message) for warning in caught_warnings)


def test_warm_up_waits_for_stable_light_and_reports_timeout(tmp_path):
    rig = solopix.load_rig()
    # The drift is within the limit from 142 to 158 s, which spans several measurements.
    rig = rig.changed(bench=rig.bench.changed(drift_per_minute=0.3))
    with solopix.Devices(rig, fast=True) as devices:
        assert not solopix.acquire(Plan(size=8, warm_up_s=200), devices, tmp_path / "stable").faults
        assert 142 < devices.clock.now() < 152
    timed_out_run = solopix.acquire(Plan(size=8, warm_up_s=3), rig, tmp_path / "timed-out", fast=True)
    assert [fault.name for fault in timed_out_run.faults] == ["drift"]


def test_colour_flicker_at_low_sample_rate_is_not_reported_as_drift(tmp_path):
    rig = solopix.load_rig("sim-projector")
    rig = rig.changed(detector=rig.detector | {"sample_rate_hz": 1000})
    assert not solopix.acquire(Plan(size=8, count=4), rig, tmp_path / "run", fast=True).faults


@pytest.fixture
def failed_run(tmp_path):
    with pytest.raises(solopix.DeviceError):
        solopix.acquire(
            PLAN, solopix.load_rig().with_bench(faults=["unplugged"]), tmp_path / "failed", fast=True
        )
    return solopix.open_run(tmp_path / "failed")


def assert_run_complete(run, tmp_path):
    reference_run = solopix.acquire(PLAN, out=tmp_path / "reference", fast=True)
    assert run.status == "completed"
    assert run.bucket_count == 1024
    assert run.summary()["verified"]
    assert np.abs(run.buckets - reference_run.buckets).max() < 8 * reference_run.noise.max()
    assert np.array_equal(solopix.replay(run, tmp_path / "replay").buckets, run.buckets)
    assert solopix.reprocess(run, window=run.header.timing.window).buckets == pytest.approx(run.buckets)


def test_resume_completes_failed_run(failed_run, tmp_path):
    stored_buckets = failed_run.buckets[0, : failed_run.bucket_count]
    run = solopix.resume(failed_run, fast=True)
    assert 0 < len(stored_buckets) < 1024
    assert np.array_equal(run.buckets[0, : len(stored_buckets)], stored_buckets)
    assert_run_complete(run, tmp_path)
    with pytest.raises(solopix.SolopixError, match="nothing to resume"):
        solopix.resume(run)


def test_resume_completes_interrupted_run_with_partial_writes(failed_run, tmp_path):
    log_path = failed_run.folder / "events.jsonl"
    log_path.write_bytes(log_path.read_bytes().rpartition(b'"outcome"')[0])
    (failed_run.folder / "unfinished").touch()
    for name in ("samples.bin", "readings.bin"):
        with (failed_run.folder / name).open("ab") as file:
            file.write(b"\x01")
    assert solopix.open_run(failed_run.folder).status == "interrupted"
    assert_run_complete(solopix.resume(failed_run.folder, fast=True), tmp_path)


def test_resume_completes_stopped_projector_run(tmp_path):
    session = solopix.start(
        Plan(size=16),
        "sim-projector",
        tmp_path / "run",
        fast=True,
        stop_rule=lambda live: live.progress.measured > 60 and session.stop(),
    )
    assert session.wait().status == "stopped"
    run = solopix.resume(session.folder, fast=True)
    assert run.bucket_count == 256
    assert run.summary()["verified"]
    image = solopix.reconstruct(run, "inverse", channel="polarization")
    assert np.corrcoef(image.ravel(), run.true_image("polarization").ravel())[0, 1] > 0.99
    assert np.array_equal(solopix.replay(run, tmp_path / "replay").buckets, run.buckets)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"scene": "glyph:8"}, "scene has changed"),
        ({"scene_area": (0.01, 0, 1, 1)}, "scene has changed"),
        ({"white_v": 2.0}, "light has changed"),
    ],
    ids=str,
)
def test_resume_rejects_changed_bench_without_modifying_run(failed_run, tmp_path, change, cause):
    backup_directory = shutil.copytree(failed_run.folder, tmp_path / "backup")
    rig = solopix.load_rig()
    with pytest.raises(solopix.SolopixError, match=cause):
        solopix.resume(failed_run, rig.changed(bench=rig.bench.changed(**change)), fast=True)
    assert all(
        path.read_bytes() == (backup_directory / path.name).read_bytes()
        for path in failed_run.folder.iterdir()
    )


def test_resume_corrects_small_lamp_change(failed_run, tmp_path):
    rig = solopix.load_rig()
    assert_run_complete(
        solopix.resume(failed_run, rig.changed(bench=rig.bench.changed(white_v=2.85)), fast=True), tmp_path
    )
