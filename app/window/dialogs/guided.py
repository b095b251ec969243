"""The base class of dialogs that run an interactive procedure with prompts, a log and plots."""

import queue
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QHBoxLayout, QProgressBar, QVBoxLayout, QWidget

from ....calibration.guide import Guide, Prompt
from ....common.errors import SolopixError
from ..plot_grid import PlotGrid
from ..theme import PROMPT_STYLE, SUCCESS_STYLE, WARNING_STYLE
from ..widgets import STRETCH, MessageLog, create_button, create_label, create_row, set_layout
from .base import Dialog

_PROGRESS_STEPS = 1000
_CANCELLATION_POLL_INTERVAL_S = 0.05


class GuidedDialog(Dialog):
    """Implements a `Guide` with widgets. Subclasses implement `run_procedure` and `handle_result`.

    Parameters
    ----------
    parent : QWidget
        The main window.
    title, description : str
        The window title, and the text shown until the procedure starts.
    simulated : bool
        Whether the simulated bench carries out the prompts.

    Attributes
    ----------
    options_panel : QWidget
        An empty widget for a subclass's options, disabled while the procedure runs.
    extra_controls : QHBoxLayout
        A layout for a subclass's controls that stay enabled.
    """

    _prompt_requested = Signal(str)
    _message_logged = Signal(str)
    _plot_produced = Signal(object)
    _progress_reported = Signal(float)

    def __init__(self, parent: QWidget, title: str, description: str, simulated: bool) -> None:
        super().__init__(parent, title, (1040, 680), simulated)
        self._simulated = simulated
        self._answers = queue.SimpleQueue[bool]()
        self.message_label = create_label(description, word_wrap=True)
        self.start_button = create_button("Start", on_click=self._start_procedure)
        self.cancel_button = create_button("Cancel", on_click=self.task.cancel)
        self.close_button = create_button("Close", on_click=self.reject)
        self.confirm_button = create_button("Done", on_click=partial(self._answer_prompt, True))
        self.skip_button = create_button(
            "Skip", "Skip the step that needs this.", partial(self._answer_prompt, False)
        )
        self.log = MessageLog()
        self.plot_grid = PlotGrid()
        self._progress_bar = QProgressBar(maximum=1, textVisible=False)
        self._progress_bar.setMaximumHeight(6)
        self.options_panel = QWidget()
        self.extra_controls = QHBoxLayout()

        self._log_row = create_row(self.log, expand=self.log)
        layout = QVBoxLayout(self)
        layout.addLayout(
            create_row(self.message_label, self.confirm_button, self.skip_button, expand=self.message_label)
        )
        layout.addWidget(self._progress_bar)
        layout.addWidget(self.plot_grid, 5)
        layout.addLayout(self._log_row, 2)
        layout.addLayout(
            create_row(
                self.options_panel,
                self.extra_controls,
                STRETCH,
                self.start_button,
                self.cancel_button,
                self.close_button,
            )
        )

        self.task.failed.connect(self._show_error)
        self.task.ended.connect(self._reset_controls)
        self._prompt_requested.connect(self._show_prompt)
        self._message_logged.connect(self.log.append_message)
        self._plot_produced.connect(self.plot_grid.add_plot)
        self._progress_reported.connect(self._show_progress)
        self._reset_controls()

    def read_options(self) -> None:
        """Read the option widgets on the GUI thread. Raise `SolopixError` to prevent the start."""

    def run_procedure(self, guide: Guide) -> Any:
        """Run the procedure on a worker thread, and return the argument of `handle_result`."""
        raise NotImplementedError

    def handle_result(self, result: Any) -> None:
        """Show the procedure's result on the GUI thread."""
        raise NotImplementedError

    def set_options_form(self, form: QWidget) -> None:
        """Show `form` beside the log, for options that do not fit in the bottom row."""
        set_layout(self.options_panel, create_row(form))
        self._log_row.insertWidget(0, self.options_panel, 2)

    def start_auxiliary_job(self, job: Callable[[], str]) -> None:
        """Run a background `job` other than the procedure, and show the summary that it returns."""
        self._set_running(True)
        self.task.start(job, partial(self.show_outcome, success=True))

    def report_progress(self, completed: int, total: int) -> None:
        """Update the progress bar from the worker thread."""
        self._progress_reported.emit(completed / (total or 1))

    def show_outcome(self, message: str, success: bool) -> None:
        """Show `message` as a success or a warning, and send it to the main window's log."""
        self._set_headline(message, SUCCESS_STYLE if success else WARNING_STYLE)
        self.outcome_reported.emit(f"{self.windowTitle()}: {message}")

    def _start_procedure(self) -> None:
        try:
            self.read_options()
        except SolopixError as error:
            self._show_error(str(error))
            return
        self.log.clear()
        self.plot_grid.reset()
        self._set_running(True)
        self._set_headline("Running…")
        self._answers = queue.SimpleQueue()
        guide = Guide(
            self._wait_for_answer,
            self._message_logged.emit,
            self._plot_produced.emit,
            self.task.check_cancelled,
        )
        self.task.start(partial(self.run_procedure, guide), self.handle_result)

    def _wait_for_answer(self, prompt: Prompt) -> bool:
        """Block the worker thread until the user confirms or skips `prompt`, or cancels."""
        self._prompt_requested.emit(str(prompt))
        while True:
            self.task.check_cancelled()
            with suppress(queue.Empty):
                return self._answers.get(timeout=_CANCELLATION_POLL_INTERVAL_S)

    def _show_prompt(self, text: str) -> None:
        if self._simulated:
            text += " (Press Done to simulate this step.)"
        self._set_headline(text, PROMPT_STYLE)
        self._set_prompting(True)
        self.confirm_button.setFocus()

    def _answer_prompt(self, confirmed: bool) -> None:
        self._set_prompting(False)
        self._set_headline("Running…")
        self._answers.put(confirmed)

    def _show_progress(self, fraction: float) -> None:
        self._progress_bar.setMaximum(_PROGRESS_STEPS)
        self._progress_bar.setValue(round(_PROGRESS_STEPS * fraction))

    def _show_error(self, message: str) -> None:
        self.show_outcome(message, success=False)

    def _reset_controls(self) -> None:
        self._set_prompting(False)
        self._set_running(False)

    def _set_headline(self, text: str, style: str = "") -> None:
        self.message_label.setText(text)
        self.message_label.setStyleSheet(style)

    def _set_prompting(self, prompting: bool) -> None:
        self.confirm_button.setVisible(prompting)
        self.skip_button.setVisible(prompting)
        if self._progress_bar.maximum() != _PROGRESS_STEPS:
            self._set_busy_indicator(not prompting)

    def _set_running(self, running: bool) -> None:
        self.start_button.setEnabled(not running)
        self.cancel_button.setEnabled(running)
        self.options_panel.setEnabled(not running)
        self._progress_bar.reset()
        self._set_busy_indicator(running)

    def _set_busy_indicator(self, animated: bool) -> None:
        # Qt animates a progress bar whose maximum is 0.
        self._progress_bar.setMaximum(0 if animated else 1)
