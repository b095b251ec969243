import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import median_filter

import solopix as api
from solopix import Plan
from solopix.app.runs.cursor import RunCursor, RunPosition
from solopix.app.window.main_window import MainWindow
from solopix.common.directories import get_rigs_directory
from solopix.reconstruction.reconstructor import Reconstructor
from solopix.sim_hardware.registry import BUILT_IN_RIGS

RELEASED_FILES = Path(__file__).parents[2] / "formats" / "channels-1"
DISC_ANGLES_DEG = {(7, 7): -60, (7, 24): -30, (16, 16): 0, (24, 7): 30, (24, 24): 60}


def test_polarizer_discs_give_expected_aolp_and_dolp(solopix):
    solopix("calibrate --fast")
    solopix("acquire --scene polarizers --stokes --fast --out run")
    for channel, suffix in (("aop", "npy"), ("dolp", "npy"), ("aop", "png"), ("s1_normalized", "npy")):
        solopix(f"reconstruct run --method inverse --channel {channel} --out {channel}.{suffix}")
    angles, dolp, ratio = (
        median_filter(np.load(f"{name}.npy"), 3) for name in ("aop", "dolp", "s1_normalized")
    )
    colours = np.asarray(Image.open("aop.png"))
    for pixel, angle_deg in DISC_ANGLES_DEG.items():
        assert angles[pixel] == pytest.approx(angle_deg, abs=2.5)
        assert dolp[pixel] > 0.93
        assert ratio[pixel] == pytest.approx(np.cos(np.radians(2 * angle_deg)), abs=0.08)
    assert [colours[pixel].argmax() for pixel in ((16, 16), (24, 24), (7, 7))] == [0, 1, 2]
    assert np.isnan([angles[0, 16], dolp[0, 16], ratio[0, 16]]).all()
    assert not colours[0, 16].any()
    run = api.open_run("run")
    assert [event["wave_plate_deg"] for event in run.events if event["event"] == "stage"][-2:] == [0, 22.5]
    assert "identical" in solopix("replay run").out


def test_stokes_channels_require_stokes_frames_and_a_wave_plate(solopix):
    solopix("acquire --size 8 --fast --out run")
    assert "--stokes" in solopix("reconstruct run --channel aop --out aop.png", 2).err
    with pytest.raises(api.UsageError, match="wave plate"):
        api.acquire(Plan(stokes=True), api.load_rig().changed(wave_plate=None), fast=True)


def test_stokes_run_resumes_after_failure_in_second_frame(tmp_path):
    rig = api.load_rig().with_bench("polarizers")
    with pytest.raises(api.DeviceError):
        api.acquire(
            Plan(stokes=True),
            rig.changed(bench=rig.bench.changed(unplugged_after_s=3.5)),
            tmp_path / "run",
            fast=True,
        )
    assert 1024 < api.open_run(tmp_path / "run").bucket_count < 2048
    angles = api.reconstruct(api.resume(tmp_path / "run", fast=True), channel="aop")
    assert [angles[pixel] for pixel in DISC_ANGLES_DEG] == pytest.approx(
        list(DISC_ANGLES_DEG.values()), abs=3
    )


def test_dark_scene_masks_the_ratio_and_warns(tmp_path):
    run = api.acquire(
        Plan(size=16), api.load_rig().with_bench("white", "black,black"), tmp_path / "run", fast=True
    )
    with pytest.warns(api.RunWarning, match="no-light"), pytest.warns(api.RunWarning, match="only noise"):
        assert np.isnan(api.reconstruct(run, "orthonormal", channel="s1_normalized")).mean() > 0.98


def test_custom_materials_give_expected_stokes_parameters(solopix):
    Image.fromarray(np.tile(np.repeat(np.uint8([255, 128, 0, 0]), 2), (8, 1))).save("stripes.png")
    rig = BUILT_IN_RIGS["sim-dmd"].read_text().partition("[bench]")[0]
    Path("rig.toml").write_text(
        f'{rig}[bench]\nscene = "stripes.png"\nmaterials = "gold,paint,wood"\n'
        "[bench.material.gold]\nreflectance = 0.5\nm22 = 0.8\n"
        "[bench.material.paint]\nmueller = [[1, 0, 0, 0], [0, -0.3, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0]]\n",
        "utf-8",
    )
    solopix("calibrate --rig rig.toml --fast")
    solopix("acquire --rig rig.toml --size 8 --fast --out run")
    ratio, total = (
        api.reconstruct("run", "inverse", channel=name).mean(0)[:6:2] for name in ("s1_normalized", "total")
    )
    assert ratio == pytest.approx([0.8, -0.3, 0.215], abs=0.02)
    assert total[0] / total[2] == pytest.approx(0.5, abs=0.02)
    Path("rig.toml").write_text(Path("rig.toml").read_text("utf-8").replace("m22 = 0.8", "m22 = 8"), "utf-8")
    assert "m22 is 8" in solopix("acquire --rig rig.toml --fast", 2).err


def test_pane_shows_live_aolp(window, user):
    for pane in window.viewer.pane_area.panes[1:]:
        user.click(pane.remove_button)
    (pane,) = window.viewer.pane_area.panes
    user.select_item(pane.selector.channel_combo, "AoLP")
    window.rig_panel.scene_form.editors["scene"].setCurrentText("polarizers")
    window.plan_panel.form.set_values(Plan(count=400, stokes=True))
    user.click(window.toolbar.start_button)
    user.wait_until(lambda: pane.result is not None and pane.result.buckets == 400)
    assert pane.result.image[24, 24] == pytest.approx(60, abs=4)
    assert pane.levels == (-90, 90)
    assert "error about" in pane.caption.text()


def test_training_dialog_resumes_after_cancellation(window, user):
    window.plan_panel.form.set_values(Plan(patterns="random-binary", size=16, count=40))
    user.click(window.rig_panel.train_button)
    dialog = user.dialog
    dialog.image_selector.combo_box.setCurrentText("glyphs:200")
    dialog.form.editors["steps"].setText("100")
    out = Path(dialog.output_field.get_text())
    user.click(dialog.start_button)
    user.wait_until(lambda: len(dialog.plot_grid.plots) == 3)
    user.click(dialog.cancel_button)
    user.wait_until(dialog.start_button.isEnabled)
    assert not out.exists()
    assert Path(f"{out}.checkpoint").exists()
    user.click(dialog.start_button)
    user.wait_until(dialog.start_button.isEnabled)
    assert len(api.load_model(out).details["history"]) == 20
    assert window.viewer.pane_area.panes[-1].selector.model_combo.currentData() == str(out)


def test_dolp_errors_name_the_renamed_channels(solopix):
    solopix("acquire --size 8 --fast --out run")
    assert "s1_normalized" in solopix("reconstruct run --channel dolp --out image.npy", 2).err
    assert "is 'dolp'" in solopix("reconstruct run --channel degree --out image.npy", 2).err


def test_queue_migrates_a_released_plan_file(solopix):
    shutil.copy(RELEASED_FILES / "plan.toml", "plan.toml")
    assert "read as 's1_normalized'" in solopix("queue plan.toml --fast --out queue").err
    (run_directory,) = Path("queue").glob("001*")
    assert api.open_run(run_directory).header.plan.stop_channel == "s1_normalized"


def test_released_window_state_is_migrated_once(qtbot):
    get_rigs_directory().mkdir(parents=True, exist_ok=True)
    shutil.copy(RELEASED_FILES / "window.json", get_rigs_directory())
    for _ in range(2):
        window = MainWindow()
        channels = [pane.channel for pane in window.viewer.pane_area.panes]
        plan = window.plan_panel.get_plan()
        window.show()
        window.stop_and_close()
        assert channels == ["s1_normalized", "dolp", "aop"]
        assert plan.stop_channel == "s1_normalized"
        assert "format_version" in (get_rigs_directory() / "window.json").read_text("utf-8")


def test_released_preset_is_migrated(window):
    with pytest.warns(UserWarning, match="s1_normalized"):
        window.plan_panel.load_plan(RELEASED_FILES / "plan.toml")
    assert window.plan_panel.get_plan().stop_channel == "s1_normalized"


def test_frame_averaging_preserves_an_angle_of_90_degrees(tmp_path):
    rig = api.load_rig().with_bench("white", "steel,steel")
    run = api.acquire(
        Plan(size=8, stokes=True, frames=8, wave_plate_deg=45), rig, tmp_path / "run", fast=True
    )
    buckets, noise = RunCursor(run).get_buckets(RunPosition(frame=3, bucket_count=64, averaged_frames=4))
    reconstructor = Reconstructor(
        "inverse", "aop", run.patterns.operator, None, pattern_count=64, column_count=4
    )
    assert np.abs(reconstructor.reconstruct_frame(buckets, noise)) == pytest.approx(90, abs=3)


def test_calibrated_bench_shows_a_uniform_sample_without_a_gradient(tmp_path):
    rig = api.calibrate(api.load_rig(), fast=True).with_bench("white", "stone,stone")
    run = api.acquire(Plan(patterns="random-binary", ratio=0.1), rig, tmp_path / "run", fast=True)
    for channel in ("total", "polarization", "s1_normalized"):
        result = api.examine(run, "tv", channel=channel)
        assert np.ptp(result.images) < 1e-9 * result.images.mean()
        assert result.trust.doubt is None
        api.save_images(result.images, tmp_path / f"{channel}.png")
        assert np.asarray(Image.open(tmp_path / f"{channel}.png")) == pytest.approx(127.5, abs=0.5)


def test_aolp_pane_is_circular_at_90_degrees(window, user, tmp_path):
    rig = api.calibrate(api.load_rig(), fast=True).with_bench("white", "wood,wood")
    run = api.acquire(Plan(size=8, stokes=True, wave_plate_deg=45), rig, tmp_path / "run", fast=True)
    (pane,) = user.configure_panes(("orthonormal", "aop"))
    user.drop_files(run.folder)
    (angles,) = user.wait_for_images(64)
    assert np.ptp(angles) > 170
    panel = window.viewer.roi_panel
    user.click(panel.tool_buttons["region"])
    user.drag_mouse(pane.view, (0.5, 0.5), (7.5, 7.5))
    user.wait_until(lambda: panel.table.item(0, 1).text())
    assert abs(float(panel.table.item(0, 1).text())) == pytest.approx(90, abs=2)
    assert float(panel.table.item(0, 2).text()) < 2
    user.type_text(pane.colour_bar.high_editor, 100, press_return=True)
    user.type_text(pane.colour_bar.low_editor, 80, press_return=True)
    assert pane.displayed_image == pytest.approx(90, abs=5)
