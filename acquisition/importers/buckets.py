"""Import of buckets from an array or a file."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...common.errors import UsageError
from ...common.io.arrays import ArraySource, check_finite, read_array_with_names
from .axes import arrange_buckets, find_detector_order, get_frame_length_candidates, parse_axis_names
from .coefficients import convert_table_to_buckets, is_coefficient_table
from .options import ImportOptions
from .patterns import ImportedPatterns, PatternSource, get_family_name, resolve_patterns
from .recording import Recording, get_source_name


def read_buckets(
    buckets: ArraySource, patterns: PatternSource, options: ImportOptions, settings: dict[str, Any]
) -> Recording:
    """Read `buckets` and arrange them for `patterns`. `settings` are those of a `Plan`."""
    array, column_names = read_array_with_names(buckets, "buckets", options.decimal, options.columns)
    options = options.changed(pairs=options.pairs or "pairs" in parse_axis_names(options.layout))
    family = get_family_name(patterns)
    is_table = is_coefficient_table(array, family, options, settings)
    if is_table or options.skip_missing:
        check_finite(np.where(np.isnan(array), 0, array), buckets, "buckets")
    else:
        check_finite(array, buckets, "buckets", "If they were not measured, set `skip_missing`.")
    if not (is_table and family == "haar") and options.describes_haar_table:
        raise UsageError(
            "`haar_approximation`, `haar_difference` and `haar_top_right` apply only to a table of Haar "
            "coefficients."
        )
    if is_table:
        readings, imported_patterns = convert_table_to_buckets(array, family, options, settings)
    else:
        readings, imported_patterns = _arrange_readings(array, column_names, patterns, options, settings)
    return Recording(
        readings,
        imported_patterns,
        get_source_name(buckets),
        table_order=settings.get("order", "natural") if is_table else None,
        is_column_major=options.column_major,
        pattern_axis=options.pattern_axis or "first",
    )


def _arrange_readings(
    array: np.ndarray,
    column_names: Sequence[str],
    patterns: PatternSource,
    options: ImportOptions,
    settings: dict[str, Any],
) -> tuple[np.ndarray, ImportedPatterns]:
    """Return the readings, shape (frames, exposures, detectors), and their patterns."""
    layout = options.layout
    if order := find_detector_order(column_names):
        array = array[..., order]
        layout = layout or ("patterns,channels" if array.ndim == 2 else "frames,patterns,channels")
    imported_patterns = resolve_patterns(
        patterns, options, get_frame_length_candidates(array, layout, options.pairs), settings
    )
    pairs = imported_patterns.grouping.steps == 2 if imported_patterns else options.pairs
    readings = arrange_buckets(
        array, (imported_patterns.exposure_count,) if imported_patterns else (), layout, pairs
    )
    # Frame columns share one name with a number; differing names suggest signal, reference and so on.
    has_distinct_names = len({re.sub(r"[\d\W]", "", name) for name in column_names}) > 1
    if has_distinct_names and not layout and readings.shape[:2] == array.shape[::-1] != array.shape:
        raise UsageError(
            f"The columns {', '.join(column_names[:6])} do not look like frames. "
            "Select the detectors with `columns`, or give `layout=patterns,frames`."
        )
    return readings, imported_patterns or ImportedPatterns.create_blind(readings.shape[1], pairs, settings)
