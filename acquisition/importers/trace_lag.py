"""Estimation of the lag, in whole exposures, between a trace's sync pulses and its light."""

import numpy as np

from .trace_reader import RecordedTrace

MAX_LAG = 32
# Exposure periods that are examined before the first sync edge and after the last.
_MARGIN = 48
# Costs of a candidate lag, relative to one change of the light outside its exposures.
_DARK_EXPOSURE_COST = 0.5
_UNRECORDED_EXPOSURE_COST = 0.25
# A shutter or a blanked display explains this many changes. With more, the light has no idle state.
_MAX_IDLE_CHANGES = 3


def find_exposure_lags(
    trace: RecordedTrace,
    edges: np.ndarray,
    period: float,
    window: tuple[float, float],
    time_constant: float,
    relative_errors: np.ndarray,
) -> tuple[list[int], bool]:
    """Find the lags at which the exposures cover the interval in which the light changes.

    Parameters
    ----------
    trace
        The recorded samples.
    edges
        Sync edge of each exposure in samples, shape (exposures,).
    period
        Exposure period in samples.
    window, time_constant
        Averaging window at lag 0, and the detector time constant to deconvolve, in periods.
    relative_errors
        Ratio of error variance to signal variance of the readings, shape (detectors,).

    Returns
    -------
    lags : list of int
        All lags that fit best, in ascending order.
    is_ambiguous : bool
        True if lag 0 is excluded but no single lag within `MAX_LAG` is determined.
    """
    offsets = period * np.arange(1, _MARGIN + 1)
    extended_edges = np.r_[edges[0] - offsets[::-1], edges, edges[-1] + offsets]
    readings = trace.compute_readings(extended_edges, period, window, time_constant)
    is_recorded = np.isfinite(readings).all(axis=1)
    is_dark = _detect_dark_idle(readings)
    exposure_costs = np.select([is_dark, ~is_recorded], [_DARK_EXPOSURE_COST, _UNRECORDED_EXPOSURE_COST])
    has_change = np.any(list(map(_detect_changes, readings.T, relative_errors, strict=True)), axis=0)
    candidates = np.arange(-MAX_LAG, MAX_LAG + 1)
    spans = [(_MARGIN + lag, _MARGIN + lag + len(edges)) for lag in candidates]
    costs = np.array([exposure_costs[start:stop].sum() for start, stop in spans])
    # The transitions into the first exposure and out of the last belong to the sequence.
    outside_counts = np.array(
        [has_change[: start - 1].sum() + has_change[stop:].sum() for start, stop in spans]
    )
    if outside_counts.min() <= _MAX_IDLE_CHANGES:
        costs += outside_counts
    lags = candidates[costs == costs.min()].tolist()
    return lags, 0 not in lags and (len(lags) > 1 or abs(lags[0]) == MAX_LAG)


def _detect_dark_idle(readings: np.ndarray) -> np.ndarray:
    """Return which readings are dark, at each end where the idle light is dark and exposures are not."""
    magnitudes = np.abs(readings).sum(axis=1)
    exposures = magnitudes[_MARGIN:-_MARGIN]
    quarter = len(exposures) // 4
    lowest, typical = np.nanpercentile(exposures[quarter : len(exposures) - quarter], [1, 50])
    is_dark = (magnitudes < 0.1 * typical) & (lowest > 0.4 * typical)
    middle = len(readings) // 2
    is_dark[:middle] &= is_dark[:_MARGIN].any()
    is_dark[middle:] &= is_dark[-_MARGIN:].any()
    return is_dark


def _detect_changes(readings: np.ndarray, relative_error: float) -> np.ndarray:
    """Return whether each transition between consecutive `readings` exceeds the idle fluctuation."""
    steps = np.diff(readings)
    sizes = np.abs(steps)
    margins = [sizes[: _MARGIN - 1], sizes[1 - _MARGIN :]]
    idle_sizes = [np.nanmedian(margin) for margin in margins if np.isfinite(margin).sum() >= 3]
    active_sizes = sizes[_MARGIN:-_MARGIN]
    step_noise = np.sqrt(np.nanmean(active_sizes**2) / (1 + 1 / relative_error))
    threshold = max(7 * min(idle_sizes, default=0), 5 * step_noise, 0.2 * np.nanmedian(active_sizes))
    if threshold > np.nanmax(active_sizes):
        # The trace has no interval without patterns, or the detector has no signal.
        return np.zeros(len(steps), bool)
    previous_steps = np.r_[0, steps[:-1]]
    is_settling = (steps * previous_steps > 0) & (sizes < 0.2 * np.abs(previous_steps))
    return (sizes > threshold) & ~is_settling
