"""Rendering of a calibration procedure's plots to a file."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

from ...calibration.guide import Plot
from ...common.filesystem import check_path_unused, write_atomically
from ...common.validation import check_name

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLUMN_COUNT = 3


def check_plot_path(path: Path) -> None:
    """Raise `SolopixError` unless `path` is a new .png, .svg or .pdf file."""
    check_name(path.suffix.lower(), (".png", ".svg", ".pdf"), "figure file type")
    check_path_unused(path)


def save_plots(plots: list[Plot], path: Path) -> None:
    """Draw `plots` and write them to the new file `path`."""
    check_plot_path(path)
    with write_atomically(path) as file:
        draw_plots(plots).savefig(file, format=path.suffix[1:].lower())


def draw_plots(plots: list[Plot]) -> Figure:
    """Return a Matplotlib figure with a grid of `plots`."""
    from matplotlib.figure import Figure

    row_count = max(1, math.ceil(len(plots) / _COLUMN_COUNT))
    figure = Figure((11, 2.9 * row_count), layout="constrained")
    for index, plot in enumerate(plots, 1):
        axes = figure.add_subplot(
            row_count, _COLUMN_COUNT, index, title=plot.title, xlabel=plot.x_label, ylabel=plot.y_label
        )
        if plot.image is not None:
            axes.imshow(plot.image, cmap="gray")
            axes.set_axis_off()
        for name, values in plot.curves.items():
            axes.plot(plot.x, values, ".-" if len(values) < 40 else "-", label=name, linewidth=1)
        if len(plot.curves) > 1:
            axes.legend(fontsize="small", loc="upper right" if len(plot.x) > 40 else "best")
    return figure
