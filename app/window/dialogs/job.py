"""The base class of dialogs that write files in a background job."""

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QProgressBar, QWidget

from ....common.errors import SolopixError
from ...execution.process import run_in_process
from ..forms import SettingsForm
from ..path_field import PathField
from ..theme import SUCCESS_STYLE, WARNING_STYLE
from ..widgets import (
    STRETCH,
    MessageLog,
    create_button,
    create_column,
    create_fixed_height_label,
    create_label,
    create_row,
)
from .base import Dialog


class JobDialog(Dialog):
    """A form, an output path, and the progress and result of a job. Subclasses implement `create_job`.

    Parameters
    ----------
    parent : QWidget
        The main window.
    title, description : str
        The window title, and the text above the form.
    form : SettingsForm
        The job's settings.
    output_field : PathField
        Appended to the form as "Save as".
    """

    _progress_reported = Signal(int, int)
    _message_logged = Signal(str)

    def __init__(
        self, parent: QWidget, title: str, description: str, form: SettingsForm, output_field: PathField
    ) -> None:
        super().__init__(parent, title)
        self.form = form
        self.output_field = output_field
        form.add_row("Save as", output_field)
        self.start_button = create_button("Save", on_click=self._start_job)
        self.start_button.setDefault(True)
        self.cancel_button = create_button("Cancel", on_click=self.task.cancel)
        self.close_button = create_button("Close", on_click=self.reject)
        self.result_label = create_label(word_wrap=True)
        help_label = create_fixed_height_label(2)
        self.log = MessageLog()
        self.log.hide()
        self._progress_bar = QProgressBar(maximum=1, textVisible=False)
        self._progress_bar.setMaximumHeight(6)
        self.setLayout(
            create_column(
                create_label(description, word_wrap=True),
                form,
                help_label,
                self.log,
                self.result_label,
                self._progress_bar,
                create_row(STRETCH, self.start_button, self.cancel_button, self.close_button),
                expand=self.log,
            )
        )
        self.setMinimumWidth(44 * self.fontMetrics().lineSpacing())

        form.help_requested.connect(help_label.setText)
        self._progress_reported.connect(self._show_progress)
        self._message_logged.connect(self._append_message)
        self.task.failed.connect(lambda message: self._show_result(message, WARNING_STYLE))
        self.task.ended.connect(lambda: self._set_running(False))
        self._set_running(False)

    def create_job(self) -> Callable[[], str]:
        """Read the form, and return a job that runs on a worker thread and returns a summary.

        Raises
        ------
        SolopixError
            If the form is invalid.
        """
        raise NotImplementedError

    def report_progress(self, completed: int, total: int | None) -> None:
        """Update the progress bar from the worker thread. Raise `StopRequested` if the job was cancelled."""
        self.task.check_cancelled()
        self._progress_reported.emit(completed, total or 0)

    def log_message(self, message: object) -> None:
        """Append `message` to the dialog's log, from any thread."""
        self._message_logged.emit(str(message))

    def log_warning(self, message: object) -> None:
        """Append `message` to the dialog's log as a warning, from any thread."""
        self.log_message(f"Warning: {message}")

    def run_in_subprocess(
        self, import_path: str, arguments: dict[str, Any], **callbacks: Callable[..., None]
    ) -> Any:
        """Call the function at `import_path` (MODULE:FUNCTION) in a subprocess, and return its result.

        The function receives `arguments` and `callbacks` by keyword. The callbacks run in this process.
        """
        return run_in_process(import_path, arguments, callbacks, self.task.check_cancelled, self.log_warning)

    def _start_job(self) -> None:
        try:
            job = self.create_job()
        except SolopixError as error:
            self._show_result(str(error), WARNING_STYLE)
            return
        self.log.clear()
        self.result_label.hide()
        self._set_running(True)
        self.task.start(job, lambda summary: self._show_result(summary, SUCCESS_STYLE))

    def _show_result(self, message: str, style: str) -> None:
        self.result_label.setText(message)
        self.result_label.setStyleSheet(style)
        self.result_label.show()
        self.outcome_reported.emit(f"{self.windowTitle()}: {message}")
        self._expand_to_contents()

    def _append_message(self, message: str) -> None:
        self.log.show()
        self.log.append_message(message)
        self._expand_to_contents()

    def _expand_to_contents(self) -> None:
        self.resize(self.width(), max(self.height(), self.heightForWidth(self.width())))

    def _show_progress(self, completed: int, total: int) -> None:
        self._progress_bar.setMaximum(total)
        self._progress_bar.setValue(completed)

    def _set_running(self, running: bool) -> None:
        self.start_button.setEnabled(not running)
        self.form.setEnabled(not running)
        self.cancel_button.setEnabled(running)
        self._progress_bar.reset()
        # A maximum of 0 shows a busy indicator.
        self._progress_bar.setMaximum(0 if running else 1)
