"""Identification of the axes of an imported bucket array."""

import re
from collections.abc import Sequence

import numpy as np

from ...common.errors import SolopixError, UsageError
from ...common.images import format_shape
from ...common.validation import check_name

_BUCKET_AXES = ("frames", "patterns", "pairs", "channels")
TABLE_AXES = ("frames", "rows", "columns", "channels")
_REQUIRED_AXES = {"patterns", "rows", "columns"}
# By number of dimensions.
_DEFAULT_AXES = {1: ["patterns"], 2: ["frames", "patterns"], 3: ["frames", "patterns", "channels"]}
_MAX_COLOUR_CHANNELS = 4


def parse_axis_names(layout: str | None) -> list[str]:
    """Return the axis names in the comma-separated `layout`. Raise `UsageError` for an unknown name."""
    if not layout:
        return []
    valid_names = dict.fromkeys(_BUCKET_AXES + TABLE_AXES)
    return [check_name(name.strip().lower(), valid_names, "axis") for name in layout.split(",")]


def transpose_to_axes(array: np.ndarray, names: Sequence[str], target_names: Sequence[str]) -> np.ndarray:
    """Transpose `array` from the axes `names` to `target_names`.

    The axes "frames", "pairs" and "channels" are added with length 1 if `names` omits them.

    Raises
    ------
    UsageError
        If `names` does not name each axis once, or omits another target axis.
    """
    # MATLAB stores a vector with two axes.
    if array.ndim > len(names):
        array = np.squeeze(array)
    missing_names = [name for name in target_names if name not in names]
    names_each_axis = len(names) == array.ndim == len(target_names) - len(missing_names)
    if not names_each_axis or _REQUIRED_AXES.intersection(missing_names):
        raise UsageError(
            f"`layout` is '{','.join(names)}', but must name each axis of shape {format_shape(array.shape)} "
            "once, and include either patterns or both rows and columns."
        )
    order = [[*names, *missing_names].index(name) for name in target_names]
    return array.reshape(*array.shape, *[1] * len(missing_names)).transpose(order)


def get_frame_length_candidates(array: np.ndarray, layout: str | None, pairs: bool) -> tuple[int, ...]:
    """Return the possible numbers of readings per frame and detector, with the default layout's first."""
    if layout:
        shape = transpose_to_axes(array, parse_axis_names(layout), _BUCKET_AXES).shape
        return (shape[1] * shape[2],)
    sizes = (*array.shape[1:2], *array.shape)
    if pairs and 2 in sizes:
        return sizes + tuple(2 * size for size in sizes)
    return sizes


def arrange_buckets(
    array: np.ndarray, lengths: tuple[int, ...], layout: str | None = None, pairs: bool = False
) -> np.ndarray:
    """Rearrange a bucket array to shape (frames, readings, channels).

    Parameters
    ----------
    array
        Buckets with their axes in any order.
    lengths
        The valid numbers of readings per frame; empty if unknown.
    layout
        The axes of `array` in order, such as "patterns,channels". By default they are inferred.
    pairs
        Whether an axis of length 2 may hold the readings of a pattern and its inverse, to be interleaved.

    Raises
    ------
    SolopixError
        If the axes are ambiguous, no axis matches `lengths`, or there are more than two channels.
    """
    if not layout and array.ndim != 3:
        array = array.reshape([size for size in array.shape if size > 1] or [1])
    elif not layout:
        _check_is_not_multichannel(array.shape, lengths)
        if not lengths and min(array.shape[1:]) > 2:
            # A stack of fields or camera images, whose pixels are the buckets.
            array = array.reshape(len(array), -1, 1)
    array = transpose_to_axes(
        array, parse_axis_names(layout) or _infer_axes(array.shape, lengths, pairs), _BUCKET_AXES
    )
    if array.shape[2] != 2 and "pairs" in parse_axis_names(layout):
        raise SolopixError(f"The pairs axis has length {array.shape[2]}, but must have length 2.")
    array = array.reshape(len(array), -1, array.shape[3])
    if lengths and array.shape[1] not in lengths:
        raise _create_mismatch_error(f"{array.shape[1]} values per frame", lengths)
    return check_channel_count(array)


def check_channel_count(array: np.ndarray) -> np.ndarray:
    """Return `array`, or raise `SolopixError` if its last axis has more than two channels."""
    if array.shape[-1] > 2:
        raise SolopixError(
            f"There are {array.shape[-1]} channels, but a run has one or two detectors. "
            "Name the axes with `layout`, or select the detectors with `columns`."
        )
    return array


def find_detector_order(names: Sequence[str]) -> list[int] | None:
    """Return the indices of the parallel and the perpendicular column, or None unless `names` are those."""
    matches = [re.search(r"(?<![a-z])(par|perp)(allel|endicular)?(?![a-z])", name.lower()) for name in names]
    prefixes = [match[1] if match else "" for match in matches]
    return [prefixes.index("par"), prefixes.index("perp")] if sorted(prefixes) == ["par", "perp"] else None


def _check_is_not_multichannel(shape: tuple[int, ...], lengths: tuple[int, ...]) -> None:
    """Reject (frames, patterns, channels) with over two channels, which would be misread as frames."""
    _, reading_count, channel_count = shape
    if lengths:
        has_default_layout = reading_count in lengths
    else:
        has_default_layout = channel_count <= _MAX_COLOUR_CHANNELS < reading_count
    if has_default_layout and channel_count > 2:
        raise UsageError(
            f"Buckets of shape {format_shape(shape)} have {channel_count} channels, but a run has one or two "
            "detectors. Import each channel separately or, if the last axis is not channels, name the axes, "
            "as in `layout=channels,patterns,frames`."
        )


def _infer_axes(shape: tuple[int, ...], lengths: tuple[int, ...], pairs: bool) -> list[str]:
    matching_axes = [axis for axis, size in enumerate(shape) if size in lengths]
    if pairs and 2 in shape and not matching_axes and any(2 * size in lengths for size in shape):
        if shape.count(2) > 1:
            raise _create_ambiguity_error(shape, "patterns,pairs,channels")
        pair_axis = shape.index(2)
        other_shape = shape[:pair_axis] + shape[pair_axis + 1 :]
        names = _infer_axes(other_shape, tuple(length // 2 for length in lengths), False)
        return [*names[:pair_axis], "pairs", *names[pair_axis:]]
    if len(shape) not in _DEFAULT_AXES:
        raise _create_ambiguity_error(shape, "frames,patterns,pairs,channels")
    default_names = _DEFAULT_AXES[len(shape)]
    default_axis = default_names.index("patterns")
    if not lengths:
        matching_axes = [axis for axis, size in enumerate(shape) if size > 2] or [default_axis]
    if not matching_axes:
        actual = f"{shape[0]} values" if len(shape) == 1 else f"shape {format_shape(shape)}"
        raise _create_mismatch_error(actual, lengths)
    if default_axis in matching_axes and (len(shape) < 3 or shape[2] <= 2):
        return default_names
    pattern_axis = matching_axes[0]
    other_sizes = [size for axis, size in enumerate(shape) if axis != pattern_axis]
    is_unique = len(matching_axes) == 1 and bool(lengths)
    if is_unique and 1 in other_sizes and 2 not in other_sizes:
        names = ["frames", "channels"] if other_sizes[-1] == 1 else ["channels", "frames"]
    elif is_unique and sum(size > 2 for size in other_sizes) == 1:
        names = ["frames" if size > 2 else "channels" for size in other_sizes]
    elif len(shape) == 2:
        raise _create_ambiguity_error(shape, "patterns,channels or patterns,pairs or patterns,frames")
    else:
        raise _create_ambiguity_error(shape, "patterns,channels,frames")
    return [*names[:pattern_axis], "patterns", *names[pattern_axis:]]


def _create_ambiguity_error(shape: tuple[int, ...], example: str) -> UsageError:
    return UsageError(
        f"The axes of buckets of shape {format_shape(shape)} are ambiguous. "
        f"Name them with `layout`, such as {example}."
    )


def _create_mismatch_error(actual: str, lengths: tuple[int, ...]) -> SolopixError:
    return SolopixError(
        f"The bucket count does not match the patterns: the buckets have {actual}, but the patterns require "
        f"{' or '.join(map(str, lengths))}. Check `size`, `pairs` for inverse pairs, `count` for a partial "
        "set, and `layout=rows,columns` for a table of coefficients."
    )
