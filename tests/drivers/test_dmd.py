"""Tests common to the ALP and DLPC900 drivers, on their emulators."""

import math
from contextlib import ExitStack

import numpy as np
import pytest
from PIL import Image

from solopix.acquisition.plan import Plan
from solopix.app.measurement.acquire import acquire
from solopix.app.rigs.config import load_rig
from solopix.app.rigs.connection import Devices
from solopix.app.runs.run import Run
from solopix.common.errors import DeviceError, UsageError
from solopix.drivers.base import Sequence
from solopix.sim_hardware.bench import Bench
from solopix.sim_hardware.clock import SimulatedClock
from solopix.sim_hardware.emulators import alp, dlpc900

EMULATORS = {"alp": alp, "dlpc900": dlpc900}
for_each_dmd = pytest.mark.parametrize("name", EMULATORS)


class EmulatedRig:
    def __init__(self, stack, name, scene="glyph:3", **options):
        self.stack = stack
        self.rig = load_rig("sim-dmd").with_bench(scene)
        self.bench = Bench(self.rig.bench, SimulatedClock(math.inf))
        self.dmd = stack.enter_context(EMULATORS[name].plugged_in(self.bench, resolution=32, **options))

    def connect(self, **settings):
        rig = self.rig.changed(display=self.dmd.settings | settings)
        return self.stack.enter_context(Devices(rig, bench=self.bench))


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def make_random_exposures(count, shape=(8, 8), seed=0):
    return np.random.default_rng(seed).integers(0, 2, (count, *shape), np.uint8) * np.uint8(255)


def ignore_progress(uploaded_fraction):
    pass


@pytest.mark.parametrize(
    ("name", "options", "mirror_shape"),
    [
        ("alp", {"dmd_type": 4}, (768, 1024)),
        ("alp", {"dmd_type": 2}, (1050, 1400)),
        ("alp", {"dmd_type": 3}, (1080, 1920)),
        ("alp", {"dmd_type": 7}, (1200, 1920)),
        ("alp", {"dmd_type": 8}, (1600, 2560)),
        ("alp", {"dmd_type": 12}, (800, 1280)),
        ("dlpc900", {"dmd": "dlp6500"}, (1080, 1920)),
        ("dlpc900", {"dmd": "dlp9000"}, (1600, 2560)),
    ],
)
def test_mirror_states_match_field_placement(stack, name, options, mirror_shape):
    setup = EmulatedRig(stack, name, **options)
    left = mirror_shape[1] // 2 - 101
    field = {"field_top_px": 13, "field_left_px": left, "field_height_px": 70, "field_width_px": 210}
    exposures = make_random_exposures(3, (10, 30))
    setup.connect(flip_vertical=True, **field).display.play(Sequence(exposures, 1e-3), ignore_progress)
    expected = np.zeros((3, *mirror_shape), np.uint8)
    expected[:, 13:83, left : left + 210] = exposures[:, ::-1].repeat(7, 1).repeat(7, 2)
    assert np.array_equal(setup.dmd.get_last_sequence(), expected)


@for_each_dmd
def test_asymmetric_scene_keeps_orientation(stack, name, tmp_path):
    scene = np.zeros((8, 8), np.uint8)
    scene[1:7, 1] = 255
    scene[1, 1:6] = 255
    scene[3, 1:4] = 128
    Image.fromarray(scene).save(tmp_path / "scene.png")
    setup = EmulatedRig(stack, name, str(tmp_path / "scene.png"))
    run = acquire(Plan(size=8), setup.connect(), tmp_path / "run")
    assert (run.status, run.warnings, run.summary()["repeated_blocks"]) == ("completed", [], 0)
    signs = run.patterns.exposures(range(64)).reshape(64, 2, 8, 8) / 255
    image = np.tensordot(run.buckets[0].sum(axis=1), signs[:, 0] - signs[:, 1], 1)
    assert np.abs(image / image.max() - scene / 255).max() < 0.1


@for_each_dmd
def test_grey_patterns_are_dithered(stack, name, tmp_path):
    run = acquire(
        Plan(patterns="fourier", size=8, count=3), EmulatedRig(stack, name).connect(), tmp_path / "run"
    )
    assert (run.status, run.bucket_count) == ("completed", 3)


@for_each_dmd
def test_times_are_correct_when_upload_outlasts_previous_sequence(stack, name):
    setup = EmulatedRig(stack, name)
    display = setup.connect().display
    display.play(Sequence(make_random_exposures(5), 1e-3), ignore_progress)
    second = Sequence(make_random_exposures(200, seed=1), 1e-3)
    estimate_s = display.upload_estimate_s(second)
    fractions = []
    display.play(second, fractions.append)
    shown = [display.wait(ignore_progress), display.wait(ignore_progress)]
    assert (
        np.abs(np.array([timing.times_s for timing in shown]) - setup.dmd.sequence_intervals_s).max() < 3e-3
    )
    assert shown[1].upload_s > 0.15
    assert shown[1].upload_s == pytest.approx(estimate_s, rel=0.1)
    fractions = [fraction for fraction in fractions if fraction is not None]
    assert fractions == sorted(fractions)
    assert len(fractions) > 2
    assert fractions[-1] == 1


@for_each_dmd
def test_repeated_sequence_is_not_uploaded_again(stack, name):
    setup = EmulatedRig(stack, name)
    display = setup.connect().display
    sequence = Sequence(make_random_exposures(5), 1e-3, rest_s=0.02)
    display.play(sequence, ignore_progress)
    uploaded_bytes = setup.dmd.uploaded_bytes
    assert display.upload_estimate_s(sequence) == 0
    display.play(sequence, ignore_progress)
    assert [display.wait(ignore_progress).upload_s > 0, display.wait(ignore_progress).upload_s > 0] == [
        True,
        False,
    ]
    assert setup.dmd.uploaded_bytes == uploaded_bytes
    assert setup.dmd.sequence_intervals_s[1][0] - setup.dmd.sequence_intervals_s[0][1] >= 0.02
    display.play(Sequence(sequence.exposures, 2e-3), ignore_progress)
    assert np.diff(setup.dmd.sequence_intervals_s[2]) == pytest.approx(0.01)


@for_each_dmd
def test_upload_can_be_cancelled(stack, name):
    def cancel(uploaded_fraction):
        if uploaded_fraction and 0.3 < uploaded_fraction < 1:
            raise KeyboardInterrupt

    setup = EmulatedRig(stack, name)
    display = setup.connect().display
    sequence = Sequence(make_random_exposures(200, (16, 16)), 1e-3)
    with pytest.raises(KeyboardInterrupt):
        display.play(sequence, cancel)
    display.ensure_stopped()
    assert setup.dmd.sequence_intervals_s == []
    display.play(sequence, ignore_progress)
    assert np.diff(display.wait(ignore_progress).times_s) == pytest.approx(0.2)


@for_each_dmd
def test_invalid_sequence_is_rejected_with_reason(stack, name):
    display = EmulatedRig(stack, name).connect().display
    too_many = np.zeros((display.info.max_exposures + 1, 1, 1), np.uint8)
    for exposures, exposure_s, reason in (
        (make_random_exposures(2) // 2, 1e-3, "grey levels"),
        (make_random_exposures(2), 2e-5, "exposure_s is 2e-05"),
        (make_random_exposures(2), 60, "exposure_s is 60"),
        (too_many, 1e-3, f"1 to {display.info.max_exposures}"),
        (make_random_exposures(1, (2000, 8)), 1e-3, "do not fit"),
    ):
        with pytest.raises(UsageError, match=reason):
            display.play(Sequence(exposures, exposure_s), ignore_progress)


@for_each_dmd
@pytest.mark.parametrize(
    ("fault", "message"),
    [("absent", "found.*cables"), ("busy", "in use.*Close"), ("library-missing", "[Ii]nstall")],
)
def test_connection_failure_gives_one_line_remedy(stack, name, fault, message):
    with pytest.raises(DeviceError, match=message) as error:
        EmulatedRig(stack, name, fault=fault).connect()
    assert "\n" not in str(error.value)


@for_each_dmd
def test_device_is_released_on_error_and_on_close(stack, name, capsys):
    setup = EmulatedRig(stack, name)
    with pytest.raises(UsageError, match="does not fit"):
        setup.connect(field_height_px=5000)
    assert not setup.dmd.is_open
    display = setup.connect().display
    display.play(Sequence(make_random_exposures(5), 1.0), ignore_progress)
    assert setup.dmd.playing
    display.close()
    assert not setup.dmd.playing
    assert not setup.dmd.is_open
    with pytest.raises(DeviceError, match="closed"):
        display.play(Sequence(make_random_exposures(5), 1.0), ignore_progress)
    assert capsys.readouterr().out == ""


@for_each_dmd
def test_unplug_preserves_data_and_replug_reconnects(stack, name, tmp_path):
    setup = EmulatedRig(stack, name)
    plan = Plan(size=8, count=8, warm_up_s=0)
    devices = setup.connect()
    setup.dmd.unplug(after_s=1.0)
    with pytest.raises(DeviceError, match="unplugged"):
        acquire(plan.changed(frames=0), devices, tmp_path / "interrupted")
    interrupted = Run(tmp_path / "interrupted")
    assert interrupted.status == "failed"
    assert interrupted.bucket_count >= 8
    setup.dmd.replug()
    assert acquire(plan, devices, tmp_path / "again").status == "completed"
    # A replug between two runs, which no failed call has reported.
    setup.dmd.replug()
    assert acquire(plan, devices, tmp_path / "once-more").status == "completed"
