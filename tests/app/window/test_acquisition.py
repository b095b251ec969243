"""Starting, stopping, replaying and closing."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PySide6.QtWidgets import QLabel

import solopix

ISOLATION_VARIABLE = "SOLOPIX_TEST_ISOLATED"


def test_demo_runs_without_importing_torch_in_the_gui_process(request):
    # If an earlier test imported torch, rerun this one in a fresh interpreter.
    if "torch" in sys.modules and ISOLATION_VARIABLE not in os.environ:
        command = [sys.executable, "-m", "pytest", "-q", request.node.nodeid]
        environment = os.environ | {ISOLATION_VARIABLE: "1"}
        process = subprocess.run(
            command, cwd=request.config.rootpath, env=environment, capture_output=True, text=True
        )
        assert process.returncode == 0, process.stdout
        assert "1 passed" in process.stdout, process.stdout
        return
    window = request.getfixturevalue("window")
    user = request.getfixturevalue("user")
    user.click(window.welcome_banner.demo_button)
    panes = window.viewer.pane_area.panes
    signal_panel = window.viewer.signal_panel
    user.wait_until(lambda: window.runner.session and window.runner.session.progress.measured > 100)
    user.wait_until(lambda: signal_panel.pattern_view.image_item.image is not None)
    assert signal_panel.pattern_view.image_item.image.shape == (64, 64)
    assert not window.welcome_banner.isVisible()
    assert all(len(curve.getData()[0]) > 100 for curve in signal_panel.trace_plot.curves)
    # The panes' workers have a low priority. Without a pause, the run can end before they catch up.
    user.click(window.toolbar.pause_button)
    user.wait_until(lambda: window.runner.session and all(pane.result.buckets > 100 for pane in panes))
    user.click(window.toolbar.pause_button)
    user.wait_until(lambda: window.run)
    assert [pane.selector.get_selection()[0] for pane in panes] == ["tv", "tv", "lrcs", "iunet"]
    for image in user.wait_for_images(400)[1:]:
        assert np.corrcoef(image.ravel(), window.run.true_image("polarization").ravel())[0, 1] > 0.9
    assert "PSNR" in panes[1].caption.text()
    assert "torch" not in sys.modules


def test_shortcuts_start_pause_stop_and_replay_a_run(window, user):
    user.configure_panes(("inverse", "polarization"))
    user.fill_form(window.plan_panel.form, size=16, count=60, frames=0, exposure_s=0.002)
    user.press_keys("F5")
    user.wait_for_images(60)
    user.press_keys("F6")
    user.wait_until(lambda: window.runner.session.paused and "Paused" in window.toolbar.status_label.text())
    user.press_keys("F6")
    assert not window.runner.session.paused
    user.press_keys("Shift+F5")
    user.wait_until(window.toolbar.replay_button.isEnabled)
    assert solopix.open_run(window.run.folder).status == "stopped"
    user.select_item(window.toolbar.speed_combo, "Fastest")
    user.press_keys("Ctrl+R")
    user.wait_until(lambda: "identical to those of" in window.viewer.log.toPlainText())


def test_invalid_plan_shows_an_error_and_does_not_start(window, user):
    user.fill_form(window.plan_panel.form, count=-3)
    user.wait_until(lambda: "count is -3" in window.plan_panel.preview.summary_label.text())
    user.click(window.toolbar.start_button)
    assert "count is -3" in window.banner.text()
    assert window.runner.idle
    assert "count is -3" in window.viewer.log.toPlainText()


def test_unplugged_daq_card_shows_a_remedy_and_keeps_the_data(window, user):
    user.configure_panes()
    user.select_item(window.rig_panel.fault_combo, "unplugged")
    run = user.acquire_run()
    assert run.status == "failed"
    assert run.sample_count
    assert "Plug it in" in window.banner.text()


def test_run_with_corrupt_samples_shows_its_image_and_warnings(window, user, tmp_path):
    rig = solopix.load_rig().with_bench(faults=["clipping"])
    run = solopix.acquire(solopix.Plan(size=8), rig, tmp_path / "run", fast=True)
    samples_path = run.folder / "samples.bin"
    samples_path.write_bytes(bytes(samples_path.stat().st_size))
    user.configure_panes(("inverse", "total"))
    user.drop_files(run.folder)
    user.wait_for_images(64)
    user.fill_form(window.plan_panel.form, size="abc")
    user.click(window.toolbar.start_button)
    assert window.banner.isVisible()
    assert "clipping" in window.banner.text()
    assert "abc" in window.banner.text()
    user.drop_files(Path(__file__).parents[3] / "docs" / "rigs" / "vialux.toml")
    badges = [label.text() for label in window.rig_panel.badges.findChildren(QLabel) if label.isVisible()]
    assert badges[0] == "Displayed run: SIMULATED"
    assert badges[1].endswith("real devices")
    assert "clipping" in window.banner.text()
    assert "abc" not in window.banner.text()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not let an open file be deleted")
def test_deleting_the_run_directory_stops_the_run_with_an_error(window, user):
    user.configure_panes()
    user.fill_form(window.plan_panel.form, size=8, count=20, frames=0)
    user.click(window.toolbar.start_button)
    user.wait_until(lambda: window.runner.session)
    shutil.rmtree(window.runner.session.folder)
    user.wait_until(lambda: window.runner.idle and "was deleted" in window.banner.text())


@pytest.mark.parametrize("answer", ["Yes", "No"])
def test_closing_during_a_run_asks_for_confirmation(window, user, answer):
    user.configure_panes()
    user.fill_form(window.plan_panel.form, size=16, count=60, frames=0, exposure_s=0.002)
    user.click(window.toolbar.start_button)
    user.wait_until(lambda: window.runner.session and window.runner.session.progress.measured)
    session = window.runner.session
    assert "data so far is kept" in user.answer_question(answer, "Ctrl+Q")
    still_running = answer == "No"
    assert window.isVisible() == still_running
    assert session.running == still_running
    assert window.runner.connection.connected == still_running
    run = solopix.open_run(session.folder)
    assert run.status == {"Yes": "stopped", "No": "running"}[answer]
    assert run.sample_count
