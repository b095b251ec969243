"""A dialog with the full description of a run."""

from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices, QFontDatabase
from PySide6.QtWidgets import QWidget

from ...runs.run import Run
from ...runs.summary import format_summary
from ..labels import get_metadata_label
from ..widgets import STRETCH, MessageLog, create_button, create_column, create_row
from .base import Dialog


class DetailsDialog(Dialog):
    """Shows the same values as `solopix info`, with the labels of the forms."""

    def __init__(self, parent: QWidget, run_directory: Path) -> None:
        super().__init__(parent, f"Details of {run_directory.name}", (720, 520))
        self.text_view = MessageLog()
        self.text_view.set_message("Reading…")
        self.text_view.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        directory_url = QUrl.fromLocalFile(str(run_directory))
        directory_button = create_button(
            "Open directory", on_click=lambda: QDesktopServices.openUrl(directory_url)
        )
        self.close_button = create_button("Close", on_click=self.reject)
        self.setLayout(
            create_column(self.text_view, create_row(directory_button, STRETCH, self.close_button))
        )
        self.task.failed.connect(self.text_view.set_message)
        self.task.start(lambda: _describe_run(run_directory), self.text_view.set_message)


def _describe_run(run_directory: Path) -> str:
    lines = format_summary(Run(run_directory).summary(), get_metadata_label)
    return "\n".join([str(run_directory), "", *lines])
