"""A dialog with live detector readings, large enough to read from the optical bench."""

from collections import deque
from contextlib import closing
from functools import partial
from itertools import zip_longest

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QGridLayout, QLabel, QRadioButton, QWidget

from ....calibration.alignment import TEST_PATTERNS, MeterReading
from ....common.channels import DETECTOR_NAMES
from ...diagnostics.align import align
from ...rigs.config import Rig
from ..line_plot import LinePlot
from ..theme import DETECTOR_COLOURS
from ..widgets import STRETCH, Banner, create_button, create_column, create_row
from .base import Dialog

_HISTORY_LENGTH = 150
# One readout for each detector, and one for their balance.
_READOUT_COLOURS = (*DETECTOR_COLOURS, "palette(text)")


class AlignDialog(Dialog):
    """Displays a selectable test pattern on `rig`, and reads its detectors until it is closed."""

    _reading_received = Signal(object)

    def __init__(self, parent: QWidget, rig: Rig) -> None:
        super().__init__(parent, f"Align {rig.name}", (1100, 520), rig.is_simulated("detector"))
        self._pattern_name = "white"
        self._history: deque[tuple[float, ...]] = deque(maxlen=_HISTORY_LENGTH)
        self.pattern_buttons = {
            name: QRadioButton(f"&{number}  {name}") for number, name in enumerate(TEST_PATTERNS, 1)
        }
        self.pattern_buttons[self._pattern_name].setChecked(True)
        for name, radio_button in self.pattern_buttons.items():
            radio_button.clicked.connect(lambda checked=True, name=name: self._select_pattern(name))
        self.banner = Banner()
        self._history_plot = LinePlot("Reading, relative to the latest", "Signal (V)")

        self._name_labels = [_create_readout_label(18, colour) for colour in _READOUT_COLOURS]
        self.value_labels = [_create_readout_label(52, colour) for colour in _READOUT_COLOURS]
        self._name_labels[1].setText("Connecting…")
        readout_grid = QGridLayout()
        for index, (name_label, value_label) in enumerate(
            zip(self._name_labels, self.value_labels, strict=True)
        ):
            readout_grid.addWidget(name_label, 0, index)
            readout_grid.addWidget(value_label, 1, index)
            readout_grid.setColumnStretch(index, 1)
        close_button = create_button("Close", on_click=self.reject)
        pattern_row = create_row("Test pattern:", *self.pattern_buttons.values(), STRETCH, close_button)
        self.setLayout(
            create_column(
                readout_grid, self.banner, self._history_plot, pattern_row, expand=self._history_plot
            )
        )

        self.task.failed.connect(self._show_error)
        self._reading_received.connect(self._show_reading)
        self.task.start(partial(self._stream_readings, rig))

    def _select_pattern(self, name: str) -> None:
        self._pattern_name = name

    def _stream_readings(self, rig: Rig) -> None:
        with closing(align(rig, lambda: self._pattern_name)) as readings:
            for reading in readings:
                self.task.check_cancelled()
                self._reading_received.emit(reading)

    def _show_reading(self, reading: MeterReading) -> None:
        detector_count = len(reading.volts)
        names = list(DETECTOR_NAMES[detector_count])
        values = [f"{volts:.3f} V" for volts in reading.volts]
        if reading.balance is not None:
            names.append("balance")
            values.append(f"{reading.balance:+.3f}")
        for label, text in (*zip_longest(self._name_labels, names), *zip_longest(self.value_labels, values)):
            label.setText(text or "")
        self.banner.set_message(
            "Clipping: dim the light, or select a wider input range." if reading.clipping else ""
        )
        if not self._history:
            self._history_plot.reset(detector_count)
        self._history.append(reading.volts)
        self._history_plot.set_data(np.arange(1 - len(self._history), 1), np.array(self._history))

    def _show_error(self, message: str) -> None:
        # A stale reading must not look like a live one.
        for label in self.value_labels:
            label.setText("–")
        self.banner.set_message(message)


def _create_readout_label(font_size_pt: int, colour: str) -> QLabel:
    label = QLabel(alignment=Qt.AlignmentFlag.AlignCenter)
    label.setStyleSheet(f"font-size: {font_size_pt}pt; color: {colour}")
    return label
