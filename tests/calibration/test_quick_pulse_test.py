"""The quick pulse test accepts a normal screen, and leaves every other rig to the full test."""

import pytest

import solopix
from solopix.calibration.pulse_test import measure_normal_pulse_response
from solopix.calibration.unsynchronized_recorder import UnsynchronizedRecorder

PANEL_PHASES = [0.05, 0.35, 0.65, 0.95]


def run_quick_test(flip_hz=59.94, forced_slips=None, **bench):
    rig = solopix.load_rig("sim-projector")
    rig = rig.changed(display=rig.display | {"refresh_hz": flip_hz}, bench=rig.bench.changed(**bench))
    with solopix.Devices(rig, fast=True) as devices:
        devices.bench.panel.forced_slips = forced_slips or {}
        recorder = UnsynchronizedRecorder(devices.display, devices.detector, devices.clock, lambda: None)
        return measure_normal_pulse_response(recorder)


@pytest.mark.parametrize("panel_phase", PANEL_PHASES)
@pytest.mark.parametrize("flip_hz", [59.94, 60])
def test_normal_screen_is_accepted(flip_hz, panel_phase):
    response = run_quick_test(flip_hz, panel_phase=panel_phase, delay_s=0.07)
    assert 1 / response.panel_period_s == pytest.approx(flip_hz, abs=0.1)
    assert response.delay_s == pytest.approx(0.07, abs=0.02)
    assert response.is_light_stable


def test_repeated_refresh_rarely_needs_the_full_test():
    responses = [run_quick_test(forced_slips={index: 1}) for index in range(4, 64, 6)]
    assert responses.count(None) <= 2


def test_drift_is_detected():
    assert not run_quick_test(drift_per_minute=0.3).is_light_stable


@pytest.mark.parametrize("panel_phase", PANEL_PHASES)
@pytest.mark.parametrize("flip_hz", [50, 57, 75, 85, 90, 100, 120, 144, 165, 240])
def test_mismatched_flip_rate_is_not_accepted(flip_hz, panel_phase):
    assert run_quick_test(flip_hz, panel_phase=panel_phase) is None


@pytest.mark.parametrize("delay_s", [0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.6, 0.8, 1.5])
def test_long_delay_is_not_accepted(delay_s):
    assert run_quick_test(delay_s=delay_s) is None
