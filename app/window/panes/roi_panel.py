"""The ROI analysis tab: a line profile and region statistics."""

import numpy as np
from PySide6.QtCore import QTimer
from PySide6.QtGui import QColor, QIcon, QPixmap, QShowEvent
from PySide6.QtWidgets import QHeaderView, QPushButton, QTableWidgetItem, QWidget

from ...imaging.statistics import compute_contrast_to_noise, compute_region_statistics, sample_line_profile
from ..line_plot import LinePlot
from ..theme import SELECTED_STYLE
from ..widgets import (
    ElidedLabel,
    create_button,
    create_column,
    create_combo_box,
    create_read_only_table,
    create_row,
)
from .area import PaneArea
from .rois import ROI_COLOURS

_REFRESH_INTERVAL_MS = 150
_COLUMN_TOOLTIPS = {
    "Pane": "",
    "Mean": "Mean of the region.",
    "Std": "Standard deviation of the region.",
    "Bg mean": "Mean of the background.",
    "Bg std": "Standard deviation of the background.",
    "CNR": "Contrast-to-noise ratio: |μ₁ − μ₂| / √((σ₁² + σ₂²) / 2).",
}


class RoiPanel(QWidget):
    """The ROI tools, a table of statistics for every pane, and the line profile of one pane."""

    def __init__(self, area: PaneArea) -> None:
        super().__init__()
        self._area = area
        self.tool_buttons: dict[str, QPushButton] = {}
        for name, colour in ROI_COLOURS.items():
            swatch = QPixmap(10, 10)
            swatch.fill(QColor(colour))
            tool = self.tool_buttons[name] = create_button(
                name.capitalize(), f"Drag on any image to draw the {name}."
            )
            tool.setIcon(QIcon(swatch))
            tool.setCheckable(True)
            tool.clicked.connect(lambda checked=False, name=name: self._select_tool(name, checked))
        self.clear_button = create_button("Clear", "Remove the line and the regions.", area.rois.clear)
        self.acquire_button = create_button(
            "Acquire ROI", "Run the plan again with all of its pixels inside the region."
        )
        self._hint = ElidedLabel()
        self.profile_pane_combo = create_combo_box("The pane whose profile is drawn.", 14)
        self.profile = LinePlot("Distance along the line (pixels)", "Value")
        self.profile.getAxis("left").setWidth(80)
        self.profile.create_curves([""], show_legend=False)
        self.table = create_read_only_table(len(_COLUMN_TOOLTIPS))
        for index, (name, tooltip) in enumerate(_COLUMN_TOOLTIPS.items()):
            header_item = QTableWidgetItem(name)
            header_item.setToolTip(tooltip)
            self.table.setHorizontalHeaderItem(index, header_item)
        self.table.verticalHeader().hide()
        self.table.horizontalHeader().setDefaultSectionSize(
            self.fontMetrics().horizontalAdvance("-0.0008888  0")
        )
        self.table.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)

        tools = create_row(
            *self.tool_buttons.values(),
            self.clear_button,
            self.acquire_button,
            self._hint,
            "Profile of",
            self.profile_pane_combo,
            expand=self._hint,
        )
        views = create_row(self.table, self.profile)
        views.setStretch(0, 11)
        views.setStretch(1, 9)
        layout = create_column(tools, views)
        self.setLayout(layout)
        layout.setContentsMargins(4, 4, 4, 4)
        self._timer = QTimer(self, singleShot=True, interval=_REFRESH_INTERVAL_MS)
        self._timer.timeout.connect(self._refresh_statistics)
        for signal in (area.drawn, area.rois.changed, self.profile_pane_combo.activated):
            signal.connect(self._schedule_refresh)

    def showEvent(self, event: QShowEvent, /) -> None:
        """Refresh the table and the profile, which are not updated while hidden."""
        self._refresh_statistics()

    def _select_tool(self, name: str, checked: bool) -> None:
        self._area.rois.active_tool = name if checked else None
        for other, tool in self.tool_buttons.items():
            tool.setChecked(other == self._area.rois.active_tool)
            tool.setStyleSheet(SELECTED_STYLE if tool.isChecked() else "")

    def _schedule_refresh(self) -> None:
        if self.isVisible() and not self._timer.isActive():
            self._timer.start()

    def _refresh_statistics(self) -> None:
        panes = self._area.panes
        rois = self._area.rois
        self._hint.setText("" if rois.endpoints else "Choose a tool, then drag on an image.")
        titles = [pane.title for pane in panes]
        if titles != [
            self.profile_pane_combo.itemText(index) for index in range(self.profile_pane_combo.count())
        ]:
            selected_index = self.profile_pane_combo.currentIndex()
            self.profile_pane_combo.clear()
            self.profile_pane_combo.addItems(titles)
            self.profile_pane_combo.setCurrentIndex(
                selected_index if 0 <= selected_index < len(titles) else len(titles) - 1
            )
        self.table.setRowCount(len(panes))
        for index, pane in enumerate(panes):
            for column_index, text in enumerate(
                [pane.title, *self._format_statistics(pane.displayed_image, pane.channel)]
            ):
                self.table.setItem(index, column_index, QTableWidgetItem(text))
        pane = panes[self.profile_pane_combo.currentIndex()] if panes else None
        if pane and pane.displayed_image is not None and "line" in rois.endpoints:
            self.profile.curves[0].setData(
                *sample_line_profile(pane.displayed_image, *rois.endpoints["line"], pane.channel)
            )
        else:
            self.profile.curves[0].setData([], [])

    def _format_statistics(self, image: np.ndarray | None, channel: str) -> list[str]:
        areas = map(self._area.rois.get_rectangle, ("region", "background"))
        region, background = (
            compute_region_statistics(image, area, channel) if area and image is not None else None
            for area in areas
        )
        texts = []
        for statistics in (region, background):
            texts += (
                (f"{statistics.mean:.4g}", f"{statistics.standard_deviation:.3g}") if statistics else ("", "")
            )
        return [
            *texts,
            f"{compute_contrast_to_noise(region, background):.3g}" if region and background else "",
        ]
