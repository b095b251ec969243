"""The banner shown at the first start."""

from collections.abc import Mapping

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame

from .theme import SELECTED_STYLE
from .widgets import create_button, create_label, create_row


class WelcomeBanner(QFrame):
    """Buttons for a new user's first steps, which trigger the menu actions in `commands`."""

    def __init__(self, commands: Mapping[str, QAction]) -> None:
        super().__init__(frameShape=QFrame.Shape.StyledPanel)
        label = create_label(
            "Welcome. No hardware is needed: the bench is simulated until you set up a rig.", word_wrap=True
        )
        self.demo_button = create_button("Run the demo", on_click=commands["demo"].trigger)
        self.demo_button.setStyleSheet(f"{SELECTED_STYLE}; font-weight: bold; padding: 5px 14px")
        rig_button = create_button("Set up a rig…", on_click=commands["new_rig"].trigger)
        import_button = create_button("Import data…", on_click=commands["import"].trigger)
        self.setLayout(create_row(label, self.demo_button, rig_button, import_button, expand=label))
