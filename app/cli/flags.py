"""Command-line flags generated from the declarations of a `Settings` class."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Annotated, Any

import typer

from ...common.settings import SettingField, Settings

Command = Callable[..., None]


def add_setting_flags(
    settings_class: type[Settings], only: Collection[str] | None = None
) -> Callable[[Command], Command]:
    """Return a decorator that gives a command a flag for each setting, or for `only` those named.

    The command's `**values` receives the settings whose flags were given.
    """
    fields = [field for field in settings_class.iter_fields() if only is None or field.name in only]
    field_names = {field.name for field in fields}

    def decorate_command(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**values: Any) -> None:
            omitted_names = {name for name in field_names if values.get(name) is None}
            command(**{name: value for name, value in values.items() if name not in omitted_names})

        declared_parameters = inspect.signature(command).parameters.values()
        parameters = [
            *(parameter for parameter in declared_parameters if parameter.kind is not parameter.VAR_KEYWORD),
            *map(_create_parameter, fields),
        ]
        wrapper.__signature__ = inspect.Signature(parameters)  # pyright: ignore[reportAttributeAccessIssue]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return wrapper

    return decorate_command


def _create_parameter(field: SettingField) -> inspect.Parameter:
    option = typer.Option(help=_format_help(field), show_default=False)
    annotation = Annotated[field.value_type | None, option]
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _format_help(field: SettingField) -> str:
    parts = [field.declaration.help]
    if field.declaration.choices:
        parts.append(f"({', '.join(field.declaration.choices)})")
    if field.default not in (None, ""):
        parts.append(f"(default: {field.format_value(field.default)})")
    return " ".join(parts)
