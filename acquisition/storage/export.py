"""Writers for the data export formats: HDF5, MAT, NPZ and CSV."""

import csv
import io
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from ...common.channels import DETECTOR_NAMES
from ...common.errors import SolopixError
from ...patterns.operators import DenseOperator, Operator
from .reader import StoredRun

_MAX_MAT_ARRAY_BYTES = 2**31
_CHUNK_SAMPLES = 2**20
# Larger generated pattern sets are exported only as their family, order and size.
_MAX_PATTERN_VALUES = 2**24
_PATTERN_BATCH_SIZE = 256


@dataclass(frozen=True, eq=False)
class Quantity:
    """An array with its units and its comma-separated axis names."""

    values: np.ndarray
    units: str
    axes: str


@dataclass(frozen=True, eq=False)
class ExportData:
    """The contents of one export: a run, its named arrays and its flat metadata."""

    run: StoredRun
    quantities: Mapping[str, Quantity]
    metadata: Mapping[str, str | int | float]

    def get_arrays(self) -> dict[str, np.ndarray]:
        """Return the values of each quantity, by name."""
        return {name: quantity.values for name, quantity in self.quantities.items()}

    def get_metadata_with_units(self) -> dict[str, str | int | float]:
        """Return the metadata, extended by `NAME_units` and `NAME_axes` for each quantity."""
        labels = {
            f"{name}_{key}": label
            for name, quantity in self.quantities.items()
            for key, label in (("units", quantity.units), ("axes", quantity.axes))
        }
        return {**self.metadata, **labels}


def compute_pattern_rows(operator: Operator) -> np.ndarray | None:
    """Return (patterns, height, width) such that bucket = Σ pattern × image, or None if too large."""
    if isinstance(operator, DenseOperator):
        if operator.stack.dtype.kind != "f" and operator.scale % 1 == operator.offset % 1 == 0:
            return operator.stack.astype(np.int8) * np.int8(operator.scale) + np.int8(operator.offset)
        return operator.matrix.reshape(operator.stack.shape)
    if operator.count * operator.shape[0] * operator.shape[1] > _MAX_PATTERN_VALUES:
        return None
    rows = np.empty((operator.count, *operator.shape), np.float32)
    for first in range(0, operator.count, _PATTERN_BATCH_SIZE):
        indices = np.arange(first, min(first + _PATTERN_BATCH_SIZE, operator.count))
        rows[indices] = operator.select_rows(indices).adjoint(np.eye(len(indices)))
    rounded = np.rint(rows)
    return rounded.astype(np.int8) if np.abs(rows - rounded).max() < 1e-5 else rows


def write_hdf5(file: BinaryIO, export: ExportData) -> None:
    """Write the quantities, header, event log, raw readings and samples as HDF5."""
    import h5py

    run = export.run
    # MATLAB, LabVIEW and Origin ship old versions of the HDF5 library.
    with h5py.File(file, "w", libver=("earliest", "v108")) as root:
        root.attrs.update(export.metadata)
        root["header"] = run.header.model_dump_json()
        root["log"] = json.dumps(run.events)
        for name, quantity in export.quantities.items():
            root.create_dataset(name, data=quantity.values).attrs.update(
                units=quantity.units, axes=quantity.axes
            )
        _add_readings(root, run, export.quantities["buckets"].units)
        _add_samples(root, run)


def _add_readings(root: Any, run: StoredRun, units: str) -> None:
    """Write the readings at the rows that the event log gives. Those of a damaged block remain NaN."""
    shape = (run.reading_count, run.header.detectors)
    dtype = np.dtype(run.header.reading_type)
    readings = root.create_dataset("readings", shape, dtype, fillvalue=np.array(np.nan, dtype))
    readings.attrs.update(units=units, axes="exposures,channels")
    block_events = (event for event in run.get_events("block") if "readings" in event)
    first_rows = {(event["frame"], event["first"]): event["readings"][0] for event in block_events}
    for record, values in run.readings():
        first = first_rows[record.block.frame, record.block.first]
        readings[first : first + len(values)] = values


def _add_samples(root: Any, run: StoredRun) -> None:
    if not (detector := run.header.detector) or not run.sample_count:
        return
    samples = root.create_dataset("samples", (run.sample_count, detector.channels), detector.sample_type)
    samples.attrs.update(
        units="counts",
        axes="samples,channels",
        volts_per_count=detector.volts_per_count,
        sample_rate_hz=detector.sample_rate_hz,
    )
    for first in range(0, run.sample_count, _CHUNK_SAMPLES):
        samples[first : first + _CHUNK_SAMPLES] = run.counts(first, first + _CHUNK_SAMPLES)


def write_mat(file: BinaryIO, export: ExportData) -> None:
    """Write a MAT 5 file. Raise `SolopixError` if an array exceeds the format's 2 GiB limit."""
    from scipy.io import savemat

    for name, values in export.get_arrays().items():
        if values.nbytes >= _MAX_MAT_ARRAY_BYTES:
            raise SolopixError(
                f"The {name} take {values.nbytes / 2**30:.1f} GiB, but a MAT file's array holds 2 GiB. "
                "Export to .h5, which MATLAB reads with h5read."
            )
    # In MATLAB, arithmetic with an integer operand is rounded to an integer.
    metadata = {
        name: value if isinstance(value, str) else float(value)
        for name, value in export.get_metadata_with_units().items()
    }
    text_entries = {"metadata": metadata, "header": export.run.header.model_dump_json()}
    savemat(file, export.get_arrays() | text_entries)


def write_npz(file: BinaryIO, export: ExportData) -> None:
    """Write an NPZ archive, with the metadata and the header as JSON strings."""
    text_entries = {
        "metadata": json.dumps(export.get_metadata_with_units()),
        "header": export.run.header.model_dump_json(),
    }
    contents: dict[str, Any] = export.get_arrays() | text_entries
    np.savez(file, **contents)


def write_csv(file: BinaryIO, export: ExportData) -> None:
    """Write UTF-8 with a byte-order mark: metadata rows that start with #, then one row per bucket."""
    buckets = export.quantities["buckets"]
    names = DETECTOR_NAMES[buckets.values.shape[2]]
    values = buckets.values
    if np.iscomplexobj(values):
        names = [f"{name} {part}" for name in names for part in ("real", "imag")]
        values = values.view(float)
    preamble = io.StringIO()
    csv_writer = csv.writer(preamble)
    for name, value in export.metadata.items():
        lines = map(_escape_spreadsheet_text, value.splitlines()) if isinstance(value, str) else [value]
        csv_writer.writerows([f"# {name}", line] for line in lines)
    csv_writer.writerow(["frame", "pattern", *(f"{name} ({buckets.units})" for name in names)])
    # Without a byte-order mark, Excel on Windows decodes the file with the ANSI code page.
    file.write(preamble.getvalue().encode("utf-8-sig"))
    template = "".join(f"#,{pattern}{',%r' * len(names)}\r\n" for pattern in range(values.shape[1]))
    for frame_index, frame in enumerate(values):
        file.write((template.replace("#", str(frame_index)) % tuple(frame.ravel().tolist())).encode())


def _escape_spreadsheet_text(line: str) -> str:
    """Insert an apostrophe wherever a spreadsheet, with any separator, would parse a formula or number."""
    return re.sub(r"^(?=[\d\s.,:/eE]+$)(?=.*\d)|(?:^|(?<=[;\t]))(?=[\s\"]*[-=+@])", "'", line)
