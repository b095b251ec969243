"""The Log tab."""

import logging
from datetime import datetime

from .widgets import MessageLog

_MAX_LINE_COUNT = 5000

_logger = logging.getLogger(__name__)


class LogView(MessageLog):
    """Timestamped messages since the window was opened."""

    def __init__(self) -> None:
        super().__init__()
        self.setMaximumBlockCount(_MAX_LINE_COUNT)
        self.setPlaceholderText("Runs, warnings, errors and saved files are listed here.")

    def append_message(self, message: str) -> None:
        """Append each line of `message` with the current time, and pass it to `logging`."""
        for line in message.splitlines():
            _logger.info("%s", line)
            super().append_message(f"{datetime.now():%H:%M:%S}  {line}")
