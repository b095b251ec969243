"""A lazy reader for MAT files of versions 5 to 7.

SciPy's reader loads a whole variable whatever size it declares, and can crash the process on a damaged one.
"""

import io
import math
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from typing import IO

import numpy as np

from .lazy_array import Arrays, Index, StoredArray, read_mapped, spool_to_temporary_file

_HEADER_BYTES = 128
# Covers a variable's class, shape and name.
_PREFIX_BYTES = 1024
_CHUNK_BYTES = 2**16
_DTYPE_BY_DATA_TYPE = {
    1: "i1",
    2: "u1",
    3: "i2",
    4: "u2",
    5: "i4",
    6: "u4",
    7: "f4",
    9: "f8",
    12: "i8",
    13: "u8",
    16: "u1",
}
_MATRIX = 14
_COMPRESSED = 15
_STRUCT = 2
_SPARSE = 5
_DTYPE_BY_CLASS = dict(enumerate(["f8", "f8", "f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], _SPARSE))
_LOGICAL = 0x200
_COMPLEX = 0x800


@dataclass(frozen=True)
class _Element:
    """A tagged data element. Its `size` bytes of data begin at `start`, and the next element at `stop`."""

    file: IO[bytes]
    byte_order: str
    data_type: int
    start: int
    size: int
    stop: int

    @classmethod
    def read_at(cls, file: IO[bytes], byte_order: str, offset: int) -> "_Element":
        file.seek(offset)
        data_type, size = struct.unpack(f"{byte_order}II", file.read(8))
        if data_type >> 16:  # Small data element: up to four bytes, stored in the tag.
            return cls(file, byte_order, data_type & 0xFFFF, offset + 4, data_type >> 16, offset + 8)
        padding = 0 if data_type == _COMPRESSED else -size % 8
        return cls(file, byte_order, data_type, offset + 8, size, offset + 8 + size + padding)

    def iter_children(self) -> Iterator["_Element"]:
        offset = self.start
        while offset < self.start + self.size:
            yield (child := _Element.read_at(self.file, self.byte_order, offset))
            offset = child.stop

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.byte_order + _DTYPE_BY_DATA_TYPE[self.data_type])

    def read_values(self) -> np.ndarray:
        count = self.size // self.dtype.itemsize
        return read_mapped(self.file, self.dtype, self.start, (count,), False, (slice(None),))

    def read_prefix(self) -> bytes:
        self.file.seek(self.start)
        return self.file.read(min(self.size, _PREFIX_BYTES))

    def iter_decompressed(self) -> Iterator[bytes]:
        decompressor = zlib.decompressobj()
        for offset in range(self.start, self.stop, _CHUNK_BYTES):
            self.file.seek(offset)
            yield decompressor.decompress(self.file.read(min(_CHUNK_BYTES, self.stop - offset)))
            if decompressor.eof:
                return
        raise ValueError("a variable is cut short")


def open_mat_5(file: IO[bytes], exit_stack: ExitStack) -> Arrays:
    """List the numeric arrays in a MAT file without reading their values.

    Parameters
    ----------
    file
        The open file, which must stay open while the arrays are read.
    exit_stack
        Takes ownership of the temporary files of decompressed variables.

    Returns
    -------
    Arrays
        The arrays by name. A struct's fields are named STRUCT/FIELD.

    Raises
    ------
    ValueError
        If the file is truncated or malformed.
    """

    @cache
    def decompress_element(element: _Element) -> _Element:
        return _Element.read_at(
            spool_to_temporary_file(_iter_checked_chunks(element), exit_stack), byte_order, 0
        )

    file.seek(_HEADER_BYTES - 2)
    byte_order = "<" if file.read(2) == b"IM" else ">"
    file_size = file.seek(0, io.SEEK_END)
    arrays = {}
    for element in _Element(
        file, byte_order, _MATRIX, _HEADER_BYTES, file_size - _HEADER_BYTES, file_size
    ).iter_children():
        if element.start + element.size > file_size:
            raise ValueError("it is cut short")
        if element.data_type == _COMPRESSED:
            arrays.update(
                _iter_arrays(None, _decompress_prefix(element), partial(decompress_element, element))
            )
        else:
            arrays.update(_iter_arrays(None, element, lambda element=element: element))
    return arrays


def _decompress_prefix(compressed: _Element) -> _Element:
    return _Element.read_at(
        io.BytesIO(zlib.decompressobj().decompress(compressed.read_prefix(), _PREFIX_BYTES)),
        compressed.byte_order,
        0,
    )


def _iter_checked_chunks(compressed: _Element) -> Iterator[bytes]:
    remaining_bytes = _decompress_prefix(compressed).stop
    for chunk in compressed.iter_decompressed():
        if (remaining_bytes := remaining_bytes - len(chunk)) < 0:
            raise ValueError("a variable is longer than its declared size")
        yield chunk


def _iter_arrays(
    key: str | None, prefix: _Element, load_element: Callable[[], _Element]
) -> Iterator[tuple[str, StoredArray]]:
    """Yield the arrays in a variable or struct field, calling `load_element` only when needed."""
    if prefix.data_type != _MATRIX:
        raise ValueError("it holds an element that is not a variable")
    children = prefix.iter_children()
    flags = struct.unpack_from(f"{prefix.byte_order}I", next(children).read_prefix())[0] if prefix.size else 0
    if (array_class := flags & 0xFF) not in (_STRUCT, *_DTYPE_BY_CLASS):
        return
    shape = tuple(np.frombuffer(next(children).read_prefix(), f"{prefix.byte_order}u4").tolist())
    key = key or next(children).read_prefix().decode()
    if key and array_class != _STRUCT:
        yield key, StoredArray(shape, lambda index: _read_matrix(load_element(), flags, shape, index))
    elif key and shape == (1, 1):
        _, _, _, name_length, names, *fields = load_element().iter_children()
        for name, field in zip(
            names.read_values().view(f"S{name_length.read_values()[0]}") if fields else (),
            fields,
            strict=True,
        ):
            yield from _iter_arrays(f"{key}/{name.decode()}", field, lambda field=field: field)


def _read_matrix(matrix: _Element, flags: int, shape: tuple[int, ...], index: Index) -> np.ndarray:
    children = list(matrix.iter_children())[3:]
    array_class = flags & 0xFF
    if array_class == _SPARSE:
        rows, column_starts = (child.read_values() for child in children[:2])
        nonzero_indices = (
            rows[: column_starts[-1]],
            np.repeat(np.arange(shape[1]), np.diff(np.minimum(column_starts, len(rows)))),
        )
        planes = [np.zeros(shape) for _ in children[2:]]
        for plane, child in zip(planes, children[2:], strict=True):
            plane[nonzero_indices] = True if flags & _LOGICAL else child.read_values()[: column_starts[-1]]
        planes = [plane[index] for plane in planes]
    elif all(child.size == math.prod(shape) * child.dtype.itemsize for child in children):
        planes = [read_mapped(child.file, child.dtype, child.start, shape, True, index) for child in children]
    else:
        raise ValueError("a variable's length does not match its shape")
    if flags & _COMPLEX:
        return planes[0] + 1j * planes[1]
    # MATLAB stores integer-valued arrays of any class in the smallest integer type.
    dtype = (
        np.result_type(planes[0], np.float32)
        if "f" in _DTYPE_BY_CLASS[array_class]
        else _DTYPE_BY_CLASS[array_class]
    )
    return planes[0].astype(bool if flags & _LOGICAL else dtype, copy=False)
