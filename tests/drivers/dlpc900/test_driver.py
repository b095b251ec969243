import math
import struct
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from solopix.common.errors import DeviceError
from solopix.drivers.base import Sequence
from solopix.drivers.dlpc900.driver import Dlpc900, Dlpc900Settings, list_attached_devices
from solopix.drivers.dlpc900.image_encoding import build_header, encode_rle, pack_bit_planes
from solopix.drivers.dlpc900.protocol import Command, HidConnection, build_reports, encode_pattern_definition
from solopix.sim_hardware.bench import Bench
from solopix.sim_hardware.clock import SimulatedClock
from solopix.sim_hardware.emulators.dlpc900 import plugged_in
from solopix.sim_hardware.emulators.dlpc900_image import InvalidImageError, decode_rle
from solopix.sim_hardware.emulators.dmd import DeviceMisuseError
from solopix.sim_hardware.settings import BenchSettings

from_hex = bytes.fromhex
END_OF_IMAGE = from_hex("00 01 00")


@pytest.fixture
def bench():
    return Bench(BenchSettings(), SimulatedClock(math.inf))


def make_random_sequence(count):
    return Sequence(np.random.default_rng(0).integers(0, 2, (count, 8, 8), np.uint8) * np.uint8(255), 1e-3)


def ignore_progress(uploaded_fraction):
    pass


def decode_pixels(data, shape):
    return decode_rle(data, shape) @ np.array([1 << 16, 1 << 8, 1])


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ((0xC0, 0x11, 0x1100, b""), "C0 11 02 00 00 11"),
        ((0x00, 0x12, 0x1100, from_hex("FF 01") * 3), "00 12 08 00 00 11 FF 01 FF 01 FF 01"),
        ((0x40, 0, Command.DISPLAY_MODE, b"\3"), "40 00 03 00 1B 1A 03"),
    ],
)
def test_reports_match_reference_bytes(message, expected):
    assert build_reports(*message) == [from_hex(expected).ljust(64, b"\0")]


def test_continuation_report_has_no_header():
    first, second = build_reports(0, 1, Command.IMAGE_DATA, bytes(range(60)))
    assert (first[6:], second) == (bytes(range(58)), bytes([58, 59]).ljust(64, b"\0"))


def test_pattern_definition_matches_reference_bytes():
    assert encode_pattern_definition(25, 1000, 200) == from_hex("19 00 E8 03 00 71 C8 00 00 00 01 08")


def test_header_matches_capture_from_ti_software():
    captured = from_hex(
        "53 70 6C 64 80 07 38 04 F0 10 00 00" + " FF" * 8 + " 00 00 00 00 01 02 01 00 00 01"
    ) + bytes(18)
    assert build_header(1920, 1080, 4336) == captured


@pytest.mark.parametrize(
    ("count", "expected"),
    [(127, "7F"), (128, "80 01"), (300, "AC 02"), (960, "C0 07"), (1280, "80 0A"), (1920, "80 0F")],
)
def test_run_length_encoding_of_counts(count, expected):
    assert (
        encode_rle(np.array([[5]]), np.array([1]), np.array([count]))
        == from_hex(expected + " 00 00 05") + END_OF_IMAGE
    )


@pytest.mark.parametrize(
    ("plane", "pixel"), [(0, "00 00 01"), (7, "00 00 80"), (8, "00 01 00"), (23, "80 00 00")]
)
def test_bit_plane_order(plane, pixel):
    cells = np.zeros((24, 1, 1), np.uint8)
    cells[plane] = 255
    assert (
        encode_rle(pack_bit_planes(cells), np.array([1]), np.array([1]))
        == from_hex("01 " + pixel) + END_OF_IMAGE
    )


def test_full_image_matches_reference_bytes():
    data = encode_rle(np.array([[1 | 1 << 16, 1 << 9 | 1 << 16]]), np.array([1080]), np.array([960, 960]))
    assert data == from_hex("C0 07 01 00 01 C0 07 01 02 00") + from_hex("00 01 80 0F") * 1079 + END_OF_IMAGE


def test_decoder_accepts_valid_and_rejects_malformed_data():
    data = from_hex("02 00 00 01 00 02 00 00 02 80 00 00 00 01 02 02 00 01 00 00 01 00")
    assert decode_pixels(data + bytes(3), (2, 4)).tolist() == [[1, 1, 2, 0x800000], [1, 1, 0x100, 0x100]]
    for invalid_data in (
        data[:-1],
        from_hex("05 00 00 01") + END_OF_IMAGE,
        from_hex("00 01 04") + END_OF_IMAGE,
        from_hex("04 00 00 01") + END_OF_IMAGE,
    ):
        with pytest.raises(InvalidImageError):
            decode_rle(invalid_data, (2, 4))


@pytest.mark.parametrize(("colour_count", "max_width"), [(2, 1), (3, 3), (2**24, 1), (2**24, 2), (4, 140)])
def test_random_images_round_trip(colour_count, max_width):
    rng = np.random.default_rng(colour_count + max_width)
    for columns in (1, 2, 3, 5, 400):
        pixels = rng.integers(0, colour_count, (12, columns), np.uint32)[np.sort(rng.integers(0, 12, 12))]
        heights = np.r_[1, rng.integers(0, 4, 11)]
        widths = np.r_[1, rng.integers(0, max_width + 1, columns - 1)]
        image = pixels.repeat(heights, 0).repeat(widths, 1)
        assert np.array_equal(decode_pixels(encode_rle(pixels, heights, widths), image.shape), image)


def test_single_pixels_are_encoded_as_literals():
    data = encode_rle(np.arange(200)[None], np.array([1]), np.ones(200, int))
    assert (data[:3], len(data)) == (from_hex("00 C8 01"), 3 + 600 + len(END_OF_IMAGE))


def test_pattern_order_is_preserved_across_images(bench):
    field = {"field_top_px": 0, "field_left_px": 0, "field_height_px": 8, "field_width_px": 8}
    with plugged_in(bench) as dmd:
        Dlpc900(Dlpc900Settings(**field), bench.clock).play(make_random_sequence(26), ignore_progress)
    assert np.array_equal(dmd.get_last_sequence()[:, :8, :8], make_random_sequence(26).exposures)


def test_full_lut_plays_with_dark_time(bench):
    with plugged_in(bench, resolution=8) as dmd:
        display = Dlpc900(Dlpc900Settings(dark_s=300e-6), bench.clock)
        display.play(make_random_sequence(400), ignore_progress)
    info = display.info
    start_s = dmd.sequence_intervals_s[0][0]
    assert (info.max_exposures, info.dark_s, info.min_exposure_s) == (400, 300e-6, 405e-6)
    times_s = start_s + (np.arange(400)[:, None] + [0.01, 0.69, 0.71, 0.99]).ravel() * 1e-3
    assert (
        bench.compute_detector_light(start_s, start_s + 0.4).sample_levels(times_s)[:, 2].tolist()
        == [1, 1, 0, 0] * 400
    )


@pytest.mark.parametrize("idle_enabled", [True, False])
def test_idle_mode_is_on_only_between_runs(bench, idle_enabled):
    with plugged_in(bench) as dmd:
        display = Dlpc900(Dlpc900Settings(idle_between_runs=idle_enabled), bench.clock)
        for stop_display in (display.ensure_stopped, display.close):
            assert dmd.idle == idle_enabled
            display.play(make_random_sequence(3), ignore_progress)
            assert dmd.playing
            assert not dmd.idle
            stop_display()
        assert dmd.idle == idle_enabled


def test_old_firmware_in_video_mode_connects_with_explicit_dmd(bench):
    with plugged_in(bench) as dmd:
        dmd.mode = 0
        dmd.command_errors = {Command.DMD_TYPE: 3, Command.MIN_EXPOSURES: 3}
        with pytest.raises(DeviceError, match="firmware"):
            Dlpc900(Dlpc900Settings(), bench.clock)
        assert Dlpc900(Dlpc900Settings(dmd="dlp6500"), bench.clock).info.min_exposure_s == 305e-6


@pytest.mark.parametrize(
    ("command", "code", "remedy"),
    [
        (Command.DEFINE_PATTERN, 12, "Raise dark_s"),
        (Command.IMAGE_DATA, 8, "coarser"),
        (0x1A31, 255, "off and on"),
    ],
)
def test_error_codes_are_translated(bench, command, code, remedy):
    with plugged_in(bench) as dmd:
        display = Dlpc900(Dlpc900Settings(), bench.clock)
        dmd.command_errors[command] = code
        with pytest.raises(DeviceError, match=f"error {code}.*{remedy}"):
            display.play(make_random_sequence(3), ignore_progress)
    assert dmd.idle
    assert not dmd.is_open


def test_sequencer_fault_is_reported(bench):
    with plugged_in(bench) as dmd:
        display = Dlpc900(Dlpc900Settings(), bench.clock)
        display.play(make_random_sequence(3), ignore_progress)
        dmd.hardware_faults = 0x40
        with pytest.raises(DeviceError, match="sequence failed"):
            display.wait(ignore_progress)


def test_discovery_lists_only_attached_boards(bench):
    with plugged_in(bench) as dmd:
        assert [found.settings for found in list_attached_devices()] == [{}]
        dmd.unplug()
        assert list_attached_devices() == []


def test_multiple_boards_require_usb_path(bench, monkeypatch):
    interfaces = [{"path": path, "interface_number": 0} for path in (b"a", b"b")]
    monkeypatch.setitem(sys.modules, "hid", SimpleNamespace(device=None, enumerate=lambda *ids: interfaces))
    assert [found.settings for found in list_attached_devices()] == [{"usb_path": "a"}, {"usb_path": "b"}]
    with pytest.raises(DeviceError, match="usb_path to one of: a, b"):
        Dlpc900(Dlpc900Settings(), bench.clock)


def test_emulator_enforces_command_order(bench):
    with plugged_in(bench):
        connection = HidConnection(None)
        with pytest.raises(DeviceMisuseError, match="hang"):
            connection.write(Command.DISPLAY_MODE, b"\3")
        connection.write(Command.RUN_CONTROL, b"\0")
        connection.write(Command.DISPLAY_MODE, b"\3")
        connection.write(Command.DEFINE_PATTERN, encode_pattern_definition(0, 500, 200))
        connection.write(Command.CONFIGURE_TABLE, struct.pack("<HI", 1, 1))
        connection.write(Command.ANNOUNCE_IMAGE, struct.pack("<HI", 0, 100))
        with pytest.raises(DeviceError, match="error 17"):
            connection.write(Command.ANNOUNCE_IMAGE, struct.pack("<HI", 1, 100))
        with pytest.raises(DeviceError, match="error 7"):
            connection.write(Command.RUN_CONTROL, b"\2")
