import math
from contextlib import closing

import numpy as np
import pytest

import solopix
from solopix.drivers.alp.object_display import ObjectAlp, ObjectAlpSettings
from solopix.drivers.clock import SystemClock
from solopix.drivers.screen.object_display import ObjectScreen, ObjectScreenSettings
from solopix.sim_hardware.bench import Bench
from solopix.sim_hardware.clock import SimulatedClock
from solopix.sim_hardware.emulators import alp, screen, xvfb
from solopix.sim_hardware.settings import BenchSettings

OBJECT_IMAGES = np.random.default_rng(0).random((2, 8, 8))


def ignore_progress(uploaded_fraction):
    pass


@pytest.mark.skipif(bool(screen.get_unavailable_reason()), reason=screen.get_unavailable_reason() or "")
def test_screen_shows_objects_in_linear_intensity():
    with xvfb.run_x_server((64, 96)) as server:
        settings = ObjectScreenSettings(screen=1, x_display=server.display)
        with closing(ObjectScreen(settings, SystemClock())) as stage:
            for image in OBJECT_IMAGES:
                stage.present(image, ignore_progress)
                assert (server.rgb[4::8, 20:80:8, 1] / 255) ** 2.2 == pytest.approx(image, abs=0.01)


def test_dmd_shows_dithered_objects_until_closed():
    bench = Bench(BenchSettings(), SimulatedClock(math.inf))
    with alp.plugged_in(bench) as dmd:
        with closing(ObjectAlp(ObjectAlpSettings(), bench.clock)) as stage:
            for image in OBJECT_IMAGES:
                stage.present(image, ignore_progress)
                dmd.advance_clock(100)
                on_fraction = dmd.get_last_sequence()[0, :, 128:-128].reshape(8, 96, 8, 96).mean((1, 3)) / 255
                assert dmd.playing
                assert on_fraction == pytest.approx(image, abs=0.01)
        assert not dmd.playing
        assert not dmd.is_open


def test_object_stage_is_used_only_by_collect(tmp_path):
    rig = solopix.load_rig().changed(objects={"driver": "object-alp"})
    plan = solopix.Plan(size=8, warm_up_s=0)
    assert solopix.acquire(plan, rig, tmp_path / "run").status == "completed"
    with alp.plugged_in(Bench(BenchSettings(), SystemClock())) as dmd:
        run = solopix.collect("glyphs:3", plan, rig, tmp_path / "samples")
    assert run.frame_count == len(dmd.sequence_intervals_s) == 5
    assert not dmd.is_open
