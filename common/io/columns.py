"""Selection of a table's data columns, as opposed to counters such as time or a row index."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import SolopixError, UsageError
from ..validation import check_name
from .lazy_array import StoredArray

# A wider table is treated as a matrix, in which a column may increase by chance.
_MAX_NARROW_COLUMNS = 6
_MIN_COUNTER_INCREMENTS = 8
_COUNTER_NAME = re.compile(
    r"(time|timestamp|index|pattern|frame)([ _/]?(no\.?|number|index|id|[mnuµ]?s))?\s*([(\[].*[)\]])?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Columns:
    """The columns of a two-dimensional array.

    Users count columns as in the file, which may also have text columns. Methods return array indices.
    """

    names: Sequence[str]
    """The name of each column; "" if it has none."""
    file_indices: Sequence[int]
    """The index of each column in the file."""

    @classmethod
    def from_array(cls, stored: StoredArray, column_count: int) -> "Columns":
        """Return the columns of `stored`, which has `column_count` of them."""
        return cls(stored.column_names or [""] * column_count, stored.column_indices or range(column_count))

    def get_index(self, file_index: int) -> int:
        """Return the array index of a file column. Raise `UsageError` if it is not numeric."""
        if file_index not in self.file_indices:
            raise UsageError(
                f"Column {file_index} contains no numbers. Columns count from 0, and the numeric ones are "
                f"{self.file_indices[0]} to {self.file_indices[-1]}."
            )
        return self.file_indices.index(file_index)

    def parse_selection(self, selection: str) -> list[int]:
        """Return the indices for a comma-separated list of names, file indices and ranges such as 1-64."""
        indices_by_name = {name.lower(): index for index, name in enumerate(self.names) if name}
        indices = []
        for item in (item.strip().lower() for item in selection.split(",")):
            if match := re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", item):
                indices += range(self.get_index(int(match[1])), self.get_index(int(match[2] or match[1])) + 1)
            elif indices_by_name:
                indices.append(indices_by_name[check_name(item, indices_by_name, "column")])
            else:
                raise UsageError(
                    f"`columns` is '{selection}', but the columns have no names. Give indices, such as 1,2."
                )
        if not indices or len(set(indices)) < len(indices):
            raise UsageError(
                f"`columns` is '{selection}', but must name each column once and have ascending ranges."
            )
        return indices

    def find_counter(self, kind: str) -> int | None:
        """Return the index of the first column named as a counter of `kind`, such as "frame"."""
        return next((index for index, name in enumerate(self.names) if _get_counter_kind(name) == kind), None)

    def find_data_columns(self, rows: np.ndarray, is_table: bool) -> list[int]:
        """Return the indices of the columns that are not counters.

        Parameters
        ----------
        rows
            Values, shape (rows, columns).
        is_table
            Whether the source is a table, in which even a wide array may start with a counter.

        Raises
        ------
        SolopixError
            If every column is named as a counter, or a named counter decreases within a frame.
        """
        column_count = rows.shape[1]
        counters = {index for index, name in enumerate(self.names) if _get_counter_kind(name)}
        if len(counters) == column_count:
            raise UsageError(
                f"There are no numbers beside '{self.names[0]}'. If that column contains the readings, "
                "select it with `columns`."
            )
        frame_index = self.find_counter("frame")
        for index in counters - {frame_index}:
            decreases = np.diff(rows[:, index].astype(float)) < 0
            if frame_index is not None:
                decreases &= np.diff(rows[:, frame_index]) == 0
            if decreases.any():
                raise SolopixError(
                    f"The column '{self.names[index]}' decreases after row {np.argmax(decreases) + 1}. Sort "
                    "the rows by it, or keep their order by selecting the readings with `columns`."
                )
        candidates = [index for index in range(column_count) if index not in counters]
        if len(candidates) <= _MAX_NARROW_COLUMNS:
            indices = [
                index for index in candidates if not _is_increasing(rows[:, index], _MIN_COUNTER_INCREMENTS)
            ]
            return indices or candidates
        first, second = (rows[:, index] for index in candidates[:2])
        if is_table and _is_increasing(first, 2) and not _is_increasing(second, 2) and _is_uniform(first):
            return candidates[1:]
        return candidates


def _get_counter_kind(name: str) -> str:
    match = _COUNTER_NAME.fullmatch(name)
    return match[1].lower() if match else ""


def _is_increasing(values: np.ndarray, min_increments: int) -> bool:
    """Repeated values are allowed, because timestamps may be rounded."""
    steps = np.diff(values[np.isfinite(values)].astype(float))
    return bool((steps >= 0).all() and np.count_nonzero(steps) >= min_increments)


def _is_uniform(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return bool(np.ptp(steps) <= 1e-3 * steps.mean())
