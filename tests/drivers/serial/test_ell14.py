import math

import pytest

from solopix.acquisition.plan import Plan
from solopix.app.measurement.acquire import acquire
from solopix.app.rigs.config import load_rig
from solopix.app.rigs.connection import Devices
from solopix.common.errors import DeviceError
from solopix.drivers.serial.ell14 import Ell14, Ell14Settings, list_attached_devices
from solopix.sim_hardware.bench import Bench
from solopix.sim_hardware.clock import SimulatedClock
from solopix.sim_hardware.emulators.ell14 import plugged_in
from solopix.sim_hardware.emulators.serial_bus import SerialDevice, register_serial_device

pytest.importorskip("serial")

RIG = load_rig("sim-dmd")
# As captured from a real mount.
IDENTITY = b"0in", b"0IN0E1140112420251801016800023000\r\n"
PULSE_DEG = 360 / 143_360


class ScriptedDevice(SerialDevice):
    """Expects the requests of `exchanges` in order, and returns each reply five bytes at a time."""

    def __init__(self, *exchanges):
        super().__init__("script", "Script", 0x0403, 9600)
        self.exchanges = list(exchanges)
        self.reply = b""

    def handle_open(self):
        pass

    def receive_bytes(self, data):
        request, self.reply = self.exchanges.pop(0)
        assert data == b"\r" + request

    def read_output(self):
        data = self.reply[:5]
        self.reply = self.reply[5:]
        return data


@pytest.fixture
def mount():
    with plugged_in(Bench(RIG.bench, SimulatedClock(math.inf))) as mount:
        yield mount


def connect(mount, **settings):
    return Ell14(Ell14Settings(**settings), mount.bench.clock)


@pytest.mark.parametrize(
    ("angle_deg", "sent", "reply", "reached_deg"),
    [
        (45, b"0ma00004600", b"0PO00004601\r\n", 45 + PULSE_DEG),
        (90, b"0ma00008C00", b"0PO00008C00\r\n", 90),
        (360, b"0ma00000000", b"0POFFFFFFFB\r\n", 360 - 5 * PULSE_DEG),
        (-355.31, b"0ma0000074C", b"0POFFFDD74B\r\n", 360 - 141_493 * PULSE_DEG),
        (22.5, b"0ma00002300", b"0GS09\r\n0BO00000100\r\n1PO00000200\r\n0PO23\r\n0PO00002300\r\n", 22.5),
    ],
)
def test_driver_matches_captured_exchanges(angle_deg, sent, reply, reached_deg):
    device = ScriptedDevice(IDENTITY, (b"0ho0", b"0PO00000002\r\n"), (sent, reply))
    with register_serial_device(device):
        plate = Ell14(Ell14Settings(), SimulatedClock(math.inf))
        assert plate.turn_to(angle_deg) == pytest.approx(reached_deg)
    assert device.exchanges == []


def test_emulator_matches_captured_exchanges(mount):
    for request, reply in IDENTITY, (b"0gs", b"0GS00\r\n"), (b"0gp", b"0POFFFDD74B\r\n"), (b"1gp", b""):
        mount.receive_bytes(request)
        mount.bench.clock.sleep_until(mount.bench.clock.now() + 0.1)
        assert mount.read_output() == reply


def test_position_error_or_transient_fault_is_retried(mount):
    plate = connect(mount, home=False)
    mount.pending_error_codes.append(0x02)
    mount.pending_position_errors.append(200)
    assert plate.turn_to(45) == mount.bench.optics.plate_deg == pytest.approx(45, abs=0.02)
    assert mount.requests == ["0in"] + ["0ma00004600"] * 3


@pytest.mark.parametrize(
    ("error_codes", "position_errors", "message", "move_count"),
    [
        ([0x02] * 9, [], "mechanical timeout.*turn freely", 3),
        ([0x08] * 9, [], "too hot", 1),
        ([], [200] * 9, "stopped at 45.50° when sent to 45°", 3),
    ],
)
def test_persistent_fault_is_reported(mount, error_codes, position_errors, message, move_count):
    plate = connect(mount, home=False)
    mount.pending_error_codes.extend(error_codes)
    mount.pending_position_errors.extend(position_errors)
    with pytest.raises(DeviceError, match=message):
        plate.turn_to(45)
    assert len(mount.requests) == 1 + move_count


def test_wrong_address_or_model_is_reported_and_releases_port(mount):
    with pytest.raises(DeviceError, match="did not answer at address 3"):
        connect(mount, address="3")
    mount.identity = "111170112420251801001C00000400"
    with pytest.raises(DeviceError, match=r"ELL17.*not a rotation mount"):
        connect(mount)
    assert mount.port_owner is None


def test_busy_or_missing_mount_is_reported(mount):
    assert [found.settings for found in list_attached_devices()] == [{"port": mount.port}]
    mount.port_owner = "another program"
    with pytest.raises(DeviceError, match="in use"):
        connect(mount)
    mount.unplug()
    with pytest.raises(DeviceError, match="No serial port looks like an ELL14"):
        connect(mount)


def test_rotation_swaps_channels_after_replug(mount, tmp_path):
    plan = Plan(size=8, count=8)
    with Devices(RIG.changed(wave_plate=mount.settings), bench=mount.bench) as devices:
        unrotated = acquire(plan, devices, tmp_path / "straight").buckets[0, 0]
        mount.unplug()
        with pytest.raises(DeviceError, match="no serial port"):
            acquire(plan, devices, tmp_path / "absent")
        mount.replug()
        rotated = acquire(plan.changed(wave_plate_deg=45), devices, tmp_path / "crossed").buckets[0, 0]
    assert unrotated[0] > 1.1 * unrotated[1]
    assert rotated[::-1] == pytest.approx(unrotated, rel=0.06)
