"""The rig editor, the plan's form, and the queue."""

from pathlib import Path

import pytest

import solopix
from solopix.acquisition.plan import Plan
from solopix.app.measurement.presets import PRESETS, get_presets_directory
from solopix.app.rigs.config import list_saved_rigs
from solopix.drivers.clock import SystemClock
from solopix.sim_hardware.bench import Bench
from solopix.sim_hardware.emulators import ni_daq


@pytest.mark.skipif(bool(ni_daq.get_unavailable_reason()), reason="needs the hardware extra")
def test_rig_editor_discovers_tests_and_saves_a_daq_card(window, user):
    assert "SIMULATED" in window.rig_panel.rig_badge.text()
    assert window.rig_panel.rig_badge.isVisible()
    with ni_daq.plugged_in(Bench(solopix.load_rig().bench, SystemClock()), "Dev7") as card:
        user.click(window.rig_panel.new_button)
        editor = user.dialog
        page = editor.pages["detector"]
        user.click(editor.find_button)
        user.wait_until(editor.save_button.isEnabled)
        assert page.badge.text() == "SIMULATED"
        user.select_item(page.device_combo, "Dev7")
        user.fill_form(page.form, channels="ai0, ai1", sync_channel="ai2", sample_rate_hz=20000)
        card.busy = True
        user.click(page.test_button)
        user.wait_until(page.test_button.isEnabled)
        assert page.badge.text() == "REAL"
        assert "Dev7" in page.status_label.text()
        assert "Read" not in page.status_label.text()
        card.busy = False
        user.click(page.test_button)
        user.wait_until(page.test_button.isEnabled)
        assert "at 20000 S/s" in page.status_label.text()
        user.click(editor.save_button)
        assert "name of its own" in editor.banner.text()
        user.type_text(editor.name_edit, "Bench 1")
        user.click(editor.save_button)

        rig = solopix.load_rig(*list_saved_rigs())
        assert rig.detector == {
            "driver": "ni-daq", "device": "Dev7", "sync_channel": "ai2", "sample_rate_hz": 20000,
        }  # fmt: skip
        assert window.rig_panel.rig_badge.text() == "Bench 1: SIMULATED display"
        summary_label = window.plan_panel.preview.summary_label
        user.wait_until(lambda: "Connect the rig" in summary_label.text())
        user.click(window.rig_panel.connect_button)
        user.wait_until(lambda: "About" in summary_label.text())
        user.click(window.rig_panel.connect_button)
        user.wait_until(lambda: not window.runner.connection.connected)


def test_rig_editor_preserves_comments_and_calibration(window, user, tmp_path):
    rig = solopix.calibrate(solopix.load_rig(), fast=True).changed(name="mine")
    path = tmp_path / "mine.toml"
    rig.to_toml(path)
    path.write_text("# Lens of 50 mm\n" + path.read_text(encoding="utf-8"), encoding="utf-8")
    user.drop_files(path)
    user.click(window.rig_panel.edit_button)
    page = user.dialog.pages["wave_plate"]
    user.click(page.test_button)
    user.wait_until(lambda: "22.50°" in page.status_label.text())
    user.fill_form(user.dialog.forms["sync"], attempts=5)
    user.click(user.dialog.save_button)
    assert solopix.load_rig(path) == rig.changed(sync=rig.sync.changed(attempts=5))
    assert "# Lens of 50 mm" in path.read_text(encoding="utf-8")


def test_plan_fields_have_help_and_estimates_match_the_run(window, user):
    panel = window.plan_panel
    user.configure_panes()
    user.click(panel.show_all_check_box)
    assert all(editor.toolTip() for editor in panel.form.editors.values())
    assert panel.form.editors["fill"].isVisible()
    assert not panel.form.editors["phase_steps"].isVisible()
    user.click(panel.form.editors["exposure_s"])
    assert "From 1e-06 to 10 s" in panel.help_label.text()
    user.fill_form(
        panel.form, size=16, ratio=1, exposure_s=0.003, specimen="Coin <b>7</b>", notes="By the window"
    )
    user.wait_until(lambda: "256 patterns" in panel.preview.summary_label.text())
    user.press_keys("End", panel.preview.pattern_slider)
    last_pattern = solopix.build_patterns(panel.get_plan()).exposures()[-2]
    assert (panel.preview.pattern_view.image_item.image == last_pattern).all()
    estimate = panel.preview.summary_label.text().partition("About ")[2]
    expected_s, _, _, expected_kb, size_unit = estimate.split()

    run = user.acquire_run()
    assert run.specimen == "Coin <b>7</b>"
    assert run.notes == "By the window"
    assert size_unit == "kB"
    # The run also waits for the light to stabilize.
    assert run.sample_count / 50e3 == pytest.approx(float(expected_s), rel=0.3)
    size_bytes = sum(path.stat().st_size for path in run.folder.iterdir())
    assert size_bytes == pytest.approx(1e3 * float(expected_kb), rel=0.3)


def test_presets_set_the_plan_the_bench_and_the_panes(window, user):
    panel = window.plan_panel
    for name, preset in PRESETS.items():
        user.select_item(panel.preset_combo, name)
        rig = window.rig_panel.get_rig()
        assert panel.get_plan() == preset.plan
        assert rig.name == preset.rig
        assert rig.bench.scene == preset.scene
        assert rig.bench.materials == preset.materials
        assert tuple(pane.selector.get_selection() for pane in window.viewer.pane_area.panes) == preset.panes
        count_text = f"{preset.plan.get_pattern_count()} patterns"
        user.wait_until(lambda count_text=count_text: count_text in panel.preview.summary_label.text())
    user.fill_form(panel.form, count=77)
    user.mock_file_dialog(get_presets_directory() / "Tuesday")
    user.click(panel.save_button)
    user.select_item(panel.preset_combo, "Live video")
    user.fill_form(panel.form, specimen="Typed since")
    user.select_item(panel.preset_combo, "Tuesday")
    assert panel.get_plan().count == Plan.from_toml(get_presets_directory() / "Tuesday.toml").count == 77
    assert panel.get_plan().specimen == "Typed since"


def test_queue_continues_a_sweep_after_a_failed_run(window, user):
    queue = window.queue_panel
    user.configure_panes()
    user.fill_form(window.plan_panel.form, size=8, count=20, exposure_s=0.001)
    user.select_item(window.rig_panel.fault_combo, "no-light")
    user.press_keys("F7")
    user.select_item(window.rig_panel.fault_combo, "none")
    user.select_item(queue.setting_combos[0], "wave_plate_deg")
    user.type_text(queue.value_edits[0], "0:45:15")
    user.click(queue.add_sweep_button)
    user.click_row(queue.entry_list, 2)
    user.click(queue.remove_button)
    user.click(queue.start_button)
    user.wait_until(lambda: not queue.pending_entries and window.runner.idle)
    runs = list(map(solopix.open_run, sorted(Path(window.run.folder).parent.iterdir())))
    assert [run.header.plan.wave_plate_deg for run in runs[1:]] == [0, 30, 45]
    has_problems = [bool(run.warnings) or run.status != "completed" for run in runs]
    assert has_problems == [True, False, False, False]
    assert "1 of the queue's runs" in window.banner.text()


def test_queue_with_an_unbounded_run_is_rejected_before_starting(window, user):
    queue = window.queue_panel
    user.click(queue.add_plan_button)
    user.fill_form(window.plan_panel.form, frames=0)
    user.click(queue.add_plan_button)
    user.click(queue.start_button)
    user.wait_until(window.banner.isVisible)
    assert "Run 2: “Frames” is 0" in window.banner.text()
    assert len(queue.pending_entries) == 2
    assert window.run is None
    assert "2 plan(s)" in user.answer_question("No", "Ctrl+Q")
    assert window.isVisible()
