"""The labels of settings, in forms and in messages."""

import pytest
from PySide6.QtWidgets import QLabel

from solopix.acquisition.plan import Plan
from solopix.app.window.forms import SettingsForm
from solopix.app.window.labels import format_message, get_metadata_label
from solopix.common.settings import Settings, setting


class ReconstructionSettings(Settings):
    method: str | None = setting(None, "The method.", choices=("tv", "inverse"))
    channel: str = setting("total", "The channel.", choices=("total", "aop"))


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Set `skip_missing`.", "Set “Skip missing”."),
        ("Reduce `ratio` or `exposure_s`.", "Reduce “Sampling ratio” or “Exposure”."),
        ("Give `order=zigzag`.", "Give “Order” = zigzag."),
        ("Give `stokes=False`.", "Give “Linear Stokes” = no."),
        ("Run `solopix check` first.", "Run `solopix check` first."),
    ],
)
def test_settings_in_backticks_are_replaced_by_labels(message, expected):
    assert format_message(message) == expected


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("pairs", "Inverse patterns"),
        ("exposure_s", "Exposure (s)"),
        ("upload_s", "Upload (s)"),
        ("repeated_blocks", "Repeated blocks"),
        ("display.driver", "Display: Driver"),
    ],
)
def test_metadata_keys_have_form_labels(key, expected):
    assert get_metadata_label(key) == expected


def test_plan_form_uses_optics_terms_and_units(qtbot):
    form = SettingsForm(Plan)
    labels = {label.text() for label in form.findChildren(QLabel)}
    assert {"Sampling ratio", "Inverse patterns", "Exposure (s)", "Speckle size (px)"} <= labels


def test_form_shows_choice_labels_and_returns_names(qtbot):
    form = SettingsForm(ReconstructionSettings)
    form.set_values({"method": "tv"})
    assert form.editors["method"].currentText() == "Total variation"
    assert form.editors["channel"].currentText() == "S0"
    assert form.get_values() == {"method": "tv", "channel": "total"}


def test_banner_shows_a_setting_by_its_label_and_logs_it_once(window):
    window.show_error("Reduce `ratio`.")
    window.show_error("Reduce `ratio`.")
    assert window.banner.text() == "Reduce “Sampling ratio”."
    assert window.viewer.log.toPlainText().count("Reduce “Sampling ratio”.") == 1
