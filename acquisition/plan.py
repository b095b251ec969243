"""The measurement plan."""

import warnings
from pathlib import Path
from typing import Any

from pydantic import model_validator

from ..common.channels import CHANNELS
from ..common.errors import UsageError
from ..common.io.arrays import split_key
from ..common.settings import setting
from ..patterns.recipe import Recipe

_MAX_TEXT_LENGTHS = {"specimen": 1000, "notes": 100_000}


def migrate_plan_values(values: dict[str, Any]) -> dict[str, Any]:
    """Return the values of a stored plan with current channel names.

    No format version is needed: `stop_channel` has never accepted a channel that needs Stokes frames, so
    a stored "dolp" can only mean S1/S0.
    """
    return values | {"stop_channel": "s1_normalized"} if values.get("stop_channel") == "dolp" else values


class Plan(Recipe):
    """An immutable description of one measurement: the patterns, the timing and the metadata.

    The same value serves as a preset, a queue entry and part of a run's header. Every field is a keyword
    argument, a TOML key and a command-line flag.
    """

    exposure_s: float | None = setting(
        None, "Duration of each exposure; by default the rig's.", unit="s", limits=(1e-6, 10)
    )
    frames: int = setting(
        1, "Number of passes through the patterns; 0 runs until stopped.", limits=(0, 10**7)
    )
    wave_plate_deg: float | None = setting(None, "Half-wave plate angle.", unit="°", limits=(-360, 360))
    stokes: bool = setting(
        False,
        "Rotate the wave plate by 22.5° in alternate frames, to measure S2, DoLP and AoLP.",
        label="Linear Stokes",
    )
    stop_at_error: float | None = setting(
        None,
        "Stop once the estimated TV error falls to this fraction of the contrast.",
        limits=(0.001, 0.9),
        label="Target error",
    )
    stop_channel: str = setting(
        "total", "Channel whose estimated error stops the run.", choices=CHANNELS, label="Target channel"
    )
    warm_up_s: float = setting(
        60.0,
        "Maximum wait for the light source to stabilize; 0 skips the check.",
        unit="s",
        limits=(0, 7200),
        label="Warm-up limit",
    )
    keep_samples: bool = setting(True, "Store the raw samples as well as the readings.")
    specimen: str = setting("", "Name of the specimen.")
    notes: str = setting("", "Free text stored with the run.")

    @model_validator(mode="before")
    @classmethod
    def _reject_dolp(cls, values: dict[str, Any]) -> dict[str, Any]:
        if isinstance(values, dict) and values.get("stop_channel") == "dolp":
            raise UsageError(
                "`stop_channel` is 'dolp', which needs Stokes frames, but `stop_at_error` ends a single "
                "frame. Use 's1_normalized' for the signed ratio S1/S0."
            )
        return values

    @classmethod
    def migrate_file_values(cls, values: dict[str, Any], path: Path) -> dict[str, Any]:
        """Rename the channel of an older plan file, with a warning."""
        migrated = migrate_plan_values(values)
        if migrated != values:
            warnings.warn(
                f"{path}: stop_channel 'dolp' is read as 's1_normalized', the current name of S1/S0. "
                "Change it in the file.",
                stacklevel=3,
            )
        return migrated

    def check(self) -> None:
        """Raise `UsageError` if a text field is too long or the settings conflict."""
        super().check()
        for name, limit in _MAX_TEXT_LENGTHS.items():
            if (length := len(getattr(self, name))) > limit:
                raise UsageError(
                    f"{name} has {length:,} characters, over the limit of {limit:,}. Shorten it."
                )
        if self.stop_at_error and (self.frames != 1 or self.stokes):
            raise UsageError(
                "`stop_at_error` ends a single frame early, so it requires `frames=1` and no `stokes`."
            )

    @classmethod
    def from_file_and_overrides(cls, path: Path | None, values: dict[str, Any]) -> Plan:
        """Create a plan from an optional TOML file and overriding values.

        Parameters
        ----------
        path : Path or None
            The plan file. A pattern file that it names is looked up first in the same directory.
        values : dict
            Settings that take precedence over the file's.
        """
        if path is None:
            return cls(**values)
        plan = cls.from_toml(path)
        relative_source = str(path.parent / plan.patterns)
        pattern_path = split_key(relative_source)[0]
        if pattern_path.suffix and pattern_path.is_file():
            plan = plan.changed(patterns=relative_source)
        return plan.with_overrides(values)

    @property
    def acquired_frame_count(self) -> int:
        """The number of frames to acquire: `frames`, rounded up to an even number with `stokes`."""
        return self.frames + self.frames % 2 if self.stokes else self.frames

    def with_overrides(self, values: dict[str, Any]) -> Plan:
        """Return a copy with `values` applied. Giving `count` or `ratio` clears the other."""
        cleared = {"count": None, "ratio": None} if values.keys() & {"count", "ratio"} else {}
        return self.changed(**cleared | values)
