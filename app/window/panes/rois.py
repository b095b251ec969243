"""Regions of interest (ROIs), which are drawn in one pane and shown in all."""

from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent
from PySide6.QtWidgets import QGraphicsRectItem

from ....common.images import Area, Shape
from ...imaging.statistics import Point
from ...io.figures import NO_VALUE_COLOUR
from ..image_view import ImageView

ROI_COLOURS = {"line": "#ffe14d", "region": "#4dff88", "background": "#ff7ad9"}


class RoiSet(QObject):
    """The "line", "region" and "background" ROIs, each stored as two (row, column) points."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.active_tool: str | None = None
        """The name of the ROI that a drag defines. If None, a drag pans."""
        self.endpoints: dict[str, tuple[Point, Point]] = {}

    def set_from_drag(self, start: Point, end: Point, shape: Shape) -> None:
        """Define the active tool's ROI within an image of `shape`. Rectangles snap to whole pixels."""
        assert self.active_tool
        ends = np.clip(np.array([start, end]), 0, np.array(shape) - 1e-6)
        if self.active_tool != "line":
            ends = np.array([np.floor(ends.min(0)), np.floor(ends.max(0)) + 1])
        self.endpoints[self.active_tool] = tuple(ends[0].tolist()), tuple(ends[1].tolist())
        self.changed.emit()

    def get_rectangle(self, name: str) -> Area | None:
        """Return a rectangular ROI as (top, left, height, width), or None if it is not defined."""
        if name not in self.endpoints:
            return None
        (top, left), (bottom, right) = self.endpoints[name]
        return top, left, bottom - top, right - left

    def clear(self) -> None:
        """Remove all ROIs."""
        self.endpoints = {}
        self.changed.emit()


class _RoiViewBox(pg.ViewBox):
    dragged = Signal(object, object)

    def __init__(self, rois: RoiSet) -> None:
        super().__init__(enableMenu=False, defaultPadding=0)
        self._rois = rois

    def mouseDragEvent(self, ev: Any, axis: int | None = None) -> None:
        """Emit `dragged` while a tool is active; otherwise pan."""
        if not (self._rois.active_tool and ev.button() == Qt.MouseButton.LeftButton):
            super().mouseDragEvent(ev, axis)
            return
        ev.accept()
        start = self.mapSceneToView(ev.buttonDownScenePos())
        end = self.mapSceneToView(ev.scenePos())
        self.dragged.emit((start.y(), start.x()), (end.y(), end.x()))


class RoiImageView(ImageView):
    """An image view that shows the ROIs and lets the user draw them."""

    cursor_moved = Signal(object)
    """Emitted with the (row, column) under the cursor; (-1, -1) when it leaves."""
    fit_requested = Signal()

    def __init__(self, rois: RoiSet) -> None:
        box = _RoiViewBox(rois)
        super().__init__(box)
        self._rois = rois
        self._backdrop = QGraphicsRectItem(self.image_item)
        self._backdrop.setBrush(QColor(NO_VALUE_COLOUR))
        self._backdrop.setPen(Qt.PenStyle.NoPen)
        self._backdrop.setFlag(QGraphicsRectItem.GraphicsItemFlag.ItemStacksBehindParent)
        self._outlines = {name: pg.PlotCurveItem(pen=colour) for name, colour in ROI_COLOURS.items()}
        for outline in self._outlines.values():
            box.addItem(outline, ignoreBounds=True)
        box.dragged.connect(self._on_dragged)
        rois.changed.connect(self._update_outlines)
        assert self.sceneObj
        self.sceneObj.sigMouseMoved.connect(self._on_mouse_moved)
        self._update_outlines()

    def show_image(self, image: np.ndarray | None, levels: tuple[float, float] = (0, 255)) -> None:
        """Show `image`. NaN pixels reveal a backdrop whose colour is in no colour map."""
        super().show_image(image, levels)
        self._backdrop.setVisible(image is not None and bool(np.isnan(image).any()))
        self._backdrop.setRect(self.image_item.boundingRect())

    def mouseDoubleClickEvent(self, event: QMouseEvent, /) -> None:
        """Request that the whole image be fitted."""
        self.fit_requested.emit()

    def leaveEvent(self, ev: QEvent) -> None:
        """Clear the pixel readout."""
        super().leaveEvent(ev)
        self.cursor_moved.emit((-1, -1))

    def _on_dragged(self, start: Point, end: Point) -> None:
        if self.image_item.image is not None:
            self._rois.set_from_drag(start, end, self.image_item.image.shape)

    def _on_mouse_moved(self, position: Any) -> None:
        point = self.view_box.mapSceneToView(position)
        self.cursor_moved.emit((int(point.y() // 1), int(point.x() // 1)))

    def _update_outlines(self) -> None:
        for name, outline in self._outlines.items():
            outline.setVisible(name in self._rois.endpoints)
            if name in self._rois.endpoints:
                rows, columns = np.array(self._rois.endpoints[name]).T
                row_indices, column_indices = (
                    ([0, 1], [0, 1]) if name == "line" else ([0, 0, 1, 1, 0], [0, 1, 1, 0, 0])
                )
                outline.setData(columns[column_indices], rows[row_indices])
