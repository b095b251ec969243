"""A side-by-side comparison of runs."""

from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QHeaderView, QTableWidgetItem, QWidget

from ...runs.run import Run
from ...runs.summary import compare_settings, list_warnings
from ..labels import get_metadata_label
from ..panes.area import PaneArea
from ..panes.method_selector import MethodSelector
from ..runner import LoadedRun
from ..widgets import (
    Banner,
    ElidedLabel,
    create_button,
    create_column,
    create_read_only_table,
    create_row,
    format_tooltip,
)
from .base import Dialog

_REDRAW_INTERVAL_MS = 100


class CompareDialog(Dialog):
    """One pane for each run, initially of `channel`, and a table of the settings that differ."""

    def __init__(self, parent: QWidget, run_directories: list[Path], channel: str) -> None:
        super().__init__(parent, "Compare runs", (min(1340, 420 * len(run_directories)), 680))
        # Not a trained method, since the runs may have different patterns.
        self.selector = MethodSelector(("tv", channel, None))
        self.selector.setFixedWidth(20 * self.fontMetrics().lineSpacing())
        self.pane_area = PaneArea()
        self.banner = Banner()
        pixel_readout = ElidedLabel()
        self.table = create_read_only_table(len(run_directories))
        self.table.setHorizontalHeaderLabels([directory.name for directory in run_directories])
        self.table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.table.setMaximumHeight(10 * self.fontMetrics().lineSpacing())
        self.close_button = create_button("Close", on_click=self.reject)
        self.setLayout(
            create_column(
                self.banner,
                self.pane_area,
                "Settings that differ",
                self.table,
                create_row(
                    "All panes", self.selector, pixel_readout, self.close_button, expand=pixel_readout
                ),
                expand=self.pane_area,
            )
        )

        self.pane_area.readout_changed.connect(pixel_readout.setText)
        self.selector.changed.connect(self._apply_selection_to_panes)
        self.finished.connect(self.pane_area.shut_down)
        self.task.failed.connect(self.banner.set_message)
        self.task.start(lambda: list(map(LoadedRun.load, run_directories)), self._show_runs)
        redraw_timer = QTimer(self, interval=_REDRAW_INTERVAL_MS)
        redraw_timer.timeout.connect(self.pane_area.draw_new_results)
        redraw_timer.start()

    def _show_runs(self, loaded_runs: list[LoadedRun]) -> None:
        for loaded_run in loaded_runs:
            pane = self.pane_area.add_pane(*self.selector.get_selection())
            pane.title_prefix = f"{loaded_run.run.folder.name}: "
            pane.set_run(loaded_run.source, loaded_run.scene)
            cursor = loaded_run.cursor
            if len(cursor.complete_frames):
                pane.submit_buckets(*cursor.get_buckets(cursor.get_last_position()))
        runs = [loaded_run.run for loaded_run in loaded_runs]
        warnings = [f"{run.folder.name}: {warning}" for run in runs for warning in list_warnings(run)]
        self.banner.set_message("\n".join(warnings))
        self._show_differences(runs)

    def _show_differences(self, runs: list[Run]) -> None:
        values_by_setting = compare_settings(runs)
        self.table.setRowCount(len(values_by_setting))
        self.table.setVerticalHeaderLabels(list(map(get_metadata_label, values_by_setting)))
        for row_index, values in enumerate(values_by_setting.values()):
            for column_index, value in enumerate(values):
                item = QTableWidgetItem(value)
                item.setToolTip(format_tooltip(value))
                self.table.setItem(row_index, column_index, item)

    def _apply_selection_to_panes(self) -> None:
        for pane in self.pane_area.panes:
            pane.selector.set_selection(self.selector.get_selection())
