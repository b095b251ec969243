"""The Plan tab: the plan's form and presets."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFileDialog, QWidget

from ....acquisition.plan import Plan
from ....common.errors import SolopixError
from ....patterns.families import PATTERN_FAMILIES
from ...measurement.presets import PRESETS, get_presets_directory, list_saved_presets
from ...rigs.config import Rig
from ...rigs.persistent_connection import PersistentConnection
from ..background_task import describe_error
from ..forms import SettingsForm, format_value
from ..widgets import (
    STRETCH,
    CheckBox,
    create_button,
    create_column,
    create_combo_box,
    create_container,
    create_fixed_height_label,
    create_row,
    create_scroll_area,
)
from .plan_preview import PlanPreview

_ANNOTATION_FIELDS = ("specimen", "notes")
_BASIC_FIELDS = (*_ANNOTATION_FIELDS, "patterns", "order", "size", "count", "ratio", "exposure_s", "frames")
# Settings that apply only to some pattern families.
_FAMILIES_BY_FIELD = {
    "speckle_px": ("random-binary", "random-grey"),
    "fill": ("random-binary",),
    "design_images": ("designed",),
    "phase_steps": ("fourier",),
}
_PLACEHOLDERS = {
    "count": "all, or from the ratio",
    "ratio": "from the count",
    "stop_at_error": "none",
    "wave_plate_deg": "0",
    "specimen": "name",
}


class PlanPanel(QWidget):
    """A form for a `Plan`, with presets and a preview.

    Parameters
    ----------
    get_rig : callable
        Returns the current rig, for the preview's estimates.
    connection : PersistentConnection
        Supplies the limits of the rig's devices.
    """

    failed = Signal(str)
    preset_selected = Signal(str)
    """Emitted with the name of a built-in preset."""

    def __init__(self, get_rig: Callable[[], Rig], connection: PersistentConnection) -> None:
        super().__init__()
        self.preset_combo = create_combo_box("A built-in experiment, or a plan that you saved.")
        self.preset_combo.setPlaceholderText("Select a preset…")
        self.preset_combo.view().setTextElideMode(Qt.TextElideMode.ElideRight)
        self.save_button = create_button(
            "Save…", "Save this plan as a preset file, which the command line also reads.", self._save_preset
        )
        field_names = dict.fromkeys([*_BASIC_FIELDS, *(field.name for field in Plan.iter_fields())])
        self.form = SettingsForm(Plan, field_names, {"patterns": PATTERN_FAMILIES}, _PLACEHOLDERS)
        self.show_all_check_box = CheckBox("All settings")
        self.help_label = create_fixed_height_label(3, "Hover over a setting for its description and limits.")
        self.preview = PlanPreview(self.get_plan, get_rig, connection)
        scroll_area = create_scroll_area(
            create_container(create_column(self.form, self.show_all_check_box, STRETCH))
        )
        preset_row = create_row(self.preset_combo, self.save_button, expand=self.preset_combo)
        self.setLayout(
            create_column(preset_row, scroll_area, self.help_label, self.preview, expand=scroll_area)
        )

        self.form.help_requested.connect(self.help_label.setText)
        self.form.changed.connect(self._update_field_visibility)
        self.form.changed.connect(self.preview.schedule_refresh)
        self.form.edited.connect(self._reset_dependent_fields)
        self.show_all_check_box.toggled.connect(self._update_field_visibility)
        self.preset_combo.activated.connect(self._select_preset)
        self._populate_presets()

    def get_plan(self) -> Plan:
        """Return the plan in the form. Raise `UsageError` if a value is invalid."""
        return Plan(**self.form.get_values())

    def show_plan(self, plan: Plan | dict[str, Any]) -> None:
        """Fill the form from `plan`, keeping any specimen and notes that were already entered."""
        annotations = {
            name: text for name, text in self.form.get_entered_values().items() if name in _ANNOTATION_FIELDS
        }
        self.form.set_values(dict(plan) | annotations)
        self.preset_combo.setCurrentIndex(-1)

    def load_plan(self, path: Path) -> None:
        """Fill the form from a plan file, or emit `failed`."""
        try:
            self.show_plan(Plan.from_file_and_overrides(path, {}))
        except SolopixError as error:
            self.failed.emit(str(error))

    def _reset_dependent_fields(self, edited_name: str) -> None:
        if edited_name not in _ANNOTATION_FIELDS:
            self.preset_combo.setCurrentIndex(-1)
        match edited_name:
            case "patterns":
                self.form.set_values({"order": None})
            case "count":
                self.form.set_values({"ratio": None})
            case "ratio":
                self.form.set_values({"count": None})

    def _update_field_visibility(self) -> None:
        """Hide the advanced and inapplicable fields, but never one that differs from its default."""
        values = self.form.get_values()
        for field in Plan.iter_fields():
            name = field.name
            editor = self.form.editors[name]
            is_applicable = name not in _FAMILIES_BY_FIELD or values["patterns"] in _FAMILIES_BY_FIELD[name]
            is_requested = name in _BASIC_FIELDS or (is_applicable and self.show_all_check_box.isChecked())
            is_modified = format_value(name, values[name]) != format_value(name, field.default)
            self.form.set_row_visible(editor, is_requested or is_modified or editor.hasFocus())

    def _populate_presets(self) -> None:
        self.preset_combo.clear()
        for index, (name, preset) in enumerate(PRESETS.items()):
            self.preset_combo.addItem(name)
            self.preset_combo.setItemData(index, preset.help, Qt.ItemDataRole.ToolTipRole)
        for name, path in list_saved_presets().items():
            self.preset_combo.addItem(name, str(path))

    def _select_preset(self, index: int) -> None:
        if path := self.preset_combo.itemData(index):
            self.load_plan(Path(path))
        else:
            self.preset_selected.emit(self.preset_combo.itemText(index))
        self.preset_combo.setCurrentIndex(index)

    def _save_preset(self) -> None:
        try:
            plan = self.get_plan()
            directory = get_presets_directory()
            directory.mkdir(parents=True, exist_ok=True)
            filename, _ = QFileDialog.getSaveFileName(self, "Save plan", str(directory), "Plans (*.toml)")
            if not filename:
                return
            path = Path(filename if filename.lower().endswith(".toml") else f"{filename}.toml")
            plan.to_toml(path)
            self._populate_presets()
            self.preset_combo.setCurrentIndex(self.preset_combo.findData(str(path)))
        except (SolopixError, OSError) as error:
            self.failed.emit(describe_error(error))
