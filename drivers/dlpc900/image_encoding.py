"""Encoding of binary patterns as DLPC900 images: 24 bit planes per pixel, in enhanced RLE."""

import struct

import numpy as np

from ...common.images import Shape
from ..field import Placement

_END_OF_IMAGE = b"\x00\x01\x00"
_ENHANCED_RLE = 2


def encode_controller_images(
    cells: np.ndarray, placement: Placement, mirror_shape: Shape, controller_count: int
) -> list[bytes]:
    """Encode up to 24 (count, height, width) patterns as one image per controller, left half first."""
    pixels = np.pad(pack_bit_planes(cells), 1)
    row_edges = _compute_cell_edges(
        placement.top, placement.cell_shape[0], placement.shape[0], mirror_shape[0]
    )
    column_edges = _compute_cell_edges(
        placement.left, placement.cell_shape[1], placement.shape[1], mirror_shape[1]
    )
    width = mirror_shape[1] // controller_count
    controller_widths = (
        np.diff(column_edges.clip(left, left + width)) for left in range(0, mirror_shape[1], width)
    )
    encoded = (encode_rle(pixels, np.diff(row_edges), widths) for widths in controller_widths)
    return [build_header(width, mirror_shape[0], len(data)) + data for data in encoded]


def pack_bit_planes(cells: np.ndarray) -> np.ndarray:
    """Pack (count, height, width) `cells` into (height, width) uint32, with pattern p in bit p."""
    pixels = np.zeros(cells.shape[1:], np.uint32)
    for plane, pattern in enumerate(cells):
        pixels |= (pattern != 0).astype(np.uint32) << plane
    return pixels


def build_header(width: int, height: int, encoded_bytes: int) -> bytes:
    """Return the 48-byte image header. `encoded_bytes` excludes the header."""
    flags = bytes([1, _ENHANCED_RLE, 1, 0, 0, 1])
    return struct.pack("<4sHHI8s4x24s", b"Spld", width, height, encoded_bytes, b"\xff" * 8, flags)


def encode_rle(pixels: np.ndarray, heights: np.ndarray, widths: np.ndarray) -> bytes:
    """Encode an image in enhanced RLE without expanding it to mirror resolution.

    A row equal to the previous one becomes a copy token. Other rows become repeat tokens, with consecutive
    single pixels merged into literals.

    Parameters
    ----------
    pixels : numpy.ndarray
        (rows, columns) 24-bit values.
    heights, widths : numpy.ndarray
        (rows,) and (columns,). `pixels[r, c]` covers `heights[r]` by `widths[c]` mirrors.
    """
    pixels = pixels[heights > 0][:, widths > 0]
    heights = heights[heights > 0]
    widths = widths[widths > 0]
    edges = np.r_[0, np.cumsum(widths)]
    is_new_row = np.r_[True, (pixels[1:] != pixels[:-1]).any(axis=1)]

    # A token for each run of a new row, and one at the end of every row for the copies that follow it.
    starts = np.ones((len(heights), len(widths) + 1), bool)
    starts[:, 1:-1] = pixels[:, 1:] != pixels[:, :-1]
    starts[~is_new_row, :-1] = False
    row, column = np.nonzero(starts)
    is_copy = column == len(widths)
    lengths = np.where(is_copy, edges[-1], np.diff(edges[column], append=0))
    values = pixels[row, np.minimum(column, len(widths) - 1)]

    # A literal needs two pixels or more, since 00 01 means a copy.
    is_single = (lengths == 1) & ~is_copy
    continues_literal = is_single & np.r_[False, is_single[:-1]]
    starts_literal = is_single & ~continues_literal & np.r_[is_single[1:], False]
    lengths[starts_literal] = (
        np.flatnonzero(continues_literal & ~np.r_[continues_literal[1:], False])
        - np.flatnonzero(starts_literal)
        + 1
    )

    # Each token is a subset of these seven bytes, given as (value, is present).
    is_long = lengths >= 128
    has_pixel = ~is_copy
    fields = (
        (0, is_copy | starts_literal),
        (1, is_copy),
        (lengths & 0x7F | is_long << 7, ~continues_literal),
        (lengths >> 7, is_long),
        (values >> 16, has_pixel),
        (values >> 8 & 0xFF, has_pixel),
        (values & 0xFF, has_pixel),
    )
    tokens = np.empty((len(row), 7), np.uint8)
    byte_mask = np.empty((len(row), 7), bool)
    for byte_index, (value, is_present) in enumerate(fields):
        tokens[:, byte_index] = value
        byte_mask[:, byte_index] = is_present
    repeats = np.where(is_copy, (heights - is_new_row)[row], 1)
    return tokens.repeat(repeats, axis=0)[byte_mask.repeat(repeats, axis=0)].tobytes() + _END_OF_IMAGE


def _compute_cell_edges(start: int, cell_size: int, cell_count: int, mirror_count: int) -> np.ndarray:
    """Return the cell boundaries along one axis, including a dark margin at each end."""
    return np.r_[0, start + cell_size * np.arange(cell_count + 1), mirror_count]
