"""Low-resolution scans of the whole field, for the flat field and the object's position."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from ..common.images import Area
from ..drivers.base import DisplayInfo
from ..drivers.field import FieldSettings, compute_covered_area
from ..patterns.build import build_patterns
from ..patterns.recipe import Recipe

ScanFunction = Callable[[np.ndarray], np.ndarray]
"""Measures (patterns, h, w) of ±1, and returns their (patterns, detectors) buckets."""

_FLAT_CELLS = 8
_OBJECT_CELLS = 16
# Relative to the median: darker cells are off the card, and a rougher map is speckle or a printed card.
_OFF_CARD_THRESHOLD = 0.4
_MAX_ROUGHNESS = 0.04
# As a fraction of the maximum contrast.
_OBJECT_THRESHOLD = 0.25


class UnusableScanError(Exception):
    """A scan cannot be used. The message is the reason, phrased as a subordinate clause."""


@dataclass(frozen=True, eq=False)
class FieldMap:
    """A low-resolution image of the field, and the `area` of the display that it covers."""

    light: np.ndarray
    """(detectors, cells, cells), in the orientation of the display's pixels."""
    area: Area

    @classmethod
    def scan_field(
        cls, scan: ScanFunction, display: DisplayInfo, field: FieldSettings, cell_count: int
    ) -> FieldMap:
        """Scan a `cell_count` × `cell_count` grid. Cells are rectangular, to cover a non-square field."""
        operator = build_patterns(Recipe(size=cell_count)).operator
        height, width = display.pixels
        cell_shapes = (cell for cell in product(range(1, 9), repeat=2) if cell[0] * cell_count <= height)
        shapes = [
            (cell_height * cell_count, cell_width * cell_count)
            for cell_height, cell_width in cell_shapes
            if cell_width * cell_count <= width
        ]
        shape = max(shapes, key=lambda shape: np.prod(compute_covered_area(shape, display)[2:]))
        signs = np.rint(operator.adjoint(np.eye(cell_count**2))).astype(np.int8)
        buckets = scan(signs.repeat(shape[0] // cell_count, 1).repeat(shape[1] // cell_count, 2))
        return cls(field.apply_flips(operator.adjoint(buckets.T)), compute_covered_area(shape, display))


def measure_flat_field(
    scan: ScanFunction, display: DisplayInfo, field: FieldSettings
) -> tuple[np.ndarray, Area]:
    """Return a white card's smoothed (8, 8) image, normalized by its median, and the display area covered.

    Raises
    ------
    UnusableScanError
        If the card does not cover the centre of the field, or its image is not smooth.
    """
    from scipy.ndimage import distance_transform_edt
    from scipy.signal import savgol_filter

    field_map = FieldMap.scan_field(scan, display, field, _FLAT_CELLS)
    flat = field_map.light.sum(0)
    is_off_card = flat < _OFF_CARD_THRESHOLD * np.median(flat)
    if is_off_card[1:-1, 2:-2].any() or np.median(flat) <= 0:
        raise UnusableScanError("the card does not cover the middle of the field")
    nearest_indices = distance_transform_edt(is_off_card, return_distances=False, return_indices=True)
    flat = flat[tuple(np.asarray(nearest_indices))] / np.median(flat[~is_off_card])
    if np.median(np.abs(np.diff(flat, 2, axis=0))) > _MAX_ROUGHNESS:
        raise UnusableScanError("its image is not smooth, as behind a diffuser or in too little light")
    # Every image is divided by the flat field, so its noise must be suppressed.
    for axis in (0, 1):
        flat = np.asarray(savgol_filter(flat, 7, 2, axis=axis)).clip(_OFF_CARD_THRESHOLD / 2)
    return flat, field_map.area


def locate_object(
    scan: ScanFunction, display: DisplayInfo, field: FieldSettings
) -> tuple[np.ndarray, Area | None]:
    """Return each cell's (16, 16) contrast with the background, and the object's bounding box or None."""
    field_map = FieldMap.scan_field(scan, display, field, _OBJECT_CELLS)
    border = np.ones(field_map.light.shape[1:], bool)
    border[1:-1, 1:-1] = False
    # A quadratic background fitted to the border keeps vignetting from being detected as the object.
    y, x = np.mgrid[-1 : 1 : _OBJECT_CELLS * 1j, -1 : 1 : _OBJECT_CELLS * 1j]
    total = field_map.light.sum(0)
    background_level = np.median(field_map.light[:, border], axis=1)
    is_background_lit = background_level.sum() > _OFF_CARD_THRESHOLD * np.median(total)
    basis = np.stack([np.ones_like(y), y, x, y * y + x * x], axis=-1)
    difference = field_map.light - background_level[:, None, None]
    if is_background_lit:
        background_mask = border & (
            np.abs(difference).sum(0) <= 3 * np.median(np.abs(difference).sum(0)[border])
        )
        coefficients = np.linalg.lstsq(basis[background_mask], field_map.light[:, background_mask].T)[0]
        difference = field_map.light - np.moveaxis(basis @ coefficients, -1, 0)
    contrast = np.abs(difference).sum(0)
    threshold = max(
        _OBJECT_THRESHOLD * contrast.max(), 6 * np.median(contrast[border]), 0.1 * background_level.sum()
    )
    rows, columns = np.nonzero(contrast > threshold)
    if not len(rows):
        return contrast, None
    start = np.maximum([rows.min() - 1, columns.min() - 1], 0)
    stop = np.minimum([rows.max() + 2, columns.max() + 2], _OBJECT_CELLS)
    cell = np.array(field_map.area[2:]) / _OBJECT_CELLS
    top, left = np.array(field_map.area[:2]) + start * cell
    height, width = (stop - start) * cell
    return contrast, (round(top), round(left), round(height), round(width))
