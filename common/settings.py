"""Declarative settings, from which TOML keys, command-line flags and form fields are derived."""

import re
import tomllib
import types
import typing
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from .errors import SolopixError, UsageError
from .filesystem import write_atomically
from .validation import MAX_SETTINGS_BYTES, check_name, check_size

_TOML_ERROR_HINTS = {
    r'"[^"]*\\': "(Put a Windows path in single quotes.)",
    r"[\xa0“”‘’]": "(It has a word processor's quotes or spaces. Type them again.)",
    r"=\s*-?\d+,\d": "(Numbers take a decimal point.)",
    r"=\s*\d*\s*[^\W\d]": "(Text needs quotes, numbers take no unit, and true and false are lower case.)",
}


@dataclass(frozen=True)
class Declaration:
    """The help text, unit and permitted values of a setting."""

    help: str
    unit: str = ""
    minimum: float | None = None
    maximum: float | None = None
    choices: Collection[str] | None = None
    label: str = ""

    def check_value(self, name: str, value: Any) -> None:
        """Raise `UsageError` if `value` is outside the limits or choices. None is always accepted."""
        if value is None:
            return
        if self.choices is not None:
            check_name(value, self.choices, name)
        if self.minimum is None or self.maximum is None:
            return
        for number in value if isinstance(value, tuple) else (value,):
            if not self.minimum <= number <= self.maximum:
                limits = f"{self.minimum:.10g} to {self.maximum:.10g} {self.unit}".strip()
                raise UsageError(f"{name} is {number}, outside its range of {limits}.")


def setting(
    default: Any,
    help: str,
    *,
    unit: str = "",
    limits: tuple[float, float] | None = None,
    choices: Collection[str] | None = None,
    label: str = "",
) -> Any:
    """Declare a field of a `Settings` class.

    Parameters
    ----------
    default
        The default value.
    help
        One sentence for the command line's help and the window's tooltip.
    unit
        The unit shown beside the value.
    limits
        The inclusive minimum and maximum. They apply to each element of a tuple.
    choices
        The permitted names.
    label
        The label in the window, without a unit. By default it is derived from the field's name.
    """
    field = Field(default, description=help)
    field.metadata.append(Declaration(help, unit, *(limits or (None, None)), choices, label))
    return field


@dataclass(frozen=True)
class SettingField:
    """A setting as the command line and the window's forms see it."""

    name: str
    value_type: type
    """bool, int or float; str for any other type, which is entered as text."""
    default: Any
    declaration: Declaration

    @staticmethod
    def format_value(value: Any) -> str:
        """Format `value` as a user would enter it."""
        if value is None:
            return ""
        return "x".join(map(str, value)) if isinstance(value, tuple) else str(value)


class Settings(BaseModel):
    """An immutable set of settings. Invalid values raise a one-line `UsageError`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def __init__(self, /, **values: Any) -> None:
        for name in values:
            check_name(name, type(self).model_fields, "setting")
        try:
            super().__init__(**values)
        except ValidationError as error:
            first_error = error.errors()[0]
            value_text = "" if first_error["type"] == "missing" else f" is {first_error['input']!r}"
            raise UsageError(f"{first_error['loc'][0]}{value_text}: {first_error['msg'].lower()}.") from None
        for field in self.iter_fields():
            field.declaration.check_value(field.name, getattr(self, field.name))
        self.check()

    def check(self) -> None:
        """Raise `UsageError` if settings contradict each other. Subclasses override this."""

    def changed(self, **values: Any) -> Self:
        """Return a validated copy with `values` replaced."""
        return type(self)(**(dict(self) | values))

    @classmethod
    def iter_fields(cls) -> Iterator[SettingField]:
        """Yield the fields that were declared with `setting`."""
        for name, field in cls.model_fields.items():
            for declaration in field.metadata:
                if isinstance(declaration, Declaration):
                    yield SettingField(name, _get_input_type(field.annotation), field.default, declaration)

    def to_toml(self, path: Path) -> None:
        """Write the settings to a TOML file, omitting those that are None."""
        write_toml(path, self.model_dump(mode="json", exclude_none=True))

    @classmethod
    def migrate_file_values(cls, values: dict[str, Any], path: Path) -> dict[str, Any]:
        """Return the values read from `path`, converted from any older form that a subclass knows."""
        return values

    @classmethod
    def from_toml(cls, path: Path) -> Self:
        """Read and validate settings from a TOML file."""
        values = cls.migrate_file_values(_read_toml(path), path)
        try:
            return cls(**values)
        except UsageError as error:
            raise UsageError(f"{path}: {error}") from None


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        check_size(path, (path.stat().st_size,), MAX_SETTINGS_BYTES, "bytes")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SolopixError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SolopixError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    if not text.strip():
        raise SolopixError(f"{path} is empty.")
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        line_match = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(line_match[1]) - 1] if line_match else text.rstrip().rpartition("\n")[2]
        hint = next((hint for pattern, hint in _TOML_ERROR_HINTS.items() if re.search(pattern, line)), "")
        raise SolopixError(f"{path} is not valid TOML: {error}: {line.strip()[:80]} {hint}".strip()) from None


def write_toml(path: Path, document: Mapping[str, Any]) -> None:
    """Write `document` to `path` atomically, as UTF-8 TOML."""
    import tomlkit

    with write_atomically(path) as file:
        file.write(tomlkit.dumps(document).encode())


def _get_input_type(annotation: Any) -> type:
    is_union = typing.get_origin(annotation) in (types.UnionType, typing.Union)
    member_types = set(typing.get_args(annotation) if is_union else [annotation]) - {types.NoneType}
    return member_types.pop() if member_types in ({bool}, {int}, {float}) else str
