"""Validate user input: names, size limits and format versions."""

import difflib
import math
from collections.abc import Collection, Mapping
from typing import Any

from .errors import SolopixError, UsageError


def check_name(name: str, choices: Collection[str], kind: str) -> str:
    """Return `name`, or raise `UsageError` if it is not in `choices`. `kind` says what is being named."""
    if name not in choices:
        raise UsageError(
            f"Unknown {kind} '{name}'.{format_suggestion(name, choices)} Choose from: {', '.join(choices)}."
        )
    return name


def format_suggestion(name: str, choices: Collection[str]) -> str:
    """Return " Did you mean ...?" with the closest of `choices`, or "" if none is close."""
    by_lowercase = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(str(name).lower(), by_lowercase, n=1)
    return f" Did you mean '{by_lowercase[matches[0]]}'?" if matches else ""


def get_by_name[Entry](name: str, table: Mapping[str, Entry], kind: str) -> Entry:
    """Return ``table[name]``, or raise `UsageError` listing the valid names."""
    return table[check_name(name, table, kind)]


MAX_ARRAY_VALUES = 2**30
MAX_TRACE_VALUES = 2**32
MAX_IMAGE_PIXELS = 2**26
MAX_SETTINGS_BYTES = 2**24


def check_size(
    source: object, shape: tuple[int, ...], limit: int = MAX_ARRAY_VALUES, unit: str = "values"
) -> None:
    """Raise `SolopixError`, naming the source and `unit`, if `shape` has more elements than the limit."""
    if math.prod(shape) > limit:
        raise SolopixError(
            f"{source} holds {' x '.join(f'{side:,}' for side in shape)} {unit}, but the limit is {limit:,}. "
            "Check that it is the right file, or save a smaller part of it."
        )


def check_format_version(values: Mapping[str, Any], supported_version: int, source: str) -> None:
    """Raise `SolopixError` if ``values["format_version"]`` exceeds `supported_version`.

    Call this before any other validation, since a newer file may contain anything.
    """
    version = values.get("format_version")
    if isinstance(version, int | float) and version > supported_version:
        raise SolopixError(
            f"{source} has format version {version}, from a newer solopix; this one reads up to version "
            f"{supported_version}. Upgrade solopix to open it."
        )
