"""The main window's warning banner."""

from collections.abc import Callable, Sequence

from .labels import format_message
from .widgets import Banner


class WarningBanner(Banner):
    """The error of the user's last action, followed by the warnings of the displayed run.

    Parameters
    ----------
    log_message : callable
        Receives the lines that were not already displayed.
    """

    def __init__(self, log_message: Callable[[str], None]) -> None:
        super().__init__()
        self._log_message = log_message
        self._run_warnings: list[str] = []
        self._error = ""

    def set_run_warnings(self, warnings: Sequence[str]) -> None:
        """Replace the warnings that remain for as long as the run is displayed."""
        self._run_warnings = list(warnings)
        self._update_text()

    def set_error(self, message: str) -> None:
        """Replace the error of the last action. An empty `message` clears it."""
        self._error = message
        self._update_text()

    def _update_text(self) -> None:
        lines = dict.fromkeys(map(format_message, [*self._error.splitlines(), *self._run_warnings]))
        text = "\n".join(lines)
        if text != self.text():
            self._log_message("\n".join(line for line in lines if line not in self.text()))
            self.set_message(text)
