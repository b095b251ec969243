"""Check, calibrate, align and resume, from the command line and the window."""

import json
from functools import partial

import pytest

import solopix as api


def test_check_reports_fault_in_exit_status_and_json(solopix):
    assert "no fault found" in solopix("check --fast --report healthy.html").out
    (fault,) = json.loads(solopix("check --fault mains-flicker --fast --json", 1).out)["faults"]
    assert fault["name"] == "mains-flicker"
    assert "100 Hz" in fault["evidence"]
    assert fault["remedy"]
    assert "already exists" in solopix("check --fast --report healthy.html", 1).err


def test_built_in_rig_calibration_persists(solopix):
    solopix("acquire --size 8 --fast --out before")
    assert "no calibration" in solopix("reconstruct before --rig sim-dmd --out image.npy", 1).err
    assert "Gain ratio 0.96" in solopix("calibrate --fast").out
    solopix("reconstruct before --rig sim-dmd --window 0.3 0.9 --out image.npy")
    solopix("acquire --size 8 --fast --out after")
    solopix("acquire --size 8 --fast --no-calibration --out without")
    dates = [json.loads(solopix(f"info {run} --json").out)["calibration"] for run in ("after", "without")]
    assert dates[0]
    assert not dates[1]


def test_align_command_prints_balance_and_rejects_unknown_pattern(solopix):
    assert "balance +0.5" in solopix("align --seconds 0").out
    solopix("align --picture plaid", 2)


def test_resume_command_completes_failed_run(solopix):
    solopix("acquire --fault unplugged --fast --out run", 1)
    assert "completed, 1024 buckets" in solopix("resume run --fast").out


def answer_prompts(user, dialog, skipped_prompt=""):
    """Confirm each prompt, except those that contain `skipped_prompt`, and return their texts."""
    user.click(dialog.start_button)
    prompts = []
    while True:
        user.wait_until(lambda: dialog.confirm_button.isVisible() or dialog.start_button.isEnabled())
        if dialog.start_button.isEnabled():
            return prompts
        prompts.append(dialog.message_label.text())
        skip = skipped_prompt and skipped_prompt in prompts[-1]
        user.click(dialog.skip_button if skip else dialog.confirm_button)


def test_check_dialog_reports_fault_and_remedy(window, user):
    window.rig_panel.fault_combo.setCurrentText("polarizer-misaligned")
    user.click(window.rig_panel.check_button)
    dialog = user.dialog
    assert any("metal" in prompt for prompt in answer_prompts(user, dialog))
    assert "polarizer-misaligned" in dialog.message_label.text()
    assert "Turn the polarizer" in dialog.log.toPlainText()
    assert len(dialog.plot_grid.plots) >= 4
    assert dialog.report_path.is_file()


def test_calibration_dialog_saves_and_applies_calibration(window, user):
    user.click(window.rig_panel.calibrate_button)
    assert any("Cover the detectors" in prompt for prompt in answer_prompts(user, user.dialog, "white card"))
    user.click(user.dialog.close_button)
    calibration = window.rig_panel.get_rig().calibration
    assert calibration.gain_ratio == pytest.approx(0.96, abs=0.01)
    assert calibration.flat is None
    user.click(window.rig_panel.calibration_check_box)
    assert window.rig_panel.get_rig().calibration is None
    assert api.load_rig().calibration == calibration


@pytest.mark.parametrize("button_name", ["cancel_button", "close_button"])
def test_cancelled_calibration_saves_nothing(window, user, button_name):
    user.click(window.rig_panel.calibrate_button)
    dialog = user.dialog
    user.click(dialog.start_button)
    user.click(dialog.confirm_button)
    user.click(getattr(dialog, button_name))
    user.wait_until(lambda: not window.dialog_manager.dialogs or dialog.start_button.isEnabled())
    assert api.load_rig().calibration is None


def test_alignment_dialog_reads_selected_pattern(window, user):
    user.click(window.rig_panel.align_button)
    dialog = user.dialog

    def is_reading_near(expected_v):
        text = dialog.value_labels[0].text()
        return bool(text) and abs(float(text[:-2]) - expected_v) < 0.1

    for pattern_name, expected_v in (("white", 2.2), ("black", 0), ("checkerboard", 1.1)):
        user.click(dialog.pattern_buttons[pattern_name])
        user.wait_until(partial(is_reading_near, expected_v))
    assert float(dialog.value_labels[2].text()) == pytest.approx(0.5, abs=0.08)


def test_window_resumes_failed_run(window, user, tmp_path):
    for pane in window.viewer.pane_area.panes[:]:
        user.click(pane.remove_button)
    with pytest.raises(api.DeviceError):
        api.acquire(rig=api.load_rig().with_bench(faults=["unplugged"]), out=tmp_path / "run", fast=True)
    window.open_run(tmp_path / "run")
    user.click(window.toolbar.resume_button)
    user.wait_until(lambda: "completed" in window.toolbar.status_label.text())
    assert window.run.bucket_count == 1024
    assert not window.toolbar.resume_button.isEnabled()
