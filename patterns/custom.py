"""User-supplied patterns."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..common.errors import SolopixError, UsageError
from ..common.images import Shape, format_shape
from ..common.io.arrays import ArraySource, read_array
from .image_files import is_binary, is_image_source, read_pattern_images
from .operators import DenseOperator
from .pattern_set import ExposureGrouping, PatternSet, group_with_inverses, quantize_to_bytes


def build_custom_patterns(stack: np.ndarray, pairs: bool) -> PatternSet:
    """Build a pattern set from an array.

    Parameters
    ----------
    stack
        Shape (patterns, height, width), in [0, 1] or, if signed, in [-1, 1].
    pairs
        Whether each pattern is followed by its inverse.
    """
    low, high = _get_display_range(stack)
    if low:
        scale, offset = (1.0, 0.0) if pairs else (0.5, 0.5 * high)
    else:
        scale, offset = (2.0, -high) if pairs else (1.0, 0.0)
    return PatternSet(
        DenseOperator(stack, scale, offset),
        ExposureGrouping.from_pattern_count(len(stack), pairs),
        lambda groups: group_with_inverses(quantize_to_bytes((stack[groups] - low) / (high - low)), pairs),
        binary=bool(((stack == low) | (stack == high)).all()),
    )


def read_display_patterns(source: ArraySource, shape: Shape | None) -> np.ndarray:
    """Read patterns for display, scaled to a peak magnitude of 1.

    Parameters
    ----------
    source
        An array, FILE[:KEY], or a directory of images.
    shape
        The field's (height, width). It is used only if it matches the patterns.

    Returns
    -------
    numpy.ndarray
        Shape (patterns, height, width).
    """
    if is_image_source(source):
        array = read_pattern_images(Path(str(source)), shape, shrink=False)
        axis = "first"
    else:
        array = read_array(source, "patterns")
        axis = None
    stack = _convert_to_stack(
        array, shape if _matches_field(array.shape[1:], shape) else None, (), axis, False
    )
    # Values such as ±0.15 come from a normalization, and would waste most of the display's contrast.
    peak = max(float(stack.max()), -float(stack.min()))
    return stack if peak == 1 else _normalize_levels(stack / peak)


def read_imported_patterns(
    source: ArraySource,
    shape: Shape | None,
    *,
    counts: Sequence[int],
    axis: str | None,
    column_major: bool,
    decimal: str | None,
) -> np.ndarray:
    """Read the patterns of an imported measurement. Only integer ranges such as 0/255 are rescaled.

    Parameters
    ----------
    source
        An array, FILE[:KEY], or a directory of images.
    shape
        The field's (height, width), or None to infer it.
    counts
        The possible numbers of patterns, with the two most likely first.
    axis
        The axis that indexes the patterns, "first" or "last", or None to infer it.
    column_major
        Whether the pixels of a flattened pattern are in column-major order.
    decimal
        The decimal mark of a text file, "point" or "comma", or None to detect it.

    Returns
    -------
    numpy.ndarray
        Shape (patterns, height, width).
    """
    if is_image_source(source):
        images = read_pattern_images(Path(str(source)), shape, shrink=True)
        return _convert_to_stack(images, shape, (), "first", column_major)
    return _convert_to_stack(read_array(source, "patterns", decimal), shape, counts, axis, column_major)


def _get_display_range(stack: np.ndarray) -> tuple[float, float]:
    """Return the values that are displayed as black and as white."""
    high = max(1.0, float(stack.max()), -float(stack.min()))
    return (-high if stack.min() < 0 else 0.0), high


def _matches_field(pattern_shape: tuple[int, ...], field_shape: Shape | None) -> bool:
    return field_shape is not None and pattern_shape in (field_shape, (math.prod(field_shape),))


def _convert_to_stack(
    array: np.ndarray, shape: Shape | None, counts: Sequence[int], axis: str | None, column_major: bool
) -> np.ndarray:
    if array.ndim > 3:
        array = np.squeeze(array)
    if array.dtype.kind == "c" or array.ndim not in (2, 3):
        raise SolopixError(
            "Patterns must be real, of shape (patterns, pixels) or (patterns, height, width), "
            f"but these are {array.dtype} of shape {format_shape(array.shape)}."
        )
    array = _normalize_levels(array)
    if (axis or _infer_pattern_axis(array.shape, shape, counts)) == "last":
        array = np.moveaxis(array, -1, 0)
    if array.ndim == 2:
        height, width = shape or (math.isqrt(array.shape[1]),) * 2
        if height * width != array.shape[1]:
            raise UsageError(
                f"Each pattern has {array.shape[1]} pixels, which is not {height}x{width}. "
                "Give the field as `size=HEIGHTxWIDTH`."
            )
        if column_major:
            array = array.reshape(-1, width, height).swapaxes(1, 2)
        else:
            array = array.reshape(-1, height, width)
    elif column_major:
        raise UsageError("`column_major` applies to flattened patterns, but these have rows and columns.")
    elif shape not in (None, array.shape[1:]):
        raise UsageError(
            f"The patterns are {format_shape(array.shape[1:])}, not {format_shape(shape or ())}."
        )
    return np.ascontiguousarray(array)


def _infer_pattern_axis(sizes: tuple[int, ...], shape: Shape | None, counts: Sequence[int]) -> str:
    """Return "first" or "last". MATLAB code usually indexes patterns by the last axis."""

    def score_layout(count: int, pattern_shape: tuple[int, ...]) -> tuple[bool, bool, bool]:
        if len(pattern_shape) == 2:
            is_square = pattern_shape[0] == pattern_shape[1]
        else:
            is_square = math.isqrt(pattern_shape[0]) ** 2 == pattern_shape[0]
        return _matches_field(pattern_shape, shape), count in counts and count > 2, is_square

    first_score = score_layout(sizes[0], sizes[1:])
    last_score = score_layout(sizes[-1], sizes[:-1])
    both_counts_match = first_score == last_score and first_score[1]
    if both_counts_match and sizes[0] != sizes[-1] and sizes[0] not in counts[:2]:
        raise UsageError(
            f"An array of shape {format_shape(sizes)} may contain {sizes[0]} or {sizes[-1]} patterns. "
            "Give `pattern_axis=first` or `pattern_axis=last`."
        )
    return "last" if last_score > first_score else "first"


def _normalize_levels(stack: np.ndarray) -> np.ndarray:
    """Scale 8-bit and 16-bit levels to [0, 1]. Values of only -1, 0 and 1 become int8, to save memory."""
    low = float(stack.min())
    high = float(stack.max())
    if low == high:
        raise SolopixError(f"Every pixel of every pattern is {low:g}, so the patterns cannot form an image.")
    full_scale = high if low >= 0 and high in (255, 65535) else 1
    if stack.dtype in (np.uint8, np.uint16) and high > np.iinfo(stack.dtype).max // 2:
        full_scale = np.iinfo(stack.dtype).max
    if is_binary(stack, full_scale):
        return np.subtract(stack > 0, stack < 0, dtype=np.int8)
    return np.divide(stack, full_scale, dtype=float)
