"""Groups of readings, such as inverse pairs: their buckets, their alignment, and their sums."""

import math

import numpy as np

from ...patterns.pattern_set import ExposureGrouping
from .statistics import ROUNDING, estimate_deviation, fit_trend

_MAX_SPREAD_RATIO = 0.7
_DRIFT_DEGREE = 7
# Peak to peak. Less drift changes an image by under 0.6 % of its contrast.
_MIN_GAIN_CHANGE = 0.02
_OUTLIER_DEVIATIONS = 8.0
_MAX_OUTLIER_FRACTION = 0.1


def shift_readings(readings: np.ndarray, lag: int, wraps: bool, axis: int = 0) -> np.ndarray:
    """Return `readings` moved `lag` positions earlier along `axis`. Without `wraps`, NaN fills the gap."""
    shifted = np.roll(readings, -lag, axis)
    if not wraps:
        np.moveaxis(shifted, axis, 0)[slice(-lag, None) if lag > 0 else slice(-lag)] = np.nan
    return shifted


def combine_readings(readings: np.ndarray, grouping: ExposureGrouping) -> np.ndarray:
    """Return the (patterns,) buckets of (exposures,) readings."""
    return np.einsum("ps,ps->p", grouping.weights, readings.reshape(-1, grouping.steps)[grouping.group])


def find_alignment(readings: np.ndarray, grouping: ExposureGrouping) -> int | None:
    """Return the lag, modulo the steps, at which groups are clearly the most regular; None if at none."""
    if grouping.steps == 1:
        return None
    peak = np.nanmax(np.abs(readings))
    if not grouping.balanced and abs(readings[0]) == peak and abs(readings[1]) < 0.05 * peak:
        # The uniform wavelet comes first, and has no negative part.
        return 0
    floor = ROUNDING * peak
    spreads = []
    for lag in range(grouping.steps):
        shifted = shift_readings(readings, lag, False)
        # The buckets count too: if the light varies between groups, a wrong alignment averages the sums.
        parts = [combine_readings(shifted, grouping)]
        if grouping.balanced:
            parts.append(np.diff(shifted.reshape(-1, grouping.steps).sum(axis=1)))
        spreads.append(math.prod(_compute_trimmed_norm(part) + floor for part in parts))
    smallest, second = sorted(spreads)[:2]
    return int(np.argmin(spreads)) if smallest < _MAX_SPREAD_RATIO * second else None


def estimate_reading_gains(readings: np.ndarray, grouping: ExposureGrouping) -> np.ndarray | float:
    """Return the source's relative power for each of (exposures,) `readings`, whatever their lag."""
    shifted = shift_readings(readings, find_alignment(readings, grouping) or 0, False)
    gain = fit_gain(shifted.reshape(-1, grouping.steps).sum(axis=1))
    return 1.0 if gain is None else interpolate_gain(gain, grouping.steps).ravel()


def interpolate_gain(gain: np.ndarray, steps: int) -> np.ndarray:
    """Return (groups, steps) gains, since the source also drifts within a group."""
    return gain[:, None] + np.gradient(gain)[:, None] * (np.arange(steps) - (steps - 1) / 2) / steps


def fit_gain(sums: np.ndarray) -> np.ndarray | None:
    """Return the source's relative power for each of (groups,) `sums`; None if it is steady."""
    count = int(np.isfinite(sums).sum())
    degree = min(_DRIFT_DEGREE, count // 12)
    trend = fit_trend(sums, degree)
    noise = estimate_deviation((sums - trend)[np.isfinite(sums)])
    level = float(trend.mean())
    # A signed channel's sums may be near zero, and then say nothing of the source.
    if abs(level) <= 5 * noise or np.ptp(trend) > abs(level):
        return None
    if trend.std() * np.sqrt(count) < 12 * noise or np.ptp(trend) < _MIN_GAIN_CHANGE * abs(level):
        return None
    return trend / level


def find_sum_errors(sums: np.ndarray) -> np.ndarray:
    """Return each sum's deviation from the trend, or zero where that is within the noise."""
    residuals = sums - fit_trend(sums, min(_DRIFT_DEGREE, int(np.isfinite(sums).sum()) // 12))
    noise = max(estimate_deviation(residuals[np.isfinite(sums)]), 1e-3 * float(np.nanmedian(np.abs(sums))))
    is_error = np.abs(residuals) > _OUTLIER_DEVIATIONS * noise
    # Many errors mean that the pairs are not complementary, as with the two parts of a wavelet.
    if is_error.sum() > max(3, _MAX_OUTLIER_FRACTION * len(sums)):
        return np.zeros(len(sums))
    return np.where(is_error, residuals, 0)


def _compute_trimmed_norm(values: np.ndarray) -> float:
    """Return the norm without the largest values, since an outlier disturbs every alignment."""
    magnitudes = np.sort(np.abs(values[np.isfinite(values)]))
    return float(np.linalg.norm(magnitudes[: -max(8, len(magnitudes) // 100)]))
