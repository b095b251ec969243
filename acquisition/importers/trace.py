"""Import of a recorded trace that has a sync channel."""

from typing import Any

import numpy as np

from ...common.errors import SolopixError, UsageError
from ...common.io.arrays import ArraySource, open_array
from .options import ImportOptions
from .patterns import ImportedPatterns, PatternSource, resolve_patterns
from .recording import Recording, get_source_name
from .trace_lag import MAX_LAG
from .trace_reader import RecordedTrace
from .trace_window import DEFAULT_WINDOW, WindowEstimate, estimate_window

# Largest deviation of an edge interval from a whole number of periods, in periods.
_MAX_JITTER = 0.2
# Longest edge interval that is attributed to missing edges, in periods.
_MAX_GAP_PERIODS = 4
_MAX_LISTED_WINDOWS = 5


def read_trace(
    trace: ArraySource, patterns: PatternSource, options: ImportOptions, settings: dict[str, Any]
) -> Recording:
    """Average a trace into one reading for each sync pulse.

    Parameters
    ----------
    trace
        Samples, shape (samples, columns) or its transpose.
    patterns
        The patterns that were displayed, or None for a blind run.
    options
        Import options. `sync_column` is required.
    settings
        Settings of the run's `Plan`.

    Raises
    ------
    SolopixError
        If the sync pulses or the light cannot be matched to the patterns unambiguously.
    """
    if options.sync_column is None:
        raise UsageError("`trace` requires `sync_column`, the index of the sync pulses' column, from 0.")
    if options.layout or options.describes_haar_table:
        raise UsageError("`layout` and the Haar table settings apply to buckets, not to a trace.")
    with open_array(trace, "samples", options.decimal) as stored:
        samples = RecordedTrace(stored, options.sync_column, options.columns, options.skip_missing)
        detected_edges = samples.find_pulse_starts()
        if len(detected_edges) < 3:
            raise SolopixError(f"Column {options.sync_column} has no sync pulses. Columns count from 0.")
        period = _estimate_period(detected_edges)
        repaired_edges = _insert_missing_edges(detected_edges, period)
        imported_patterns = resolve_patterns(
            patterns, options, (len(detected_edges), len(repaired_edges)), settings
        )
        if imported_patterns is None and len(repaired_edges) > len(detected_edges):
            raise SolopixError(
                "The sync line has gaps that may be missing edges. Give `patterns`, so that the edge count "
                "can be checked."
            )
        imported_patterns = imported_patterns or ImportedPatterns.create_blind(
            len(detected_edges), options.pairs, settings
        )
        edges = _select_exposure_edges(
            detected_edges, repaired_edges, period, imported_patterns.exposure_count
        )
        estimate = estimate_window(samples, edges, period)
        window, time_constant, summary = _resolve_window(options.window, estimate, period)
        _check_window_is_recorded(samples, edges, period, window)
        readings = samples.compute_readings(edges, period, window, time_constant)
        restored_count = len(edges) - len(detected_edges)
        if restored_count and _has_exposure_outside_edges(samples, edges, period, window, time_constant):
            raise SolopixError(
                "The sync line has gaps, but the light also changes before the first exposure or after the "
                "last, so the missing edges cannot be located. Record the trace again."
            )
    readings = readings.reshape(-1, imported_patterns.exposure_count, readings.shape[1])
    return Recording(
        readings,
        imported_patterns,
        get_source_name(trace),
        is_column_major=options.column_major,
        pattern_axis=options.pattern_axis or "first",
        restored_edges=restored_count,
        adjustments=(summary,),
    )


def _resolve_window(
    requested: tuple[float, float] | None, estimate: WindowEstimate | None, period: float
) -> tuple[tuple[float, float], float, str]:
    """Return the window, the time constant to deconvolve, and a one-line summary for the run."""
    if requested:
        summary = f"{_describe_window(requested)}, as set by `window`"
        if estimate and not _agrees_with_estimate(requested, estimate):
            summary += f", although the trace indicates {_format_window(estimate.window)}"
        return requested, 0.0, f"{summary}."
    if estimate is None:
        summary = (
            f"{_describe_window(DEFAULT_WINDOW)}, the default: the light varies too little between exposures "
            "to show its delay. Set `window` if the delay is known."
        )
        return DEFAULT_WINDOW, 0.0, summary
    if estimate.is_ambiguous:
        lags = sorted([0, *estimate.alternative_lags], key=abs)[:_MAX_LISTED_WINDOWS]
        candidates = ", or ".join(_format_window(estimate.shift_by(lag).window) for lag in lags)
        raise UsageError(
            "The light is offset from the sync pulses by whole exposures, but no single offset of under "
            f"{MAX_LAG} fits the start and end of the trace. Set `window`; the closest are {candidates}."
        )
    direction = "leads" if round(estimate.delay, 2) < 0 else "lags"
    summary = (
        f"{_describe_window(estimate.window)}; the light {direction} the sync by {abs(estimate.delay):.2f} "
        f"exposures ({abs(estimate.delay) * period:.0f} samples)"
    )
    if estimate.alternative_lags:
        summary += ", assuming no further delay of whole exposures"
    if estimate.time_constant:
        summary += f"; a detector time constant of {estimate.time_constant * period:.1f} samples was removed"
    return estimate.window, estimate.time_constant, f"{summary}."


def _describe_window(window: tuple[float, float]) -> str:
    return f"Averaged the trace from {_format_window(window)} exposures after each sync edge"


def _format_window(window: tuple[float, float]) -> str:
    return f"{window[0]:.3f} to {window[1]:.3f}"


def _agrees_with_estimate(window: tuple[float, float], estimate: WindowEstimate) -> bool:
    """Return whether `window` overlaps the estimated one and stays within the same exposure."""
    candidates = (estimate.shift_by(lag) for lag in (0, *estimate.alternative_lags))
    return any(
        candidate.delay - 0.05 <= window[0] < candidate.window[1]
        and candidate.window[0] < window[1] <= candidate.delay + 1.05
        for candidate in candidates
    )


def _check_window_is_recorded(
    samples: RecordedTrace, edges: np.ndarray, period: float, window: tuple[float, float]
) -> None:
    is_recorded = samples.contains_intervals(edges + window[0] * period, (window[1] - window[0]) * period)
    if not is_recorded.all():
        problem = "ends before its last" if is_recorded[0] else "starts after its first"
        raise SolopixError(
            f"The trace {problem} exposure, whose window is {_format_window(window)} exposures after the "
            "sync edge. Record a longer trace, or set `window`."
        )


def _has_exposure_outside_edges(
    samples: RecordedTrace,
    edges: np.ndarray,
    period: float,
    window: tuple[float, float],
    time_constant: float,
) -> bool:
    """Detect an exposure next to the first or last edge; a pause may then have been taken for a gap."""
    limits = np.array([1 - window[0] * period, samples.sample_count - 1 - window[1] * period])
    adjacent_edges = np.clip([edges[0] - period, edges[-1] + period], *limits)
    adjacent, idle, readings = (
        samples.compute_readings(positions, period, window, time_constant)
        for positions in (adjacent_edges, limits, edges)
    )
    reading_range = np.nanmax(readings, axis=0) - np.nanmin(readings, axis=0)
    return bool((np.abs(adjacent - idle) > 0.2 * reading_range).any())


def _estimate_period(edges: np.ndarray) -> float:
    """Return the mean regular edge interval. The median alone is quantized to whole samples."""
    intervals = np.diff(edges)
    median = float(np.quantile(intervals, 0.5, method="lower"))
    return float(intervals[np.abs(intervals / median - 1) < _compute_tolerance(median)].mean())


def _insert_missing_edges(edges: np.ndarray, period: float) -> np.ndarray:
    """Return `edges` with evenly spaced edges inserted into gaps of a few whole periods."""
    intervals = np.diff(edges) / period
    period_counts = np.rint(intervals)
    is_whole = np.abs(intervals - period_counts) < _compute_tolerance(period)
    steps = np.where(is_whole & (period_counts <= _MAX_GAP_PERIODS), period_counts.clip(1), 1)
    indices = np.r_[0, np.cumsum(steps)]
    return np.interp(np.arange(indices[-1] + 1), indices, edges)


def _select_exposure_edges(
    detected: np.ndarray, repaired: np.ndarray, period: float, exposure_count: int
) -> np.ndarray:
    """Return the edge set that fills whole frames. A gap is either a missing edge or a pause."""
    tolerance = _compute_tolerance(period)
    early_indices = 1 + np.flatnonzero(np.diff(detected) < (1 - tolerance) * period)
    if len(early_indices):
        raise SolopixError(
            f"Sync edge {early_indices[0]}, at sample {detected[early_indices[0]]:.0f}, is less than one "
            "period after the previous edge. The line has a glitch, so readings and patterns do not match."
        )
    is_regular = np.abs(np.diff(repaired) / period - 1) < tolerance
    # An edge that is missing next to a pause inside a frame is undetectable.
    frames_are_regular = np.delete(is_regular, np.s_[exposure_count - 1 :: exposure_count]).all()
    repaired_fits = len(repaired) % exposure_count == 0 and frames_are_regular
    detected_fits = len(detected) % exposure_count == 0
    if detected_fits and (len(repaired) == len(detected) or not repaired_fits):
        return detected
    if repaired_fits and not detected_fits:
        return repaired
    raise SolopixError(
        f"The trace has {len(detected)} sync edges, but the patterns require {exposure_count} per frame, "
        "and the missing or extra edges cannot be located. "
        "Check `size`, `count` and `pairs`, or record the trace again."
    )


def _compute_tolerance(period: float) -> float:
    return min(0.4, _MAX_JITTER + 1 / period)
