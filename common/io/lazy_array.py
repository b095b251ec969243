"""Lazy access to arrays in open files."""

import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

Index = tuple[slice, ...]
NUMERIC_KINDS = "biufc"


@dataclass(frozen=True)
class StoredArray:
    """An array of known shape whose values are read on demand."""

    shape: tuple[int, ...]
    read: Callable[[Index], np.ndarray]
    """Reads a region, given one slice for each axis."""
    column_names: Sequence[str] = ()
    """The column names of a table; "" for an unnamed column."""
    column_indices: Sequence[int] = ()
    """The indices of those columns in the file, if it also has other columns."""

    def read_all(self) -> np.ndarray:
        """Read the whole array."""
        return self.read((slice(None),) * len(self.shape))


Arrays = dict[str, StoredArray]


def read_mapped(
    file: IO[bytes], dtype: Any, offset: int, shape: tuple[int, ...], fortran_order: bool, index: Index
) -> np.ndarray:
    """Copy the region `index` of the array at byte `offset` of `file`, in native byte order."""
    # Map for each call, so that data already read neither stays in memory nor keeps the file locked.
    mapped = np.memmap(file, dtype, "r", offset, shape, "F" if fortran_order else "C")
    return np.array(mapped[index], np.dtype(dtype).newbyteorder("="))


def spool_to_temporary_file(chunks: Iterable[bytes], exit_stack: ExitStack) -> IO[bytes]:
    """Write `chunks` to a temporary file owned by `exit_stack`. A long trace would not fit in memory."""
    spool = exit_stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    spool.writelines(chunks)
    spool.flush()
    return spool
