import math
from contextlib import ExitStack

import numpy as np
import pytest

from solopix.acquisition.plan import Plan
from solopix.app.measurement.acquire import acquire
from solopix.app.rigs.config import load_rig
from solopix.app.rigs.connection import Devices
from solopix.app.runs.run import Run
from solopix.common.errors import DeviceError
from solopix.drivers.serial.detector import SerialDetector, SerialDetectorSettings, list_attached_devices
from solopix.drivers.serial.line_parser import LineFormat, LineParser, SerialStreamError
from solopix.sim_hardware.bench import Bench
from solopix.sim_hardware.clock import SimulatedClock
from solopix.sim_hardware.emulators.serial_detector import plugged_in

pytest.importorskip("serial")

RIG = load_rig("sim-projector")
SHORT_PLAN = Plan(size=8, count=16)


class SingleThreadClock(SimulatedClock):
    """`await_time` also advances the clock, so that a test needs no second thread."""

    def await_time(self, time_s, timeout_s):
        self.sleep_until(time_s)
        return True


@pytest.fixture
def attach_board():
    with ExitStack() as stack:
        yield lambda clock=SingleThreadClock, **firmware: stack.enter_context(
            plugged_in(Bench(RIG.bench, clock(math.inf)), **firmware)
        )


def connect(board, **changes):
    values = {name: value for name, value in (board.settings | changes).items() if name != "driver"}
    return SerialDetector(SerialDetectorSettings(**values), board.bench.clock)


def read_into(samples, detector, count):
    while len(samples) < count:
        if chunk := detector.read():
            samples.extend(chunk.counts.tolist())


def parse_chunks(*chunks, counter=True, checksum=False):
    parser = LineParser(LineFormat(2, counter, checksum, range(4096)))
    for chunk in chunks:
        parser.feed(chunk)
    return parser.samples


def test_first_line_is_discarded_even_if_valid():
    assert parse_chunks(b"23,456\r\n1", b"0,20\r", b"\n30 40\n50;\t60\n7", counter=False) == [
        [10, 20],
        [30, 40],
        [50, 60],
    ]


@pytest.mark.parametrize("counters", [(255, 0), (65535, 0), (2**32 - 1, 0), (32767, -32768), (-1, 0)])
def test_counter_may_wrap(counters):
    assert len(parse_chunks(b"\n%d,1,2\n%d,1,2\n" % counters)) == 2


@pytest.mark.parametrize(
    "line", [b"9,1,2", b"7,1,2", b"0,1,2", b"8,1", b"8,1,2,3", b"8,,1,2", b"8,1,4096", b"8,1.5,2", b""]
)
def test_invalid_line_raises(line):
    with pytest.raises(SerialStreamError):
        parse_chunks(b"\n7,1,2\n" + line + b"\n")


def test_checksum_is_xor_of_preceding_bytes():
    assert parse_chunks(b"\n17,2048,311*3B\r\n", checksum=True) == [[2048, 311]]
    with pytest.raises(SerialStreamError, match="checksum"):
        parse_chunks(b"\n17,2049,311*3B\r\n", checksum=True)


@pytest.mark.parametrize("boot_s", [None, 3.0])
@pytest.mark.parametrize("counter", [True, False])
def test_rate_is_measured_with_or_without_board_reset(attach_board, boot_s, counter):
    board = attach_board(boot_s=boot_s, counter=counter, rate_error=0.012)
    assert connect(board, port=None).info.sample_rate_hz == pytest.approx(1012, rel=0.002)


@pytest.mark.parametrize(
    ("firmware", "changes", "message"),
    [
        ({}, {"sample_rate_hz": 2000}, "sends 99. samples a second, but sample_rate_hz is 2000"),
        ({}, {"baud_rate": 9600}, "no line end.*baud_rate"),
        ({"counter": False}, {"counter": True}, "COUNTER,READING,READING were expected"),
        ({"counter": False}, {"counter": True, "photodiodes": 1}, "its counter went from"),
        ({"boot_s": 60}, {}, "no steady stream"),
    ],
)
def test_settings_mismatch_is_reported_and_releases_port(attach_board, firmware, changes, message):
    board = attach_board(**{"boot_s": 0.1} | firmware)
    with pytest.raises(DeviceError, match=message) as failure:
        connect(board, startup_s=0.5, measure_s=1, **changes)
    assert "\n" not in str(failure.value)
    assert board.port_owner is None


@pytest.mark.parametrize(
    ("firmware", "corrupt_line", "cause"),
    [
        ({}, lambda line: b"", "its counter went from"),
        ({}, lambda line: line * 2, "its counter went from"),
        ({"counter": False}, lambda line: b"\xfe" + line[1:], "were expected"),
        ({"counter": False}, lambda line: line[:-2], "were expected"),
        ({"checksum": True}, lambda line: line[:-6] + line[-5:], "checksum|were expected"),
    ],
)
def test_corrupt_line_raises_after_valid_samples(attach_board, firmware, corrupt_line, cause):
    board = attach_board(**firmware)
    samples = []
    detector = connect(board)
    detector.start()
    board.corrupt_lines(corrupt_line, after_s=0.3)
    with pytest.raises(DeviceError, match=cause):
        read_into(samples, detector, 1000)
    assert len(samples) == pytest.approx(300, abs=10)
    detector.start()
    read_into(samples, detector, 600)
    assert len(samples) >= 600


@pytest.mark.parametrize(("line_count", "cause"), [(100, "behind their rate"), (math.inf, "nothing for 1 s")])
def test_lost_burst_is_detected_without_counter(attach_board, line_count, cause):
    board = attach_board(counter=False)
    detector = connect(board)
    detector.start()
    board.corrupt_lines(lambda line: b"", after_s=0.3, line_count=line_count)
    with pytest.raises(DeviceError, match=cause):
        read_into([], detector, 3000)


def test_delayed_read_is_lossless_and_backdates_samples(attach_board):
    board = attach_board()
    detector = connect(board)
    clock = board.bench.clock
    detector.start()
    start_s = clock.now()
    clock.sleep_until(start_s + 5)
    assert detector.read().arrived_s - start_s == pytest.approx(0.05, abs=0.03)
    samples = []
    read_into(samples, detector, 7000)
    assert clock.now() - start_s == pytest.approx(7.08, abs=0.06)


def test_lost_lines_without_counter_corrupt_no_bucket(attach_board, tmp_path):
    board = attach_board(SimulatedClock, counter=False, photodiodes=1)
    with Devices(RIG.changed(detector=board.settings), bench=board.bench) as devices:
        clean = acquire(SHORT_PLAN, devices, tmp_path / "clean")
        board.corrupt_lines(lambda line: b"", after_s=4.6, line_count=15)
        corrupted = acquire(SHORT_PLAN, devices, tmp_path / "damaged")
    assert corrupted.summary()["verified"]
    assert corrupted.summary()["repeated_blocks"] > 0
    np.testing.assert_allclose(corrupted.buckets[0, 1:], clean.buckets[0, 1:], atol=8 * clean.noise[0])


def test_unplug_preserves_data_and_replug_reconnects(attach_board, tmp_path):
    board = attach_board(SimulatedClock)
    with Devices(RIG.changed(detector=board.settings), bench=board.bench) as devices:
        # A screen's pulse test precedes each run, and its samples are not stored.
        start_s = devices.clock.now()
        devices.prepare_screen()
        pulse_test_s = devices.clock.now() - start_s
        board.unplug_after(pulse_test_s + 14.0)
        with pytest.raises(DeviceError, match="was unplugged"):
            acquire(SHORT_PLAN.changed(frames=0, warm_up_s=0), devices, tmp_path / "interrupted")
        interrupted = Run(tmp_path / "interrupted")
        assert interrupted.status == "failed"
        assert interrupted.bucket_count > 0
        assert interrupted.sample_count == pytest.approx(13800, abs=100)
        assert list_attached_devices() == []
        with pytest.raises(DeviceError, match="no serial port"):
            acquire(SHORT_PLAN, devices, tmp_path / "absent")
        board.replug()
        assert [found.settings for found in list_attached_devices()] == [{"port": board.port}]
        assert acquire(SHORT_PLAN, devices, tmp_path / "again").summary()["verified"]


def test_replug_between_runs_reconnects(attach_board):
    board = attach_board()
    samples = []
    detector = connect(board)
    board.unplug()
    board.replug()
    detector.start()
    read_into(samples, detector, 100)
    assert np.mean(samples, axis=0) * detector.info.volts_per_count == pytest.approx(
        [0.112, 0.093], abs=0.003
    )
