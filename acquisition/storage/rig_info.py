"""Typed access to the rig that is stored in a run's header."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...drivers.field import FieldSettings

_FLIP_SETTING_NAMES = ("flip_vertical", "flip_horizontal")


@dataclass(frozen=True)
class RigInfo:
    """A read-only view of a stored rig. It loads no driver, so it works where they are not installed."""

    _tables: Mapping[str, Any]

    @property
    def name(self) -> str:
        """The rig's name."""
        return self._tables.get("name", "")

    @property
    def driver_names(self) -> list[str]:
        """The driver of each device."""
        tables = self._tables.values()
        return [table["driver"] for table in tables if isinstance(table, dict) and "driver" in table]

    @property
    def flips(self) -> FieldSettings:
        """The display's flip settings. The other field settings have their defaults."""
        display = self._tables["display"]
        return FieldSettings(**{name: display[name] for name in _FLIP_SETTING_NAMES if name in display})

    def flatten_settings(self) -> dict[str, Any]:
        """Return every stored setting, keyed as "display.driver", or as "rig name" at the top level."""
        settings = {}
        for key, entry in self._tables.items():
            if isinstance(entry, dict):
                settings |= {f"{key}.{name}": value for name, value in entry.items()}
            else:
                settings[f"rig {key}"] = entry
        return settings
