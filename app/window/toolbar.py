"""The toolbar that starts and stops acquisitions, and its progress display."""

import math
from collections.abc import Mapping

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QComboBox, QProgressBar, QToolButton, QWidget

from ...acquisition.live import Progress
from ..runs.run import Run
from .widgets import STRETCH, ElidedLabel, create_row, format_tooltip, set_layout

_REPLAY_SPEEDS = {"1×": 1.0, "0.1×": 0.1, "0.25×": 0.25, "4×": 4.0, "16×": 16.0, "Fastest": math.inf}
_PROGRESS_STEPS = 1000


class AcquisitionToolbar(QWidget):
    """Buttons for the acquisition commands.

    The toolbar also updates `progress_bar` and `status_label`, which the window puts in its status bar.

    Parameters
    ----------
    commands : mapping of str to QAction
        The menu actions by name.
    badges : QWidget
        Shown at the right-hand end.
    """

    def __init__(self, commands: Mapping[str, QAction], badges: QWidget) -> None:
        super().__init__()
        self.start_button = self._create_button(commands["start"])
        self.pause_button = self._create_button(commands["pause"])
        self.stop_button = self._create_button(commands["stop"])
        self.resume_button = self._create_button(commands["resume"])
        self.replay_button = self._create_button(commands["replay"])
        self.add_pane_button = self._create_button(commands["add_pane"])
        self.demo_button = self._create_button(commands["demo"])
        bold_font = self.font()
        bold_font.setBold(True)
        self.start_button.setFont(bold_font)
        self.speed_combo = QComboBox()
        self.speed_combo.setToolTip("Replay speed")
        for label, speed in _REPLAY_SPEEDS.items():
            self.speed_combo.addItem(label, speed)
        self.progress_bar = QProgressBar(maximum=_PROGRESS_STEPS, value=0, textVisible=False)
        self.progress_bar.setFixedSize(120, 10)
        self.status_label = ElidedLabel("Ready.")

        layout = create_row(self.start_button, self.pause_button, self.stop_button)
        layout.addSpacing(14)
        layout.addLayout(create_row(self.resume_button, self.replay_button, self.speed_combo))
        layout.addSpacing(14)
        layout.addLayout(create_row(self.add_pane_button, self.demo_button))
        layout.addLayout(create_row(STRETCH, badges), 1)
        set_layout(self, layout)

    def set_status(self, text: str) -> None:
        """Show `text` in the status line and its tooltip."""
        if text != self.status_label.text():
            self.status_label.setText(text)
            self.status_label.setToolTip(format_tooltip(text))

    def show_progress(self, progress: Progress, activity: str) -> None:
        """Show a running acquisition's `progress`, after an `activity` such as "Measuring"."""
        if progress.total:
            self.progress_bar.setMaximum(_PROGRESS_STEPS)
            self.progress_bar.setValue(_PROGRESS_STEPS * progress.measured // progress.total)
        else:
            self.progress_bar.setMaximum(0)
            self.progress_bar.setValue(0)
        self.set_status(progress.waiting or f"{activity}: {_format_progress(progress)}")

    def show_run(self, run: Run) -> None:
        """Show a stored run's summary, and the fraction of its plan that was acquired."""
        planned_count = run.header.pattern_count * run.header.plan.frames
        steps = _PROGRESS_STEPS * run.bucket_count // planned_count if planned_count else _PROGRESS_STEPS
        self.progress_bar.setMaximum(_PROGRESS_STEPS)
        self.progress_bar.setValue(steps)
        self.set_status(run.format_headline())

    def _create_button(self, action: QAction) -> QToolButton:
        tool_button = QToolButton()
        tool_button.setDefaultAction(action)
        tool_button.setMinimumSize(self.fontMetrics().horizontalAdvance(action.text()) + 30, 26)
        return tool_button


def _format_progress(progress: Progress) -> str:
    total = f" of {progress.total}" if progress.total else ""
    parts = [f"{progress.measured}{total} buckets"]
    if progress.frame:
        parts.append(f"frame {progress.frame + 1}")
    if progress.remaining_s is not None:
        minutes, seconds = divmod(math.ceil(progress.remaining_s), 60)
        parts.append(f"{minutes}:{seconds:02} remaining")
    if progress.uploaded is not None:
        parts.append(f"uploading {progress.uploaded:.0%}")
    if progress.repeats:
        parts.append(f"{progress.repeats} block(s) repeated")
    return ", ".join(parts)
