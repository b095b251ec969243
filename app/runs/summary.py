"""Text summaries of a run, and comparison of the settings of several runs."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ...common.images import format_shape
from .run import Run


def format_summary(
    summary: dict[str, Any], get_label: Callable[[str], str] = lambda key: key.replace("_", " ")
) -> Iterator[str]:
    """Yield one aligned line for each non-empty value of `Run.summary`, labelled by `get_label(key)`."""
    # The faults are omitted because the warnings include them.
    displayed = summary | {"size": summary["size"] and format_shape(summary["size"]), "faults": None}
    label_width = max(len(get_label(name)) for name in displayed) + 1
    for name, value in displayed.items():
        for line in value if name in ("adjustments", "warnings") else [value]:
            if line not in (None, ""):
                yield f"{get_label(name):<{label_width}}{line}"


def list_warnings(run: Run) -> list[str]:
    """Return the warnings that must accompany the run's images, including an abnormal status."""
    if run.status in ("completed", "stopped"):
        return run.warnings
    return [f"The run is {run.status}. {run.cause}".strip(), *run.warnings]


def compare_settings(runs: Sequence[Run]) -> dict[str, list[str]]:
    """Return each run's value for every plan or rig setting that differs between `runs`."""
    run_settings = [_format_settings(run) for run in runs]
    names = dict.fromkeys(name for settings in run_settings for name in settings)
    table = {name: [settings.get(name, "") for settings in run_settings] for name in names}
    return {name: values for name, values in table.items() if len(set(values)) > 1}


def _format_settings(run: Run) -> dict[str, str]:
    header = run.header
    values: dict[str, Any] = dict(header.plan) | {
        "size": format_shape(header.plan.shape),
        "count": header.pattern_count,
        "specimen": run.specimen,
        "notes": run.notes,
        "status": run.status,
        "calibration": header.calibration_date,
    }
    if header.rig_info:
        values |= header.rig_info.flatten_settings()
    return {name: "" if value is None else str(value) for name, value in values.items()}
