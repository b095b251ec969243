"""Resolution of the patterns that imported readings were measured with."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...common.errors import SolopixError, UsageError
from ...common.io.arrays import ArraySource
from ...patterns.build import build_patterns, is_family, resolve_recipe
from ...patterns.custom import read_imported_patterns
from ...patterns.families import PATTERN_FAMILIES
from ...patterns.operators import TransformOperator
from ...patterns.pattern_set import ExposureGrouping, PatternSet
from ...patterns.recipe import SIDE_LIMITS, parse_size
from ..plan import Plan
from .options import ImportOptions

PatternSource = ArraySource | Plan | None


@dataclass(frozen=True, eq=False)
class ImportedPatterns:
    """The plan, grouping and patterns of an import. A blind one has no `pattern_set`."""

    plan: Plan
    grouping: ExposureGrouping
    """The grouping of the readings, which may be buckets already even if the plan has inverse pairs."""
    pattern_set: PatternSet | None = None
    stack: np.ndarray | None = None

    @property
    def exposure_count(self) -> int:
        """The number of readings per frame and detector."""
        return self.grouping.group_count * self.grouping.steps

    @property
    def transform(self) -> TransformOperator:
        """The operator of a family that has a fast transform."""
        assert self.pattern_set
        assert isinstance(self.pattern_set.operator, TransformOperator)
        return self.pattern_set.operator

    @classmethod
    def create_blind(cls, exposure_count: int, pairs: bool, settings: dict[str, Any]) -> ImportedPatterns:
        """Describe a blind run with `exposure_count` readings per frame."""
        if pairs and exposure_count % 2:
            raise SolopixError(
                f"`pairs` requires an even number of readings, but a frame has {exposure_count}."
            )
        return cls(
            Plan().changed(**settings, pairs=pairs),
            ExposureGrouping.from_pattern_count(_count_patterns(exposure_count, pairs), pairs),
        )

    @classmethod
    def from_family(cls, family: str, pairs: bool, settings: dict[str, Any]) -> ImportedPatterns:
        """Build the patterns of `family`, with the `settings` of a `Plan`."""
        # MATLAB and SciPy generate natural order, so it is the default for imported data.
        defaults = {"order": "natural", "pairs": pairs or PATTERN_FAMILIES[family].signed}
        return cls.from_plan(*resolve_recipe(Plan().changed(patterns=family, **defaults | settings)), pairs)

    @classmethod
    def from_plan(cls, plan: Plan, stack: np.ndarray | None, pairs: bool | None) -> ImportedPatterns:
        """Build the patterns of `plan`. If `pairs` is None, each of its exposures has a reading."""
        pattern_set = build_patterns(plan, stack)
        return cls(
            plan,
            pattern_set.grouping
            if pairs is None
            else ExposureGrouping.from_pattern_count(pattern_set.count, pairs),
            pattern_set,
            stack,
        )


def get_family_name(patterns: PatternSource) -> str | None:
    """Return the name of the pattern family that `patterns` specifies, or None for any other source."""
    if isinstance(patterns, str) and (patterns in PATTERN_FAMILIES or not Path(patterns).is_dir()):
        return patterns if is_family(patterns) else None
    return None


def resolve_patterns(
    patterns: PatternSource, options: ImportOptions, frame_lengths: tuple[int, ...], settings: dict[str, Any]
) -> ImportedPatterns | None:
    """Build or load the patterns of an import, or return None for a blind run.

    Parameters
    ----------
    patterns
        A family name, a file, a directory of images, an array, a `Plan` or None.
    options
        Import options.
    frame_lengths
        The possible numbers of readings per frame.
    settings
        Settings of the run's `Plan`.

    Raises
    ------
    UsageError
        If an option does not apply to `patterns`, or the size cannot be inferred.
    """
    pairs = options.pairs
    family = get_family_name(patterns)
    if options.pattern_axis and (family or patterns is None or isinstance(patterns, Plan)):
        raise UsageError("`pattern_axis` describes a pattern file, so `patterns` must name a file.")
    if options.column_major and not _has_pixel_order(patterns, family, settings):
        raise UsageError(
            "`column_major` applies to a pattern matrix, or hadamard or raster in natural or sequency order."
        )
    if patterns is None:
        if pattern_settings := sorted(settings.keys() & {"order", "size", "count", "ratio", "seed"}):
            raise UsageError(f"`{pattern_settings[0]}` describes patterns, so it requires `patterns`.")
        return None
    if isinstance(patterns, Plan):
        return ImportedPatterns.from_plan(*resolve_recipe(patterns.changed(**settings)), None)
    if family:
        size = settings.get("size") or _infer_square_side(
            [_count_patterns(length, pairs) for length in frame_lengths]
        )
        return ImportedPatterns.from_family(family, pairs, settings | {"size": size})
    if settings.get("order", "natural") != "natural":
        raise UsageError("Patterns from a file are used in the order given, so they take no `order`.")
    stack = read_imported_patterns(
        patterns,
        parse_size(settings["size"]) if "size" in settings else None,
        counts=[count for length in frame_lengths for count in (length, _count_patterns(length, pairs))],
        axis=options.pattern_axis,
        column_major=options.column_major,
        decimal=options.decimal,
    )
    if pairs and len(stack) in frame_lengths and _contains_inverse_pairs(stack):
        stack = np.ascontiguousarray(stack[0::2])
    name = "array.npy" if isinstance(patterns, np.ndarray) else str(patterns)
    file_settings = {"patterns": name, "size": stack.shape[1:], "order": "natural"}
    plan = Plan().changed(**settings | file_settings, pairs=pairs or bool(stack.min() < 0))
    return ImportedPatterns.from_plan(plan, stack, pairs)


def convert_column_major(
    readings: np.ndarray, patterns: ImportedPatterns
) -> tuple[np.ndarray, ImportedPatterns]:
    """Reorder the `readings` of a family that was displayed in column-major pixel order.

    Each such pattern equals another row-major pattern of the same family. Return the readings for the
    complete row-major set, NaN where unmeasured, and that set.
    """
    height, width = patterns.plan.shape
    steps = patterns.grouping.steps
    complete_set = ImportedPatterns.from_plan(patterns.plan.changed(count=None, ratio=None), None, steps == 2)
    columns, rows = np.divmod(patterns.transform.index, height)
    indices = np.argsort(complete_set.transform.index)[rows * width + columns]
    frame_count, _, detector_count = readings.shape
    reordered = np.full(
        (frame_count, height * width, steps, detector_count), np.nan, np.result_type(readings, float)
    )
    reordered[:, indices] = readings.reshape(frame_count, -1, steps, detector_count)
    return reordered.reshape(frame_count, -1, detector_count), complete_set


def _count_patterns(reading_count: int, pairs: bool) -> int:
    return reading_count // 2 if pairs else reading_count


def _has_pixel_order(patterns: PatternSource, family: str | None, settings: dict[str, Any]) -> bool:
    if family:
        return family in ("hadamard", "raster") and settings.get("order") in (None, "natural", "sequency")
    return patterns is not None and not isinstance(patterns, Plan)


def _infer_square_side(counts: list[int]) -> int:
    sides = {
        math.isqrt(count)
        for count in counts
        if math.isqrt(count) ** 2 == count and count >= SIDE_LIMITS[0] ** 2
    }
    if len(sides) != 1:
        raise UsageError("The image size cannot be inferred from the bucket count. Set `size`.")
    return sides.pop()


def _contains_inverse_pairs(stack: np.ndarray) -> bool:
    expected_sum = float(stack[0, 0, 0]) + float(stack[1 % len(stack), 0, 0])
    sums = (np.add(*pair, dtype=float) for pair in zip(stack[0::2], stack[1::2], strict=False))
    return len(stack) % 2 == 0 and all(np.abs(pair_sum - expected_sum).max() < 1e-2 for pair_sum in sums)
