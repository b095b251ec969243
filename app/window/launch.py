"""The entry point of the graphical application."""

import logging
import os
import signal
import sys
import warnings
from typing import TYPE_CHECKING

from ...common.errors import SolopixError

# Qt is imported inside the functions, so that missing system libraries give a clear error.
if TYPE_CHECKING:
    from PySide6.QtWidgets import QApplication

_HEADLESS_HINT = (
    "To work without one: solopix acquire --out RUN, then solopix reconstruct RUN --out image.png"
)

_logger = logging.getLogger(__name__)


def open_window(demo: bool = False) -> None:
    """Open the main window and run the event loop until it closes.

    Parameters
    ----------
    demo : bool
        Whether to start the demo acquisition immediately.

    Raises
    ------
    SolopixError
        If there is no screen, or Qt cannot be loaded.
    """
    application = _create_application()

    from .background_task import describe_error
    from .main_window import MainWindow

    window = MainWindow()
    sys.excepthook = lambda error_type, error, traceback: window.show_error(describe_error(error))
    warnings.showwarning = lambda message, *_, **__: window.runner.message_logged.emit(f"Warning: {message}")
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: window.stop_and_close())
    window.show()
    if demo:
        window.start_demo()
    application.exec()


def _create_application() -> QApplication:
    has_screen = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")))
    if sys.platform == "linux" and not has_screen:
        raise SolopixError(f"There is no screen for the window. {_HEADLESS_HINT}")
    try:
        from PySide6.QtCore import QtMsgType, qInstallMessageHandler
        from PySide6.QtWidgets import QApplication
    except ImportError as error:
        raise SolopixError(
            f"Qt cannot be loaded ({error}). 'sh run.sh install' installs its libraries. {_HEADLESS_HINT}"
        ) from error

    qt_messages: list[str] = []

    def handle_qt_message(message_type: QtMsgType, context: object, message: str) -> None:
        qt_messages.append(message)
        # Qt aborts without raising an exception when it cannot connect to the screen.
        if message_type == QtMsgType.QtFatalMsg:
            _logger.critical("Qt aborted: %s", "\n".join(qt_messages))
            cause = qt_messages[0].splitlines()[0].strip()
            print(
                f"Error: There is no screen for the window ({cause}). {_HEADLESS_HINT}",
                file=sys.stderr,
                flush=True,
            )
            os._exit(1)

    qInstallMessageHandler(handle_qt_message)
    application = QApplication(["solopix"])
    qInstallMessageHandler(None)
    return application
