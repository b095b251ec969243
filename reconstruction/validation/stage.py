"""Correcting a recording's readings once each is associated with its pattern."""

from collections.abc import Callable

import numpy as np

from ...patterns.pattern_set import ExposureGrouping
from .findings import Findings, describe_corrections
from .frame_correction import FrameCorrection, correct_frame, get_pattern_levels
from .groups import combine_readings
from .models import MIN_BUCKET_COUNT
from .polarity import classify_sign
from .scene_model import SceneModel
from .settings import ValidationSettings
from .statistics import select_evenly

# If so many frames need no correction, the others are only compared with their neighbours.
_SAMPLED_FRAME_COUNT = 4
_SUSPECT_DEVIATIONS = 8.0
# Suspect frames are examined from the worst, until so many in a row have no outlier.
_MAX_CLEAN_SUSPECT_COUNT = 8


def correct_readings(
    readings: np.ndarray,
    grouping: ExposureGrouping,
    model: SceneModel,
    *,
    given: ValidationSettings,
    defaults: ValidationSettings,
    reference: tuple[int, int],
) -> Findings:
    """Correct `readings` in place for outliers, drift, offset and sign.

    Parameters
    ----------
    readings : numpy.ndarray
        (frames, exposures, detectors)
    given : ValidationSettings
        What the user stated.
    defaults : ValidationSettings
        What cannot be inferred for this recording, and applies unless it is given.
    reference : tuple of int
        The frame and the detector that decide what all must share.
    """
    reference_frame, reference_detector = reference
    settings = defaults.changed(**given.model_dump(exclude_none=True))
    if readings[:, 0].size > 1 and grouping.steps == 1 and settings.pattern_levels is None:
        # The levels scale the buckets, so frames and detectors must agree on them.
        found = correct_frame(readings[reference_frame, :, reference_detector], grouping, model, settings)
        settings = settings.changed(pattern_levels=found.pattern_levels or get_pattern_levels(model))
    findings = Findings()
    detector_count = readings.shape[2]
    for detector in range(detector_count):
        frames = readings[:, :, detector]
        original = frames[reference_frame].copy()
        own = describe_corrections(_correct_frames(frames, grouping, model, settings), given, grouping.steps)
        if _has_enough_buckets(frames[reference_frame], grouping):
            _correct_sign(frames, reference_frame, grouping, model, settings, own)
            own.warnings += _check_overrides(original, grouping, model, given, defaults)
        suffix = f" (detector {detector})" if detector_count > 1 else ""
        findings.adjustments += [line + suffix for line in own.adjustments]
        findings.warnings += [f"{line}{suffix}." for line in own.warnings]
    return findings


def _has_enough_buckets(readings: np.ndarray, grouping: ExposureGrouping) -> bool:
    return int(np.isfinite(combine_readings(readings, grouping)).sum()) >= MIN_BUCKET_COUNT


def _correct_frames(
    frames: np.ndarray, grouping: ExposureGrouping, model: SceneModel, settings: ValidationSettings
) -> list[FrameCorrection]:
    corrections = []

    def correct_one_frame(index: int) -> bool:
        """Return whether the frame had outliers."""
        if not _has_enough_buckets(frames[index], grouping):
            return False
        refines = len(frames) <= _SAMPLED_FRAME_COUNT
        corrections.append(correct_frame(frames[index], grouping, model, settings, refines=refines))
        frames[index] = corrections[-1].readings
        return len(corrections[-1].outlier_groups) > 0

    sampled = select_evenly(np.arange(len(frames)), _SAMPLED_FRAME_COUNT)
    remaining = np.delete(np.arange(len(frames)), sampled)
    scores = _score_frame_jumps(frames) if len(remaining) else np.empty(0)
    for index in sampled:
        correct_one_frame(index)
    if any(found.offset or found.drift or found.pattern_levels for found in corrections):
        for index in remaining.tolist():
            correct_one_frame(index)
    else:
        suspects = remaining[scores[remaining] > _SUSPECT_DEVIATIONS]
        _examine_suspects(suspects[np.argsort(-scores[suspects])], correct_one_frame)
    return corrections


def _examine_suspects(indices: np.ndarray, correct_one_frame: Callable[[int], bool]) -> None:
    clean_count = 0
    for index in indices:
        clean_count = 0 if correct_one_frame(index) else clean_count + 1
        if clean_count == _MAX_CLEAN_SUSPECT_COUNT:
            return


def _score_frame_jumps(frames: np.ndarray) -> np.ndarray:
    """Return each frame's largest change from both of its neighbours, in usual changes of that reading."""
    changes = np.nan_to_num(np.abs(np.diff(frames, axis=0)), copy=False)
    usual = 1.4826 * np.median(select_evenly(changes, 32), axis=0)
    changes /= np.maximum(usual, max(float(np.median(usual)), 1e-150))
    jumps = changes.max(axis=1)
    return np.minimum(np.r_[np.inf, jumps], np.r_[jumps, np.inf])


def _correct_sign(
    frames: np.ndarray,
    reference_frame: int,
    grouping: ExposureGrouping,
    model: SceneModel,
    settings: ValidationSettings,
    findings: Findings,
) -> None:
    def swap_pairs() -> None:
        frames[:] = frames.reshape(len(frames), -1, 2)[..., ::-1].reshape(frames.shape)

    if settings.polarity == "negative":
        frames *= -1
    if settings.inverse_first:
        swap_pairs()
    sign = classify_sign(frames[reference_frame], grouping, model)
    if sign == "inverse-first" and settings.inverse_first is None and settings.polarity != "negative":
        swap_pairs()
        findings.adjustments.append("took each pair's first reading as the inverse's (`inverse_first`)")
    elif sign == "negative" and settings.polarity is None:
        frames *= -1
        findings.adjustments.append("inverted the readings, which fall with light (`polarity=negative`)")
    elif sign in ("inverse-first", "negative"):
        findings.warnings.append(
            "contradicted: with the import's `polarity` and `inverse_first` the image is negative"
        )
    elif sign == "mostly-negative" and settings.polarity is None:
        findings.warnings.append(
            "negative: most of the image is below zero. Import it with `polarity=negative` if the detector "
            "inverts, or with `polarity=positive` for a signed channel"
        )


def _check_overrides(
    readings: np.ndarray,
    grouping: ExposureGrouping,
    model: SceneModel,
    given: ValidationSettings,
    defaults: ValidationSettings,
) -> list[str]:
    """Return a warning for each correction that the data call for, but `given` turns off or replaces."""
    if all(
        value is None
        for value in (given.offset, given.pattern_levels, given.correct_drift, given.mask_outliers)
    ):
        return []
    found = correct_frame(readings - (given.offset or 0), grouping, model, defaults, refines=False)
    contradictions = []
    if given.pattern_levels is not None:
        if not found.offset and given.pattern_levels != (found.pattern_levels or get_pattern_levels(model)):
            contradictions.append("other pattern levels than `pattern_levels`")
    elif given.offset is not None and (found.offset or found.pattern_levels):
        contradictions.append("another offset than `offset`")
    if given.correct_drift is False and found.drift:
        contradictions.append("drift, which `correct_drift=False` keeps")
    if given.mask_outliers is False and len(found.outlier_groups):
        contradictions.append("outliers, which `mask_outliers=False` keeps")
    return [f"contradicted: the readings show {text}" for text in contradictions]
