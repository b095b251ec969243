"""Rigs with a mismatched refresh rate, a long delay, AC coupling or a saturating amplifier."""

from dataclasses import replace

import pytest

import solopix
from solopix import Plan
from solopix.calibration.display_timing import DisplayTiming
from solopix.calibration.pulse_test import PulseResponse
from solopix.drivers.base import DisplayInfo

PLAN = Plan(size=8, keep_samples=False)
SCREEN = DisplayInfo((8, 8), False, 1 / 144, 4 / 144, 4096, latency_s=0.4, refresh_s=1 / 144)


def create_rig(name="sim-projector", flip_hz=None, patch=False, **bench):
    rig = solopix.load_rig(name)
    return rig.changed(
        display=rig.display | ({"refresh_hz": flip_hz} if flip_hz else {}),
        detector=rig.detector | ({"sync": True} if patch else {}),
        bench=rig.bench.changed(**bench),
    )


def measure_psnr_db(rig, directory):
    run = solopix.acquire(PLAN, rig.with_bench("chart"), directory, fast=True)
    assert run.warnings == []
    image = solopix.reconstruct(run, "inverse", channel="total")
    return solopix.score(image, run.true_image("total")).psnr_db


def list_fault_names(rig):
    return [fault.name for fault in solopix.check(rig, fast=True).faults]


@pytest.fixture(scope="module")
def clean_psnr_db(tmp_path_factory):
    return measure_psnr_db(create_rig(), tmp_path_factory.mktemp("clean") / "run")


@pytest.mark.parametrize("patch", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        *({"flip_hz": flip_hz} for flip_hz in (50, 75, 90, 120, 144, 165)),
        {"panel_hz": 50},
        {"delay_s": 0.6},
        {"flip_hz": 144, "delay_s": 1.5},
        {"name": "sim-dmd", "delay_s": 0.6},
    ],
    ids=str,
)
def test_run_has_clean_quality(settings, patch, clean_psnr_db, tmp_path):
    assert measure_psnr_db(create_rig(patch=patch, **settings), tmp_path / "run") > clean_psnr_db - 1.5


def test_calibration_measures_the_light_and_gives_clean_quality(clean_psnr_db, tmp_path):
    rig = solopix.calibrate(create_rig(flip_hz=144, delay_s=0.6), fast=True)
    assert 1 / rig.calibration.refresh_s == pytest.approx(59.94, abs=0.02)
    assert rig.calibration.delay_s == pytest.approx(0.6, abs=0.02)
    assert measure_psnr_db(rig, tmp_path / "run") > clean_psnr_db - 1.5


def test_mismatched_run_resumes_and_replays(tmp_path):
    rig = create_rig(flip_hz=144, unplugged_after_s=9)
    with pytest.raises(solopix.SolopixError, match="unplugged"):
        solopix.acquire(Plan(size=8), rig, tmp_path / "run", fast=True)
    run = solopix.resume(tmp_path / "run", fast=True)
    assert (run.status, run.bucket_count, run.warnings) == ("completed", 64, [])
    replayed = solopix.replay(run, tmp_path / "replay")
    assert replayed.buckets == pytest.approx(run.buckets)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"flip_hz": 75}, "refresh-mismatch"),
        ({"flip_hz": 165}, "refresh-mismatch"),
        ({"delay_s": 0.45}, "long-delay"),
        ({"name": "sim-dmd", "delay_s": 1.9}, "long-delay"),
        ({"ac_coupling_s": 0.001}, "ac-coupling"),
        ({"name": "sim-dmd", "ac_coupling_s": 0.3}, "ac-coupling"),
        ({"name": "sim-dmd", "ac_coupling_s": 7}, "ac-coupling"),
        ({"name": "sim-dmd", "amplifier_limit_v": 0.3}, "amplifier-saturation"),
        ({"name": "sim-dmd", "amplifier_limit_v": 4, "amplifier_knee": 2}, "amplifier-saturation"),
        ({"amplifier_limit_v": 2, "amplifier_knee": 20}, "amplifier-saturation"),
        ({"name": "sim-dmd", "auto_brightness": 0.7}, "auto-brightness"),
    ],
    ids=str,
)
def test_check_reports_only_injected_fault(settings, expected):
    assert list_fault_names(create_rig(**settings)) == [expected]


def test_check_accepts_a_declared_delay_and_nearly_equal_rates():
    rig = create_rig(flip_hz=60, panel_hz=59.94, delay_s=0.6)
    assert list_fault_names(rig.changed(display=rig.display | {"latency_s": 0.7})) == []


@pytest.mark.parametrize("pairs", [True, False])
@pytest.mark.parametrize("name", ["sim-dmd", "sim-projector"])
@pytest.mark.parametrize("fault", ["ac-coupling", "amplifier-saturation"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_run_records_amplifier_fault(fault, name, pairs, tmp_path):
    rig = solopix.load_rig(name).with_bench(faults=[fault])
    try:
        solopix.acquire(PLAN.changed(pairs=pairs), rig, tmp_path / "run", fast=True)
    except solopix.SolopixError as error:
        assert fault in str(error)
    assert fault in [recorded.name for recorded in solopix.open_run(tmp_path / "run").faults]


@pytest.mark.parametrize(
    ("mode_hz", "light_hz", "expected_hz"),
    [(60, None, 60), (143, None, None), (None, None, None), (60, 50, 50), (60, 144, None)],
)
def test_light_overrides_the_screens_mode(mode_hz, light_hz, expected_hz):
    info = replace(SCREEN, mode_refresh_s=mode_hz and 1 / mode_hz)
    timing = DisplayTiming.from_response(info, PulseResponse(0.05, 1 / 144, light_hz and 1 / light_hz))
    fault = timing.find_refresh_fault()
    assert timing.panel_period_s == (expected_hz and 1 / expected_hz)
    assert (fault is None) == (expected_hz is None)
    if fault:
        assert "flips at 144 Hz, but the screen's mode is 60 Hz" in fault.evidence


def test_dead_channel_is_reported_with_saturation():
    rig = create_rig(amplifier_limit_v=0.7, gain_ratio=0, white_v=2)
    assert list_fault_names(rig) == ["amplifier-saturation", "dead-channel"]


def test_channel_within_noise_is_reported_as_unchecked():
    rig = create_rig(amplifier_limit_v=0.4, gain_ratio=0, white_v=1, noise_v_per_root_hz=2e-4)
    report = solopix.check(rig, fast=True)
    assert {fault.name for fault in report.faults} - {"dead-channel"} == {"amplifier-saturation"}
    assert "polarization" in " ".join(report.unchecked)


def test_mismatched_lightcrafter_is_rejected(monkeypatch, tmp_path):
    response = PulseResponse(0.05, 1 / 144, 1 / 60)
    monkeypatch.setattr("solopix.app.rigs.connection.measure_pulse_response", lambda recorder: response)
    with solopix.Devices(create_rig(flip_hz=144), fast=True) as devices:
        devices.display.info = replace(devices.display.info, exposures_per_refresh=24)
        with pytest.raises(solopix.SolopixError, match="refresh-mismatch"):
            solopix.acquire(PLAN, devices, tmp_path / "run")
    assert not (tmp_path / "run").exists()
