"""A plot of named curves on shared axes."""

import html
from collections.abc import Iterable, Sequence
from itertools import cycle, islice

import numpy as np
import pyqtgraph as pg

from ...common.channels import DETECTOR_NAMES
from .theme import CURVE_COLOURS


def format_legend(names: Iterable[str]) -> str:
    """Return a legend as coloured HTML for a title or label, since a legend box would cover the data."""
    return "&emsp;".join(
        f'<span style="color: {colour}">— {html.escape(name)}</span>'
        for name, colour in zip(names, cycle(CURVE_COLOURS))
    )


class LinePlot(pg.PlotWidget):
    """A line plot whose curves take the theme's colours in order."""

    def __init__(self, x_label: str, y_label: str) -> None:
        super().__init__(enableMenu=False)
        self.setLabel("bottom", x_label)
        self.setLabel("left", y_label)
        for axis_name in ("bottom", "left"):
            self.getAxis(axis_name).enableAutoSIPrefix(False)
        self.getAxis("left").setWidth(58)
        self.curves: list[pg.PlotDataItem] = []
        self.setMinimumSize(120, 100)
        self.getPlotItem().layout.setContentsMargins(1, 7, 10, 1)  # pyright: ignore

    def reset(self, detector_count: int) -> None:
        """Replace the curves with an empty one for each detector."""
        self.create_curves(DETECTOR_NAMES[detector_count])

    def create_curves(self, names: Sequence[str], show_legend: bool = True) -> None:
        """Replace the curves with an empty one for each of `names`, optionally with a legend as title."""
        for curve in self.curves:
            self.removeItem(curve)
        colours = islice(cycle(CURVE_COLOURS), len(names))
        self.curves = [self.plot(pen=colour, autoDownsample=True, connect="finite") for colour in colours]
        self.setTitle(format_legend(names) if show_legend and names else None, size="9pt")

    def set_data(self, x: np.ndarray, values: np.ndarray) -> None:
        """Plot `values` of shape (points, curves) against `x` of shape (points,)."""
        for curve, curve_values in zip(self.curves, values.T, strict=True):
            curve.setData(x, curve_values)
