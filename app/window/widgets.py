"""Widgets and layout helpers shared by the panels and dialogs."""

import html
from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtGui import QPaintEvent, QPalette
from PySide6.QtWidgets import (
    QBoxLayout,
    QCheckBox,
    QComboBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QPlainTextEdit,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QStyle,
    QStyleOptionButton,
    QStylePainter,
    QTableWidget,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from .labels import format_message
from .theme import WARNING_STYLE

STRETCH = None
"""A layout item that takes up the free space."""
LayoutItem = QWidget | QLayout | str | None
"""A widget, a nested layout, the text of a label, or `STRETCH`."""


def create_button(text: str, tooltip: str = "", on_click: Callable[[], object] | None = None) -> QPushButton:
    """Create a push button that calls `on_click` without arguments."""
    push_button = QPushButton(text, autoDefault=False)
    push_button.setToolTip(tooltip)
    if on_click:
        # The lambda drops the signal's `checked` argument.
        push_button.clicked.connect(lambda: on_click())
    return push_button


def create_flat_button(text: str, tooltip: str) -> QToolButton:
    """Create a tool button that has a frame only on hover."""
    tool_button = QToolButton(autoRaise=True)
    tool_button.setText(text)
    tool_button.setToolTip(tooltip)
    return tool_button


def create_combo_box(tooltip: str = "", minimum_characters: int = 8) -> QComboBox:
    """Create a combo box whose width does not depend on its longest item."""
    combo_box = QComboBox(minimumContentsLength=minimum_characters)
    combo_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    combo_box.setToolTip(tooltip)
    combo_box.view().setTextElideMode(Qt.TextElideMode.ElideLeft)
    return combo_box


def create_label(text: str = "", word_wrap: bool = False, muted: bool = False) -> QLabel:
    """Create a selectable `MessageLabel`, optionally word-wrapped or in the placeholder colour."""
    label = MessageLabel(text)
    label.setWordWrap(word_wrap)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    if word_wrap:
        # A long path must not widen the window.
        label.setMinimumWidth(1)
    if muted:
        label.setForegroundRole(QPalette.ColorRole.PlaceholderText)
    return label


def create_fixed_height_label(line_count: int, text: str = "", muted: bool = True) -> QLabel:
    """Create a word-wrapped label of fixed height, so that a change of text does not move the layout."""
    label = create_label(text, word_wrap=True, muted=muted)
    label.setFixedHeight(line_count * label.fontMetrics().lineSpacing() + 2)
    label.setAlignment(Qt.AlignmentFlag.AlignTop)
    return label


def format_tooltip(text: str) -> str:
    """Return `text` as an HTML-escaped, word-wrapped tooltip."""
    if not text:
        return ""
    lines = map(html.escape, format_message(text).splitlines())
    return f"<p>{'<br>'.join(lines)}</p>"


def create_row(*items: LayoutItem, expand: QWidget | None = None) -> QBoxLayout:
    """Create a horizontal layout of `items`, in which the widget `expand` takes the free space."""
    return _populate_layout(QHBoxLayout(), items, expand)


def create_column(*items: LayoutItem, expand: QWidget | None = None) -> QBoxLayout:
    """Create a vertical layout of `items`, in which the widget `expand` takes the free space."""
    return _populate_layout(QVBoxLayout(), items, expand)


def _populate_layout(
    layout: QBoxLayout, items: tuple[LayoutItem, ...], expanding_widget: QWidget | None
) -> QBoxLayout:
    layout.setSpacing(5)
    for item in items:
        if item is None:
            layout.addStretch()
        elif isinstance(item, QLayout):
            layout.addLayout(item)
        elif isinstance(item, str):
            layout.addWidget(QLabel(item))
        else:
            layout.addWidget(item, 1 if item is expanding_widget else 0)
    return layout


def set_layout(widget: QWidget, layout: QLayout, margin_px: int = 0) -> None:
    """Install `layout` on `widget`, with the same margin on every side."""
    widget.setLayout(layout)
    layout.setContentsMargins(margin_px, margin_px, margin_px, margin_px)


def create_container(layout: QBoxLayout, margin_px: int = 0) -> QWidget:
    """Create a container widget for `layout`."""
    container = QWidget()
    set_layout(container, layout, margin_px)
    return container


def create_scroll_area(content: QWidget) -> QScrollArea:
    """Create a frameless area that scrolls `content` vertically."""
    scroll_area = QScrollArea(widgetResizable=True)
    scroll_area.setFrameShape(QFrame.Shape.NoFrame)
    scroll_area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    scroll_area.setWidget(content)
    content.setAutoFillBackground(False)
    scroll_area.viewport().setAutoFillBackground(False)
    return scroll_area


def create_read_only_table(column_count: int) -> QTableWidget:
    """Create an empty read-only table with compact rows."""
    table = QTableWidget(0, column_count)
    table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
    table.verticalHeader().setDefaultSectionSize(table.fontMetrics().lineSpacing() + 6)
    return table


def resize_within_screen(window: QWidget, width_px: int, height_px: int) -> None:
    """Resize a top-level `window`, limited so that it fits on its screen with its frame."""
    available_size = window.screen().availableSize()
    window.resize(min(width_px, available_size.width() - 16), min(height_px, available_size.height() - 48))


class CheckBox(QCheckBox):
    """A check box with an outline, which keeps it visible in the dark theme when unchecked."""

    def paintEvent(self, event: QPaintEvent, /) -> None:
        """Paint the check box, then outline its indicator."""
        super().paintEvent(event)
        option = QStyleOptionButton()
        self.initStyleOption(option)
        indicator_rect = self.style().subElementRect(QStyle.SubElement.SE_CheckBoxIndicator, option, self)
        painter = QStylePainter(self)
        painter.setPen(self.palette().placeholderText().color())
        painter.drawRect(indicator_rect.adjusted(0, 0, -1, -1))


class MessageLabel(QLabel):
    """A label that never interprets HTML, since messages may quote a user's names and notes."""

    def __init__(self, text: str = "") -> None:
        super().__init__(format_message(text), textFormat=Qt.TextFormat.PlainText)

    def setText(self, text: str, /) -> None:
        """Show `text`, with settings in backticks replaced by their labels."""
        super().setText(format_message(text))


class ElidedLabel(MessageLabel):
    """A single-line label that is elided in the middle when too long."""

    def __init__(self, text: str = "") -> None:
        super().__init__(text)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)

    def paintEvent(self, event: QPaintEvent, /) -> None:
        """Paint the elided text."""
        text = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideMiddle, self.width())
        QStylePainter(self).drawText(self.rect(), Qt.AlignmentFlag.AlignVCenter, text)


class Banner(MessageLabel):
    """A warning label that is hidden while it is empty."""

    def __init__(self) -> None:
        super().__init__()
        self.setWordWrap(True)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setStyleSheet(WARNING_STYLE)
        self.setMinimumWidth(1)
        self.hide()

    def set_message(self, text: str) -> None:
        """Show `text`, or hide the banner if `text` is empty."""
        self.setText(text)
        self.setVisible(bool(text))


class MessageLog(QPlainTextEdit):
    """A read-only list of messages."""

    def __init__(self) -> None:
        super().__init__(readOnly=True)

    def append_message(self, message: str) -> None:
        """Append `message`, with settings in backticks replaced by their labels."""
        self.appendPlainText(format_message(message))

    def set_message(self, message: str) -> None:
        """Replace the contents with `message`, with settings in backticks replaced by their labels."""
        self.setPlainText(format_message(message))
