"""Fixtures that drive the command line and the window."""

import shlex

import numpy as np
import pytest
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QTimer, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QKeySequence
from PySide6.QtWidgets import QApplication, QFileDialog, QMessageBox, QTabWidget

from solopix.app.cli.main import run_command
from solopix.app.window.main_window import MainWindow

TIMEOUT_MS = 120_000
LEFT_BUTTON = Qt.MouseButton.LeftButton
NO_MODIFIER = Qt.KeyboardModifier.NoModifier


@pytest.fixture
def solopix(tmp_path, monkeypatch, capsys):
    """Return a function that runs a command line in `tmp_path`, checks its status and returns its output."""
    monkeypatch.chdir(tmp_path)

    def run_command_line(command_line, status=0):
        actual_status = run_command(shlex.split(command_line))
        output = capsys.readouterr()
        assert actual_status == status, output.err
        return output

    return run_command_line


@pytest.fixture
def window(qtbot):
    """Yield a visible main window."""
    window = MainWindow()
    window.show()
    yield window
    window.stop_and_close()


class WindowDriver:
    """Operates the window as a user would, with mouse and keyboard events only."""

    def __init__(self, qtbot, window: MainWindow, monkeypatch):
        self._qtbot = qtbot
        self._window = window
        self._monkeypatch = monkeypatch

    @property
    def dialog(self):
        """The most recently opened dialog. Waits until there is one."""
        self.wait_until(lambda: self._window.dialog_manager.dialogs)
        return self._window.dialog_manager.dialogs[-1]

    def wait_until(self, condition):
        """Process events until `condition()` is true."""
        self._qtbot.waitUntil(lambda: bool(condition()), timeout=TIMEOUT_MS)

    def reveal_widget(self, widget):
        """Click the tabs that contain `widget`."""
        while parent := widget.parentWidget():
            tabs = parent.parentWidget()
            if isinstance(tabs, QTabWidget) and tabs.indexOf(widget) >= 0:
                position = tabs.tabBar().tabRect(tabs.indexOf(widget)).center()
                self._qtbot.mouseClick(tabs.tabBar(), LEFT_BUTTON, pos=position)
            widget = parent

    def click(self, button):
        """Click `button` once it is visible and enabled."""
        self.reveal_widget(button)
        self.wait_until(lambda: button.isEnabled() and button.isVisible())
        # Near the left edge, where a check box has its indicator.
        self._qtbot.mouseClick(button, LEFT_BUTTON, pos=QPoint(8, button.height() // 2))

    def click_row(self, view, row_index, modifier=NO_MODIFIER):
        """Click a row of the list `view`."""
        self.reveal_widget(view)
        position = view.visualRect(view.model().index(row_index, 0)).center()
        self._qtbot.mouseClick(view.viewport(), LEFT_BUTTON, modifier, position)

    def type_text(self, editor, text, press_return=False):
        """Replace the contents of `editor` with `text`."""
        self.reveal_widget(editor)
        assert editor.isVisible()
        assert editor.isEnabled()
        self.press_keys("Ctrl+A", editor)
        self.press_keys("Del", editor)
        self._qtbot.keyClicks(editor, str(text))
        if press_return:
            self.press_keys("Return", editor)

    def fill_form(self, form, **values):
        """Type each of `values` into the field of that name."""
        for name, value in values.items():
            self.type_text(form.editors[name], value)

    def select_item(self, combo_box, text):
        """Select the item whose data is `text`, or else the first whose label contains it."""
        self.reveal_widget(combo_box)
        index = combo_box.findData(text)
        if index < 0:
            index = combo_box.findText(text, Qt.MatchFlag.MatchContains)
        assert index >= 0
        assert combo_box.isEnabled()
        combo_box.showPopup()
        self.press_keys("Home", combo_box.view())
        for _ in range(index):
            self.press_keys("Down", combo_box.view())
        self.press_keys("Return", combo_box.view())

    def press_keys(self, keys, widget=None):
        """Send a key combination such as "Ctrl+A" to `widget`, or else to the window as a shortcut."""
        if widget is None:
            self._window.activateWindow()
            self.wait_until(self._window.isActiveWindow)
        combination = QKeySequence(keys)[0]
        self._qtbot.keyClick(widget or self._window, combination.key(), combination.keyboardModifiers())

    def click_menu_item(self, action):
        """Open the menu that contains `action`, and click it."""
        self.wait_until(action.isEnabled)
        menu = action.parent()
        menu.popup(QPoint(0, 0))
        self._qtbot.mouseClick(menu, LEFT_BUTTON, pos=menu.actionGeometry(action).center())

    def move_mouse(self, view, row, column):
        """Move the mouse to image coordinates in `view`, and return its position in the viewport."""
        self._qtbot.wait(30)  # pyqtgraph rate-limits mouse moves
        # pyqtgraph fits a new image only when it paints. Until then, coordinates map to the previous range.
        view.viewport().repaint()
        position = view.mapFromScene(view.view_box.mapViewToScene(QPointF(column, row)))
        self._qtbot.mouseMove(view.viewport(), position)
        return position

    def drag_mouse(self, view, start, end):
        """Drag between two (row, column) image coordinates in `view`."""
        self._qtbot.mousePress(view.viewport(), LEFT_BUTTON, pos=self.move_mouse(view, *start))
        self.move_mouse(view, *np.add(start, end) / 2)
        self._qtbot.mouseRelease(view.viewport(), LEFT_BUTTON, pos=self.move_mouse(view, *end))

    def drop_files(self, *paths):
        """Drop files on the window."""
        mime_data = QMimeData()
        mime_data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
        for event_class in (QDragEnterEvent, QDropEvent):
            event = event_class(QPointF(9, 9), Qt.DropAction.CopyAction, mime_data, LEFT_BUTTON, NO_MODIFIER)
            QApplication.sendEvent(self._window, event)

    def mock_file_dialog(self, path):
        """Make the system's open and save dialogs return `path`."""
        for name in ("getOpenFileName", "getSaveFileName"):
            self._monkeypatch.setattr(QFileDialog, name, lambda *_, **__: (str(path), ""))

    def configure_panes(self, *selections):
        """Keep one pane for each (method, channel) in `selections`, and return the panes."""
        pane_area = self._window.viewer.pane_area
        for pane in pane_area.panes[len(selections) :]:
            self.click(pane.remove_button)
        for pane, (method, channel) in zip(pane_area.panes, selections, strict=True):
            self.select_item(pane.selector.method_combo, method)
            self.select_item(pane.selector.channel_combo, channel)
        return pane_area.panes

    def wait_for_images(self, bucket_count):
        """Wait until every pane is up to date with `bucket_count` buckets, and return their images."""
        panes = self._window.viewer.pane_area.panes

        def are_panes_up_to_date():
            assert not any(pane.result and pane.result.failed for pane in panes), [
                pane.result for pane in panes
            ]
            return all(pane.is_up_to_date and pane.result.buckets == bucket_count for pane in panes)

        self.wait_until(are_panes_up_to_date)
        return [pane.displayed_image for pane in panes]

    def acquire_run(self, button=None):
        """Click `button`, by default Start, and return the run once it has ended."""
        previous_run = self._window.run
        self.click(button or self._window.toolbar.start_button)
        self.wait_until(lambda: self._window.run not in (previous_run, None) and self._window.runner.idle)
        return self._window.run

    def answer_question(self, button_name, keys):
        """Press `keys`, click `button_name` in the message box that opens, and return its question."""
        questions = []

        def click_answer():
            message_box = QApplication.activeModalWidget()
            if isinstance(message_box, QMessageBox):
                questions.append(message_box.text())
                self.click(message_box.button(getattr(QMessageBox.StandardButton, button_name)))

        timer = QTimer(interval=20, timeout=click_answer)
        timer.start()
        self.press_keys(keys)
        timer.stop()
        return questions[0]

    def run_dialog_job(self):
        """Run the open dialog's job, close the dialog, and return the job's result message."""
        dialog = self.dialog
        self.click(dialog.start_button)
        self.wait_until(dialog.start_button.isEnabled)
        message = dialog.result_label.text()
        self.click(dialog.close_button)
        return message


@pytest.fixture
def user(qtbot, window, monkeypatch):
    """Return a `WindowDriver` for the `window` fixture."""
    return WindowDriver(qtbot, window, monkeypatch)
