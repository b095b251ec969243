"""A grid of the plots that a guided procedure produces."""

import pyqtgraph as pg

from ...calibration.guide import Plot
from .line_plot import format_legend
from .theme import DETECTOR_COLOURS

_COLUMN_COUNT = 3
_MARKER_POINT_LIMIT = 40


class PlotGrid(pg.GraphicsLayoutWidget):
    """Plots in row-major order, identified by their titles."""

    def __init__(self) -> None:
        super().__init__()
        self.plots: dict[str, Plot] = {}

    def reset(self) -> None:
        """Remove all plots."""
        self.ci.clear()
        self.plots = {}

    def add_plot(self, plot: Plot) -> None:
        """Add `plot`, replacing any plot with the same title."""
        self.plots[plot.title] = plot
        cell = divmod(list(self.plots).index(plot.title), _COLUMN_COUNT)
        if previous_item := self.ci.getItem(*cell):
            self.ci.removeItem(previous_item)
        item = self.ci.addPlot(*cell, title=plot.title, enableMenu=False)
        if plot.image is not None:
            item.addItem(pg.ImageItem(plot.image))
            item.getViewBox().setAspectLocked(True)
            item.getViewBox().invertY(True)
            item.showAxes(False)
            return
        for axis_name, label in (("bottom", plot.x_label), ("left", plot.y_label)):
            item.setLabel(axis_name, label)
            item.getAxis(axis_name).enableAutoSIPrefix(False)
        if len(plot.curves) > 1:
            item.setLabel("bottom", f"{plot.x_label}&emsp;{format_legend(plot.curves)}")
        for values, colour in zip(plot.curves.values(), DETECTOR_COLOURS, strict=False):
            marker_options = {"symbol": "o", "symbolSize": 4} if len(values) < _MARKER_POINT_LIMIT else {}
            item.plot(plot.x, values, pen=colour, **marker_options)
