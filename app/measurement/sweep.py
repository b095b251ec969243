"""Expand a plan into queue entries, one for each combination of some settings' values."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...acquisition.plan import Plan
from ...common.errors import UsageError
from ...common.settings import Settings
from ...common.validation import check_name
from ..rigs.config import DEFAULT_RIG, Rig, load_rig

MAX_ENTRIES = 10_000


@dataclass(frozen=True)
class QueueEntry:
    """One run of a queue."""

    plan: Plan
    rig: Rig
    label: str = ""


def sweep(
    plan: Plan, rig: str | Rig = DEFAULT_RIG, values: Mapping[str, Sequence[Any]] | None = None
) -> list[QueueEntry]:
    """Return a queue entry for each combination of `values`. The last setting varies fastest.

    Parameters
    ----------
    plan, rig
        Supply the settings that are not swept.
    values
        The values of each swept setting. A rig's setting is qualified by its table: "detector.range_v".
    """
    rig = load_rig(rig)
    values = values or {}
    sweepable_names = list_sweepable_settings(rig)
    for name in values:
        check_name(name, sweepable_names, "setting")
    _check_entry_count(math.prod(map(len, values.values())))
    entries = []
    for combination in itertools.product(*values.values()):
        overrides = dict(zip(values, combination, strict=True))
        label = " ".join(f"{name}={value}" for name, value in overrides.items())
        plan_overrides = {name: value for name, value in overrides.items() if "." not in name}
        entries.append(
            QueueEntry(plan.with_overrides(plan_overrides), _apply_rig_overrides(rig, overrides), label)
        )
    return entries


def list_sweepable_settings(rig: Rig) -> list[str]:
    """Return the names of a plan's settings, followed by those of `rig` as "table.setting"."""
    tables: dict[str, Settings] = {kind: rig.resolve_device(kind)[1] for kind in rig.iterate_device_kinds()}
    tables["sync"] = rig.sync
    if rig.is_simulated("detector"):
        tables["bench"] = rig.bench
    rig_names = (f"{name}.{field.name}" for name, table in tables.items() for field in table.iter_fields())
    return [*(field.name for field in Plan.iter_fields()), *rig_names]


def parse_sweeps(texts: Iterable[str]) -> dict[str, list[str]]:
    """Parse NAME=VALUES specifications into the `values` argument of `sweep`."""
    sweeps = {}
    for text in texts:
        name, separator, values = text.partition("=")
        name = name.strip().replace("-", "_")
        if not separator:
            raise UsageError(f"The sweep '{text}' must be NAME=VALUES.")
        if name in sweeps:
            raise UsageError(f"{name} is swept twice. Put all its values in one list.")
        sweeps[name] = parse_sweep_values(values)
    return sweeps


def parse_sweep_values(text: str) -> list[str]:
    """Parse an inclusive range FIRST:LAST:STEP, or a list separated by semicolons or else by commas."""
    try:
        first, last, step = map(float, text.split(":"))
    except ValueError:
        values = [value.strip() for value in text.split(";" if ";" in text else ",") if value.strip()]
        if not values:
            raise UsageError("A sweep needs values, such as 0.1,0.2,0.4 or 0:90:15.") from None
        return values
    step_count = (last - first) / step if step else -1
    if not 0 <= step_count < math.inf:
        raise UsageError(f"Steps of {step:g} do not lead from {first:g} to {last:g}. Write FIRST:LAST:STEP.")
    # The margin keeps `last` in the range despite rounding.
    value_count = int(step_count + 1e-9) + 1
    _check_entry_count(value_count)
    return [f"{round(first + index * step, 12):.12g}" for index in range(value_count)]


def _check_entry_count(count: int) -> None:
    if not 1 <= count <= MAX_ENTRIES:
        raise UsageError(f"That sweep has {count} runs, outside the range of 1 to {MAX_ENTRIES}.")


def _apply_rig_overrides(rig: Rig, overrides: dict[str, Any]) -> Rig:
    """Return `rig` with the "table.setting" entries of `overrides` applied."""
    for qualified_name, value in overrides.items():
        table_name, _, name = qualified_name.partition(".")
        if name:
            table = getattr(rig, table_name)
            table = table | {name: value} if isinstance(table, dict) else table.changed(**{name: value})
            rig = rig.changed(**{table_name: table})
    return rig
