"""Reading of a run's header. The log's first line holds a checksummed copy, so either one suffices."""

import json
from pathlib import Path
from typing import Any

from ...common.errors import SolopixError
from ...common.validation import check_format_version
from . import schema
from .schema import Damage, Header


def read_header_values(directory: Path) -> dict[str, Any] | None:
    """Return the contents of `header.json`, or None if it is missing or is not a JSON object.

    Raises
    ------
    SolopixError
        If `directory` has no event log, or its format version is too new.
    """
    try:
        values = json.loads((directory / schema.HEADER).read_bytes())
    except FileNotFoundError, NotADirectoryError, ValueError:
        values = None
    values = values if isinstance(values, dict) else None
    check_format_version(values or {}, schema.FORMAT_VERSION, str(directory))
    if not (directory / schema.EVENTS).is_file():
        if values and "pattern_checksum" in values:
            raise SolopixError(f"{directory} is damaged: its {schema.EVENTS} is missing.")
        reason = f"it has no {schema.EVENTS}" if directory.is_dir() else "there is no such folder"
        raise SolopixError(f"{directory} is not a run: {reason}.")
    return values


def parse_header(directory: Path, values: dict[str, Any] | None) -> Header:
    """Validate `values` as a `Header`. Raise `SolopixError` if they are invalid or too new."""
    check_format_version(values or {}, schema.FORMAT_VERSION, str(directory))
    try:
        return Header.model_validate(values)
    except ValueError, SolopixError:
        raise SolopixError(f"{directory} is damaged: its {schema.HEADER} cannot be read.") from None


def find_header_damage(values: dict[str, Any] | None, log_copy: dict[str, Any]) -> list[Damage]:
    """Compare the header file's `values` with the copy in the event log."""
    if values == log_copy:
        return []
    finding = (
        "cannot be read" if values is None else f"was changed at {_find_first_difference(values, log_copy)}"
    )
    return [Damage(schema.HEADER, f"{finding}, so the log's copy is used")]


def _find_first_difference(values: dict[str, Any], log_copy: dict[str, Any]) -> str:
    key = next(key for key in log_copy | values if values.get(key, ...) != log_copy.get(key, ...))
    are_both_tables = isinstance(values.get(key), dict) and isinstance(log_copy.get(key), dict)
    return f"{key}.{_find_first_difference(values[key], log_copy[key])}" if are_both_tables else key
