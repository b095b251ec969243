"""Forms generated from the declarations of a `Settings` class."""

from collections.abc import Collection, Mapping
from typing import Any

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QFormLayout, QLineEdit, QPlainTextEdit, QWidget

from ...common.settings import SettingField, Settings
from .labels import format_message, get_choice_label, get_field_label
from .widgets import CheckBox, create_combo_box


class NotesEdit(QPlainTextEdit):
    """A multi-line editor with the text interface of `QLineEdit`."""

    def __init__(self, line_count: int = 2) -> None:
        super().__init__(tabChangesFocus=True)
        self.setFixedHeight(line_count * self.fontMetrics().lineSpacing() + 12)

    def text(self) -> str:
        """Return the plain text."""
        return self.toPlainText()

    def setText(self, text: str) -> None:
        """Replace the plain text."""
        self.setPlainText(text)


Editor = QCheckBox | QComboBox | QLineEdit | NotesEdit


class SettingsForm(QWidget):
    """A form with one editor for each setting.

    Values are returned as unparsed text, so the settings class validates them as it does files and flags.

    Parameters
    ----------
    settings_class : type of Settings
        The class that declares the fields.
    field_names : collection of str, optional
        The fields to show, in this order. By default all, in the order of declaration.
    suggestions : mapping, optional
        Drop-down items by field name, in place of the declared choices.
    placeholders : mapping, optional
        Text that an empty editor shows, by field name.
    """

    changed = Signal()
    """Emitted when a value changes, by user input or programmatically."""
    edited = Signal(str)
    """Emitted with the name of a field that the user has changed."""
    help_requested = Signal(str)
    """Emitted with the help and limits of the field that is hovered or focused."""

    def __init__(
        self,
        settings_class: type[Settings],
        field_names: Collection[str] | None = None,
        suggestions: Mapping[str, Collection[str]] | None = None,
        placeholders: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__()
        suggestions = suggestions or {}
        placeholders = placeholders or {}
        fields_by_name = {field.name: field for field in settings_class.iter_fields()}
        if field_names is None:
            field_names = fields_by_name
        self._fields = [fields_by_name[name] for name in field_names]
        self.editors: dict[str, Editor] = {}
        self._layout = QFormLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.setVerticalSpacing(3)
        self._layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        for field in self._fields:
            placeholder = placeholders.get(field.name, "automatic" if field.default is None else "")
            editor = self._create_editor(field, suggestions.get(field.name), placeholder)
            editor.setToolTip(_format_help(field))
            editor.installEventFilter(self)
            self.editors[field.name] = editor
            self._layout.addRow(get_field_label(field), editor)
        self.set_values(self._get_defaults())

    def add_row(self, label: str, widget: QWidget, index: int = -1) -> None:
        """Insert a row that is not a setting at `index`, by default at the end."""
        self._layout.insertRow(index, label, widget)

    def set_row_visible(self, widget: QWidget, visible: bool) -> None:
        """Show or hide the row that contains `widget`."""
        self._layout.setRowVisible(widget, visible)

    def get_values(self) -> dict[str, Any]:
        """Return the value of every field, with the default for an empty one."""
        return self._get_defaults() | self.get_entered_values()

    def get_entered_values(self) -> dict[str, Any]:
        """Return the values of the fields that are not empty."""
        values: dict[str, Any] = {}
        for name, editor in self.editors.items():
            if isinstance(editor, QCheckBox):
                values[name] = editor.isChecked()
            elif text := _read_text(editor):
                values[name] = text
        return values

    def set_values(self, values: Settings | Mapping[str, Any]) -> None:
        """Fill the editors from `values`, ignoring names that the form does not have."""
        for name, value in dict(values).items():
            editor = self.editors.get(name)
            text = format_value(name, value)
            if isinstance(editor, QCheckBox):
                editor.setChecked(bool(value))
            elif isinstance(editor, QComboBox):
                editor.setCurrentText(get_choice_label(name, text))
            elif editor:
                editor.setText(text)

    def eventFilter(self, watched: QObject, event: QEvent, /) -> bool:
        """Publish an editor's help on hover or focus, and block wheel events on combo boxes."""
        event_type = event.type()
        if event_type in (QEvent.Type.FocusIn, QEvent.Type.Enter) and isinstance(watched, QWidget):
            self.help_requested.emit(watched.toolTip())
        # Scrolling past a field must not change it.
        if event_type == QEvent.Type.Wheel and isinstance(watched, QComboBox):
            event.ignore()
            return True
        return False

    def _get_defaults(self) -> dict[str, Any]:
        return {field.name: field.default for field in self._fields}

    def _create_editor(
        self, field: SettingField, suggestions: Collection[str] | None, placeholder: str
    ) -> Editor:
        def emit_edited() -> None:
            self.edited.emit(field.name)

        if field.value_type is bool and field.default is not None:
            check_box = CheckBox()
            check_box.toggled.connect(self.changed)
            check_box.clicked.connect(emit_edited)
            return check_box
        if field.name == "notes":
            return NotesEdit()
        line_edit = QLineEdit(placeholderText=placeholder)
        line_edit.textChanged.connect(self.changed)
        line_edit.textEdited.connect(emit_edited)
        choices = ("yes", "no") if field.value_type is bool else suggestions or field.declaration.choices
        if choices is None:
            return line_edit
        combo_box = create_combo_box()
        combo_box.setLineEdit(line_edit)
        combo_box.activated.connect(emit_edited)
        combo_box.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        if field.default is None:
            combo_box.addItem("")
        for choice in choices:
            combo_box.addItem(get_choice_label(field.name, choice), choice)
        return combo_box


def format_value(name: str, value: Any) -> str:
    """Return the `value` of the setting `name` as a user would type it."""
    if isinstance(value, tuple | list) and name != "size":
        return ", ".join(map(str, value))
    text = SettingField.format_value(value)
    return text.removesuffix(".0") if isinstance(value, float) else text


def _read_text(editor: QComboBox | QLineEdit | NotesEdit) -> str:
    """Return the editor's stripped text, or the choice of which that text is the label."""
    if not isinstance(editor, QComboBox):
        return editor.text().strip()
    text = editor.currentText().strip()
    return editor.itemData(editor.findText(text)) or text


def _format_help(field: SettingField) -> str:
    declaration = field.declaration
    help_text = format_message(declaration.help)
    if declaration.minimum is None:
        return help_text
    limits = f"{declaration.minimum:.10g} to {declaration.maximum:.10g} {declaration.unit}".rstrip()
    return f"{help_text} From {limits}."
