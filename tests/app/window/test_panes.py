"""The panes, their tools, and the timeline."""

import numpy as np
import pytest
import tifffile
from PIL import Image
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QApplication

import solopix
from solopix.app.window.panes.colour_maps import DIVERGING, GREY, get_colour_table


@pytest.fixture
def run(tmp_path):
    """Return a fully sampled 32×32 run."""
    return solopix.acquire(solopix.Plan(size=32), out=tmp_path / "run", fast=True)


@pytest.fixture
def panes(window, user, run):
    """Return an S0 pane and an S1 pane that display `run`."""
    panes = user.configure_panes(("inverse", "total"), ("inverse", "polarization"))
    user.drop_files(run.folder)
    user.wait_for_images(1024)
    return panes


def test_colours_levels_zoom_readout_and_docking(window, user, panes):
    s0_pane, s1_pane = panes
    assert s0_pane.colour_table is get_colour_table(GREY)
    assert s1_pane.colour_table is get_colour_table(DIVERGING)
    assert s1_pane.levels[0] == -s1_pane.levels[1] < 0
    user.type_text(s1_pane.colour_bar.low_editor, "0,001", press_return=True)
    assert s1_pane.view.image_item.levels[0] == 0.001
    assert not s1_pane.colour_bar.auto_button.isChecked()
    user.click(s1_pane.colour_bar.auto_button)
    user.click_menu_item(s1_pane.menu.actions_by_text["Colour map: viridis"])
    assert s1_pane.colour_table is get_colour_table("viridis")
    assert s1_pane.levels[0] > 0

    position = QPointF(user.move_mouse(s1_pane.view, 5.5, 20.5))
    user.wait_until(window.readout.text)
    assert (
        window.readout.text()
        == f"row 5, column 20: {s0_pane.displayed_image[5, 20]:.4g}  |  {s1_pane.displayed_image[5, 20]:.4g}"
    )

    def zoom_in():
        """Turn the wheel over the S1 pane, and return the visible height of each pane."""
        viewport = s1_pane.view.viewport()
        event = QWheelEvent(
            position,
            viewport.mapToGlobal(position),
            QPoint(),
            QPoint(0, 360),
            Qt.MouseButton.NoButton,
            Qt.KeyboardModifier.NoModifier,
            Qt.ScrollPhase.NoScrollPhase,
            False,
        )
        QApplication.sendEvent(viewport, event)
        return [np.ptp(pane.view.view_box.viewRange()[1]) for pane in panes]

    linked_heights = zoom_in()
    assert linked_heights[0] == pytest.approx(linked_heights[1], rel=0.05)
    assert linked_heights[0] < 20
    user.press_keys("Ctrl+L")
    unlinked_heights = zoom_in()
    assert unlinked_heights[0] == linked_heights[0]
    assert unlinked_heights[1] < 0.6 * unlinked_heights[0]
    user.press_keys("Ctrl+0")
    user.wait_until(lambda: np.ptp(s1_pane.view.view_box.viewRange()[1]) >= 32)

    user.click(s1_pane.float_button)
    assert s1_pane.isFloating()
    user.click(s1_pane.float_button)
    user.press_keys("Ctrl+N")
    assert not s1_pane.isFloating()
    assert len(user.wait_for_images(1024)) == 3


def test_profile_statistics_difference_and_figures(window, user, panes, run, tmp_path):
    roi_panel = window.viewer.roi_panel
    pane = panes[1]
    for tool, start, end in (
        ("line", (8.5, 2.5), (8.5, 29.5)),
        ("region", (6.5, 13.5), (7.5, 18.5)),
        ("background", (20.5, 1.5), (29.5, 5.5)),
    ):
        user.click(roi_panel.tool_buttons[tool])
        user.drag_mouse(pane.view, start, end)
    user.wait_until(lambda: roi_panel.table.item(1, 5).text())
    user.reveal_widget(window.viewer.signal_panel)
    user.reveal_widget(roi_panel)
    region = pane.displayed_image[6:8, 13:19]
    background = pane.displayed_image[20:30, 1:6]
    cnr = (region.mean() - background.mean()) / np.sqrt((region.var(ddof=1) + background.var(ddof=1)) / 2)
    expected = [region.mean(), region.std(ddof=1), background.mean(), background.std(ddof=1), abs(cnr)]
    actual = [float(roi_panel.table.item(1, column).text()) for column in range(1, 6)]
    assert actual == pytest.approx(expected, rel=0.01)
    assert set(roi_panel.profile.curves[0].getOriginalDataset()[1]) == set(pane.displayed_image[8, 2:30])

    for suffix in ("png", "svg"):
        user.press_keys("Ctrl+S")
        user.select_item(user.dialog.format_combo, suffix)
        user.fill_form(user.dialog.form, width_mm=127, dpi=100)
        assert user.run_dialog_job().startswith("Saved")
    assert Image.open(tmp_path / "run-figure.png").width == 500
    svg_text = (tmp_path / "run-figure.svg").read_text(encoding="utf-8")
    assert "(b) Linear inverse, S1</text>" in svg_text
    assert "Simulated.</text>" in svg_text

    full_image = pane.displayed_image
    user.click_menu_item(pane.menu.actions_by_text["Subtract the simulated scene"])
    assert pane.displayed_image.std() < 0.2 * full_image.std()
    user.click_menu_item(pane.menu.actions_by_text["Subtract the current image"])
    user.type_text(window.viewer.timeline.bucket_scrubber.spin_box, 100, press_return=True)
    partial_image = solopix.reconstruct(run, "inverse", channel="polarization", count=100)
    assert user.wait_for_images(100)[1] == pytest.approx(
        partial_image - full_image, abs=1e-3 * np.ptp(full_image)
    )
    assert "minus the snapshot" in pane.title


def test_quality_increases_with_the_bucket_count(window, user, run):
    user.configure_panes(("inverse", "polarization"))
    user.drop_files(run.folder)
    user.wait_for_images(1024)
    panel = window.viewer.quality_panel
    user.click(panel.compute_button)
    user.wait_until(lambda: "simulated scene" in panel.status.text())
    counts, psnr_db = panel.plots[0].curves[0].getOriginalDataset()
    image = solopix.reconstruct(run, "inverse", channel="polarization", count=int(counts[5]))
    assert psnr_db[5] == pytest.approx(solopix.score(image, run.true_image("polarization")).psnr_db, abs=0.05)
    assert counts[-1] == 1024
    assert psnr_db[-1] > psnr_db[0] + 10


@pytest.mark.parametrize("flipped", [False, True])
def test_roi_is_acquired_again_at_the_full_pattern_resolution(window, user, tmp_path, flipped):
    scene = np.kron(np.random.default_rng(1).integers(0, 2, (32, 32)), np.ones((8, 8)))
    np.save(tmp_path / "scene.npy", scene)
    rig = solopix.load_rig().with_bench(str(tmp_path / "scene.npy"))
    rig.changed(display=rig.display | {"flip_vertical": flipped}).to_toml(tmp_path / "rig.toml")
    (pane,) = user.configure_panes(("inverse", "total"))
    user.drop_files(tmp_path / "rig.toml")
    user.fill_form(window.plan_panel.form, patterns="hadamard", size=8, ratio=1, exposure_s=0.002)
    user.acquire_run()
    user.wait_for_images(64)
    user.click(window.viewer.roi_panel.tool_buttons["region"])
    user.drag_mouse(pane.view, (1.4, 4.4), (2.6, 5.6))
    user.acquire_run(window.viewer.roi_panel.acquire_button)
    expected = (scene[::-1] if flipped else scene)[::8, ::8][4:12, 16:24]
    assert np.corrcoef(user.wait_for_images(64)[0].ravel(), expected.ravel())[0, 1] > 0.98
    assert window.rig_panel.roi_banner.isVisible()
    user.click(window.rig_panel.full_field_button)
    assert "field_top_px" not in window.rig_panel.get_rig().display


def test_roi_can_be_drawn_before_the_first_image_is_painted(window, user):
    (pane,) = user.configure_panes(("inverse", "total"))
    pane.view.show_image(np.eye(8), (0, 1))
    user.click(window.viewer.roi_panel.tool_buttons["region"])
    user.drag_mouse(pane.view, (1.4, 4.4), (2.6, 5.6))
    assert window.viewer.pane_area.rois.get_rectangle("region") == (1, 4, 2, 2)


def test_video_is_averaged_scrubbed_and_saved(window, user):
    timeline = window.viewer.timeline
    user.select_item(window.plan_panel.preset_combo, "Live video")
    user.configure_panes(("inverse", "total"))
    user.fill_form(window.plan_panel.form, size=16, ratio=0.5, exposure_s=0.0005)
    user.type_text(timeline.averaging_spin_box, 3, press_return=True)
    user.click(window.toolbar.start_button)
    user.wait_until(lambda: window.runner.session and window.runner.session.progress.frame >= 5)
    user.click(window.toolbar.pause_button)
    session = window.runner.session
    user.click(window.toolbar.stop_button)
    user.wait_until(lambda: window.run)
    buckets = window.run.buckets
    expected_means = [column[~np.isnan(column)][-3:].mean() for column in buckets[..., 0].T]
    assert session.live.get_averaged_buckets(3)[0][:, 0] == pytest.approx(expected_means)

    with pytest.warns(solopix.RunWarning):
        frames = solopix.reconstruct(window.run, "inverse")
    tolerance = {"abs": 0.01 * np.ptp(frames)}
    user.press_keys("Home", timeline.frame_scrubber.slider)
    assert user.wait_for_images(128)[0] == pytest.approx(frames[0], **tolerance)
    user.type_text(timeline.frame_scrubber.spin_box, 5, press_return=True)
    assert user.wait_for_images(128)[0] == pytest.approx(frames[2:5].mean(0), **tolerance)

    paths = []
    for suffix in ("tif", "gif"):
        user.press_keys("Ctrl+Shift+S")
        user.select_item(user.dialog.format_combo, suffix)
        paths.append(user.dialog.output_field.get_path())
        assert user.run_dialog_job().startswith("Saved")
    stack = tifffile.imread(paths[0])
    complete_frame_count = (~np.isnan(buckets).any((1, 2))).sum()
    assert len(stack) == complete_frame_count
    assert Image.open(paths[1]).n_frames == complete_frame_count
    assert stack[4] == pytest.approx(frames[2:5].mean(0), **tolerance)


def test_pane_keeps_its_channel_and_updates_the_scene_reference_between_runs(window, user, run, tmp_path):
    (pane,) = user.configure_panes(("inverse", "polarization"))
    user.drop_files(
        solopix.import_run(run.buckets[0, :64, 0], patterns="raster", out=tmp_path / "single").folder
    )
    user.wait_for_images(64)
    assert pane.title == "Linear inverse, S0"
    user.drop_files(run.folder)
    full_image = user.wait_for_images(1024)[0]
    assert pane.title == "Linear inverse, S1"
    user.click_menu_item(pane.menu.actions_by_text["Subtract the simulated scene"])
    rig = solopix.load_rig().with_bench("glyph:R", "steel,stone")
    user.drop_files(solopix.acquire(solopix.Plan(count=1000), rig, tmp_path / "other", fast=True).folder)
    assert user.wait_for_images(1000)[0].std() < 0.2 * full_image.std()


def test_pane_recovers_from_an_invalid_channel_or_method(window, user, run):
    (pane,) = user.configure_panes(("inverse", "total"))
    user.drop_files(run.folder)
    for channel in ("AoLP", "parallel", "s2", "perpendicular"):
        user.select_item(pane.selector.channel_combo, channel)
    expected = solopix.reconstruct(run, "inverse", channel="perpendicular")
    assert user.wait_for_images(1024)[0] == pytest.approx(expected)
    user.select_item(pane.selector.method_combo, "wang")
    user.wait_until(lambda: "needs a model" in pane.warning_banner.text())
    user.select_item(pane.selector.method_combo, "inverse")
    assert user.wait_for_images(1024)[0] == pytest.approx(expected)


def test_dropped_model_decrypts_a_blind_run_of_complex_fields(window, user, tmp_path):
    images = np.random.default_rng(0).random((103, 8, 8))
    fields = solopix.encrypt(images, solopix.EncodingSettings())
    solopix.train("clr", images[:100], buckets=fields[:100], out=tmp_path / "clr.safetensors")
    user.configure_panes()
    user.drop_files(solopix.import_run(fields[100:], out=tmp_path / "blind").folder)
    user.drop_files(tmp_path / "clr.safetensors")
    assert user.wait_for_images(64)[0] == pytest.approx(images[-1], abs=0.01)
