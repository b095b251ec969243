"""Rig files, device connections and driver plug-ins."""

import sys
from pathlib import Path

import numpy as np
import pytest

import solopix
from solopix.app.rigs.config import save_calibration, save_rig
from solopix.calibration.result import Calibration
from solopix.drivers.clock import SystemClock
from solopix.drivers.table import list_plugin_driver_names
from solopix.sim_hardware.bench import Bench
from solopix.sim_hardware.emulators import alp

EXAMPLES_DIRECTORY = Path(__file__).parents[3] / "docs" / "rigs"
SIMULATED_RIG = '[display]\ndriver = "sim-dmd"\n[detector]\ndriver = "sim-card"\n'


def write_rig_file(directory, text):
    path = directory / "rig.toml"
    path.write_text(text, encoding="utf-8")
    return path


def test_each_display_driver_has_an_example_rig():
    drivers = {solopix.load_rig(path).display["driver"] for path in EXAMPLES_DIRECTORY.glob("*.toml")}
    assert drivers == {"screen", "alp", "dlpc900"}


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (SIMULATED_RIG + "sample_rat_hz = 1000", r"\[detector\].*Did you mean 'sample_rate_hz'"),
        (SIMULATED_RIG + "sample_rate_hz = 200000", "Use 133 kS/s or less"),
        (SIMULATED_RIG.replace("sim-card", "nidaq"), "Did you mean 'ni-daq'"),
        (SIMULATED_RIG + "[snyc]", "Did you mean 'sync'"),
        (SIMULATED_RIG + "[sync]\nmode = 'pulse'", "Did you mean 'pulses'"),
        ('[display]\ndriver = "sim-dmd"', "detector"),
        ("[display", "not valid TOML"),
    ],
)
def test_invalid_rig_file_error_names_the_cause(tmp_path, text, expected_message):
    with pytest.raises(solopix.SolopixError, match=expected_message):
        solopix.load_rig(write_rig_file(tmp_path, text))


def test_saving_preserves_comments_and_replaces_the_calibration(tmp_path):
    path = write_rig_file(tmp_path, f"# Bench 1\n{SIMULATED_RIG}range_v = 10\nsync = true  # On AI2\n")
    rig = solopix.load_rig(path)
    identity = {"date": "2026-01-01", "made_for": rig.get_device_settings()}
    first = rig.changed(calibration=Calibration(**identity, gain_ratio=0.9))
    save_rig(first, path)
    assert solopix.load_rig(path) == first

    calibration = Calibration(**identity, flat=((1.0, 0.9), (0.8, 0.7)), flat_area=(0, 0, 8, 8))
    second = rig.changed(calibration=calibration, detector=rig.detector | {"range_v": 5})
    save_calibration(second, path)
    assert solopix.load_rig(path) == second
    assert "# Bench 1" in path.read_text(encoding="utf-8")
    assert "sync = true  # On AI2" in path.read_text(encoding="utf-8")


def test_all_connection_failures_are_reported_together(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ALP4", None)
    monkeypatch.setitem(sys.modules, "nidaqmx", None)
    with pytest.raises(solopix.DeviceError, match=r"pip install ALP4lib.*pip install nidaqmx"):
        solopix.acquire(rig=EXAMPLES_DIRECTORY / "vialux.toml", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_real_display_works_with_simulated_detector(tmp_path):
    rig = solopix.load_rig()
    # The emulator drives a separate bench, which is not connected to the rig's detector.
    with alp.plugged_in(Bench(rig.bench, SystemClock())) as dmd:
        run = solopix.acquire(solopix.Plan(size=8), rig.changed(display=dmd.settings), tmp_path / "run")
    image = solopix.reconstruct(run, "inverse", channel="polarization")
    assert np.corrcoef(image.ravel(), run.true_image("polarization").ravel())[0, 1] > 0.99
    # The extra sequence is the pulse test.
    assert len(dmd.sequence_intervals_s) == len(run.records) + 1
    assert run.header.simulated


PLUGIN_SOURCE = """
from solopix.common.settings import Settings, setting
from solopix.drivers.table import Driver

class MountSettings(Settings):
    play_deg: float = setting(0.0, "Added to each angle.")

class Mount:
    def __init__(self, settings, clock):
        self.turn_to = lambda angle_deg: angle_deg + settings.play_deg
        self.close = lambda: None

DRIVER = Driver("wave_plate", "lab_mount:MountSettings", "lab_mount:Mount", "A lab's own mount.")
"""


def test_plugin_driver_is_loaded_from_entry_point(tmp_path, monkeypatch, request):
    (tmp_path / "lab_mount.py").write_text(PLUGIN_SOURCE, encoding="utf-8")
    dist_info = tmp_path / "lab_mount-1.dist-info"
    dist_info.mkdir()
    (dist_info / "METADATA").write_text("Name: lab-mount\nVersion: 1\n", encoding="utf-8")
    (dist_info / "entry_points.txt").write_text(
        "[solopix.drivers]\nmount = lab_mount:DRIVER", encoding="utf-8"
    )
    monkeypatch.syspath_prepend(tmp_path)
    list_plugin_driver_names.cache_clear()
    request.addfinalizer(list_plugin_driver_names.cache_clear)
    rig = write_rig_file(tmp_path, SIMULATED_RIG + '[wave_plate]\ndriver = "mount"\nplay_deg = 0.5')
    run = solopix.acquire(solopix.Plan(size=8, wave_plate_deg=10), rig, tmp_path / "run")
    assert run.get_events("stage")[0]["wave_plate_deg"] == 10.5
