"""The window as a whole: theme, saved state, and parity with the command line."""

import numpy as np
import pytest
import typer

from solopix.app.cli.main import app
from solopix.app.window.main_window import MainWindow
from solopix.common.directories import get_rigs_directory

# Commands whose menu action has a different name.
ACTION_BY_COMMAND = {
    "acquire": "start",
    "queue": "start_queue",
    "reconstruct": "batch",
    "info": "details",
    "cards": "collect",
    "devices": "new_rig",
}


def test_every_command_has_a_menu_action_and_shortcuts_are_unique(window):
    commands = typer.main.get_command(app).commands
    assert len(commands) > 15
    assert {ACTION_BY_COMMAND.get(name, name) for name in commands} <= window.commands.keys()
    shortcuts = [
        action.shortcut().toString() for action in window.commands.values() if action.shortcut().count()
    ]
    assert len(set(shortcuts)) == len(shortcuts)


def test_window_fits_a_small_screen_and_switches_theme(window, user):
    assert window.minimumSizeHint().width() <= 1300
    assert window.minimumSizeHint().height() <= 640

    def measure_lightness():
        plot = window.viewer.signal_panel.trace_plot
        return [widget.grab().toImage().pixelColor(2, 2).lightness() for widget in (window.statusBar(), plot)]

    assert max(measure_lightness()) < 80
    user.press_keys("Ctrl+T")
    user.wait_until(lambda: min(measure_lightness()) > 200)


def test_window_state_is_restored_at_the_next_start(window, user):
    _, second_pane = user.configure_panes(("correlation", "parallel"), ("iunet", "polarization"))
    user.click(second_pane.float_button)
    user.select_item(window.rig_panel.rig_combo, "sim-scatter")
    user.fill_form(window.plan_panel.form, size="16x32", count=99, specimen="Yesterday's")
    window.viewer.splitter.moveSplitter(0, 1)
    user.press_keys("Ctrl+T")
    user.press_keys("Ctrl+Q")

    reopened = MainWindow()
    reopened.show()
    panes = reopened.viewer.pane_area.panes
    assert [pane.selector.get_selection()[:2] for pane in panes] == [
        ("correlation", "parallel"),
        ("iunet", "polarization"),
    ]
    assert [pane.isFloating() for pane in panes] == [False, True]
    assert reopened.viewer.splitter.sizes()[0] == 0
    assert reopened.plan_panel.get_plan() == window.plan_panel.get_plan().changed(specimen="")
    assert reopened.rig_panel.get_rig().name == "sim-scatter"
    assert not reopened.welcome_banner.isVisible()
    assert reopened.palette().window().color().lightness() > 200
    reopened.commands["reset_layout"].trigger()
    assert not any(pane.isFloating() for pane in reopened.viewer.pane_area.panes)
    assert reopened.viewer.splitter.sizes()[0]
    reopened.close()


@pytest.mark.parametrize("text", ["", "[1]", '{"panes": [["tv"], 3], "plan": 1}'])
def test_invalid_window_state_loads_defaults(qtbot, text):
    get_rigs_directory().mkdir()
    (get_rigs_directory() / "window.json").write_text(text, encoding="utf-8")
    window = MainWindow()
    assert window.plan_panel.get_plan().count == 400
    window.close()


def test_patterns_and_encrypted_images_are_written(window, user):
    user.fill_form(window.plan_panel.form, size=8, count=5)
    user.click_menu_item(window.commands["patterns"])
    output_directory = user.dialog.output_field.get_path()
    assert "10 exposures" in user.run_dialog_job()
    assert len(list(output_directory.glob("*.png"))) == 10

    user.click_menu_item(window.commands["encode"])
    user.fill_form(user.dialog.form, size=8, count=3)
    path = user.dialog.output_field.get_path()
    assert "simulated" in user.run_dialog_job()
    assert np.load(path).shape == (3, 64)


def test_study_can_be_cancelled(window, user, data):
    user.click_menu_item(window.commands["reproduce"])
    dialog = user.dialog
    user.fill_form(dialog.form, study="table5", data=data)
    user.click(dialog.start_button)
    user.wait_until(lambda: any((dialog.output_field.get_path() / "cells").glob("*")))
    user.click(dialog.cancel_button)
    user.wait_until(lambda: dialog.result_label.text() == "Cancelled.")
