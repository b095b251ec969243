"""Correcting one detector's readings of one frame for outliers, drift and an offset."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...patterns.pattern_set import ExposureGrouping
from .baseline import fit_baseline
from .groups import combine_readings, find_sum_errors, fit_gain, interpolate_gain
from .scene_model import SceneModel
from .settings import ValidationSettings

# A pair whose sum is wrong by this many expected magnitudes of its bucket is better left out.
_SUM_ERROR_RATIO = 2.0
# A baseline that changes by less than this fraction of the light is the source's drift, so a gain.
_MAX_GAIN_CHANGE = 0.5
# Bounds on offset / (half of the total light), for buckets of the other pattern levels.
_LEVELS_RATIO = (0.9, 1.1)


@dataclass(frozen=True, eq=False)
class FrameCorrection:
    """The corrected readings of one detector and frame, and what was done to them.

    Attributes
    ----------
    readings : numpy.ndarray
        (exposures,) with NaN for the groups that are left out.
    outlier_groups : numpy.ndarray
        The groups that are left out.
    suspected_rows : numpy.ndarray
        Patterns whose buckets may be outliers, and are kept.
    offset : float
        Subtracted from every bucket.
    drift : float
        Peak to peak, relative to the light if `is_gain_drift`, else in the readings' unit.
    pattern_levels : str or None
        "unipolar" or "bipolar", if the buckets were converted from those levels.
    """

    readings: np.ndarray
    outlier_groups: np.ndarray
    suspected_rows: np.ndarray
    offset: float
    drift: float = 0.0
    is_gain_drift: bool = True
    pattern_levels: str | None = None


def correct_frame(
    readings: np.ndarray,
    grouping: ExposureGrouping,
    model: SceneModel,
    settings: ValidationSettings,
    *,
    refines: bool = True,
) -> FrameCorrection:
    """Return (exposures,) `readings` without the faults that `settings` give or the data show.

    Without `refines`, the slow last step of `fit_baseline` is omitted.
    """
    groups = readings.reshape(-1, grouping.steps).copy()
    was_measured = np.isfinite(groups).all(axis=1)
    suspected_rows = np.empty(0, int)
    if settings.mask_outliers is not False:
        suspected_rows = _mask_outliers(groups, grouping, model)
    outlier_groups = np.flatnonzero(was_measured & np.isnan(groups).any(axis=1))
    correction = FrameCorrection(groups.ravel(), outlier_groups, suspected_rows, settings.offset or 0.0)
    if grouping.steps == 1:
        return _remove_baseline(correction, model, settings, refines)
    # Differences within a group cancel any offset, but not a change of gain.
    if grouping.balanced and settings.correct_drift is not False:
        gain = fit_gain(groups.sum(axis=1))
        if gain is not None:
            groups /= interpolate_gain(gain, grouping.steps)
            correction = replace(correction, drift=float(np.ptp(gain)))
    return replace(correction, readings=groups.ravel())


def _remove_baseline(
    correction: FrameCorrection, model: SceneModel, settings: ValidationSettings, refines: bool
) -> FrameCorrection:
    buckets = correction.readings - correction.offset
    baseline = fit_baseline(model, buckets, fits_drift=settings.correct_drift, refines=refines)
    total_light = baseline.level * math.prod(model.operator.shape)
    levels = _identify_levels(baseline.offset, total_light, model, settings)
    dark_offset = baseline.offset if settings.offset is None and not levels else 0.0
    buckets -= dark_offset
    if baseline.drift is not None:
        light = baseline.level * float(np.median(model.flat_buckets)) + baseline.offset - dark_offset
        drift = float(np.ptp(baseline.drift))
        if drift < _MAX_GAIN_CHANGE * abs(light) and levels != "bipolar":
            buckets /= 1 + baseline.drift / light
            correction = replace(correction, drift=drift / abs(light))
        else:
            buckets -= baseline.drift * baseline.profile
            correction = replace(correction, drift=drift, is_gain_drift=False)
    if levels:
        buckets -= baseline.offset
        buckets *= 2 if levels == "unipolar" else 0.5
    return replace(
        correction, readings=buckets, offset=correction.offset + dark_offset, pattern_levels=levels
    )


def _mask_outliers(groups: np.ndarray, grouping: ExposureGrouping, model: SceneModel) -> np.ndarray:
    """Set outlying groups to NaN, and return the patterns that are only suspected."""
    buckets = combine_readings(groups, grouping)
    if grouping.balanced:
        errors = np.abs(find_sum_errors(groups.sum(axis=1)))[grouping.group]
        if errors.any():
            scales = model.estimate_scales(np.where(errors > 0, np.nan, buckets))
            groups[grouping.group[errors > _SUM_ERROR_RATIO * scales]] = np.nan
        return np.empty(0, int)
    outliers = model.find_outliers(buckets)
    groups[grouping.group[outliers.certain]] = np.nan
    return outliers.suspected


def get_pattern_levels(model: SceneModel) -> str:
    """Return "bipolar" if the typical pattern of `model` has zero mean, else "unipolar"."""
    mean_light = float(np.median(model.flat_buckets)) / math.prod(model.operator.shape)
    return "bipolar" if abs(mean_light) < 0.01 else "unipolar"


def _identify_levels(
    offset: float, total_light: float, model: SceneModel, settings: ValidationSettings
) -> str | None:
    """Return the levels that the buckets belong to, if the patterns have the other kind.

    With H = 2P − 1, buckets of P read as those of H have an offset equal to their total light, and
    buckets of H read as those of P have an offset of minus half of theirs.
    """
    is_bipolar = get_pattern_levels(model) == "bipolar"
    other = "unipolar" if is_bipolar else "bipolar"
    expected = total_light if is_bipolar else -total_light / 2
    if settings.pattern_levels is not None:
        return other if settings.pattern_levels == other else None
    if settings.offset is not None:
        return None
    # Buckets of random 0/1 patterns whose mean was subtracted would pass for bipolar ones.
    is_possible = other == "unipolar" or model.flat_buckets.max() > 0.99 * math.prod(model.operator.shape)
    return (
        other
        if is_possible and expected and _LEVELS_RATIO[0] < offset / expected < _LEVELS_RATIO[1]
        else None
    )
