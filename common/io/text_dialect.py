"""Detection of a text table's dialect: its cell separator and decimal mark."""

import csv
import math
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from ..errors import UsageError

# Cell types. They are single characters, so that the types of a row form a string.
NUMBER = "n"
MISSING = "m"
TEXT = "t"

_DECIMAL_MARKS = {"point": ".", "comma": ","}
# Markers that spreadsheets, C runtimes and instruments write in place of a number.
_MISSING_VALUE = re.compile(
    r"|-{1,2}|\?+|n/?a|n\.a\.|null|none|missing|invalid|time ?out|fail(ed)?|err(or)?([ :]*-?\d+)?"
    r"|[-+]?(ovld|ovl|ovf|ovfl|ofl|o\.?l\.?|(over|under)[ -]?(load|flow|range)?)"
    r"|#n/a|#nv|#[a-z/0]+[!?]|[-+]?nan\(\w*\)|[-+]?1[.,]#(ind|inf|[qs]nan)\d*",
    re.IGNORECASE,
)
# Unsupported number formats. Their column must raise an error instead of being skipped as text.
_MALFORMED_NUMBER = re.compile(r"\([\d.,]+\)|[\d.,]+-|[-+]?[\d.,]+\s*[munµ]?[VAW]")
_NUMBER_OR_DATE = r"[-+−]?\d([-+\d:/.,TeE]*\d)?"
_DECIMAL_COMMA_NUMBER = r"[-+−]?\d+(,\d+)?([eE][-+]?\d+)?"
# Numbers with thousands separators, by decimal mark.
_GROUPED_NUMBERS = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,'’\s]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.'’\s]\d{3})+(,\d*)?"),
}


@dataclass(frozen=True)
class Dialect:
    """The cell separator and number format of a text table."""

    separator: str | None
    """None for runs of whitespace."""
    decimal_mark: str | None = None
    """None if the sampled lines contain only integers."""

    def split_cells(self, line: str) -> list[str]:
        """Return the cells of `line`, without quotes or surrounding whitespace."""
        if self.separator is None:
            return [cell.strip('"') for cell in line.split()]
        row = next(csv.reader([line], delimiter=self.separator, skipinitialspace=True), [])
        return [cell.strip() for cell in row]

    def parse_number(self, cell: str) -> float | None:
        """Return the number in `cell`, or None if it is not a number."""
        cell = cell.replace("−", "-")
        if self.decimal_mark and _GROUPED_NUMBERS[self.decimal_mark].fullmatch(cell):
            cell = re.sub(rf"[^-\d{self.decimal_mark}]", "", cell)
        if "_" in cell or (self.decimal_mark == "," and "." in cell):
            return None
        try:
            return float(cell.replace(",", ".") if self.decimal_mark == "," else cell)
        except ValueError:
            return None

    def parse_value(self, cell: str) -> float | None:
        """Return the number in `cell`, NaN if it marks a missing value, or None if it is text."""
        return math.nan if _MISSING_VALUE.fullmatch(cell) else self.parse_number(cell)

    def classify_cells(self, line: str) -> str:
        """Return one character for each cell of `line`: `NUMBER`, `MISSING` or `TEXT`."""
        return "".join(map(self._classify_cell, self.split_cells(line)))

    def _classify_cell(self, cell: str) -> str:
        if self.parse_number(cell) is not None or _MALFORMED_NUMBER.fullmatch(cell):
            return NUMBER
        return MISSING if _MISSING_VALUE.fullmatch(cell) else TEXT


def detect_dialect(path: Path, lines: list[str], decimal: str | None) -> Dialect:
    """Detect the dialect of a text table.

    Parameters
    ----------
    path
        The file, for error messages.
    lines
        Its first lines, without comments and empty lines.
    decimal
        "point" or "comma", or None to detect the decimal mark.

    Raises
    ------
    UsageError
        If `decimal` is None and the decimal mark is ambiguous.
    """
    separator = _detect_separator(path, lines, decimal)
    if decimal:
        return Dialect(separator, _DECIMAL_MARKS[decimal])
    cells = [cell for line in lines for cell in Dialect(separator).split_cells(line)]
    return Dialect(separator, _detect_decimal_mark(path, separator, cells))


def _detect_separator(path: Path, lines: list[str], decimal: str | None) -> str | None:
    rows = [line for line in lines if re.search(r"\d", line)]
    # The second half is unlikely to include titles.
    sample = [re.sub(r'"[^"]*"', "quoted", line).rstrip("\n") for line in rows[len(rows) // 2 :]]

    def matches_majority(pattern: str) -> bool:
        return 2 * sum(bool(re.search(pattern, line)) for line in sample) >= len(sample) > 0

    for separator, pattern in ((";", ";"), (",", r"\d,\s+[-+.\d]"), ("\t", "\t"), ("|", r"\|")):
        if matches_majority(pattern):
            return separator
    if matches_majority(rf"^\s*(({_NUMBER_OR_DATE}|quoted) +)+({_DECIMAL_COMMA_NUMBER}|quoted)\s*$"):
        return None
    if not matches_majority(rf"^\s*{_DECIMAL_COMMA_NUMBER}\s*$"):
        return "," if matches_majority(",") else None
    if not matches_majority(",") and any(re.match(r"[-+\d.]+\t", line) for line in lines):
        # A single column with a comment on some rows.
        return "\t"
    return _resolve_single_comma(path, lines, decimal)


def _resolve_single_comma(path: Path, lines: list[str], decimal: str | None) -> str:
    """Return the separator for lines such as 12,5: "," if they hold two numbers, ";" if one."""
    if decimal:
        return "," if decimal == "point" else ";"
    rows = [line.strip() for line in lines if re.fullmatch(r"\s*[-+−]?\d[-+\d.,eE\s]*", line)]
    if any(re.search(r",[-+]|\.", row) for row in rows):
        return ","
    if any(re.search(r"^-0,|,0\d|,\d+[eE]", row) for row in rows) or not all("," in row for row in rows):
        return ";"
    header = next((previous for previous, line in pairwise(lines) if line.strip() == rows[0]), "")
    if header.count(",") == 1 and re.search(r"^,0$|,.*[^\W\d]", header):
        return ","
    raise UsageError(
        f"In {path}, '{rows[0]}' may be one number or two. Give `decimal=comma` for one, "
        "or `decimal=point` for two."
    )


def _detect_decimal_mark(path: Path, separator: str | None, cells: list[str]) -> str | None:
    point_dialect = Dialect(separator, ".")
    comma_dialect = Dialect(separator, ",")
    mark_counts = Counter[str]()
    ambiguous_cell = None
    for cell in (cell for cell in cells if "," in cell or "." in cell):
        parses_with_point = point_dialect.parse_number(cell) is not None
        parses_with_comma = comma_dialect.parse_number(cell) is not None
        if parses_with_point and parses_with_comma:
            ambiguous_cell = cell
        elif parses_with_point or parses_with_comma:
            mark_counts["." if parses_with_point else ","] += 1
    if mark_counts:
        return mark_counts.most_common(1)[0][0]
    if ambiguous_cell is None:
        return None
    default_mark = "," if separator == ";" else "."
    if default_mark not in ambiguous_cell:
        raise UsageError(
            f"In {path}, the mark in '{ambiguous_cell}' may be a decimal mark or a thousands separator. "
            "Give `decimal=point` or `decimal=comma`."
        )
    return default_mark
