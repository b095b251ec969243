"""Geometry of the field, the rectangle of a display in which patterns are drawn."""

from dataclasses import dataclass

import numpy as np

from ..common.errors import UsageError
from ..common.images import Area, Shape, format_shape
from ..common.settings import Settings, setting
from .base import DisplayInfo

_OFFSET_LIMITS_PX = (0, 16384)
FIELD_SETTING_NAMES = ("field_top_px", "field_left_px", "field_height_px", "field_width_px")


@dataclass(frozen=True)
class Placement:
    """Position of an exposure on a display, in display pixels.

    Each pixel of an exposure of `shape` covers a cell of `cell_shape` display pixels, without resampling.
    """

    top: int
    left: int
    cell_shape: Shape
    shape: Shape

    @property
    def height(self) -> int:
        """Height of the exposure in display pixels."""
        return self.cell_shape[0] * self.shape[0]

    @property
    def width(self) -> int:
        """Width of the exposure in display pixels."""
        return self.cell_shape[1] * self.shape[1]


class FieldSettings(Settings):
    """Position, size and orientation of the field."""

    field_top_px: int | None = setting(
        None, "Top of the field; centred if not set.", limits=_OFFSET_LIMITS_PX
    )
    field_left_px: int | None = setting(
        None, "Left edge of the field; centred if not set.", limits=_OFFSET_LIMITS_PX
    )
    field_height_px: int | None = setting(
        None, "Height of the field; the maximum if not set.", limits=(8, 16384)
    )
    field_width_px: int | None = setting(
        None, "Width of the field; the maximum if not set.", limits=(8, 16384)
    )
    flip_vertical: bool = setting(False, "Flip patterns vertically to compensate for the optics.")
    flip_horizontal: bool = setting(False, "Flip patterns horizontally to compensate for the optics.")

    def get_field_area(self, display_shape: Shape) -> tuple[int, int, int, int]:
        """Return the field's (top, left, height, width) in pixels. Raise `UsageError` if it does not fit."""
        top, height = _resolve_interval(self.field_top_px, self.field_height_px, display_shape[0], "height")
        left, width = _resolve_interval(self.field_left_px, self.field_width_px, display_shape[1], "width")
        return top, left, height, width

    def compute_placement(self, shape: Shape, display_shape: Shape, rows_per_column: int = 1) -> Placement:
        """Centre an exposure in the field, with the largest square cells that fit.

        Parameters
        ----------
        shape, display_shape : Shape
            (height, width) of the exposure and of the display.
        rows_per_column : int
            Rows that span the same distance as one column: 2 on a diamond mirror array.

        Raises
        ------
        UsageError
            If the exposure is larger than the field.
        """
        top, left, height, width = self.get_field_area(display_shape)
        cell_width = min(height // (shape[0] * rows_per_column), width // shape[1])
        if cell_width < 1:
            raise UsageError(
                f"Patterns of {format_shape(shape)} do not fit a field of {height}x{width} pixels."
            )
        cell_shape = (cell_width * rows_per_column, cell_width)
        top += (height - cell_shape[0] * shape[0]) // 2
        return Placement(top, left + (width - cell_shape[1] * shape[1]) // 2, cell_shape, shape)

    def apply_flips(self, exposures: np.ndarray) -> np.ndarray:
        """Return a view of (..., height, width) `exposures` with the configured flips applied."""
        return exposures[..., :: -1 if self.flip_vertical else 1, :: -1 if self.flip_horizontal else 1]


def compute_covered_area(shape: Shape, display: DisplayInfo) -> Area:
    """Return the (top, left, height, width), in display pixels, that exposures of `shape` cover."""
    top, left, height, _ = display.area or (0, 0, *display.pixels)
    placement = FieldSettings().compute_placement(shape, display.pixels)
    row_scale = height / display.pixels[0]
    return (
        top + placement.top * row_scale,
        left + placement.left,
        placement.height * row_scale,
        placement.width,
    )


def compute_enclosing_field(area: Area, shape: Shape, display: DisplayInfo) -> Area:
    """Return the smallest subfield in which patterns of `shape` cover `area` with whole cells."""
    top, left, height, width = display.area or (0, 0, *display.pixels)
    row_scale = height / display.pixels[0]
    cell_size = int(np.ceil(max(area[2] / row_scale / shape[0], area[3] / shape[1]) - 1e-9))
    cell_size = min(cell_size, display.pixels[0] // shape[0], display.pixels[1] // shape[1])
    rows = round(cell_size * shape[0] * row_scale)
    columns = cell_size * shape[1]
    return (
        int(np.clip(area[0] + (area[2] - rows) / 2, top, top + height - rows)),
        int(np.clip(area[1] + (area[3] - columns) / 2, left, left + width - columns)),
        rows,
        columns,
    )


def _resolve_interval(
    start: int | None, length: int | None, available: int, dimension: str
) -> tuple[int, int]:
    length = available - (start or 0) if length is None else length
    start = (available - length) // 2 if start is None else start
    if start < 0 or length <= 0 or start + length > available:
        raise UsageError(f"The field does not fit within the display's {dimension} of {available} pixels.")
    return start, length
