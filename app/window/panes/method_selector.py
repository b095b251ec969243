"""The selector for a pane's method, channel and model."""

from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QFileDialog, QWidget

from ....common.channels import CHANNELS, STOKES_CHANNELS, get_channel_label
from ....common.directories import get_runs_directory
from ....reconstruction.methods import METHODS
from ....reconstruction.model import SHIPPED_MODELS
from ...measurement.presets import PaneChoice
from ..labels import get_choice_label
from ..widgets import create_column, create_combo_box, create_row

_BROWSE_TEXT = "Model file…"


class MethodSelector(QWidget):
    """Three combo boxes that select a method, a channel and a model."""

    changed = Signal()

    def __init__(self, choice: PaneChoice) -> None:
        super().__init__()
        self.method_combo = create_combo_box("Method", 4)
        self.channel_combo = create_combo_box("Channel", 4)
        self.model_combo = create_combo_box("Model", 4)
        for index, (name, entry) in enumerate(METHODS.items()):
            self.method_combo.addItem(get_choice_label("method", name), name)
            self.method_combo.setItemData(index, entry.help, Qt.ItemDataRole.ToolTipRole)
        for name in (*CHANNELS, *STOKES_CHANNELS):
            self.channel_combo.addItem(get_channel_label(name), name)
            self.channel_combo.setItemData(self.channel_combo.count() - 1, name, Qt.ItemDataRole.ToolTipRole)
        layout = create_column(create_row(self.method_combo, self.channel_combo), self.model_combo)
        self.setLayout(layout)
        layout.setSpacing(3)
        layout.setContentsMargins(0, 0, 0, 0)
        self._model_index = 0
        self._is_single_detector = False
        self.set_selection(choice)
        self.method_combo.currentIndexChanged.connect(
            lambda: self.set_selection((*self.get_requested_selection()[:2], None))
        )
        self.channel_combo.currentIndexChanged.connect(lambda: self.set_selection(self.get_selection()))
        self.model_combo.activated.connect(self._on_model_activated)

    def get_selection(self) -> PaneChoice:
        """Return the displayed (method, channel, model)."""
        return (
            self.method_combo.currentData(),
            self.channel_combo.currentData(),
            self.model_combo.currentData(),
        )

    def get_requested_selection(self) -> PaneChoice:
        """Return the selection with the user's channel, even if the displayed run lacks that channel."""
        return self.method_combo.currentData(), self._requested_channel, self.model_combo.currentData()

    def set_selection(self, choice: PaneChoice) -> None:
        """Select (method, channel, model) and emit `changed`."""
        method, self._requested_channel, model = choice
        with QSignalBlocker(self.method_combo):
            self.method_combo.setCurrentIndex(max(self.method_combo.findData(method), 0))
        self._show_channel()
        self._populate_models(model)
        self.changed.emit()

    def set_column_count(self, column_count: int) -> None:
        """Show only S0 while the run has a single bucket column."""
        self._is_single_detector = column_count == 1
        self.channel_combo.setEnabled(column_count > 1)
        self._show_channel()

    def _show_channel(self) -> None:
        channel = "total" if self._is_single_detector else self._requested_channel
        with QSignalBlocker(self.channel_combo):
            self.channel_combo.setCurrentIndex(max(0, self.channel_combo.findData(channel)))

    def _populate_models(self, model: str | None) -> None:
        entry = METHODS[self.method_combo.currentData()]
        self.model_combo.clear()
        self.model_combo.setEnabled(entry.trainer is not None)
        for name in SHIPPED_MODELS if entry.default_model else ():
            self.model_combo.addItem(f"Model: {name}", name)
        if not entry.default_model:
            automatic = "Model: automatic" if self.method_combo.currentData() == "lrcs" else "Choose a model"
            self.model_combo.addItem(automatic if entry.trainer else "No model needed", None)
        if model and self.model_combo.findData(model) < 0:
            self.model_combo.addItem(f"Model: {Path(model).name}", model)
        self._model_index = max(0, self.model_combo.findData(model)) if model else 0
        self.model_combo.addItem(_BROWSE_TEXT)
        self.model_combo.setCurrentIndex(self._model_index)

    def _on_model_activated(self, index: int) -> None:
        if self.model_combo.itemText(index) != _BROWSE_TEXT:
            self._model_index = index
            self.changed.emit()
            return
        self.model_combo.setCurrentIndex(self._model_index)
        path, _ = QFileDialog.getOpenFileName(
            self, "Model", str(get_runs_directory()), "Models (*.safetensors)"
        )
        if path:
            self.set_selection((*self.get_requested_selection()[:2], path))
