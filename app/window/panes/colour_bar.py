"""A colour bar with editable limits."""

import math

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QImage, QPainter, QPaintEvent
from PySide6.QtWidgets import QLineEdit, QWidget

from ..widgets import STRETCH, create_column, create_flat_button, create_row
from .colour_maps import get_colour_table


class _GradientStrip(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(8)
        self._colour_map = ""
        self._image = QImage()

    def set_colour_map(self, name: str) -> None:
        """Show the colour map `name`."""
        if name != self._colour_map:
            table = get_colour_table(name).tobytes()
            self._colour_map = name
            self._image = QImage(table, 256, 1, QImage.Format.Format_RGB888).copy()
            self.update()

    def paintEvent(self, event: QPaintEvent, /) -> None:
        """Draw the colour table across the widget."""
        QPainter(self).drawImage(self.rect(), self._image)


class ColourBar(QWidget):
    """Shows a colour map and its limits. `changed` is emitted when the user fixes or releases them."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.fixed_levels: tuple[float, float] | None = None
        """The (low, high) limits that the user fixed, or None for automatic scaling."""
        self._levels = (0.0, 1.0)
        self.low_editor = QLineEdit()
        self.high_editor = QLineEdit(alignment=Qt.AlignmentFlag.AlignRight)
        for editor, limit in ((self.low_editor, "Lower"), (self.high_editor, "Upper")):
            editor.setFixedWidth(editor.fontMetrics().horizontalAdvance("-0.000888") + 8)
            editor.setFrame(False)
            editor.setToolTip(f"{limit} limit of the colour scale. Enter a value to fix it.")
            editor.editingFinished.connect(self._on_level_edited)
        self._gradient = _GradientStrip()
        self.auto_button = create_flat_button("Auto", "Scale the colours to each image.")
        self.auto_button.setCheckable(True)
        self.auto_button.setChecked(True)
        self.auto_button.clicked.connect(
            lambda checked: self._set_fixed_levels(None if checked else self._levels)
        )
        self.auto_button.setFixedHeight(self.low_editor.sizeHint().height())
        layout = create_column(
            self._gradient, create_row(self.low_editor, STRETCH, self.auto_button, STRETCH, self.high_editor)
        )
        self.setLayout(layout)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(1)

    def set_scale(self, levels: tuple[float, float], colour_map: str) -> None:
        """Show `levels` and `colour_map`, without overwriting a limit that is being edited."""
        self._levels = levels
        for editor, level in zip((self.low_editor, self.high_editor), levels, strict=True):
            if not editor.isModified():
                editor.setText(f"{level:.3g}" if self.isEnabled() else "")
                editor.setCursorPosition(0)
        self._gradient.set_colour_map(colour_map)

    def _on_level_edited(self) -> None:
        editors = (self.low_editor, self.high_editor)
        if not any(editor.isModified() for editor in editors):
            return
        try:
            low, high = (
                float(editor.text().replace(",", ".")) if editor.isModified() else level
                for editor, level in zip(editors, self._levels, strict=True)
            )
        except ValueError:
            low = high = 0
        for editor in editors:
            editor.setModified(False)
        self._set_fixed_levels((low, high) if low < high and math.isfinite(high - low) else self.fixed_levels)

    def _set_fixed_levels(self, levels: tuple[float, float] | None) -> None:
        self.fixed_levels = levels
        self.auto_button.setChecked(levels is None)
        self.changed.emit()
