"""Telling an inverted recording from a signed scene."""

import math
from typing import Literal

import numpy as np

from ...patterns.operators import Operator, TransformOperator
from ...patterns.pattern_set import ExposureGrouping
from ...patterns.raster import RasterRows
from ..orthonormalize import measure_smooth_coverage
from .groups import combine_readings
from .refinement import solve_total_variation
from .scene_model import SceneModel
from .statistics import compute_negative_fraction

# Fractions of the image's light that are negative. Noise and ringing keep them below 1.
_INVERTED_FRACTION = 0.94
_SUSPECTED_FRACTION = 0.8
# From this fraction, the linear estimate's ringing may hide that a sparse scene is inverted.
_UNDECIDED_FRACTION = 0.6
_MIN_COVERAGE = 0.4

Sign = Literal["positive", "negative", "inverse-first", "mostly-negative"]


def classify_sign(readings: np.ndarray, grouping: ExposureGrouping, model: SceneModel) -> Sign:
    """Return why one detector's corrected (exposures,) `readings` give a negative image, if they do."""
    buckets = combine_readings(readings, grouping)
    image = model.estimate_image(buckets)
    is_measured = np.isfinite(buckets)
    if not model.flat_buckets[is_measured].round(6).any():
        # No pattern measured the mean.
        return "positive"
    is_lit = False
    if grouping.steps == 2:
        sums = readings.reshape(-1, 2).sum(axis=1)
        # A pair's sum is the light on its pixels, whatever the scene's sign. Haar's first pair covers all.
        if grouping.balanced:
            total = np.nanmedian(sums)
            is_lit = bool(total > 5 * np.median(np.abs(np.diff(sums[np.isfinite(sums)]))))
        else:
            total = sums[0]
            is_lit = bool(total > 0.9 * np.nanmax(np.abs(sums)))
        if is_lit and image.sum() < -0.3 * total:
            return "inverse-first"
    fraction = compute_negative_fraction(image)
    operator = model.operator
    coverage = measure_smooth_coverage(operator.basis) if isinstance(operator, TransformOperator) else 1.0
    if _is_partial_scan(model.operator):
        fraction = min(fraction, _INVERTED_FRACTION)
    elif coverage < _MIN_COVERAGE:
        # Most detail is unmeasured, and with it a signed scene's positive parts. Restore its amplitude.
        restored = image.mean() + (image - image.mean()) / math.sqrt(max(coverage, 0.01))
        fraction = min(fraction, max(compute_negative_fraction(restored), _INVERTED_FRACTION))
    elif _UNDECIDED_FRACTION < fraction < _INVERTED_FRACTION:
        fraction = compute_negative_fraction(solve_total_variation(model.operator, buckets))
    if fraction > _INVERTED_FRACTION:
        return "inverse-first" if is_lit else "negative"
    return "mostly-negative" if fraction > _SUSPECTED_FRACTION else "positive"


def _is_partial_scan(operator: Operator) -> bool:
    """Return True for a scan of only the first rows, which may be the negative part of a signed scene."""
    if not isinstance(operator, TransformOperator) or operator.transform is not RasterRows:
        return False
    return bool(operator.index.max() < _MIN_COVERAGE * math.prod(operator.shape))
