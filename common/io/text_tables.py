"""Parsing of numeric tables in text files written by instruments and spreadsheets."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np

from ..errors import SolopixError
from .text_dialect import MISSING, NUMBER, TEXT, detect_dialect

_CHUNK_CHARACTERS = 2**21
# Limits of the sample from which the dialect and the columns are detected.
_MAX_SAMPLE_LINES = 500
_MAX_SAMPLE_CHARACTERS = 2**18
_COMMENT = re.compile(r"\s*(#(?![A-Z/0]+[!?]|N/A|NV\b)|%|//)")
# A lone "" is how CSV writers distinguish an empty cell from an empty line.
_EMPTY_LINE = re.compile(r'(?![\s,;|]*""[\s,;|]*$)[\s,;|"]*$')
_UNIT = re.compile(r"[(\[].*[)\]]|.{0,2}|(volt|second|count|unit)s?|a\.u\.", re.IGNORECASE)
_NUMBER_LIST = re.compile(r"\s*[-+]?\d+(\.\d+)?([,;\s]+[-+]?\d+(\.\d+)?)+\s*")
_FOOTER = re.compile(r"[^\W\d]{3}|```|[-=]{3}")


class TextTable:
    """The numeric columns of a text file.

    Titles, comments, footers and text columns are skipped. An empty cell or an error marker is NaN.
    An empty line between rows is a row of NaN, unless the rows have labels or a counter.

    Parameters
    ----------
    path
        The file's path, for error messages.
    file
        The open file, positioned at its start.
    decimal
        "point" or "comma", or None to detect the decimal mark.

    Attributes
    ----------
    column_indices : list of int
        Indices of the numeric columns among all columns.
    names : list of str
        Names of the numeric columns; "" where there is no header.
    """

    def __init__(self, path: Path, file: TextIO, decimal: str | None) -> None:
        self._path = path
        self._file = file
        self._first_chunk = file.readlines(_CHUNK_CHARACTERS)
        sample = dict(islice(_sample_lines(self._first_chunk), _MAX_SAMPLE_LINES))
        self._dialect = detect_dialect(path, list(sample.values()), decimal)
        types_by_line = {index: self._dialect.classify_cells(line) for index, line in sample.items()}
        rows = [types for types in types_by_line.values() if NUMBER in types]
        if not rows:
            raise SolopixError(f"{path} has no rows of numbers.")
        self._width = Counter(map(len, rows[len(rows) // 2 :])).most_common(1)[0][0]
        columns = zip(*(types for types in rows if len(types) == self._width), strict=True)
        self.column_indices = [
            index for index, types in enumerate(columns) if types.count(NUMBER) > types.count(TEXT)
        ]
        self._first_row_index = self._find_first_row(types_by_line)
        self._keeps_empty_rows = self._can_have_empty_rows(types_by_line)
        self._pending_empty_count = 0
        # Raised if another row follows, because the text was then not a footer.
        self._footer_error: SolopixError | None = None
        self.names = self._find_column_names()

    def read_chunks(self) -> Iterator[np.ndarray]:
        """Yield consecutive parts of the table, each of shape (rows, columns).

        Raises
        ------
        SolopixError
            If a row has the wrong number of cells, or a cell that cannot be parsed.
        """
        later_chunks = iter(lambda: self._file.readlines(_CHUNK_CHARACTERS), [])
        line_number = self._first_row_index + 1
        for lines in chain([self._first_chunk[self._first_row_index :]], later_chunks):
            values = None if self._footer_error or self._pending_empty_count else self._parse_in_bulk(lines)
            yield self._parse_by_line(lines, line_number) if values is None else values
            line_number += len(lines)

    def _select_numeric_columns(self, cells: str | list[str]) -> list[str]:
        return [cells[index] for index in self.column_indices if index < len(cells)]

    def _find_first_row(self, types_by_line: dict[int, str]) -> int:
        middle_line = self._first_chunk[list(types_by_line)[len(types_by_line) // 2]]
        starts_with_date = bool(re.match(r'[-+\s"]*\d', middle_line)) and 0 not in self.column_indices
        malformed_index = None
        header_width = 0
        for index, types in types_by_line.items():
            line = self._first_chunk[index]
            value_types = self._select_numeric_columns(types)
            has_table_width = len(types) == self._width
            # In "Gain,10" above rows that start with a date, the number is not a reading.
            is_metadata = starts_with_date and line.lstrip('"')[:1].isalpha()
            # Text beyond the last column is a comment, except after a space, as in the title "256 samples".
            has_comment = len(types) > self._width and (
                bool(self._dialect.separator) or "\t" in line or header_width > self._width
            )
            is_numeric = NUMBER in value_types and TEXT not in value_types
            if is_metadata or self._is_default_header(line):
                malformed_index = None
            elif is_numeric and (has_table_width or TEXT not in types or has_comment):
                if malformed_index is not None:
                    return malformed_index
                return self._include_missing_rows(types_by_line, index)
            else:
                # Directly above the data, a mostly numeric line is a malformed row and not a header.
                is_mostly_numeric = has_table_width and 2 * value_types.count(NUMBER) >= len(value_types) > 0
                malformed_index = index if is_mostly_numeric or _NUMBER_LIST.fullmatch(line) else None
            header_width = len(types) if set(types) == {TEXT} else 0
        raise SolopixError(f"{self._path} has no column that contains only numbers.")

    def _include_missing_rows(self, types_by_line: dict[int, str], start: int) -> int:
        """Return the index of the first of the rows of missing values directly above line `start`."""
        expected_types = types_by_line[start][: self._width].replace(NUMBER, MISSING)
        for index in reversed([index for index in types_by_line if index < start]):
            cells = self._dialect.split_cells(self._first_chunk[index])
            is_units_row = self._width > 1 and set(cells) == {"-"}
            if is_units_row or types_by_line[index][: self._width] != expected_types:
                break
            start = index
        return start

    def _can_have_empty_rows(self, types_by_line: dict[int, str]) -> bool:
        """Return whether an unmeasured row would be written as an empty line."""
        indices = [index for index in types_by_line if index >= self._first_row_index]
        is_double_spaced = len(indices) > 2 and np.diff(indices).min() > 1
        has_labels = all(TEXT in types_by_line[index][: self._width] for index in indices)
        first_cells = [self._dialect.split_cells(self._first_chunk[index])[0] for index in indices]
        first_values = np.array([self._dialect.parse_number(cell) for cell in first_cells], float)
        has_counter = len(self.column_indices) > 1 and bool((np.diff(first_values) >= 0).all())
        return not (is_double_spaced or has_labels or has_counter)

    def _is_default_header(self, line: str) -> bool:
        """Detect the header of unnamed pandas columns: 0, 1, 2, optionally after an index column."""
        cells = self._dialect.split_cells(line)
        if self._dialect.parse_number(cells[0]) is None:
            labels = cells[1:]
            min_count = 2 if cells[0] else 1
        else:
            labels = cells
            min_count = 8
        return labels == [str(number) for number in range(max(len(labels), min_count))]

    def _find_column_names(self) -> list[str]:
        lines = self._first_chunk[: self._first_row_index]
        rows = (self._dialect.split_cells(_COMMENT.sub("", line, 1)) for line in lines)
        headers = [row for row in rows if any(row) and self.column_indices[-1] < len(row) <= self._width + 1]
        if len(headers) >= 2 and all(map(_UNIT.fullmatch, headers[-1])) and all(headers[-2][: self._width]):
            headers.pop()
        return [headers[-1][index] if headers else "" for index in self.column_indices]

    def _parse_in_bulk(self, lines: list[str]) -> np.ndarray | None:
        """Parse with NumPy, which is much faster. Return None unless every line is a regular row."""
        text = "".join(lines)
        separator = self._dialect.separator
        has_decimal_comma = self._dialect.decimal_mark == ","
        is_all_numeric = len(self.column_indices) == self._width
        if not text.strip() or (has_decimal_comma and "." in text):
            return None
        if not is_all_numeric and (not separator or text.count(separator) != len(lines) * (self._width - 1)):
            return None
        try:
            values = np.loadtxt(
                text.replace(",", ".").split("\n") if has_decimal_comma else lines,
                comments=None,
                delimiter=separator,
                usecols=None if is_all_numeric else self.column_indices,
                ndmin=2,
            )
        except ValueError:
            return None
        if self._keeps_empty_rows and len(values) < len(lines):
            return None
        return values if values.shape[1] == len(self.column_indices) else None

    def _parse_by_line(self, lines: list[str], first_line_number: int) -> np.ndarray:
        column_count = len(self.column_indices)
        header_lines = set(self._first_chunk[: self._first_row_index])
        rows = []
        for line_number, line in enumerate(lines, first_line_number):
            is_empty = _EMPTY_LINE.match(line)
            if _COMMENT.match(line) or (line in header_lines and not is_empty):
                self._pending_empty_count = 0
                continue
            cells = self._dialect.split_cells(line)
            if is_empty:
                if self._keeps_empty_rows and (column_count == 1 or len(cells) >= self._width):
                    self._pending_empty_count += 1
                continue
            row = self._parse_values(cells, is_first_row=line_number == self._first_row_index + 1)
            if problem := self._find_problem(cells, row):
                error = SolopixError(f"{self._path}, line {line_number}: {problem}")
                value_types = self._select_numeric_columns(self._dialect.classify_cells(line))
                if NUMBER in value_types or not _FOOTER.search(line):
                    raise error
                self._footer_error = self._footer_error or error
            elif self._footer_error:
                raise self._footer_error
            else:
                rows += [[np.nan] * column_count] * self._pending_empty_count
                self._pending_empty_count = 0
                rows.append(row)
        return np.array(rows, float).reshape(-1, column_count)

    def _parse_values(self, cells: list[str], is_first_row: bool) -> list[float | None]:
        """Return the values of the numeric columns, with None for a cell that cannot be parsed."""
        value_cells = self._select_numeric_columns(cells)
        values = list(map(self._dialect.parse_value, value_cells))
        if is_first_row or not values or values[0] is None or not value_cells[0]:
            return values
        # After a valid first cell, any word marks a failed reading; the line is not a header or footer.
        return [
            np.nan if value is None and not re.search(r"\d", cell) else value
            for cell, value in zip(value_cells, values, strict=True)
        ]

    def _find_problem(self, cells: list[str], values: list[float | None]) -> str | None:
        """Return the reason why a line is not a valid row, if there is one."""
        if None in values:
            cell = self._select_numeric_columns(cells)[values.index(None)]
            has_other_mark = re.fullmatch(r"[-+]?\d+[.,]\d+([eE].*)?", cell)
            remedy = "set `decimal`" if has_other_mark else "remove the line"
            return f"'{cell[:40]}' is not a number. Correct it or {remedy}."
        has_extra_number = any(self._dialect.parse_number(cell) is not None for cell in cells[self._width :])
        if has_extra_number or len(values) < len(self.column_indices):
            return f"it has {len(cells)} cell(s), but the other lines have {self._width}."
        return None


def _sample_lines(lines: list[str]) -> Iterator[tuple[int, str]]:
    """Yield (index, line) for the first lines that are neither empty nor comments."""
    character_count = 0
    for index, line in enumerate(lines):
        if _EMPTY_LINE.match(line) or _COMMENT.match(line):
            continue
        yield index, line
        character_count += len(line)
        if character_count > _MAX_SAMPLE_CHARACTERS and index > 20:
            return
