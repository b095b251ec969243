"""Buckets from a two-dimensional table of Hadamard or Haar coefficients, which may be partly measured."""

import math
from itertools import product
from typing import Any

import numpy as np

from ...common.errors import SolopixError, UsageError
from ...common.images import Shape, format_shape
from ...patterns.haar import HaarRows
from ...patterns.hadamard import compute_sequencies
from ...patterns.recipe import SIDE_LIMITS, parse_size
from .axes import TABLE_AXES, check_channel_count, parse_axis_names, transpose_to_axes
from .options import ImportOptions
from .patterns import ImportedPatterns

_FAMILIES = ("hadamard", "haar")
# The best approximation size must give this many times less negative intensity than the second best.
_MIN_NEGATIVE_FRACTION_RATIO = 1.5
# Another convention is reported if its image has at most this fraction of the roughness.
_MAX_ROUGHNESS_RATIO = 0.85


def is_coefficient_table(
    array: np.ndarray, family: str | None, options: ImportOptions, settings: dict[str, Any]
) -> bool:
    """Return whether `array` is a table of coefficients. Raise `UsageError` if it may also be frames."""
    if names := parse_axis_names(options.layout):
        return "rows" in names or "columns" in names
    if family not in _FAMILIES or array.ndim != 2 or options.pairs or settings.keys() & {"count", "ratio"}:
        return False
    if "size" in settings:
        return array.shape == parse_size(settings["size"])
    side = len(array)
    if array.shape != (side, side) or side & (side - 1) or not SIDE_LIMITS[0] <= side <= SIDE_LIMITS[1]:
        return False
    if (root := math.isqrt(side)) ** 2 == side and root >= SIDE_LIMITS[0]:
        raise UsageError(
            f"Buckets of shape {side}x{side} may be one table of coefficients, or {side} frames. "
            f"Give `size={side}` for a table, or `size={root}` for frames."
        )
    return True


def convert_table_to_buckets(
    array: np.ndarray, family: str | None, options: ImportOptions, settings: dict[str, Any]
) -> tuple[np.ndarray, ImportedPatterns]:
    """Return (frames, patterns, channels) buckets, NaN where unmeasured, and the complete pattern set."""
    if family is None or family not in _FAMILIES:
        raise UsageError("A table of coefficients requires `patterns=hadamard` or `patterns=haar`.")
    orders = ("natural", "sequency") if family == "hadamard" else ("natural",)
    if (order := settings.get("order", "natural")) not in orders:
        raise UsageError(f"A table of {family} coefficients is in {' or '.join(orders)} order, not {order}.")
    if options.pairs or options.column_major or options.pattern_axis or settings.keys() & {"count", "ratio"}:
        raise UsageError(
            "A table of coefficients takes no `pairs`, `count`, `pattern_axis` or `column_major`. "
            "If it is transposed, give `layout=columns,rows`."
        )
    if np.iscomplexobj(array):
        raise SolopixError(f"The coefficients are complex, but those of {family} patterns are real.")
    input_tables = check_channel_count(
        transpose_to_axes(array, parse_axis_names(options.layout) or ["rows", "columns"], TABLE_AXES)
    )
    input_tables = np.moveaxis(input_tables, 3, 1)
    # Coarse patterns first, so that `count` and a replay start with them.
    defaults = {"size": input_tables.shape[2:], "order": "zigzag" if family == "hadamard" else "natural"}
    imported_patterns = ImportedPatterns.from_family(
        family, False, defaults | settings | {"order": defaults["order"]}
    )
    shape = imported_patterns.plan.shape
    if input_tables.shape[2] > shape[0] or input_tables.shape[3] > shape[1]:
        raise UsageError(
            f"The table is {format_shape(input_tables.shape[2:])}, larger than `size={format_shape(shape)}`."
        )
    tables = np.full((*input_tables.shape[:2], *shape), np.nan)
    tables[..., : input_tables.shape[2], : input_tables.shape[3]] = input_tables
    # Most programs start from a table of zeros, so zero means unmeasured unless the table uses NaN.
    is_unmeasured = (tables == 0).all(axis=1, keepdims=True) & ~np.isnan(input_tables).any()
    if family == "haar":
        tables = _convert_haar_tables(tables, is_unmeasured, imported_patterns, options)
    else:
        tables = np.where(is_unmeasured, np.nan, tables)
        if order == "sequency":
            tables = tables[..., compute_sequencies(shape[0])[:, None], compute_sequencies(shape[1])]
    buckets = tables.reshape(*tables.shape[:2], -1)[..., imported_patterns.transform.index]
    return buckets.swapaxes(1, 2), imported_patterns


def _convert_haar_tables(
    tables: np.ndarray, is_unmeasured: np.ndarray, imported_patterns: ImportedPatterns, options: ImportOptions
) -> np.ndarray:
    """Convert orthonormal coefficients in any common convention to buckets of the Haar pattern family."""
    shape = imported_patterns.plan.shape
    transform = imported_patterns.transform
    total = np.nansum(tables, axis=(0, 1))
    approximation_rows = options.haar_approximation or _infer_approximation_rows(total)
    if approximation_rows not in _list_approximation_rows(shape):
        valid_values = ", ".join(map(str, _list_approximation_rows(shape)))
        raise UsageError(
            f"`haar_approximation` is {approximation_rows}, but for this table must be one of {valid_values}."
        )
    convention = _resolve_convention(total, approximation_rows, options)
    # A zero in the approximation is a dark region, and so is a measured value.
    is_unmeasured[..., :approximation_rows, : approximation_rows * shape[1] // shape[0]] = False
    gains = np.empty(transform.count)
    gains[transform.index] = transform.gain
    return _convert_to_native_convention(
        np.where(is_unmeasured, np.nan, tables), approximation_rows, *convention
    ) * gains.reshape(shape)


def _list_approximation_rows(shape: Shape) -> list[int]:
    return [shape[0] >> level for level in range(min(shape).bit_length() - 1, 0, -1)]


def _convert_to_native_convention(
    tables: np.ndarray, rows: int, difference: str, top_right: str
) -> np.ndarray:
    """Return full-depth tables of second-minus-first differences, with column differences at top right."""
    tables = tables.copy()
    height, width = tables.shape[-2:]
    for level_height in (level for level in _list_approximation_rows((height, width)) if level >= rows):
        level_width = level_height * width // height
        right = tables[..., :level_height, level_width : 2 * level_width]
        below = tables[..., level_height : 2 * level_height, :level_width]
        if difference != "second-first":
            right *= -1
            below *= -1
        if top_right != "columns":
            right[...], below[...] = below.copy(), right.copy()
    corner = tables[..., :rows, : rows * width // height]
    corner[...] = _create_haar_basis(corner.shape[-2:]).forward(corner).reshape(corner.shape)
    return tables


def _create_haar_basis(shape: tuple[int, ...]) -> HaarRows:
    return HaarRows((shape[0], shape[1]), np.arange(math.prod(shape)))


def _reconstruct_by_convention(table: np.ndarray, rows: int) -> dict[tuple[str, str], np.ndarray]:
    """Return the image for each (difference, top_right) convention, starting with the native one."""
    return {
        convention: _create_haar_basis(table.shape).adjoint(
            _convert_to_native_convention(table, rows, *convention).ravel()
        )
        for convention in product(("second-first", "first-second"), ("columns", "rows"))
    }


def _compute_negative_fraction(image: np.ndarray) -> float:
    """Measure the intensity of the minority sign, since a photomultiplier's whole image may be negative."""
    magnitude = np.abs(image).sum()
    return float(magnitude - abs(image.sum())) / (magnitude or 1)


def _infer_approximation_rows(table: np.ndarray) -> int:
    """Select the size that gives the least negative intensity; a wrong one confuses sums and differences."""
    candidates = sorted(
        (min(map(_compute_negative_fraction, _reconstruct_by_convention(table, rows).values())) + 1e-9, rows)
        for rows in _list_approximation_rows((table.shape[0], table.shape[1]))
    )
    if candidates[1][0] < _MIN_NEGATIVE_FRACTION_RATIO * candidates[0][0]:
        raise UsageError(
            "The size of the approximation at the top left of the Haar table cannot be inferred. "
            "Set `haar_approximation` to its row count: 1 for a transform through all levels."
        )
    return candidates[0][1]


def _resolve_convention(table: np.ndarray, rows: int, options: ImportOptions) -> tuple[str, str]:
    assumed = (options.haar_difference or "second-first", options.haar_top_right or "columns")
    if options.haar_difference or options.haar_top_right:
        return assumed
    images = _reconstruct_by_convention(table, rows)
    roughness = {
        convention: sum(np.square(np.diff(image, axis=axis)).sum() for axis in (0, 1))
        for convention, image in images.items()
    }
    best = min(roughness, key=lambda convention: roughness[convention])
    is_more_negative = (
        _compute_negative_fraction(images[best]) > _compute_negative_fraction(images[assumed]) + 1e-9
    )
    if roughness[best] < _MAX_ROUGHNESS_RATIO * roughness[assumed] and not is_more_negative:
        raise UsageError(
            "The Haar table seems to follow another convention, as its image is much smoother with "
            f"`haar_difference={best[0]}` `haar_top_right={best[1]}`. Set both to the table's convention."
        )
    return assumed
