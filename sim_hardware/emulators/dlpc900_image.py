"""Decoder of DLPC900 images. It shares no code with the driver's encoder, so that it can verify it."""

import io
import struct

import numpy as np

from ...common.images import Shape

_HEADER_BYTES = 48
_ENHANCED_RLE = 2


class InvalidImageError(ValueError):
    """An image's header or run-length data is malformed."""


def decode_image(image: bytes, shape: Shape) -> np.ndarray:
    """Decode an image, whose header must match `shape`, to (rows, columns, 3) uint8."""
    if len(image) < _HEADER_BYTES:
        raise InvalidImageError("there is no header")
    signature, width, height, size = struct.unpack_from("<4sHHI", image)
    if (signature, (height, width), image[25]) != (b"Spld", shape, _ENHANCED_RLE):
        raise InvalidImageError("the header's signature, size or compression is wrong")
    # Working implementations disagree on whether this count includes the header.
    if size not in (len(image), len(image) - _HEADER_BYTES):
        raise InvalidImageError("the header's byte count is wrong")
    return decode_rle(image[_HEADER_BYTES:], shape)


def decode_rle(encoded: bytes, shape: Shape) -> np.ndarray:
    """Decode enhanced RLE to (rows, columns, 3) uint8, with planes 16 to 23 in the first byte."""
    stream = io.BytesIO(encoded)
    row_bytes = 3 * shape[1]

    def read_bytes(size: int) -> bytes:
        if len(data := stream.read(size)) < size:
            raise InvalidImageError("the data ends too soon")
        return data

    def read_count(first_byte: int) -> int:
        return first_byte if first_byte < 128 else first_byte - 128 + 128 * read_bytes(1)[0]

    rows: list[bytearray] = []
    row = bytearray()
    while True:
        if first_byte := read_bytes(1)[0]:
            row += read_count(first_byte) * read_bytes(3)
        elif (second_byte := read_bytes(1)[0]) > 1:
            row += read_bytes(3 * read_count(second_byte))
        elif second_byte == 0:
            if row:
                raise InvalidImageError("a row ends before it is full")
        elif copied_bytes := 3 * read_count(read_bytes(1)[0]):
            if not rows or len(row) + copied_bytes > row_bytes:
                raise InvalidImageError("a copy reaches outside the row above")
            row += rows[-1][len(row) : len(row) + copied_bytes]
        else:
            break
        if len(row) > row_bytes:
            raise InvalidImageError("a run crosses the end of a row")
        if len(row) == row_bytes:
            rows.append(row)
            row = bytearray()
    if row or len(rows) != shape[0] or any(stream.read()):
        raise InvalidImageError("the data does not fill the image exactly")
    return np.frombuffer(b"".join(rows), np.uint8).reshape(*shape, 3)
