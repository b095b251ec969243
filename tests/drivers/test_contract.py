"""Contract tests for all drivers, simulated or real. `pytest --rig FILE` runs them on a rig's hardware."""

import importlib
import math
import threading
import time
from contextlib import ExitStack

import numpy as np
import pytest

from solopix.acquisition.plan import Plan
from solopix.app.measurement.acquire import acquire
from solopix.app.rigs.config import load_rig
from solopix.app.rigs.connection import Devices
from solopix.drivers.base import Sequence
from solopix.drivers.clock import SystemClock
from solopix.sim_hardware.bench import Bench
from solopix.sim_hardware.clock import SimulatedClock

# For each case: the built-in base rig, and the emulators that replace its devices.
RIGS = {
    "sim-dmd": ("sim-dmd", {}),
    "sim-projector": ("sim-projector", {}),
    "ni-daq": ("sim-dmd", {"detector": "ni_daq"}),
    "alp": ("sim-dmd", {"display": "alp"}),
    "dlpc900": ("sim-dmd", {"display": "dlpc900"}),
    "screen": ("sim-projector", {"display": "screen"}),
    "serial": ("sim-projector", {"detector": "serial_detector"}),
    "ell14": ("sim-dmd", {"wave_plate": "ell14"}),
}


def pytest_generate_tests(metafunc):
    lab_rig = metafunc.config.getoption("--rig")
    metafunc.parametrize("devices", [lab_rig] if lab_rig else list(RIGS), indirect=True)


@pytest.fixture
def devices(request):
    with ExitStack() as stack:
        if request.config.getoption("--rig"):
            yield stack.enter_context(Devices(load_rig(request.param)))
            return
        base, emulated = RIGS[request.param]
        rig = load_rig(base)
        modules = {
            kind: importlib.import_module(f"solopix.sim_hardware.emulators.{name}")
            for kind, name in emulated.items()
        }
        if unavailable_reason := next(
            filter(
                None,
                (getattr(module, "get_unavailable_reason", lambda: None)() for module in modules.values()),
            ),
            None,
        ):
            pytest.skip(unavailable_reason)
        real_time = any(getattr(module, "REAL_TIME", False) for module in modules.values())
        bench = Bench(rig.bench, SystemClock() if real_time else SimulatedClock(math.inf))
        tables = {
            kind: stack.enter_context(module.plugged_in(bench)).settings for kind, module in modules.items()
        }
        yield stack.enter_context(Devices(rig.changed(**tables), bench=bench))


def make_stripe_sequence(devices, count, rest_s=0.0):
    exposures = np.zeros((count, 8, 8), np.uint8)
    exposures[np.arange(count), np.arange(count) % 8] = 255
    return Sequence(exposures, devices.display.info.default_exposure_s, rest_s)


def check_upload_fraction(uploaded_fraction):
    assert uploaded_fraction is None or 0 <= uploaded_fraction <= 1


def test_display_plays_sequences_in_order_with_duration_and_rest(devices):
    display = devices.display
    first = make_stripe_sequence(devices, 5)
    second = make_stripe_sequence(devices, 9, rest_s=0.1)
    assert display.upload_estimate_s(first) >= 0
    before_s = devices.clock.now()
    display.play(first, check_upload_fraction)
    display.play(second, check_upload_fraction)
    shown = [display.wait(check_upload_fraction).times_s, display.wait(check_upload_fraction).times_s]
    assert before_s - 0.002 <= shown[0][0]
    assert shown[1][-1] <= devices.clock.now() + 0.002
    assert shown[1][0] - shown[0][-1] >= 0.09
    for times_s, sequence in zip(shown, (first, second), strict=True):
        count = len(sequence.exposures)
        assert len(times_s) in (2, count + 1)
        assert (np.diff(times_s) > 0).all()
        assert times_s[-1] - times_s[0] == pytest.approx(count * sequence.exposure_s, rel=0.3)


def test_display_is_usable_after_cancellation(devices):
    class Cancelled(Exception):
        pass

    def cancel(uploaded_fraction):
        raise Cancelled

    display = devices.display
    exposure_s = display.info.default_exposure_s * (1 if display.info.refresh_s else 100)
    start_s = devices.clock.now()
    with pytest.raises(Cancelled):
        display.play(Sequence(make_stripe_sequence(devices, 300).exposures, exposure_s), cancel)
        display.wait(cancel)
    display.ensure_stopped()
    display.play(make_stripe_sequence(devices, 3), check_upload_fraction)
    times_s = display.wait(check_upload_fraction).times_s
    assert times_s[-1] - start_s < max(5, 100 * exposure_s)


def test_detector_streams_at_sample_rate_and_restarts(devices):
    detector = devices.detector
    clock = devices.clock
    info = devices.detector.info
    assert len(info.volts_per_count) == info.channels
    for _ in range(2):
        chunks = []
        deadline = time.monotonic() + 30

        def read_one_second(chunks=chunks, deadline=deadline):
            while (
                sum(len(chunk.counts) for chunk in chunks) < info.sample_rate_hz
                and time.monotonic() < deadline
            ):
                chunks.extend(filter(None, [detector.read()]))

        detector.start()
        start_s = clock.now()
        reader = threading.Thread(target=read_one_second)
        reader.start()
        clock.sleep_until(start_s + 1 + 3 * info.chunk_s)
        reader.join()
        detector.ensure_stopped()
        counts = np.concatenate([chunk.counts for chunk in chunks])
        assert counts.dtype == np.dtype(info.sample_type)
        assert counts.shape[1] == info.channels
        assert len(counts) >= info.sample_rate_hz
        assert chunks[-1].arrived_s - start_s == pytest.approx(len(counts) / info.sample_rate_hz, abs=0.25)
        assert (np.diff([chunk.arrived_s for chunk in chunks]) >= 0).all()


def test_wave_plate_reaches_target_angle(devices):
    if devices.wave_plate is None:
        pytest.skip("this rig has no wave plate")
    for angle_deg in (22.5, -10, 405, 0):
        reached_deg = devices.wave_plate.turn_to(angle_deg)
        assert 0 <= reached_deg < 360
        assert abs((reached_deg - angle_deg + 180) % 360 - 180) < 0.1


def test_short_run_completes_synchronized(devices, tmp_path):
    run = acquire(Plan(size=8, count=16), devices, tmp_path / "run")
    assert (run.status, run.bucket_count, run.warnings) == ("completed", 16, [])
    # The first pattern is all-on minus all-off, so its bucket has the largest magnitude.
    total = run.buckets[0].sum(axis=1)
    assert total[0] > np.abs(total[1:]).max()


def test_close_is_idempotent(devices):
    for device in filter(None, (devices.display, devices.detector, devices.wave_plate)):
        assert device.close() is None
        assert device.close() is None
