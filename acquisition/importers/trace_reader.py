"""Chunked access to a trace in a user's file, with memory use independent of its length."""

import math

import numpy as np

from ...common.errors import SolopixError, UsageError
from ...common.images import format_shape
from ...common.io.columns import Columns
from ...common.io.lazy_array import StoredArray
from ...common.validation import MAX_TRACE_VALUES, check_size
from ..sync.edges import estimate_logic_levels, find_edges, select_leading_edges
from ..sync.signal import Trace
from .axes import find_detector_order

_CHUNK_SAMPLES = 2**18
# Longer than any edge's rise time.
_OVERLAP_SAMPLES = 2**12
_MAX_COLUMNS = 64


class RecordedTrace:
    """The sync line and the detector columns of a stored trace.

    Parameters
    ----------
    stored
        Samples, shape (samples, columns) or its transpose.
    sync_column
        Index of the sync line among the file's columns.
    selection
        Detector columns, as for `Columns.parse_selection`. By default, all columns except sync and time.
    skip_missing
        Accept NaN and infinite samples. Otherwise reading one raises `SolopixError`.
    """

    def __init__(
        self, stored: StoredArray, sync_column: int, selection: str | None, skip_missing: bool
    ) -> None:
        if len(stored.shape) != 2 or not 2 <= min(stored.shape) <= _MAX_COLUMNS:
            raise SolopixError(
                f"A trace must have shape (samples, columns) with 2 to {_MAX_COLUMNS} columns, "
                f"but this one has shape {format_shape(stored.shape)}."
            )
        check_size("The trace", stored.shape, MAX_TRACE_VALUES)
        self._stored = stored
        self._skip_missing = skip_missing
        self._is_transposed = stored.shape[0] < stored.shape[1]
        self.sample_count = max(stored.shape)
        column_count = min(stored.shape)
        if self._is_transposed:
            columns = Columns([""] * column_count, range(column_count))
        else:
            columns = Columns.from_array(stored, column_count)
        self._sync_index = columns.get_index(sync_column)
        if selection:
            indices = columns.parse_selection(selection)
        else:
            indices = columns.find_data_columns(self._read_rows(0, _CHUNK_SAMPLES), is_table=False)
        indices = [index for index in indices if index != self._sync_index]
        if len(indices) not in (1, 2):
            raise UsageError(
                f"The trace has {len(indices)} columns besides sync and time, but must have one or two. "
                "Select the detectors with `columns`."
            )
        order = find_detector_order([columns.names[index] for index in indices]) or range(len(indices))
        self._detector_indices = [indices[position] for position in order]
        self.detector_count = len(indices)

    def find_pulse_starts(self) -> np.ndarray:
        """Return the positions, in samples, at which the sync line leaves its idle level."""
        chunk_starts = range(0, self.sample_count, _CHUNK_SAMPLES)
        most_active_start = max(chunk_starts, key=lambda start: float(self._read_sync_chunk(start, 0).std()))
        levels = estimate_logic_levels(self._read_sync_chunk(most_active_start, _OVERLAP_SAMPLES))
        edges = []
        for start in chunk_starts:
            positions = find_edges(self._read_sync_chunk(start, _OVERLAP_SAMPLES), levels)[0]
            positions += max(0, start - _OVERLAP_SAMPLES)
            edges.append(positions[(start <= positions) & (positions < start + _CHUNK_SAMPLES)])
        return select_leading_edges(np.concatenate(edges), self.sample_count)

    def contains_intervals(self, starts: np.ndarray, length: float) -> np.ndarray:
        """Return whether each interval of `length` samples from `starts` was recorded."""
        return (starts >= -0.5) & (starts + length <= self.sample_count - 0.5)

    def compute_readings(
        self, edges: np.ndarray, period: float, window: tuple[float, float], time_constant: float = 0.0
    ) -> np.ndarray:
        """Return the mean over `window` after each of the ascending `edges`, shape (edges, detectors).

        `edges` and `period` are in samples; `window` and `time_constant` are in periods.
        """
        starts = edges[:, None] + window[0] * period
        return self.compute_means(starts, (window[1] - window[0]) * period, time_constant * period)[:, 0]

    def compute_means(self, starts: np.ndarray, length: float, time_constant: float) -> np.ndarray:
        """Average the detectors over intervals of equal length.

        Parameters
        ----------
        starts
            Interval starts in samples, shape (rows, intervals), ascending along both axes.
        length
            Interval length in samples.
        time_constant
            Detector time constant to deconvolve, in samples, or 0.

        Returns
        -------
        numpy.ndarray
            Shape (rows, intervals, detectors). NaN where an interval has missing or unrecorded samples.
        """
        means = []
        for chunk_starts in np.split(starts, 1 + np.flatnonzero(np.diff(starts[:, 0] // _CHUNK_SAMPLES))):
            first = min(max(0, math.floor(chunk_starts.min()) - 2), self.sample_count - 2)
            stop = max(math.ceil(chunk_starts.max() + length) + 2, first + 2)
            samples = self._read_columns(first, stop, self._detector_indices)
            trace = Trace(samples, first).remove_lag(time_constant)
            is_missing = np.isnan(trace.volts)
            if is_missing.any():
                chunk_means = Trace(np.nan_to_num(trace.volts), trace.first_sample).compute_means(
                    chunk_starts, length
                )
                chunk_means[Trace(is_missing, trace.first_sample).compute_means(chunk_starts, length) > 0] = (
                    np.nan
                )
            else:
                chunk_means = trace.compute_means(chunk_starts, length)
            chunk_means[~self.contains_intervals(chunk_starts, length)] = np.nan
            means.append(chunk_means)
        return np.concatenate(means)

    def _read_sync_chunk(self, start: int, overlap: int) -> np.ndarray:
        stop = start + _CHUNK_SAMPLES + overlap
        line = self._read_columns(max(0, start - overlap), stop, [self._sync_index])[:, 0]
        is_valid = ~np.isnan(line)
        if is_valid.all() or not is_valid.any():
            return np.nan_to_num(line, copy=False)
        return np.interp(np.arange(len(line)), np.flatnonzero(is_valid), line[is_valid])

    def _read_columns(self, start: int, stop: int, indices: list[int]) -> np.ndarray:
        values = self._read_rows(start, stop)[:, indices].astype(float)
        is_finite = np.isfinite(values)
        if is_finite.all():
            return values
        if not self._skip_missing:
            raise SolopixError(
                f"Data row {start + np.argmin(is_finite.all(axis=1)) + 1} of the trace is NaN, empty or "
                "infinite. Set `skip_missing` to omit the affected exposures."
            )
        return np.where(is_finite, values, np.nan)

    def _read_rows(self, start: int, stop: int) -> np.ndarray:
        # HDF5 reads whole rows a hundred times faster than it selects a column.
        index = (slice(start, stop), slice(None))
        rows = self._stored.read(index[::-1]).T if self._is_transposed else self._stored.read(index)
        if np.iscomplexobj(rows):
            raise SolopixError("A trace must be real, but this one is complex.")
        return rows
