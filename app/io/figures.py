"""Publication figures: images side by side, each with a colour bar."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...common.errors import SolopixError
from ...common.filesystem import write_atomically

_GAP_MM = 3
_TITLE_MM = 8
_TITLE_LINE_MM = 3
_TITLE_LETTER_MM = 1.4
_BAR_MM = 9
_LINE_MM = 2.7
_LETTER_MM = 1.25
_MAX_COLUMNS = 4
NO_VALUE_COLOUR = "#3d4a63"
"""The colour of NaN pixels. It is in no colour map."""


@dataclass(frozen=True, eq=False)
class FigurePanel:
    """One panel of a figure: a (height, width) image with its title and colour scale."""

    title: str
    image: np.ndarray
    levels: tuple[float, float]
    colour_table: np.ndarray
    """The (256, 3) uint8 colour table, from the low level to the high one."""


def save_figure(
    panels: Sequence[FigurePanel], path: Path, *, width_mm: float = 170, dpi: int = 600, footnote: str = ""
) -> None:
    """Write a figure with up to four panels per row.

    SVG and PDF keep text editable, and pixels are never interpolated.

    Parameters
    ----------
    panels : sequence of FigurePanel
        The panels, which are labelled (a), (b) and so on.
    path : Path
        A new .png, .svg or .pdf file.
    width_mm : float
        Width of the whole figure.
    dpi : int
        Resolution of a PNG file.
    footnote : str
        Text below the panels.

    Raises
    ------
    SolopixError
        If there are no panels, or `path` exists or has another suffix.
    """
    import matplotlib
    from matplotlib.colors import ListedColormap
    from matplotlib.figure import Figure

    from .plots import check_plot_path

    check_plot_path(path)
    if not panels:
        raise SolopixError("No pane has an image yet. Acquire or open a run first.")
    column_count = min(len(panels), _MAX_COLUMNS)
    panel_width_mm = (width_mm - _GAP_MM * (column_count + 1)) / column_count
    panel_height_mm = panel_width_mm * panels[0].image.shape[0] / panels[0].image.shape[1]
    wrapped_footnote = textwrap.fill(footnote, int(width_mm / _LETTER_MM))
    # The title space holds two lines, and a long method name may need more.
    line_count = max(_wrap_text(f"(a) {panel.title}", panel_width_mm).count("\n") + 1 for panel in panels)
    row_mm = _TITLE_MM + _TITLE_LINE_MM * max(line_count - 2, 0) + panel_height_mm + _BAR_MM
    height_mm = (
        math.ceil(len(panels) / column_count) * row_mm + _LINE_MM * len(wrapped_footnote.splitlines()) + 1
    )
    page_mm = np.array([width_mm, height_mm] * 2)
    style = {"svg.fonttype": "none", "pdf.fonttype": 42, "font.size": 7, "text.parse_math": False}
    with matplotlib.rc_context(style), write_atomically(path) as file:  # pyright: ignore[reportArgumentType]
        figure = Figure((width_mm / 25.4, height_mm / 25.4), dpi)
        for index, panel in enumerate(panels):
            row, column = divmod(index, column_count)
            left_mm = _GAP_MM + column * (panel_width_mm + _GAP_MM)
            bottom_mm = height_mm - (row + 1) * row_mm + _BAR_MM
            axes = figure.add_axes(
                tuple([left_mm, bottom_mm, panel_width_mm, panel_height_mm] / page_mm), xticks=[], yticks=[]
            )
            title = f"({chr(ord('a') + index)}) {panel.title}"
            axes.set_title(_wrap_text(title, panel_width_mm), fontsize=7, pad=3)
            colours = ListedColormap(panel.colour_table / 255).with_extremes(bad=NO_VALUE_COLOUR)
            axes_image = axes.imshow(panel.image, colours, clim=panel.levels, interpolation="none")
            bar_axes = figure.add_axes(tuple([left_mm, bottom_mm - 3, panel_width_mm, 2] / page_mm))
            figure.colorbar(axes_image, bar_axes, orientation="horizontal", ticks=panel.levels, format="%.3g")
            for label, alignment in zip(bar_axes.get_xticklabels(), ("left", "right"), strict=True):
                label.set_horizontalalignment(alignment)
        figure.text(_GAP_MM / width_mm, 1 / height_mm, wrapped_footnote, fontsize=6, va="bottom")
        figure.savefig(file, format=path.suffix[1:].lower())


def _wrap_text(title: str, width_mm: float) -> str:
    width = max(int(width_mm / _TITLE_LETTER_MM), 12)
    return "\n".join(textwrap.fill(line, width) for line in title.splitlines())
