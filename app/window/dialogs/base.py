"""The base class of all dialogs."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDialog, QWidget

from ..background_task import BackgroundTask
from ..widgets import resize_within_screen


class Dialog(QDialog):
    """A dialog with a background `task`, which is cancelled when the dialog is closed.

    Parameters
    ----------
    parent : QWidget
        The main window.
    title : str
        The window title.
    size : tuple of int, optional
        The preferred width and height in pixels, limited to the screen.
    simulated : bool
        Whether to mark the title as referring to a simulated rig.
    """

    outcome_reported = Signal(str)
    """Emitted with a message for the main window's log."""

    def __init__(
        self, parent: QWidget, title: str, size: tuple[int, int] | None = None, simulated: bool = False
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle(f"{title} (simulated)" if simulated else title)
        self.task = BackgroundTask()
        self._close_requested = False
        self.task.ended.connect(self._close_if_requested)
        if size:
            resize_within_screen(self, *size)

    def done(self, result: int, /) -> None:
        """Close the dialog. If a job is running, cancel it and close when it ends, without blocking."""
        self._close_requested = self.task.running
        if self._close_requested:
            self.task.cancel()
        else:
            super().done(result)

    def _close_if_requested(self) -> None:
        if self._close_requested:
            self.reject()
