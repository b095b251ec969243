import math

import numpy as np
import pytest

from solopix.acquisition.plan import Plan
from solopix.app.rigs.discovery import discover_devices
from solopix.app.studies.throughput_trials import measure_dmd_throughput
from solopix.common.errors import DeviceError, UsageError
from solopix.drivers.alp.driver import Alp, AlpSettings, list_attached_devices
from solopix.drivers.alp.library import AlpLibrary
from solopix.drivers.base import Sequence
from solopix.sim_hardware.bench import Bench
from solopix.sim_hardware.clock import SimulatedClock
from solopix.sim_hardware.emulators.alp import INSTALL_DIRECTORY, SERIAL_NUMBER, plugged_in
from solopix.sim_hardware.emulators.dmd import DeviceMisuseError
from solopix.sim_hardware.settings import BenchSettings


@pytest.fixture
def bench():
    return Bench(BenchSettings(), SimulatedClock(math.inf))


def make_random_sequence(count, seed, exposure_s=1e-3):
    bits = np.random.default_rng(seed).integers(0, 2, (count, 8, 8), np.uint8)
    return Sequence(bits * np.uint8(255), exposure_s)


def ignore_progress(uploaded_fraction):
    pass


def test_limits_are_queried_from_device(bench):
    with plugged_in(bench, dmd_type=3, memory_image_count=1000):
        info = Alp(AlpSettings(), bench.clock).info
    assert (info.pixels, info.min_exposure_s, info.max_exposures) == ((1080, 1920), 56e-6, 500)


def test_next_sequence_is_uploaded_during_playback(bench):
    with plugged_in(bench) as dmd:
        display = Alp(AlpSettings(), bench.clock)
        display.play(make_random_sequence(10, 0, exposure_s=0.05), ignore_progress)
        display.play(make_random_sequence(100, 1), ignore_progress)
        display.wait(ignore_progress)
        assert display.wait(ignore_progress).upload_s > 0.09
    assert 0 < dmd.sequence_intervals_s[1][0] - dmd.sequence_intervals_s[0][1] < 3e-3


def test_full_memory_evicts_least_recently_shown_sequence(bench):
    with plugged_in(bench, memory_image_count=30):
        display = Alp(AlpSettings(), bench.clock)
        uploaded = []
        for seed in (0, 1, 2, 0, 3, 0, 2, 1):
            display.play(make_random_sequence(10, seed), ignore_progress)
            uploaded.append(display.wait(ignore_progress).upload_s > 0)
    assert uploaded == [True, True, True, False, True, False, False, True]


def test_fragmented_memory_waits_for_playing_sequence(bench):
    with plugged_in(bench, memory_image_count=30) as dmd:
        display = Alp(AlpSettings(), bench.clock)
        display.play(make_random_sequence(10, 0), ignore_progress)
        display.play(make_random_sequence(10, 1, exposure_s=0.1), ignore_progress)
        display.wait(ignore_progress)
        display.play(make_random_sequence(15, 2), ignore_progress)
    assert np.diff(dmd.sequence_intervals_s).ravel() == pytest.approx([0.01, 1, 0.015])


def test_upload_estimate_adapts_to_measured_rate(bench):
    with plugged_in(bench, bytes_per_s=5e6):
        display = Alp(AlpSettings(upload_bytes_per_s=2e7), bench.clock)
        second = make_random_sequence(50, 1)
        display.play(make_random_sequence(200, 0), ignore_progress)
        display.wait(ignore_progress)
        estimate_s = display.upload_estimate_s(second)
        display.play(second, ignore_progress)
        assert display.wait(ignore_progress).upload_s == pytest.approx(estimate_s, rel=0.1)


@pytest.mark.parametrize(("code", "message"), [(1011, "cables"), (1019, "driver"), (1015, "off and on")])
def test_error_codes_are_translated_even_if_unknown_to_alp4lib(bench, code, message):
    with plugged_in(bench) as dmd:
        display = Alp(AlpSettings(), bench.clock)
        display.play(make_random_sequence(10, 0), ignore_progress)
        dmd.next_error = code
        with pytest.raises(DeviceError, match=f"{message}.*{code}"):
            display.wait(ignore_progress)
    assert not dmd.is_open


@pytest.mark.parametrize(
    ("options", "settings", "error", "message"),
    [
        ({"dmd_type": 255}, {}, DeviceError, "no DMD attached"),
        ({}, {"serial_number": 7}, DeviceError, "serial_number"),
        ({}, {"api_version": "4.2"}, DeviceError, "ALP-4.2 library"),
        ({}, {"packed_row_bytes": 64}, UsageError, "too few"),
    ],
)
def test_failed_connection_releases_device(bench, options, settings, error, message):
    with plugged_in(bench, **options) as dmd, pytest.raises(error, match=message):
        Alp(AlpSettings(**settings), bench.clock)
    assert not dmd.is_open


def test_discovery_reports_each_device_state(bench):
    with plugged_in(bench) as dmd:
        assert [found.settings for found in list_attached_devices()] == [
            {"api_version": "4.3", "serial_number": SERIAL_NUMBER}
        ]
        assert not dmd.is_open
        dmd.fault = "busy"
        assert "in use" in list_attached_devices()[0].description
        dmd.fault = "absent"
        assert list_attached_devices() == []
        dmd.fault = "library-missing"
        with pytest.raises(DeviceError, match="Install"):
            list_attached_devices()


@pytest.mark.parametrize(
    ("system", "api_directory"),
    [
        ("Windows", f"{INSTALL_DIRECTORY}/ALP-4.3 API"),
        ("Windows", f"{INSTALL_DIRECTORY}/ALP-4.3 high-speed API"),
        ("Linux", None),
    ],
)
def test_installed_library_is_found_without_settings(bench, system, api_directory):
    with plugged_in(bench, system=system, api_directory=api_directory) as dmd:
        assert [found.settings["serial_number"] for found in list_attached_devices()] == [SERIAL_NUMBER]
        display = Alp(AlpSettings(), bench.clock)
        assert dmd.is_open
        display.close()


@pytest.mark.parametrize("library_folder", ["D:/ViALUX/ALP-4.3 API", "D:/ViALUX"])
def test_discovery_uses_library_folder(bench, library_folder):
    table = {"driver": "alp", "library_folder": library_folder}
    with plugged_in(bench, api_directory="D:/ViALUX/ALP-4.3 API") as dmd:
        with pytest.raises(DeviceError, match="library_folder"):
            list_attached_devices()
        search = next(search for search in discover_devices([table, None]) if search.name == "alp")
        [found] = search.devices
        display = Alp(AlpSettings(**found.settings), bench.clock)
        assert dmd.is_open
        display.close()


def test_emulator_detects_wrong_buffer_size_and_incomplete_upload(bench):
    with plugged_in(bench, dmd_type=3):
        library = AlpLibrary("4.3", None)
        library.allocate_device(None)
        api = library.api
        api.SeqAlloc(2)
        api.SeqControl(library.constants.ALP_DATA_FORMAT, library.constants.ALP_DATA_BINARY_TOPDOWN)
        with pytest.raises(DeviceMisuseError, match="bytes"):
            api.SeqPut(np.zeros((2, 1080, 240), np.uint8))
        api.SeqPut(np.zeros((1, 1080, 256), np.uint8), PicLoad=1)
        with pytest.raises(DeviceMisuseError, match="uploaded"):
            api.Run(loop=False)


def test_preloaded_patterns_reach_20_khz_and_match_slow_run():
    result = measure_dmd_throughput(
        Plan(size=64, count=1600, frames=9), time_constant_s=2e-6, bench_name="quiet"
    )
    assert result.later_upload_s == 0 < result.first_upload_s
    assert result.exposures_per_s >= 20_000
    assert result.error <= 1e-3
