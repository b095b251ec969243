"""Readers for the array file formats. Each returns a file's numeric arrays by key, to be read on demand."""

import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..validation import MAX_TRACE_VALUES, check_size
from .lazy_array import NUMERIC_KINDS, Arrays, Index, StoredArray, read_mapped, spool_to_temporary_file
from .matlab import open_mat_5
from .text_tables import TextTable

_MATLAB_INTEGER_CLASSES = {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_MATLAB_NUMERIC_CLASSES = {"double", "single", "logical", *_MATLAB_INTEGER_CLASSES}


def open_text(path: Path, exit_stack: ExitStack, decimal: str | None = None) -> Arrays:
    """Parse a text table into a temporary file owned by `exit_stack`, and return it under the key ""."""
    check_size(path, (path.stat().st_size,), 8 * MAX_TRACE_VALUES, "bytes")
    with path.open(encoding="utf-8-sig") as file:
        table = TextTable(path, file, decimal)
        spool = spool_to_temporary_file((chunk.tobytes() for chunk in table.read_chunks()), exit_stack)
    column_count = len(table.column_indices)
    shape = (spool.tell() // 8 // column_count, column_count)
    read_region = partial(read_mapped, spool, float, 0, shape, False)
    return {"": StoredArray(shape, read_region, table.names, table.column_indices)}


def _open_numpy(path: Path, exit_stack: ExitStack) -> Arrays:
    file = exit_stack.enter_context(path.open("rb"))
    if file.read(2) != b"PK":
        file.seek(0)
        return dict(_open_npy_stream("", file, path.stat().st_size, lambda: file))
    archive = exit_stack.enter_context(zipfile.ZipFile(file))
    arrays = {}

    @cache
    def unpack_member(name: str) -> IO[bytes]:
        with archive.open(name) as member:
            return spool_to_temporary_file(iter(partial(member.read, 2**20), b""), exit_stack)

    for entry in archive.infolist():
        if (name := entry.filename).endswith(".npy"):
            with archive.open(entry) as member:
                arrays.update(
                    _open_npy_stream(name[:-4], member, entry.file_size, partial(unpack_member, name))
                )
    return arrays


def _open_npy_stream(
    key: str, file: IO[bytes], size: int, get_mappable_file: Callable[[], IO[bytes]]
) -> Iterator[tuple[str, StoredArray]]:
    """Yield (key, array) if the NPY stream `file` is numeric. `get_mappable_file` supplies its data."""
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, fortran_order, dtype = read_header(file)
    offset = file.tell()
    if dtype.kind in NUMERIC_KINDS:
        expected_size = math.prod(shape) * dtype.itemsize
        if offset + expected_size != size:
            raise ValueError(f"its header declares {expected_size:,} bytes, but {size - offset:,} follow")

        def read_region(index: Index) -> np.ndarray:
            return read_mapped(get_mappable_file(), dtype, offset, shape, fortran_order, index)

        yield key, StoredArray(shape, read_region)


def _open_hdf5(path: Path, exit_stack: ExitStack) -> Arrays:
    import h5py

    file = exit_stack.enter_context(path.open("rb"))
    is_matlab = file.read(6) == b"MATLAB"
    root = exit_stack.enter_context(h5py.File(file, "r"))
    arrays = {}

    def read_dataset(dataset: Any, index: Index) -> np.ndarray:
        # MATLAB lists axes in the opposite order.
        values = np.asarray(dataset[index[::-1]]).T if is_matlab else np.asarray(dataset[index])
        if values.dtype.names:
            return values["real"] + 1j * values["imag"]
        return values.astype(bool) if dataset.attrs.get("MATLAB_class") == b"logical" else values

    def add_dataset(key: str, item: Any) -> None:
        # External and virtual datasets would read other files.
        if not isinstance(item, h5py.Dataset) or item.shape is None or item.external or item.is_virtual:
            return
        if is_matlab and (
            np.bytes_(item.attrs.get("MATLAB_class", "double")).decode() not in _MATLAB_NUMERIC_CLASSES
            or "MATLAB_empty" in item.attrs
            or "MATLAB_sparse" in item.parent.attrs
            or key.startswith("#")
        ):
            return
        if item.dtype.kind in NUMERIC_KINDS or item.dtype.names == ("real", "imag"):
            arrays[key] = StoredArray(
                item.shape[::-1] if is_matlab else item.shape, partial(read_dataset, item)
            )

    root.visititems(add_dataset)
    return arrays


def _open_mat(path: Path, exit_stack: ExitStack) -> Arrays:
    from scipy.io import matlab

    file = exit_stack.enter_context(path.open("rb"))
    if file.read(1) == b"#":
        raise ValueError("it is in Octave's text format, so save it again with -v7")
    if version := matlab.matfile_version(file)[0]:
        return open_mat_5(file, exit_stack) if version == 1 else _open_hdf5(path, exit_stack)

    # Version 4, which oscilloscopes still write.
    @cache
    def load_variable(name: str) -> np.ndarray:
        return matlab.loadmat(file, variable_names=[name])[name]

    return {
        name: StoredArray(shape, lambda index, name=name: load_variable(name)[index])
        for name, shape, matlab_class in matlab.whosmat(file)
        if matlab_class == "double"
    }


def _open_tdms(path: Path, exit_stack: ExitStack) -> Arrays:
    """Return an array for each channel, and a table for each group whose channels have equal length."""
    from nptdms import TdmsFile

    # npTDMS would read a whole segment again for each slice of it.
    @cache
    def unpack_channel(channel: Any) -> IO[bytes]:
        return spool_to_temporary_file(
            (chunk[:].astype(channel.dtype).tobytes() for chunk in channel.data_chunks()), exit_stack
        )

    def read_channel(channel: Any, index: Index) -> np.ndarray:
        return read_mapped(unpack_channel(channel), channel.dtype, 0, (len(channel),), False, index[:1])

    def read_group(channels: list[Any], index: Index) -> np.ndarray:
        return np.stack([read_channel(channel, index) for channel in channels[index[1]]]).T

    arrays = {}
    for group in exit_stack.enter_context(TdmsFile.open(exit_stack.enter_context(path.open("rb")))).groups():
        channels = [
            channel for channel in group.channels() if channel.dtype.kind in NUMERIC_KINDS and len(channel)
        ]
        if len(channels) > 1 and len({len(channel) for channel in channels}) == 1:
            names = [channel.name for channel in channels]
            shape = (len(channels[0]), len(channels))
            arrays[group.name] = StoredArray(shape, partial(read_group, channels), names)
        for channel in channels:
            arrays[f"{group.name}/{channel.name}"] = StoredArray(
                (len(channel),), partial(read_channel, channel)
            )
    return arrays


OPENERS: dict[str, Callable[[Path, ExitStack], Arrays]] = {
    ".npy": _open_numpy,
    ".npz": _open_numpy,
    ".mat": _open_mat,
    ".h5": _open_hdf5,
    ".hdf5": _open_hdf5,
    ".tdms": _open_tdms,
    **dict.fromkeys((".csv", ".tsv", ".txt", ".dat", ".lvm"), open_text),
}
