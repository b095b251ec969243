"""The dark and light colour themes, and shared style sheets. Dark is the default, for darkened labs."""

from dataclasses import dataclass

import pyqtgraph as pg
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication

# These have enough contrast in both themes.
CURVE_COLOURS = ("#2f9fe0", "#e8890c", "#3fae5a", "#c76bd6", "#e05252", "#8f959e")
DETECTOR_COLOURS = CURVE_COLOURS[:2]
_BADGE_STYLE = "color: white; padding: 4px 6px; border-radius: 3px"
SIMULATED_STYLE = f"{_BADGE_STYLE}; background: #1d5f8f"
REAL_STYLE = f"{_BADGE_STYLE}; background: #2b6a3a"
SUCCESS_STYLE = REAL_STYLE
WARNING_STYLE = f"{_BADGE_STYLE}; background: #8c3023"
SELECTED_STYLE = "background: #2f7fb8; color: white"
PROMPT_STYLE = f"{SIMULATED_STYLE}; font-size: 14pt"


@dataclass(frozen=True)
class Theme:
    """The colours of the main palette roles, as hexadecimal strings."""

    window: str
    base: str
    button: str
    text: str
    placeholder_text: str
    highlight: str


THEMES = {
    "dark": Theme("#2b2e33", "#17181a", "#3c4048", "#e4e6ea", "#969ca6", "#2f7fb8"),
    "light": Theme("#eeeff1", "#ffffff", "#f6f6f7", "#1b1d20", "#6b7078", "#2f7fb8"),
}


def apply_theme(name: str) -> None:
    """Apply the theme `name` to the application, including the plots that already exist."""
    theme = THEMES[name]
    if QApplication.style().name() != "fusion":
        QApplication.setStyle("Fusion")
    QApplication.setPalette(_build_palette(theme))
    pg.setConfigOptions(imageAxisOrder="row-major", background=theme.base, foreground=theme.text)
    for widget in QApplication.allWidgets():
        if isinstance(widget, pg.GraphicsView):
            _restyle_view(widget, theme)


def _build_palette(theme: Theme) -> QPalette:
    palette = QPalette(QColor(theme.button), QColor(theme.window))
    Role = QPalette.ColorRole
    text_roles = (Role.WindowText, Role.Text, Role.ButtonText, Role.ToolTipText)
    for colour, roles in (
        (theme.window, (Role.Window, Role.AlternateBase, Role.ToolTipBase)),
        (theme.base, (Role.Base,)),
        (theme.text, text_roles),
        (theme.placeholder_text, (Role.PlaceholderText,)),
        (theme.highlight, (Role.Highlight, Role.Accent)),
        ("white", (Role.HighlightedText,)),
    ):
        for role in roles:
            palette.setColor(role, QColor(colour))
    for role in text_roles:
        palette.setColor(QPalette.ColorGroup.Disabled, role, QColor(theme.placeholder_text))
    return palette


def _restyle_view(view: pg.GraphicsView, theme: Theme) -> None:
    view.setBackground(theme.base)
    for item in view.scene().items():
        if isinstance(item, pg.AxisItem):
            item.setPen(theme.text)
            item.setTextPen(theme.text)
        elif isinstance(item, pg.LabelItem):
            item.setText(item.text, color=theme.text)
