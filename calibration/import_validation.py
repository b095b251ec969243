"""Validating an import: its pattern order, lag, sign, offset, drift and outliers."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ..acquisition.importers.patterns import ImportedPatterns
from ..acquisition.importers.recording import Recording
from ..common.errors import SolopixError, UsageError
from ..patterns.build import build_patterns
from ..patterns.families import PATTERN_FAMILIES
from ..patterns.hadamard import compute_sequencies
from ..patterns.operators import DenseOperator
from ..patterns.recipe import SIDE_LIMITS
from ..reconstruction.validation.findings import Findings, check_lost_buckets
from ..reconstruction.validation.groups import combine_readings, shift_readings
from ..reconstruction.validation.hypotheses import Arrangement, Hypothesis, select_hypothesis
from ..reconstruction.validation.models import MIN_BUCKET_COUNT, build_model
from ..reconstruction.validation.overload import find_clipped, find_overloads
from ..reconstruction.validation.settings import ValidationSettings
from ..reconstruction.validation.stage import correct_readings
from ..reconstruction.validation.statistics import select_evenly

_REFERENCE_CANDIDATE_COUNT = 8
_TABLE_ORDERS = ("natural", "sequency")


def validate_recording(
    recording: Recording, settings: ValidationSettings, given: Collection[str]
) -> Recording:
    """Return `recording` with the patterns and the corrected readings that its data show.

    Parameters
    ----------
    recording : Recording
        As read with the default settings and those in `given`.
    settings : ValidationSettings
        What the user stated. It is applied even against the data, with a warning.
    given : collection of str
        Names of the import settings that the user chose, such as "order".

    Raises
    ------
    UsageError
        If a setting does not apply, or the default is contradicted and no alternative wins.
    """
    _check_settings(recording, settings)
    if np.iscomplexobj(recording.readings):
        return recording
    findings = Findings()
    corrected = _mask_overloads(recording, settings, findings)
    if recording.patterns.pattern_set and _count_buckets(corrected, recording).max() >= MIN_BUCKET_COUNT:
        recording, corrected = _validate_against_patterns(recording, corrected, settings, given, findings)
    elif settings.changed(mask_outliers=None) != ValidationSettings():
        raise UsageError(
            f"`lag`, `polarity` and `offset` need known `patterns` and at least {MIN_BUCKET_COUNT} buckets."
        )
    summary = [f"From the data: {'; '.join(findings.adjustments)}."] if findings.adjustments else []
    return replace(
        recording,
        corrected=None if np.array_equal(corrected, recording.readings, equal_nan=True) else corrected,
        adjustments=(*recording.adjustments, *summary),
        warnings=(*recording.warnings, *findings.warnings),
    )


def _check_settings(recording: Recording, settings: ValidationSettings) -> None:
    patterns = recording.patterns
    if settings.inverse_first and patterns.grouping.steps != 2:
        raise UsageError("`inverse_first` describes inverse pairs, so it needs `pairs`.")
    if settings.offset and patterns.grouping.steps > 1:
        raise UsageError("`offset` describes single readings; differences of `pairs` cancel any offset.")
    if settings.pattern_levels and patterns.grouping.steps > 1:
        raise UsageError("`pattern_levels` describes single readings; differences of `pairs` are bipolar.")
    if recording.table_order and (settings.lag or settings.correct_drift):
        raise UsageError(
            "A table of coefficients has no time order, so it takes no `lag` or `correct_drift`."
        )
    if abs(settings.lag or 0) > patterns.exposure_count // 2:
        raise UsageError(
            f"`lag` is {settings.lag}, over half of a frame's {patterns.exposure_count} readings."
        )
    if np.iscomplexobj(recording.readings) and settings != ValidationSettings():
        raise UsageError("Complex buckets are not validated, so they take no `lag`, `polarity` or `offset`.")


def _mask_overloads(recording: Recording, settings: ValidationSettings, findings: Findings) -> np.ndarray:
    readings = recording.readings.astype(float)
    is_overload = find_overloads(readings)
    # The highlights of a raster scan may really be equal.
    if (
        recording.patterns.pattern_set
        and recording.patterns.plan.patterns != "raster"
        and recording.table_order is None
    ):
        for detector in range(readings.shape[2]):
            is_overload[..., detector] |= find_clipped(np.where(is_overload, np.nan, readings)[..., detector])
    count = np.count_nonzero(is_overload)
    if count and count == np.isfinite(readings).sum():
        raise SolopixError(
            f"Every reading in {recording.source} is an overload value. Increase the input range."
        )
    if count and settings.mask_outliers is False:
        findings.warnings.append(f"contradicted: `mask_outliers=False` keeps {count} overloaded reading(s).")
    elif count:
        readings[is_overload] = np.nan
        findings.adjustments.append(f"left out {count} overloaded reading(s) (undo: `mask_outliers=False`)")
    return readings


def _count_buckets(readings: np.ndarray, recording: Recording) -> np.ndarray:
    """Return the (frames,) numbers of groups that every detector measured."""
    groups = readings.reshape(len(readings), recording.patterns.grouping.group_count, -1)
    return np.isfinite(groups).all(axis=2).sum(axis=1)


def _select_reference(readings: np.ndarray, recording: Recording) -> tuple[int, int]:
    """Return the complete frame and the detector with the most detail."""
    counts = _count_buckets(readings, recording)
    frames = select_evenly(np.flatnonzero(counts == counts.max()), _REFERENCE_CANDIDATE_COUNT)
    deviations = np.abs(readings[frames] - np.nanmedian(readings[frames], axis=1, keepdims=True))
    spreads = np.nanpercentile(deviations, 90, axis=1)
    index, detector = np.unravel_index(spreads.argmax(), spreads.shape)
    return int(frames[index]), int(detector)


def _validate_against_patterns(
    recording: Recording,
    corrected: np.ndarray,
    settings: ValidationSettings,
    given: Collection[str],
    findings: Findings,
) -> tuple[Recording, np.ndarray]:
    frame, detector = _select_reference(corrected, recording)
    assert recording.patterns.pattern_set
    grouping = recording.patterns.grouping
    grouping = replace(
        grouping, balanced=grouping.balanced and recording.patterns.pattern_set.grouping.balanced
    )
    arrangements = _list_arrangements(recording, corrected[frame, :, detector])
    hypothesis, warnings = select_hypothesis(
        arrangements,
        grouping,
        is_arrangement_given=any(name in given for name in arrangements[0].settings),
        lag=settings.lag,
        is_sequential=recording.table_order is None,
    )
    if "size" not in given:
        _check_single_recording(recording, hypothesis)
    findings.warnings += warnings
    if hypothesis.arrangement.settings != arrangements[0].settings:
        recording, corrected = _apply_arrangement(recording, corrected, hypothesis.arrangement)
        [(name, value)] = hypothesis.arrangement.settings.items()
        findings.adjustments.append(f"the patterns are arranged as for `{name}={value}`")
    if hypothesis.lag:
        corrected = shift_readings(corrected, hypothesis.lag, hypothesis.wraps, axis=1)
    if hypothesis.lag and settings.lag is None:
        findings.adjustments.append(_describe_lag(hypothesis))

    operator = hypothesis.arrangement.operator
    model = hypothesis.model
    if isinstance(operator, DenseOperator) and len(arrangements) > 1:
        model = build_model(operator, np.flatnonzero(np.isfinite(hypothesis.buckets)))
    defaults = ValidationSettings(correct_drift=False if recording.table_order else None)
    if warnings and not hypothesis.is_supported:
        # Against the wrong patterns, any estimate of offset or outliers would be wrong too.
        defaults = ValidationSettings(
            inverse_first=False, polarity="positive", offset=0, correct_drift=False, mask_outliers=False
        )
    corrections = correct_readings(
        corrected, grouping, model, given=settings, defaults=defaults, reference=(frame, detector)
    )
    findings.adjustments += corrections.adjustments
    findings.warnings += corrections.warnings if hypothesis.is_supported or not warnings else []

    buckets = combine_readings(corrected[frame, :, detector], grouping)
    findings.warnings += check_lost_buckets(model, buckets)
    return recording, corrected


def _check_single_recording(recording: Recording, hypothesis: Hypothesis) -> None:
    """Refuse smaller recordings stored end to end, whose total length also suits one larger field."""
    plan, buckets = recording.patterns.plan, hypothesis.buckets
    if (
        plan.patterns not in ("hadamard", "fourier", "haar")
        or recording.table_order
        or len(buckets) != plan.pixel_count
    ):
        return
    magnitudes = np.nan_to_num(np.abs(buckets - np.nanmedian(buckets)))
    for divisor in (2, 4):
        side = plan.shape[0] // divisor
        if plan.shape != (side * divisor,) * 2 or side < SIDE_LIMITS[0]:
            continue
        parts = magnitudes.reshape(divisor**2, -1)
        leading = parts[:, 0]
        if (leading <= 1.05 * parts[:, 1:].max(axis=1)).any() or leading.min() < 0.1 * leading.max():
            continue
        # Each part begins with a bucket like that of the uniform pattern, as a scene in one strip also gives.
        first = buckets[: side**2]
        arranged = plan.changed(**hypothesis.arrangement.settings)
        small, large = (
            build_model(
                build_patterns(arranged.changed(size=size, count=side**2)).operator, np.arange(side**2)
            )
            for size in (side, plan.shape)
        )
        if small.compute_evidence(first) >= large.compute_evidence(first):
            raise UsageError(
                f"The readings resemble {divisor**2} recordings of {side}x{side} stored end to end. "
                f"Reshape them to (frames, readings), or give `size={plan.shape[0]}` if they are one image."
            )


def _describe_lag(hypothesis: Hypothesis) -> str:
    direction = "late" if hypothesis.lag > 0 else "early"
    return f"the readings are {abs(hypothesis.lag)} {direction} (`lag={hypothesis.lag}`)"


def _list_arrangements(recording: Recording, readings: np.ndarray) -> list[Arrangement]:
    """Return the arrangement that was read, then each alternative."""
    patterns = recording.patterns
    assert patterns.pattern_set
    plan, operator = patterns.plan, patterns.pattern_set.operator
    if isinstance(operator, DenseOperator):
        transposed = (
            None if patterns.stack is None else _transpose_matrix(operator.stack, recording.is_column_major)
        )
        if transposed is None:
            return [Arrangement({}, operator, readings)]
        other_axis = "first" if recording.pattern_axis == "last" else "last"
        return [
            Arrangement({"pattern_axis": recording.pattern_axis}, operator, readings),
            Arrangement({"pattern_axis": other_axis}, replace(operator, stack=transposed), readings),
        ]
    if recording.table_order:
        own = Arrangement({"order": recording.table_order}, operator, readings)
        if plan.patterns != "hadamard":
            return [own]
        [other_order] = set(_TABLE_ORDERS) - {recording.table_order}
        return [
            own,
            Arrangement({"order": other_order}, operator, readings[_compute_table_permutation(recording)]),
        ]
    # Three phase steps are grouped differently in each order.
    orders = dict.fromkeys(
        [str(plan.order), *(PATTERN_FAMILIES[plan.patterns].orders if patterns.grouping.steps <= 2 else ())]
    )
    # Column-major patterns are those of the transposed field.
    shape = plan.shape[::-1] if recording.is_column_major else plan.shape
    return [
        Arrangement(
            {"order": order}, build_patterns(plan.changed(order=order, size=shape)).operator, readings
        )
        for order in orders
    ]


def _transpose_matrix(stack: np.ndarray, is_column_major: bool) -> np.ndarray | None:
    """Return the patterns along the other axis of a square matrix; None if it is not square, or symmetric."""
    if len(stack) != stack[0].size:
        return None
    fields = stack.swapaxes(1, 2) if is_column_major else stack
    transposed = fields.reshape(len(stack), -1).T.reshape(fields.shape)
    sampled = select_evenly(np.arange(len(stack)), 16)
    if np.array_equal(transposed[sampled], fields[sampled]):
        return None
    return transposed.swapaxes(1, 2) if is_column_major else transposed


def _compute_table_permutation(recording: Recording) -> np.ndarray:
    """Return the indices that read a Hadamard table in the other of its two orders."""
    index = recording.patterns.transform.index
    height, width = recording.patterns.plan.shape
    vertical, horizontal = np.divmod(index, width)
    in_sequency_table = compute_sequencies(height)[vertical] * width + compute_sequencies(width)[horizontal]
    permutation = np.argsort(index)[in_sequency_table]
    return permutation if recording.table_order == "natural" else np.argsort(permutation)


def _apply_arrangement(
    recording: Recording, corrected: np.ndarray, arrangement: Arrangement
) -> tuple[Recording, np.ndarray]:
    if recording.table_order:
        permutation = _compute_table_permutation(recording)
        return replace(recording, readings=recording.readings[:, permutation]), corrected[:, permutation]
    plan, stack = recording.patterns.plan, None
    if isinstance(arrangement.operator, DenseOperator):
        stack = np.ascontiguousarray(arrangement.operator.stack)
    else:
        plan = plan.changed(**arrangement.settings)
    patterns = ImportedPatterns(plan, recording.patterns.grouping, build_patterns(plan, stack), stack)
    return replace(recording, patterns=patterns), corrected
