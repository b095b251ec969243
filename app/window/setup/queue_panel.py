"""The Queue tab: a list of plans to acquire in order, and parameter sweeps that add to it."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeySequence, QShortcut, QShowEvent
from PySide6.QtWidgets import QFormLayout, QGroupBox, QLineEdit, QListWidget, QListWidgetItem, QWidget

from ....acquisition.plan import Plan
from ....common.errors import SolopixError
from ....common.images import format_shape
from ...measurement.sweep import QueueEntry, list_sweepable_settings, parse_sweeps, sweep
from ...rigs.config import Rig
from ..labels import get_setting_label
from ..widgets import (
    Banner,
    create_button,
    create_column,
    create_combo_box,
    create_label,
    create_row,
    format_tooltip,
)

if TYPE_CHECKING:
    from ...measurement.queue import QueueResult

# The label of each sweep axis, and the setting that it initially selects.
_SWEEP_AXES = {"Setting 1": "ratio", "Setting 2": None}


class QueuePanel(QWidget):
    """The finished and pending queue entries.

    Parameters
    ----------
    get_plan, get_rig : callable
        Return the current plan and rig. They may raise `SolopixError`.
    """

    open_requested = Signal(Path)
    """Emitted with the directory of the run to display."""

    def __init__(self, get_plan: Callable[[], Plan], get_rig: Callable[[], Rig]) -> None:
        super().__init__()
        self._get_plan = get_plan
        self._get_rig = get_rig
        self.pending_entries: list[QueueEntry] = []
        self._outcomes: list[QueueResult] = []
        self._locked_count = 0

        self.setting_combos = [create_combo_box("The plan or rig setting to sweep.") for _ in _SWEEP_AXES]
        self.value_edits = [QLineEdit(placeholderText="0.1, 0.2, 0.4  or  0:90:15") for _ in _SWEEP_AXES]
        sweep_form = QFormLayout()
        for label, combo_box, edit in zip(_SWEEP_AXES, self.setting_combos, self.value_edits, strict=True):
            edit.setToolTip("A list, or FIRST:LAST:STEP with both ends included.")
            sweep_form.addRow(label, combo_box)
            sweep_form.addRow("Values", edit)
        self.add_plan_button = create_button("Add plan", "Add the current plan and rig.", self._add_plan)
        self.add_sweep_button = create_button(
            "Add sweep", "Add the plan once for each combination of values.", self._add_sweep
        )
        sweep_group = QGroupBox("Parameter sweep")
        sweep_group.setLayout(create_column(sweep_form, self.add_sweep_button))
        self.entry_list = QListWidget()
        self.entry_list.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        self.entry_list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.entry_list.itemActivated.connect(self._open_run)
        self.remove_button = create_button(
            "Remove", "Remove the selected plans (Delete).", self._remove_selected
        )
        self.clear_button = create_button("Clear", "Empty the list. No run is deleted.", self._clear_entries)
        self.start_button = create_button(
            "Start queue", "Acquire the plans in order, continuing after a failure."
        )
        self.status_label = create_label(word_wrap=True, muted=True)
        self.banner = Banner()
        QShortcut(
            QKeySequence.StandardKey.Delete,
            self.entry_list,
            self._remove_selected,
            context=Qt.ShortcutContext.WidgetShortcut,
        )
        self.setLayout(
            create_column(
                self.add_plan_button,
                sweep_group,
                self.banner,
                self.entry_list,
                self.status_label,
                create_row(self.remove_button, self.clear_button, self.start_button),
                expand=self.entry_list,
            )
        )
        self._refresh_list()

    def showEvent(self, event: QShowEvent, /) -> None:
        """List the settings that can be swept on the current rig."""
        try:
            names = list_sweepable_settings(self._get_rig())
        except SolopixError:
            names = [field.name for field in Plan.iter_fields()]
        for combo_box, default_name in zip(self.setting_combos, _SWEEP_AXES.values(), strict=True):
            selected_name = combo_box.currentData() if combo_box.count() else default_name
            combo_box.clear()
            combo_box.addItem("(none)", None)
            for name in names:
                combo_box.addItem(_format_sweep_setting(name), name)
            combo_box.setCurrentIndex(max(0, combo_box.findData(selected_name)))

    def lock_entries(self) -> list[QueueEntry]:
        """Return the pending entries, and prevent their removal while the queue acquires them."""
        self._locked_count = len(self.pending_entries)
        self._refresh_list()
        return self.pending_entries.copy()

    def record_outcome(self, outcome: QueueResult) -> None:
        """Mark the first pending entry as finished with `outcome`."""
        self._outcomes.append(outcome)
        del self.pending_entries[0]
        self._locked_count -= 1
        self._refresh_list()

    def unlock_entries(self) -> None:
        """Allow the remaining entries to be removed, after the queue has ended."""
        self._locked_count = 0
        self._refresh_list()

    def _add_plan(self) -> None:
        self._add_entries(lambda: sweep(self._get_plan(), self._get_rig()))

    def _add_sweep(self) -> None:
        def build_entries() -> list[QueueEntry]:
            sweep_values = parse_sweeps(
                f"{combo_box.currentData()}={edit.text()}"
                for combo_box, edit in zip(self.setting_combos, self.value_edits, strict=True)
                if combo_box.currentData()
            )
            return sweep(self._get_plan(), self._get_rig(), sweep_values)

        self._add_entries(build_entries)

    def _add_entries(self, build_entries: Callable[[], list[QueueEntry]]) -> None:
        try:
            self.pending_entries += build_entries()
            self.banner.set_message("")
        except SolopixError as error:
            self.banner.set_message(str(error))
        self._refresh_list()

    def _remove_selected(self) -> None:
        # The finished entries come first in the list.
        selected_indices = {
            self.entry_list.row(item) - len(self._outcomes) for item in self.entry_list.selectedItems()
        }
        self.pending_entries = [
            entry
            for index, entry in enumerate(self.pending_entries)
            if index not in selected_indices or index < self._locked_count
        ]
        self._refresh_list()

    def _clear_entries(self) -> None:
        self._outcomes = []
        self.pending_entries = self.pending_entries[: self._locked_count]
        self._refresh_list()

    def _open_run(self, item: QListWidgetItem) -> None:
        index = self.entry_list.row(item)
        if index < len(self._outcomes) and (run_directory := self._outcomes[index].folder):
            self.open_requested.emit(run_directory)

    def _refresh_list(self) -> None:
        self.entry_list.clear()
        for outcome in self._outcomes:
            self._append_item(outcome.status_text, outcome.entry, tooltip=str(outcome))
        for index, entry in enumerate(self.pending_entries):
            state = "measuring" if self._locked_count and index == 0 else "pending"
            self._append_item(state, entry, tooltip=entry.label)
        status = f"{len(self.pending_entries)} pending."
        if self._outcomes:
            status += " Double-click a finished run to open it."
        self.status_label.setText(status)

    def _append_item(self, state: str, entry: QueueEntry, tooltip: str) -> None:
        plan = entry.plan
        title = entry.label or plan.specimen or "unnamed plan"
        description = f"{plan.patterns} {format_shape(plan.shape)} on {entry.rig.name}"
        item = QListWidgetItem(f"{state}: {title}\n    {description}")
        item.setToolTip(format_tooltip(tooltip))
        self.entry_list.addItem(item)


def _format_sweep_setting(name: str) -> str:
    """Return the label of a plan's setting, or of a rig's setting given as TABLE.KEY."""
    return ": ".join(map(get_setting_label, name.split(".")))
