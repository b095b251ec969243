import inspect
import math
import sys
from contextlib import ExitStack, closing

import numpy as np
import pytest

from solopix.acquisition.plan import Plan
from solopix.app.measurement.acquire import acquire
from solopix.app.rigs.config import load_rig
from solopix.app.rigs.connection import Devices
from solopix.app.runs.run import Run
from solopix.common.errors import DeviceError, UsageError
from solopix.drivers.clock import SystemClock
from solopix.drivers.ni_daq import errors
from solopix.drivers.ni_daq.driver import NiDaq, NiDaqSettings, list_attached_devices
from solopix.sim_hardware.bench import Bench
from solopix.sim_hardware.clock import SimulatedClock
from solopix.sim_hardware.emulators.ni_daq import Interpreter, plugged_in

nidaqmx = pytest.importorskip("nidaqmx")
pytestmark = pytest.mark.filterwarnings("error::nidaqmx.errors.DaqResourceWarning")

RIG = load_rig("sim-dmd")
SHORT_PLAN = Plan(size=8)
CONTINUOUS_PLAN = Plan(size=8, frames=0)


class ManualClock(SystemClock):
    """A clock that the emulator treats as real time, and that advances only when `time_s` is set."""

    time_s = 0.0

    def now(self):
        return self.time_s

    def await_time(self, time_s, timeout_s):
        return self.time_s >= time_s


@pytest.fixture
def attach_card():
    with ExitStack() as stack:
        yield lambda clock=None, **bench: stack.enter_context(
            plugged_in(Bench(RIG.bench.changed(**bench), clock or SimulatedClock(math.inf)))
        )


def connect(card, **changes):
    values = {name: value for name, value in (card.settings | changes).items() if name != "driver"}
    return NiDaq(NiDaqSettings(**values), card.bench.clock)


def connect_rig(card, **changes):
    return Devices(RIG.changed(detector=card.settings | changes, sync={}), bench=card.bench)


def compute_image_error(run, card):
    """Return the relative error against the scene after fitting a signed gain, and that gain."""
    image = run.patterns.operator.adjoint(run.buckets[0].sum(axis=1)).ravel()
    scene = card.bench.optics.compute_ground_truth((8, 8)).sum(0).ravel()
    gain = image @ scene / (scene @ scene)
    return np.linalg.norm(image / gain - scene) / np.linalg.norm(scene), gain


def test_info_reports_coerced_rate_range_and_skew(attach_card):
    info = connect(attach_card(), sample_rate_hz=48e3, range_v=0.7).info
    assert info.sample_rate_hz == pytest.approx(20e6 / 416)
    assert info.limits_v == pytest.approx((-1, 1), rel=0.002)
    assert info.volts_per_count == pytest.approx((32e-6, 32e-6, 160e-6), rel=0.01)
    assert info.skew_s == pytest.approx(1 / (3 * info.sample_rate_hz))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"channels": ["ai0"]},
        {"sync_channel": None},
        {"sample_rate_hz": 133e3, "terminal": "differential"},
    ],
)
def test_each_wiring_reconstructs_scene(attach_card, tmp_path, changes):
    card = attach_card()
    with connect_rig(card, **changes) as devices:
        run = acquire(SHORT_PLAN, devices, tmp_path / "run")
    assert run.summary()["verified"]
    assert compute_image_error(run, card)[0] < 0.06
    assert card.tasks == []


def test_inverting_amplifiers_reconstruct_scene(attach_card, tmp_path):
    card = attach_card(inverted=True)
    with connect_rig(card) as devices:
        error, gain = compute_image_error(acquire(SHORT_PLAN, devices, tmp_path / "run"), card)
    assert error < 0.06
    assert gain > 0


def test_dummy_channel_is_discarded_and_absorbs_sync_ghosting(attach_card):
    card = attach_card(ghosting=0.05, white_v=0, mains_v=0, dark_v=0)
    card.bench.show_static_image(np.zeros((8, 8), np.uint8), sync=1.0)
    ghosts_v = []
    for dummy in (None, "ai3"):
        with closing(connect(card, dummy_channel=dummy)) as detector:
            detector.start()
            card.bench.clock.sleep_until(card.bench.clock.now() + 0.06)
            volts = detector.read().counts * detector.info.volts_per_count
        assert volts.shape == (2500, 3)
        ghosts_v.append(volts[:, 0].mean())
    assert ghosts_v == pytest.approx([0.05 * 3.3, 0], abs=0.002)


def test_streaming_on_system_clock(attach_card):
    card = attach_card(SystemClock())
    with closing(connect(card, sample_rate_hz=133e3)) as detector:
        start_s = card.bench.clock.now()
        chunks = []
        detector.start()
        while len(chunks) < 4:
            chunks.extend(filter(None, [detector.read()]))
    assert [chunk.counts.shape for chunk in chunks] == [(6667, 3)] * 4
    assert start_s + 0.199 <= chunks[-1].arrived_s <= card.bench.clock.now()


def test_delayed_read_is_lossless_until_buffer_overflows(attach_card):
    clock = ManualClock()
    with closing(connect(attach_card(clock))) as detector:
        detector.start()
        clock.time_s = 9.0
        assert detector.read().arrived_s == pytest.approx(0.05, abs=0.001)
        clock.time_s = 11.0
        with pytest.raises(DeviceError, match=r"buffer overflowed.*-200279"):
            detector.read()


def test_stalled_card_is_reported(attach_card):
    clock = ManualClock()
    card = attach_card(clock)
    with closing(connect(card)) as detector:
        detector.start()
        card.stalled = True
        clock.time_s = 1.0
        assert detector.read() is None
        clock.time_s = 3.0
        with pytest.raises(DeviceError, match="stopped sending"):
            detector.read()


@pytest.mark.parametrize(
    ("state", "changes", "message"),
    [
        ({"driver_installed": False}, {}, "driver is not installed.*installdriver"),
        ({"attached": False}, {}, "No NI card named Dev1"),
        ({"attached": False}, {"device": None}, "No NI card with analog inputs"),
        ({"busy": True}, {}, "in use by another program"),
        ({}, {"device": "Dev2"}, "one of: Dev1"),
        ({}, {"sample_rate_hz": 200e3}, "3 channels cannot run at 200 kS/s. Use 133.333 kS/s"),
        ({}, {"sync_channel": "ai16"}, "no input ai16. Use ai0 to ai15"),
        ({}, {"range_v": 20}, "Use 10 V or less"),
        ({}, {"sync_channel": "ai9", "terminal": "differential"}, "rejected a setting.*TermCfg"),
    ],
)
def test_connection_failure_gives_one_line_and_releases_task(attach_card, state, changes, message):
    card = attach_card()
    vars(card).update(state)
    with pytest.raises(DeviceError, match=message) as failure:
        connect(card, **changes)
    assert "\n" not in str(failure.value)
    assert card.tasks == []


def test_missing_package_gives_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "nidaqmx", None)
    with pytest.raises(DeviceError, match="pip install nidaqmx"):
        NiDaq(NiDaqSettings(), SystemClock())


@pytest.mark.parametrize(
    "values", [{"channels": []}, {"channels": "ai0,ai1,ai2"}, {"channels": "ai0:1"}, {"sync_channel": "ai1"}]
)
def test_invalid_channels_are_rejected(values):
    with pytest.raises(UsageError):
        NiDaqSettings(**values)


def test_single_card_is_selected_by_default(attach_card):
    card = attach_card()
    [found] = list_attached_devices()
    assert (found.description, found.settings) == ("NI USB-6216 as Dev1", {"device": "Dev1"})
    assert connect(card, device=None, channels="ai0, ai1").info.photodiodes == 2


def test_unplug_preserves_data_and_replug_reconnects(attach_card, tmp_path):
    card = attach_card()
    with connect_rig(card) as devices:
        card.unplug(after_s=2.0)
        with pytest.raises(DeviceError, match="Dev1 was unplugged"):
            acquire(CONTINUOUS_PLAN, devices, tmp_path / "interrupted")
        interrupted = Run(tmp_path / "interrupted")
        assert interrupted.status == "failed"
        assert interrupted.sample_count == pytest.approx(2 * 50e3, rel=0.03)
        assert interrupted.bucket_count > 0
        with pytest.raises(DeviceError, match="No NI card named Dev1"):
            acquire(SHORT_PLAN, devices, tmp_path / "absent")
        card.replug()
        assert acquire(SHORT_PLAN, devices, tmp_path / "again").status == "completed"
    assert card.tasks == []


def test_overflow_fails_only_one_run(attach_card, tmp_path):
    card = attach_card()
    with connect_rig(card) as devices:
        card.overflow(after_s=0.5)
        with pytest.raises(DeviceError, match="overflowed"):
            acquire(CONTINUOUS_PLAN, devices, tmp_path / "interrupted")
        assert acquire(SHORT_PLAN, devices, tmp_path / "again").status == "completed"


@pytest.mark.parametrize(("fault", "cause"), [("unplugged", "unplugged"), ("overflow", "overflowed")])
def test_bench_faults_propagate_to_card(attach_card, tmp_path, fault, cause):
    with (
        connect_rig(attach_card(**{f"{fault}_after_s": 0.5})) as devices,
        pytest.raises(DeviceError, match=cause),
    ):
        acquire(CONTINUOUS_PLAN, devices, tmp_path / "interrupted")


def test_unknown_error_code_keeps_ni_message():
    with pytest.raises(DeviceError) as failure, errors.translate_daq_errors("Dev1"):
        raise nidaqmx.DaqError("Odd thing. Very odd.\n\nProperty: DAQmx_X\nTask Name: t", -200999)
    assert str(failure.value).startswith("Dev1 failed: Odd thing; Property: DAQmx_X. ")


def test_translated_codes_exist_in_nidaqmx():
    assert set(errors._ERROR_MESSAGES) <= {code.value for code in nidaqmx.error_codes.DAQmxErrors}


def test_emulator_signatures_match_base_interpreter():
    from nidaqmx._base_interpreter import BaseInterpreter

    for name, method in vars(Interpreter).items():
        if not name.startswith("_"):
            real = inspect.signature(getattr(BaseInterpreter, name))
            assert len(inspect.signature(method).parameters) == len(real.parameters), name


def test_emulator_defers_rate_error_until_start(attach_card):
    attach_card()
    with nidaqmx.Task() as task:
        for name in ("Dev1/ai0", "Dev1/ai1"):
            task.ai_channels.add_ai_voltage_chan(name)
        task.timing.cfg_samp_clk_timing(201e3, sample_mode=nidaqmx.constants.AcquisitionType.CONTINUOUS)
        with pytest.raises(nidaqmx.DaqError) as failure:
            task.start()
    assert failure.value.error_code == -200081
