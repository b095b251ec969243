"""A dockable view of one live reconstruction."""

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtGui import QCloseEvent
from PySide6.QtWidgets import QDockWidget, QSizePolicy, QToolButton

from ....common.angles import wrap_angles
from ....common.channels import get_channel_label
from ...imaging.live import LiveReconstructor
from ...imaging.live_messages import LiveRequest, LiveResult, LiveSource
from ...measurement.presets import PaneChoice
from ...runs.run import compute_scene_channel
from ..labels import get_choice_label
from ..widgets import (
    Banner,
    ElidedLabel,
    create_column,
    create_container,
    create_fixed_height_label,
    create_flat_button,
    create_row,
    format_tooltip,
)
from .colour_bar import ColourBar
from .colour_maps import compute_levels, get_colour_table, get_default_colour_map
from .method_selector import MethodSelector
from .rois import RoiImageView, RoiSet
from .view_menu import ViewMenu


class Pane(QDockWidget):
    """Shows the run reconstructed with one method, channel and model, in its own worker process.

    Parameters
    ----------
    choice : tuple
        The initial (method, channel, model).
    rois : RoiSet
        The ROIs shared by all panes.
    """

    closed = Signal()
    drawn = Signal()

    def __init__(self, choice: PaneChoice, rois: RoiSet) -> None:
        super().__init__()
        self.result: LiveResult | None = None
        self.displayed_image: np.ndarray | None = None
        """The displayed image, after subtraction of any reference."""
        self.levels = (0.0, 1.0)
        self.colour_table = get_colour_table(get_default_colour_map("total"))
        self.title_prefix = ""
        self._worker: LiveReconstructor | None = None
        self._source: LiveSource | None = None
        self._scene: np.ndarray | None = None
        self._ground_truth: np.ndarray | None = None
        self._latest_buckets: tuple[np.ndarray, np.ndarray | None] | None = None

        self.menu = ViewMenu(lambda: self.result and self.result.image, lambda: self._ground_truth)
        self.view_button = create_flat_button("View  ", "Colour map and reference subtraction.")
        self.view_button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        self.view_button.setMenu(self.menu)
        self._title_label = ElidedLabel()
        self.remove_button = create_flat_button("×", "Remove this pane.")
        self.float_button = create_flat_button(
            "↗", "Float this pane, or dock it again. It can also be dragged by its title."
        )
        title_bar = create_row(
            self._title_label,
            self.view_button,
            self.float_button,
            self.remove_button,
            expand=self._title_label,
        )
        self.setTitleBarWidget(create_container(title_bar))
        title_bar.setContentsMargins(4, 2, 2, 0)
        title_bar.setSpacing(0)
        self.remove_button.clicked.connect(self.close)
        self.float_button.clicked.connect(lambda: self.setFloating(not self.isFloating()))
        self.selector = MethodSelector(choice)
        self.view = RoiImageView(rois)
        self.colour_bar = ColourBar()
        self.warning_banner = Banner()
        self.caption = create_fixed_height_label(3, muted=False)
        self.warning_banner.setMaximumHeight(4 * self.fontMetrics().lineSpacing() + 10)
        for label in (self.caption, self.warning_banner):
            label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.setWidget(
            create_container(
                create_column(
                    self.selector,
                    self.view,
                    self.colour_bar,
                    self.warning_banner,
                    self.caption,
                    expand=self.view,
                ),
                3,
            )
        )
        self.selector.changed.connect(self._restart_if_changed)
        self.menu.changed.connect(self._update_display)
        self.menu.failed.connect(self.warning_banner.set_message)
        self.colour_bar.changed.connect(self._update_display)
        self._update_display()

    @property
    def request(self) -> LiveRequest | None:
        """The worker's current request, or None before the first run."""
        return self._worker.request if self._worker else None

    @property
    def channel(self) -> str:
        """The displayed channel."""
        return self.selector.get_selection()[1]

    @property
    def is_initialized(self) -> bool:
        """Whether the method has finished loading, or has failed."""
        return self._worker is not None and (self._worker.result.ready or self._worker.result.failed)

    @property
    def is_up_to_date(self) -> bool:
        """Whether the displayed image is that of the latest submitted buckets."""
        return self._worker is not None and not self._worker.is_stale and self._worker.result is self.result

    @property
    def title(self) -> str:
        """`base_title`, followed by the name of any subtracted reference."""
        suffix = f", minus {self.menu.reference.name}" if self.menu.reference else ""
        return self.base_title + suffix

    @property
    def base_title(self) -> str:
        """The prefix, method and channel."""
        method, channel, _ = self.selector.get_selection()
        return f"{self.title_prefix}{get_choice_label('method', method)}, {get_channel_label(channel)}"

    def set_run(self, source: LiveSource, scene: np.ndarray | None) -> None:
        """Switch to another run, with its (columns, height, width) simulated `scene` if there is one."""
        self._source = source
        self._scene = scene
        self._latest_buckets = None
        self.selector.set_column_count(source.column_count)
        if self._worker:
            self._worker.clear()
        self._restart_if_changed()

    def submit_buckets(self, buckets: np.ndarray, noise: np.ndarray | None) -> None:
        """Submit (patterns, columns) buckets and their (detectors,) noise for reconstruction."""
        self._latest_buckets = buckets, noise
        if self._worker:
            self._worker.submit_buckets(buckets, noise, self._ground_truth)

    def draw_new_result(self) -> None:
        """Draw the worker's result if it is new."""
        if self._worker and self._worker.result is not self.result:
            self.result = self._worker.result
            self._update_display()

    def shut_down(self) -> None:
        """Stop the worker process."""
        if self._worker:
            self._worker.close()
        self._worker = None

    def closeEvent(self, event: QCloseEvent, /) -> None:
        """Emit `closed`."""
        super().closeEvent(event)
        self.closed.emit()

    def _update_display(self) -> None:
        result = self.result or LiveResult(message="No run yet")
        reference = self.menu.reference
        channel = "difference" if reference else self.channel
        colour_map = self.menu.colour_map or get_default_colour_map(channel)
        self.displayed_image = image = result.image
        if image is None:
            status = "" if result.failed else result.message
            lines = ["Ready" if result.ready else status]
        else:
            if reference:
                self.displayed_image = image = reference.subtract_from(image, self.channel)
            if self.channel == "aop" and self.colour_bar.fixed_levels:
                # So that limits such as 80° and 100° span the wrap-around.
                self.displayed_image = image = wrap_angles(image, sum(self.colour_bar.fixed_levels) / 2)
            self.levels = compute_levels(image, channel, colour_map)
            lines = [f"{result.buckets} buckets, {result.trust}", str(result.score or ""), result.message]
        self.levels = self.colour_bar.fixed_levels or self.levels
        if (colours := get_colour_table(colour_map)) is not self.view.image_item.lut:
            self.colour_table = colours
            self.view.image_item.setLookupTable(colours)
        self.view.show_image(image, self.levels)
        self.colour_bar.setEnabled(image is not None)
        self.colour_bar.set_scale(self.levels, colour_map)
        self._title_label.setText(self.title)
        self.setWindowTitle(self.title.replace("&", "&&"))
        if reference and image is not None:
            lines[1] = f"RMS difference from {reference.name}: {np.sqrt(np.nanmean(image**2)):.3g}"
        self.caption.setText("\n".join(filter(None, lines)))
        self.warning_banner.set_message(result.message if result.failed else result.doubt)
        self.warning_banner.setToolTip(format_tooltip(self.warning_banner.text()))
        self.drawn.emit()

    def _restart_if_changed(self) -> None:
        if self._source is not None:
            request = LiveRequest(self._source, *self.selector.get_selection())
            self._ground_truth = compute_scene_channel(self._scene, request.channel)
            if self._worker is None or self._worker.request != request or self._worker.result.failed:
                if self._worker and self._worker.request.channel != request.channel:
                    self.menu.reference = None
                if not (self._worker and self._worker.change_request(request)):
                    self.shut_down()
                    self._worker = LiveReconstructor(request)
                if self._latest_buckets:
                    self.submit_buckets(*self._latest_buckets)
            self.result = self._worker.result
            self.menu.update_scene_reference()
        self._update_display()
