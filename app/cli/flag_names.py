"""Rewriting the settings that a message names, as `name` or `name=value`, into command-line flags."""

import re
from typing import Any

_SETTING = re.compile(r"`([a-z][a-z0-9_]*)(?:=([^`]*))?`")
_flags: set[str] = set()
# These values are the user's own text, not messages.
_VERBATIM_KEYS = ("notes", "specimen")


def register_flags(group: Any) -> None:
    """Record the flags of every command in the Typer `group`."""
    for command in group.commands.values():
        for parameter in command.params:
            _flags.update(parameter.opts)


def format_flags(message: str) -> str:
    """Return `message` with each setting that has a flag written as that flag."""
    return _SETTING.sub(_format_flag, message)


def format_flags_recursively(value: Any) -> Any:
    """Return a copy of the JSON-compatible `value`, with `format_flags` applied to every message in it."""
    if isinstance(value, dict):
        return {
            key: item if key in _VERBATIM_KEYS else format_flags_recursively(item)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [format_flags_recursively(item) for item in value]
    return format_flags(value) if isinstance(value, str) else value


def _format_flag(match: re.Match[str]) -> str:
    name = match[1].replace("_", "-")
    value = match[2]
    if f"--{name}" not in _flags:
        return match[0]
    if value in (None, "True"):
        return f"--{name}"
    return f"--no-{name}" if value == "False" else f"--{name} {value}"
