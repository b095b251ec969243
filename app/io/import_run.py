"""Import of data that was measured with other software."""

from pathlib import Path
from typing import Any

from ...acquisition.importers.buckets import read_buckets
from ...acquisition.importers.options import ImportOptions as ImportOptions
from ...acquisition.importers.patterns import PatternSource
from ...acquisition.importers.recording import write_recording
from ...acquisition.importers.trace import read_trace
from ...acquisition.plan import Plan
from ...calibration.import_validation import validate_recording
from ...common.errors import UsageError
from ...common.filesystem import check_path_unused
from ...common.io.arrays import ArraySource
from ...common.settings import Settings
from ...common.validation import check_name
from ...reconstruction.validation.settings import ValidationSettings as ValidationSettings
from ..runs.run import Run


def import_run(
    buckets: ArraySource | None = None,
    *,
    out: str | Path,
    patterns: PatternSource = None,
    trace: ArraySource | None = None,
    **settings: Any,
) -> Run:
    """Create a run from imported buckets or from a recorded trace, and validate it.

    Parameters
    ----------
    buckets : array or path, optional
        The buckets, as an array or FILE[:KEY].
    out : str or Path
        The new run directory.
    patterns : array, path, str or Plan, optional
        An array, FILE[:KEY], a directory of images or a family name. With a `Plan`, each of its exposures
        has one reading. Without patterns the run is blind.
    trace : array or path, optional
        Raw samples, instead of `buckets`. Requires `sync_column`.
    **settings
        Fields of `ImportOptions` (such as `pairs`), `ValidationSettings` (`lag`) or `Plan` (`size`).

    Raises
    ------
    SolopixError
        If the data is ambiguous or does not match the patterns.
    """
    check_path_unused(Path(out))
    for name in settings:
        check_name(
            name, ImportOptions.model_fields | ValidationSettings.model_fields | Plan.model_fields, "setting"
        )
    settings = {name: value for name, value in settings.items() if value is not None}
    explicit_settings = {*settings, "order", "size"} if isinstance(patterns, Plan) else {*settings}
    options = _extract_settings(ImportOptions, settings)
    validation = _extract_settings(ValidationSettings, settings)
    if buckets is not None and trace is None and options.sync_column is None:
        recording = read_buckets(buckets, patterns, options, settings)
    elif buckets is None and trace is not None:
        recording = read_trace(trace, patterns, options, settings)
    else:
        raise UsageError("Give either `buckets`, or `trace` with `sync_column`.")
    write_recording(Path(out), validate_recording(recording, validation, explicit_settings))
    return Run(out)


def _extract_settings[T: Settings](settings_type: type[T], values: dict[str, Any]) -> T:
    """Remove the fields of `settings_type` from `values`, and return them as an instance."""
    return settings_type(**{name: values.pop(name) for name in settings_type.model_fields if name in values})
