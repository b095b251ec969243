"""Display labels of settings and their choices, in forms and in messages."""

import itertools
import re
from collections.abc import Iterator

from ...acquisition.plan import Plan
from ...common.channels import get_channel_label
from ...common.settings import SettingField, Settings
from ..imaging.method_labels import get_method_label

# Longest first, so that "_bytes_per_s" is not matched as "_s".
_UNIT_SUFFIXES = ("_v_per_root_hz", "_bytes_per_s", "_deg", "_ppm", "_px", "_hz", "_mm", "_s", "_v")
_SETTING_REFERENCE = re.compile(r"`([a-z][a-z0-9_]*)(?:=([^`]*))?`")
_BOOLEAN_LABELS = {"True": "yes", "False": "no"}


def get_setting_label(name: str) -> str:
    """Return the label of the setting `name`, without its unit."""
    for field in _iterate_fields(Settings):
        if field.name == name and field.declaration.label:
            return field.declaration.label
    return _derive_label(name)


def get_metadata_label(key: str) -> str:
    """Return the label and unit of a run's metadata `key`, such as "pairs" or "detector.range_v"."""
    if "." in key:
        table, name = key.split(".", 1)
        return f"{format_identifier(table)}: {get_metadata_label(name)}"
    # Several classes may declare the same name, and the plan's declaration is the one that a run stores.
    for field in itertools.chain(Plan.iter_fields(), _iterate_fields(Settings)):
        if field.name == key:
            return get_field_label(field)
    if key.endswith("_s"):
        return f"{_derive_label(key)} (s)"
    return format_identifier(key)


def get_field_label(field: SettingField) -> str:
    """Return the form label of `field`, with its unit in parentheses."""
    label = field.declaration.label or _derive_label(field.name)
    unit = field.declaration.unit
    if unit == "pixels" or field.name.endswith("_px"):
        unit = "px"
    return f"{label} ({unit})" if unit else label


def get_choice_label(name: str, choice: str) -> str:
    """Return the display text for the value `choice` of the setting `name`."""
    if name == "method":
        return get_method_label(choice)
    if name in ("channel", "stop_channel"):
        return get_channel_label(choice)
    return choice


def format_identifier(name: str) -> str:
    """Return a snake-case identifier as capitalized words."""
    return name.replace("_", " ").capitalize()


def format_message(message: str) -> str:
    """Return `message` with each setting in backticks replaced by the label of its form field."""
    return _SETTING_REFERENCE.sub(_format_setting_reference, message)


def _format_setting_reference(match: re.Match[str]) -> str:
    name, value = match.groups()
    label = f"“{get_setting_label(name)}”"
    if value is None:
        return label
    return f"{label} = {_BOOLEAN_LABELS.get(value) or get_choice_label(name, value)}"


def _iterate_fields(base_class: type[Settings]) -> Iterator[SettingField]:
    """Yield the fields of every imported subclass of `base_class`."""
    for subclass in base_class.__subclasses__():
        yield from subclass.iter_fields()
        yield from _iterate_fields(subclass)


def _derive_label(name: str) -> str:
    unit_suffix = next((suffix for suffix in _UNIT_SUFFIXES if name.endswith(suffix)), "")
    return format_identifier(name.removesuffix(unit_suffix))
