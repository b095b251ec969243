"""The real screen driver and pyglet, on Xvfb. Pixels are read back from the X server's framebuffer."""

import os
import select
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing

import numpy as np
import pytest

from solopix.acquisition.plan import Plan
from solopix.app.measurement.acquire import acquire, start
from solopix.app.rigs.config import load_rig
from solopix.app.rigs.connection import Devices
from solopix.app.runs.run import Run
from solopix.common.datasets.glyphs import draw_text
from solopix.common.errors import DeviceError
from solopix.drivers.base import Sequence
from solopix.drivers.clock import SystemClock
from solopix.drivers.screen import client
from solopix.drivers.screen.driver import Screen, ScreenSettings, list_attached_devices, show_screen_numbers
from solopix.patterns.build import build_patterns
from solopix.reconstruction.reconstructor import Reconstructor
from solopix.sim_hardware.bench import Bench
from solopix.sim_hardware.emulators import ni_daq, xvfb
from solopix.sim_hardware.emulators import screen as emulator

pytestmark = pytest.mark.skipif(
    bool(emulator.get_unavailable_reason()), reason=emulator.get_unavailable_reason() or ""
)

SCREEN_SHAPE = (120, 200)
MID_GREY = 186
# An F with a dot, which has no mirror or rotational symmetry.
SCENE = np.zeros((8, 8))
SCENE[1:7, 1] = SCENE[1, 1:6] = SCENE[3, 1:4] = 1
SCENE[6, 6] = 0.5


@pytest.fixture(scope="module")
def server():
    with xvfb.run_x_server(SCREEN_SHAPE) as server:
        yield server


def connect(server, **settings):
    settings = {"screen": 1, "x_display": server.display, "timer_hz": 25} | settings
    return closing(Screen(ScreenSettings(**settings), SystemClock()))


def assert_no_upload(uploaded_fraction):
    assert uploaded_fraction is None


def compose_rgb(shape, *regions):
    """Return a black (height, width, 3) image with grey (top, left, values) `regions`."""
    rgb = np.zeros((*shape, 3), np.uint8)
    for top, left, values in regions:
        rgb[top : top + len(values), left : left + len(values[0])] = np.array(values)[..., None]
    return rgb


def enlarge_cells(values, rows, columns):
    return values.repeat(rows, 0).repeat(columns, 1)


def assert_screen_shows(server, rgb, timeout_s=10):
    """Wait until the top rows of the framebuffer equal `rgb`, and fail after `timeout_s`."""
    deadline_s = time.monotonic() + timeout_s
    framebuffer = server.rgb[: len(rgb)]
    while not np.array_equal(snapshot := framebuffer.copy(), rgb) and time.monotonic() < deadline_s:
        time.sleep(0.005)
    np.testing.assert_array_equal(snapshot, rgb)


def assert_desktop_visible(server):
    # Compare only the top rows, because the cursor reappears below them.
    assert_screen_shows(server, np.full((40, SCREEN_SHAPE[1], 3), 255))


def show_exposure(screen, exposure):
    screen.play(Sequence(exposure[None], 60), assert_no_upload)


def test_grey_levels_are_exact_in_centred_cells(server):
    levels = np.arange(256, dtype=np.uint8).reshape(16, 16)
    with connect(server, gamma=1) as screen:
        assert (screen.info.pixels, screen.info.refresh_s, screen.info.binary) == (SCREEN_SHAPE, 0.04, False)
        show_exposure(screen, levels)
        assert_screen_shows(server, compose_rgb(SCREEN_SHAPE, (4, 44, enlarge_cells(levels, 7, 7))))
        screen.ensure_stopped()
        one_to_one = np.random.default_rng(0).integers(256, size=(119, 197), dtype=np.uint8)
        show_exposure(screen, one_to_one)
        assert_screen_shows(server, compose_rgb(SCREEN_SHAPE, (0, 1, one_to_one)))
    assert "pyglet" not in sys.modules


@pytest.mark.parametrize(("flip", "axis"), [("flip_vertical", 0), ("flip_horizontal", 1)])
def test_field_is_positioned_flipped_and_gamma_corrected(server, flip, axis):
    field = {"field_top_px": 10, "field_left_px": 30, "field_height_px": 40, "field_width_px": 64}
    intensity = np.array([[0, 16, 64], [144, 255, 1]], np.uint8)
    drive = np.array([[0, 64, 128], [192, 255, 16]], np.uint8)
    idle = compose_rgb(SCREEN_SHAPE, (10, 30, np.full((40, 64), 181)))
    with connect(server, gamma=2, **field, **{flip: True}) as screen:
        assert_screen_shows(server, idle)
        show_exposure(screen, intensity)
        assert_screen_shows(
            server, compose_rgb(SCREEN_SHAPE, (10, 32, enlarge_cells(np.flip(drive, axis), 20, 20)))
        )
        screen.ensure_stopped()
        assert_screen_shows(server, idle)


def test_patch_alternates_outside_field(server):
    exposures = 255 * np.eye(4, dtype=np.uint8)[:3].reshape(3, 2, 2)
    patch = (110, 190, np.full((10, 10), 255))
    idle = compose_rgb(SCREEN_SHAPE, (0, 10, np.full((120, 180), MID_GREY)))
    with connect(server, patch="bottom-right", patch_px=10) as screen:
        assert_screen_shows(server, idle)
        screen.play(Sequence(exposures, 0.4), assert_no_upload)
        for exposure, patch_parts in zip(exposures, ([patch], [], [patch]), strict=True):
            assert_screen_shows(
                server, compose_rgb(SCREEN_SHAPE, (0, 40, enlarge_cells(exposure, 60, 60)), *patch_parts)
            )
        assert len(screen.wait(assert_no_upload).times_s) == 4
        assert_screen_shows(server, idle)


def test_consecutive_sequences_have_no_gap_on_parent_clock(server):
    sequence = Sequence(np.zeros((3, 8, 8), np.uint8), 0.2)
    with connect(server) as screen:
        before_s = time.perf_counter()
        screen.play(sequence, assert_no_upload)
        screen.play(sequence, assert_no_upload)
        first = screen.wait(assert_no_upload).times_s
        second = screen.wait(assert_no_upload).times_s
    assert first[-1] == second[0]
    assert before_s < first[0] < second[-1] < time.perf_counter()
    assert np.median(np.diff([first, second])) == pytest.approx(0.2, abs=0.02)


def test_lightcrafter_plane_order_and_diamond_cells():
    # Exposure k lights cell k alone.
    exposures = 255 * np.eye(30, dtype=np.uint8)[:26].reshape(26, 5, 6)
    colours = np.zeros((2, 30, 3), np.uint8)
    for k in range(26):
        colours[k // 24, k, (1, 0, 2)[k % 24 // 8]] = 1 << k % 8
    with xvfb.run_x_server((1140, 912)) as server, connect(server, lightcrafter=True, timer_hz=2) as screen:
        info = screen.info
        assert (info.pixels, info.binary, info.exposures_per_refresh) == ((570, 912), True, 24)
        assert set(np.unique(server.rgb)) == {0, 255}
        assert server.rgb.mean() == 127.5
        screen.play(Sequence(exposures, info.default_exposure_s), assert_no_upload)
        for cells in colours:
            rgb = np.zeros((1140, 912, 3), np.uint8)
            rgb[:, 114:798] = enlarge_cells(cells.reshape(5, 6, 3), 228, 114)
            assert_screen_shows(server, rgb)
        start_s, end_s = screen.wait(assert_no_upload).times_s
    assert end_s - start_s == pytest.approx(26 / 48, abs=0.2)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"screen": None}, "only desktop is on screen 1 .*set screen = 1"),
        ({"timer_hz": None}, "do not wait for the screen's refresh.*timer_hz"),
        ({"lightcrafter": True}, "200 pixels wide and 120 high.*912 by 1140"),
    ],
)
def test_unsuitable_screen_is_rejected_and_window_closes(server, settings, cause):
    with pytest.raises(DeviceError, match=cause):
        connect(server, **settings)
    assert_desktop_visible(server)


def test_missing_x_display_is_reported(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    with pytest.raises(DeviceError, match="no X display"):
        list_attached_devices()


def test_screens_are_listed_and_identified(server, monkeypatch):
    monkeypatch.setenv("DISPLAY", server.display)
    (found,) = list_attached_devices()
    assert "Screen 1" in found.description
    assert "200 by 120" in found.description
    assert found.settings == {}
    thread = threading.Thread(target=show_screen_numbers, args=(0.5,))
    thread.start()
    assert_screen_shows(
        server, compose_rgb(SCREEN_SHAPE, (0, 40, np.asarray(draw_text("1", 120)))), timeout_s=30
    )
    thread.join(10)
    assert_desktop_visible(server)


def press_escape(server, screen):
    if not shutil.which("xdotool"):
        pytest.skip("xdotool is not installed")
    environment = os.environ | {"DISPLAY": server.display}
    subprocess.run(["xdotool", "key", "Escape"], env=environment, check=True, timeout=10)


def kill_process(server, screen):
    screen._client._process.kill()


@pytest.mark.parametrize(
    ("inject_fault", "cause"), [(press_escape, "Escape was pressed"), (kill_process, "process died")]
)
def test_window_loss_is_reported_and_reconnection_works(server, inject_fault, cause):
    white = np.full((1, 1), 255, np.uint8)
    with connect(server) as screen:
        show_exposure(screen, white)
        inject_fault(server, screen)
        with pytest.raises(DeviceError, match=cause):
            screen.wait(assert_no_upload)
        screen.ensure_stopped()
        with pytest.raises(DeviceError, match=cause):
            show_exposure(screen, white)
    with connect(server):
        assert_screen_shows(server, compose_rgb(SCREEN_SHAPE, (0, 0, np.full(SCREEN_SHAPE, MID_GREY))))


def test_window_crash_fails_run_and_preserves_data(server, tmp_path):
    rig = load_rig("sim-projector")
    display = {"driver": "screen", "screen": 1, "x_display": server.display, "timer_hz": 25}
    with Devices(rig.changed(display=display)) as devices:
        session = start(Plan(size=8, frames=0, warm_up_s=0), devices, tmp_path / "run")
        while session.running and (
            session.live.current_sequence is None or session.live.get_recent_counts() is None
        ):
            time.sleep(0.01)
        kill_process(server, devices.display._display)
        with pytest.raises(DeviceError, match="process died"):
            session.wait()
    run = Run(session.folder)
    assert run.status == "failed"
    assert "process died" in run.cause
    assert run.sample_count
    assert not run.verify()
    assert_desktop_visible(server)


def test_unresponsive_window_times_out_and_is_killed(server, monkeypatch):
    with connect(server) as screen:
        monkeypatch.setattr(client, "REPLY_TIMEOUT_S", 0.2)
        monkeypatch.setattr(client, "_EXIT_TIMEOUT_S", 0.2)
        screen._client._process.send_signal(signal.SIGSTOP)
        with pytest.raises(DeviceError, match="has not answered"):
            # Larger than the pipe's buffer.
            screen.play(Sequence(np.zeros((100, 100, 100), np.uint8), 1), assert_no_upload)
        assert_desktop_visible(server)


def test_script_needs_no_main_guard_and_window_exits_with_parent(server, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "from solopix.drivers.clock import SystemClock\n"
        "from solopix.drivers.screen.driver import Screen, ScreenSettings\n"
        f"settings = ScreenSettings(screen=1, x_display={server.display!r}, timer_hz=25)\n"
        "screen = Screen(settings, SystemClock())\n"
        "input('connected')\n",
        encoding="utf-8",
    )
    with subprocess.Popen([sys.executable, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        try:
            assert select.select([parent.stdout], [], [], 60)[0]
            assert_screen_shows(server, compose_rgb(SCREEN_SHAPE, (0, 0, np.full(SCREEN_SHAPE, MID_GREY))))
        finally:
            parent.kill()
        assert parent.stdout.read() == b"connected"
    assert_desktop_visible(server)


@pytest.mark.parametrize(
    ("mode", "screen", "exposure_s"),
    [
        ("code", {"refresh_hz": 25}, 0.08),
        ("patch", {"refresh_hz": 25, "patch": True}, 0.08),
        ("code", {"refresh_hz": 8, "lightcrafter": True}, None),
        # The ratios of 75 Hz and 144 Hz to 60 Hz, at rates that software rendering sustains.
        ("code", {"refresh_hz": 24, "flip_hz": 30}, 0.08),
        ("patch", {"refresh_hz": 24, "flip_hz": 57.6, "patch": True}, 0.08),
    ],
    ids=["code", "patch", "lightcrafter", "code-mismatched", "patch-mismatched"],
)
def test_pyglet_window_and_nidaqmx_reconstruct_scene(tmp_path, mode, screen, exposure_s):
    pytest.importorskip("nidaqmx")
    np.save(tmp_path / "scene.npy", SCENE)
    rig = load_rig("sim-projector").with_bench(scene=str(tmp_path / "scene.npy"))
    bench = Bench(rig.bench, SystemClock())
    plan = Plan(patterns="hadamard", size=8, exposure_s=exposure_s)
    display_before = os.environ.get("DISPLAY")
    with emulator.plugged_in(bench, **screen) as projector, ni_daq.plugged_in(bench) as card:
        assert os.environ.get("DISPLAY") == display_before
        detector = (
            card.settings | {"sample_rate_hz": 10e3} | ({"sync_channel": None} if mode == "code" else {})
        )
        rig = rig.changed(display=projector.settings, detector=detector, sync=rig.sync.changed(mode=mode))
        with Devices(rig, bench=bench) as devices:
            run = acquire(plan, devices, tmp_path / "run")
    assert (run.status, run.bucket_count, run.warnings) == ("completed", 64, [])
    assert 1 / run.header.display.refresh_s == pytest.approx(screen["refresh_hz"], rel=0.003)
    inverse = Reconstructor(
        "inverse", "total", build_patterns(plan).operator, None, pattern_count=64, column_count=2
    )
    image = inverse.reconstruct_frame(run.buckets[0])
    assert np.corrcoef(image.ravel(), SCENE.ravel())[0, 1] >= 0.95
