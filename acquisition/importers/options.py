"""Options that describe imported files."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic import field_validator

from ...common.errors import UsageError
from ...common.settings import SettingField, Settings, setting


class ImportOptions(Settings):
    """Properties of imported buckets, traces and patterns that the files do not record."""

    pairs: bool = setting(
        False,
        "Each pattern's reading is followed by its inverse's, or paired with it along an axis.",
        label="Inverse patterns",
    )
    sync_column: int | None = setting(None, "Index of a trace's sync column, from 0.", limits=(0, 9999))
    window: tuple[float, float] | None = setting(
        None,
        "Start and end of a trace's averaging window, in exposures after each sync edge, such as 0.3 0.9. "
        "By default it is estimated from the trace.",
    )
    layout: str | None = setting(
        None,
        "The buckets' axes in order, such as patterns,channels. "
        "They are frames, patterns, channels and pairs; a table of coefficients has rows and columns.",
    )
    columns: str | None = setting(
        None, "The columns of readings, by name or by index from 0, such as 1,2 or 1-64."
    )
    decimal: str | None = setting(
        None, "The decimal mark of a text file, if it is ambiguous.", choices=("point", "comma")
    )
    skip_missing: bool = setting(False, "Treat NaN, empty and error cells as unmeasured.")
    pattern_axis: str | None = setting(
        None, "The axis of a pattern array that indexes the patterns.", choices=("first", "last")
    )
    column_major: bool = setting(
        False, "A pattern's pixels are in column-major order, as in MATLAB's reshape."
    )
    haar_approximation: int | None = setting(
        None, "Rows of the approximation in a Haar table, if they are ambiguous.", limits=(1, 512)
    )
    haar_difference: str | None = setting(
        None, "Sign convention of a Haar table's differences.", choices=("second-first", "first-second")
    )
    haar_top_right: str | None = setting(
        None, "Axis of the differences in a Haar table's top right quadrant.", choices=("columns", "rows")
    )

    @field_validator("window", mode="before")
    @classmethod
    def _split_window(cls, value: Any) -> Any:
        return re.split(r"[\s,x]+", value.strip()) if isinstance(value, str) else value

    @classmethod
    def iter_fields(cls) -> Iterator[SettingField]:
        """Yield the settings. `window` takes two numbers on the command line, as in `reconstruct`."""
        for field in super().iter_fields():
            yield replace(field, value_type=tuple[float, float]) if field.name == "window" else field

    def check(self) -> None:
        """Raise `UsageError` if `window` is invalid or is given without a trace."""
        if self.window is None:
            return
        if self.sync_column is None:
            raise UsageError("`window` applies to a trace, so it requires `trace` and `sync_column`.")
        start, end = self.window
        if not 0 < round(end - start, 9) <= 1:
            raise UsageError(
                f"`window` is {start:g} to {end:g}, but its end must follow its start by at most 1 exposure, "
                "as in 0.3 0.9."
            )

    @property
    def describes_haar_table(self) -> bool:
        """Whether any option for a table of Haar coefficients is set."""
        return bool(self.haar_approximation or self.haar_difference or self.haar_top_right)
