"""The dock area that holds the reconstruction panes."""

from collections.abc import Iterable

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QMainWindow

from ...imaging.live_messages import LiveSource
from ...measurement.presets import PaneChoice
from .pane import Pane
from .rois import RoiSet

MAX_PANES = 12
_MAX_PANES_PER_ROW = 4


class PaneArea(QMainWindow):
    """Holds the panes, which can be tiled, tabbed or floated, and shares the run and the ROIs among them."""

    drawn = Signal()
    """Emitted when a pane is redrawn or removed."""
    readout_changed = Signal(str)
    """Emitted with the readout text for the pixel under the cursor."""

    def __init__(self) -> None:
        super().__init__(dockNestingEnabled=True, animated=False)
        self.setWindowFlags(Qt.WindowType.Widget)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        self.panes: list[Pane] = []
        self.rois = RoiSet()
        self.zoom_linked = True
        self._cursor_pixel = (-1, -1)
        self._run: tuple[LiveSource, np.ndarray | None] | None = None
        self._latest_buckets: tuple[np.ndarray, np.ndarray | None] | None = None

    def add_pane(self, method: str = "tv", channel: str = "total", model: str | None = None) -> Pane:
        """Create, dock and return a pane that shows the current run."""
        pane = Pane((method, channel, model), self.rois)
        pane.closed.connect(lambda: self._remove_pane(pane))
        pane.drawn.connect(self.drawn)
        pane.drawn.connect(lambda: self._update_readout(self._cursor_pixel))
        pane.view.cursor_moved.connect(self._update_readout)
        pane.view.fit_requested.connect(self.fit_images)
        pane.view.view_box.sigRangeChangedManually.connect(lambda: self._synchronize_zoom(pane))
        docked = [other for other in self.panes if not other.isFloating()]
        self.panes.append(pane)
        self._assign_object_names()
        self.addDockWidget(Qt.DockWidgetArea.TopDockWidgetArea, pane, Qt.Orientation.Horizontal)
        if len(docked) < _MAX_PANES_PER_ROW:
            pane.show()
            self._equalize_widths()
        else:
            # More panes in one row would make the images too small to read.
            self.tabifyDockWidget(docked[-1], pane)
            pane.show()
            pane.raise_()
        if self._run:
            pane.set_run(*self._run)
        if self._latest_buckets:
            pane.submit_buckets(*self._latest_buckets)
        return pane

    def set_panes(self, choices: Iterable[PaneChoice]) -> None:
        """Replace all panes with one per (method, channel, model)."""
        for pane in self.panes[:]:
            self._remove_pane(pane)
        for choice in choices:
            self.add_pane(*choice)

    def use_model(self, path: str, method: str, channel: str) -> None:
        """Select the model file `path` in every pane of `method`, or in a new pane if there is none."""
        panes = [pane for pane in self.panes if pane.selector.get_selection()[0] == method]
        for pane in panes:
            pane.selector.set_selection(
                (method, pane.selector.get_requested_selection()[1] if channel == "total" else channel, path)
            )
        if not panes:
            self.add_pane(method, channel, path)

    def set_run(self, source: LiveSource, scene: np.ndarray | None) -> None:
        """Switch all panes to another run, with its simulated `scene` if there is one."""
        if self._run and self._run[0].plan.shape != source.plan.shape:
            self.rois.clear()
        self._run = source, scene
        self._latest_buckets = None
        for pane in self.panes:
            pane.set_run(source, scene)

    def submit_buckets(self, buckets: np.ndarray, noise: np.ndarray | None) -> None:
        """Submit (patterns, columns) buckets and their (detectors,) noise to all panes."""
        self._latest_buckets = buckets, noise
        for pane in self.panes:
            pane.submit_buckets(buckets, noise)

    def draw_new_results(self) -> None:
        """Redraw each pane that has a new result."""
        for pane in self.panes:
            pane.draw_new_result()

    def fit_images(self) -> None:
        """Fit the whole image in every pane."""
        for pane in self.panes:
            pane.view.view_box.enableAutoRange()

    def shut_down(self) -> None:
        """Stop the panes' worker processes."""
        for pane in self.panes:
            pane.shut_down()

    def _remove_pane(self, pane: Pane) -> None:
        if pane in self.panes:
            pane.shut_down()
            self.panes.remove(pane)
            self.removeDockWidget(pane)
            pane.deleteLater()
            self._assign_object_names()
            self.drawn.emit()

    def _equalize_widths(self) -> None:
        docked = [pane for pane in self.panes if not pane.isFloating()]
        if layout := self.layout():
            layout.activate()
        self.resizeDocks(
            docked, [max(self.width(), 1000) // len(docked)] * len(docked), Qt.Orientation.Horizontal
        )

    def _assign_object_names(self) -> None:
        """Number the panes, because a saved layout identifies them by object name."""
        for index, pane in enumerate(self.panes):
            pane.setObjectName(f"pane{index}")

    def _synchronize_zoom(self, source_pane: Pane) -> None:
        if not self.zoom_linked or source_pane.displayed_image is None:
            return
        x_range, y_range = np.array(source_pane.view.view_box.viewRange())
        for pane in self.panes:
            if pane is not source_pane and pane.displayed_image is not None:
                y_scale, x_scale = np.divide(pane.displayed_image.shape, source_pane.displayed_image.shape)
                pane.view.view_box.setRange(xRange=x_range * x_scale, yRange=y_range * y_scale, padding=0)

    def _update_readout(self, pixel: tuple[int, int]) -> None:
        row, column = self._cursor_pixel = pixel
        values = [
            f"{pane.displayed_image[pixel]:.4g}"
            for pane in self.panes
            if pane.displayed_image is not None
            and 0 <= row < pane.displayed_image.shape[0]
            and 0 <= column < pane.displayed_image.shape[1]
        ]
        self.readout_changed.emit(f"row {row}, column {column}: {'  |  '.join(values)}" if values else "")
