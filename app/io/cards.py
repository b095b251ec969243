"""Printable cards of known objects, for collecting training data."""

from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from ...calibration.white_reference import list_card_names
from ...common.datasets.load import ImageSources
from ...common.errors import UsageError
from ...common.filesystem import check_path_unused, write_atomically
from ...common.images import Shape
from ...patterns.recipe import parse_size
from ..training.collect import DEFAULT_OBJECT_SOURCE, load_known_objects

# Width and height. The printed area fits within the margins of both A4 and US Letter.
_PAGE_MM = np.array([210.0, 279.0])
_PRINTED_MM = np.array([190.0, 259.0])
_BORDER_MM = 9.0
_MARK_MM = 5.0
_PRINTER_GAMMA = 2.2


def print_cards(
    out: str | Path,
    images: ImageSources = DEFAULT_OBJECT_SOURCE,
    size: str | int | Shape = 32,
    *,
    objects: int | None = None,
    fit: str | None = None,
    width_mm: float = 40.0,
) -> int:
    """Write a PDF of the cards that `collect` asks for with the same arguments.

    Parameters
    ----------
    out : str or Path
        A new .pdf file.
    images, size, objects, fit
        Select and scale the objects, as for `collect`.
    width_mm : float
        The printed width of the illuminated field.

    Returns
    -------
    int
        The number of pages.
    """
    from matplotlib.backends.backend_pdf import PdfPages
    from matplotlib.figure import Figure

    out = Path(out)
    shape = parse_size(size)
    if out.suffix.lower() != ".pdf":
        raise UsageError(f"The cards are a PDF, so {out} must end in .pdf.")
    check_path_unused(out)
    field_mm = np.array([width_mm, width_mm * shape[0] / shape[1]])
    if not (width_mm >= 5 and (field_mm + 2 * _BORDER_MM <= _PRINTED_MM).all()):
        raise UsageError(f"`width_mm` is {width_mm:g}, but a card must be 5 mm or wider, and fit on a page.")
    known_objects = load_known_objects(images, shape, objects, fit)
    cards = np.concatenate([np.ones_like(known_objects[:1]), known_objects])
    column_count, row_count = (_PRINTED_MM // (field_mm + 2 * _BORDER_MM)).astype(int)
    pages = list(
        batched(zip(list_card_names(cards), cards, strict=True), column_count * row_count, strict=False)
    )
    with write_atomically(out) as file, PdfPages(file) as pdf:
        for page_cards in pages:
            figure = Figure(tuple(_PAGE_MM / 25.4))
            axes = figure.add_axes((0, 0, 1, 1))
            for index, (name, card) in enumerate(page_cards):
                corner_mm = (
                    (_PAGE_MM - _PRINTED_MM) / 2
                    + divmod(index, column_count)[::-1] * (field_mm + 2 * _BORDER_MM)
                    + _BORDER_MM
                )
                _draw_card(axes, name, card, corner_mm, field_mm)
            footer = f"Print at 100 %, on matt paper. Each field is {width_mm:g} mm wide."
            axes.text(_PAGE_MM[0] / 2, _PAGE_MM[1] - 6, footer, ha="center", fontsize=7)
            axes.set(xlim=(0, _PAGE_MM[0]), ylim=(_PAGE_MM[1], 0))
            axes.set_axis_off()
            pdf.savefig(figure)
    return len(pages)


def _draw_card(axes: Any, name: str, card: np.ndarray, corner_mm: np.ndarray, field_mm: np.ndarray) -> None:
    """Draw a card with marks at the field's edges and centre lines, to match the alignment crosshair."""
    left, top = corner_mm
    right, bottom = corner_mm + field_mm
    grey_levels = card ** (1 / _PRINTER_GAMMA)
    axes.imshow(grey_levels, "gray", vmin=0, vmax=1, extent=(left, right, bottom, top), interpolation="none")
    for draw_lines, (start, stop), (near, far) in (
        (axes.vlines, (left, right), (top, bottom)),
        (axes.hlines, (top, bottom), (left, right)),
    ):
        draw_lines(
            np.repeat([start, (start + stop) / 2, stop], 2),
            [near - _MARK_MM, far + 1] * 3,
            [near - 1, far + _MARK_MM] * 3,
            "black",
            linewidth=0.5,
        )
    x, y = (np.array([low - _BORDER_MM, high + _BORDER_MM]) for low, high in ((left, right), (top, bottom)))
    axes.plot(x[[0, 1, 1, 0, 0]], y[[0, 0, 1, 1, 0]], ":", color="grey", linewidth=0.4)
    axes.text(
        (left + right) / 2, top - _MARK_MM - 0.7, f"↑ {name.removeprefix('the ')}", ha="center", fontsize=7
    )
