"""The main window: the workspace with its commands, dialogs and saved state."""

from functools import partial

from PySide6.QtCore import QTimer
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QMessageBox

from ..measurement.presets import DEMO_PRESET_NAME, PRESETS
from .commands import CommandController
from .dialog_manager import DialogManager
from .drag_and_drop import get_dropped_paths
from .state import load_state, restore_state, save_state
from .theme import apply_theme
from .workspace import Workspace

_REFRESH_INTERVAL_MS = 50


class MainWindow(Workspace):
    """The application window. It restores its state when created, and saves it when closed."""

    def __init__(self) -> None:
        state = load_state()
        light_theme = bool(state.get("light"))
        # Plots take their colours when they are created.
        apply_theme("light" if light_theme else "dark")
        super().__init__()
        self.setAcceptDrops(True)
        self.commands["light_theme"].setChecked(light_theme)
        self.commands["link_zoom"].setChecked(True)
        self.dialog_manager = DialogManager(self)
        self._controller = CommandController(self, self.dialog_manager)
        self.plan_panel.show_plan(PRESETS[DEMO_PRESET_NAME].plan)
        if state:
            self.welcome_banner.hide()
            restore_state(self, state)
        else:
            self.viewer.pane_area.set_panes(PRESETS[DEMO_PRESET_NAME].panes)
        self._refresh_timer = QTimer(self, interval=_REFRESH_INTERVAL_MS)
        self._refresh_timer.timeout.connect(self._refresh_window)
        self._refresh_timer.start()
        self._refresh_window()

    def stop_and_close(self) -> None:
        """Stop all operations and close, without asking for confirmation."""
        self._shut_down()
        self.close()

    def closeEvent(self, event: QCloseEvent, /) -> None:
        """Ask for confirmation if work is in progress or queued, then shut down."""
        if self._refresh_timer.isActive() and (question := self._get_close_question()):
            answer = QMessageBox.question(
                self, "solopix", question, defaultButton=QMessageBox.StandardButton.No
            )
            if answer != QMessageBox.StandardButton.Yes:
                event.ignore()
                return
        self._shut_down()
        event.accept()

    def dragEnterEvent(self, event: QDragEnterEvent, /) -> None:
        """Accept drags of local files."""
        event.setAccepted(bool(get_dropped_paths(event.mimeData())))

    def dropEvent(self, event: QDropEvent, /) -> None:
        """Open the dropped files."""
        paths = get_dropped_paths(event.mimeData())
        self._controller.execute_command(partial(self._controller.open_paths, paths))

    def _get_close_question(self) -> str | None:
        if self.runner.acquiring or self.dialog_manager.busy:
            subject = "A run" if self.runner.acquiring else "A job"
            return f"{subject} is in progress. Stop it and close? The data so far is kept."
        if pending_count := len(self.queue_panel.pending_entries):
            return f"{pending_count} plan(s) in the queue have not been measured. Discard them and close?"
        return None

    def _refresh_window(self) -> None:
        self.refresh_panels()
        self._controller.update_enabled_states()

    def _shut_down(self) -> None:
        # The timer is inactive only after an earlier shutdown.
        if not self._refresh_timer.isActive():
            return
        self._refresh_timer.stop()
        self.runner.shut_down()
        save_state(self)
        for component in (self.dialog_manager, self.viewer, self.browser, self.plan_panel.preview):
            component.shut_down()
