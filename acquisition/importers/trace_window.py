"""Estimation of the averaging window and the light's delay from a recorded trace.

All positions are in exposure periods after an exposure's sync edge, unless a name says otherwise.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .trace_lag import find_exposure_lags
from .trace_reader import RecordedTrace

DEFAULT_WINDOW = (0.25, 0.85)
_MAX_BINS_PER_PERIOD = 256
_BATCH_SIZE = 256
_MAX_BATCH_COUNT = 16
# Timing jitter between sync and light that a window must tolerate. It is at least one sample.
_ASSUMED_JITTER = 0.03
# Standard deviations by which a window's split-half correlation must exceed that of noise.
_MIN_SIGNIFICANCE = 5.0
# Below this ratio of error variance to signal variance, a pulse's plateau is preferred to its integral.
_ACCEPTABLE_ERROR = 0.002
# Shorter time constants are avoided by starting the window later.
_MIN_TIME_CONSTANT = 0.08


@dataclass(frozen=True)
class WindowEstimate:
    """The averaging window of a trace, in exposure periods after the sync edge.

    Attributes
    ----------
    window
        Start and end of the averaged interval. Either may be negative or exceed 1.
    delay
        Position at which the light reaches half of its level in the window.
    time_constant
        Detector time constant to deconvolve before averaging, or 0.
    alternative_lags
        Shifts of `window`, in whole exposures, that fit the trace equally well.
    is_ambiguous
        True if the light is delayed by whole exposures, but their number is undetermined.
    """

    window: tuple[float, float]
    delay: float
    time_constant: float = 0.0
    alternative_lags: tuple[int, ...] = ()
    is_ambiguous: bool = False

    def shift_by(self, lag: int) -> WindowEstimate:
        """Return the estimate moved `lag` exposures later."""
        return replace(self, window=(self.window[0] + lag, self.window[1] + lag), delay=self.delay + lag)


def estimate_window(trace: RecordedTrace, edges: np.ndarray, period: float) -> WindowEstimate | None:
    """Find the part of each exposure that gives the most accurate readings.

    Parameters
    ----------
    trace
        The recorded samples.
    edges
        Sync edge of each exposure in samples, shape (exposures,).
    period
        Exposure period in samples.

    Returns
    -------
    WindowEstimate or None
        None if the variation between exposures is below the noise.
    """
    binned = _BinnedTrace(trace, edges, period, 0.0)
    window, errors = binned.select_window()
    min_correlation = _MIN_SIGNIFICANCE / math.sqrt(min(len(edges), _BATCH_SIZE * _MAX_BATCH_COUNT))
    if 1 / (1 + 2 * errors.min()) < min(min_correlation, 0.9):
        return None
    positions, response = binned.measure_response(window)
    if time_constant := _fit_time_constant(positions, response):
        deconvolved = replace(binned, time_constant=time_constant)
        deconvolved_window, deconvolved_errors = deconvolved.select_window()
        # The tail of the previous exposure is common to both halves of a window, so `errors` omits it.
        if deconvolved_errors.min() < errors.min() + math.exp(-1.6 / time_constant):
            binned = deconvolved
            window = deconvolved_window
            errors = deconvolved_errors
            positions, response = binned.measure_response(window)
    delay = _find_onset(positions, response, window)
    # The default lag keeps the light within its own sync period, and prefers a delay to a long lead.
    shift = -math.floor(sum(window) / 2)
    if delay + shift < -0.25:
        shift += 1
    shifted_window = _trim_window((window[0] + shift, window[1] + shift), period)
    lags, is_ambiguous = find_exposure_lags(
        trace, edges, period, shifted_window, binned.time_constant, errors
    )
    lag = min(lags, key=abs)
    shift += lag
    if shift:
        # Relative to another sync edge, the light has other sampling errors and jitter.
        window = binned.select_window(sum(window) / 2 + shift)[0]
    alternative_lags = tuple(other - lag for other in lags if other != lag)
    return WindowEstimate(
        _trim_window(window, period),
        float(delay + shift),
        binned.time_constant,
        alternative_lags,
        is_ambiguous,
    )


def _find_onset(positions: np.ndarray, response: np.ndarray, window: tuple[float, float]) -> float:
    """Return the position at which `response` last rises through half its level before or in `window`."""
    is_inside = (window[0] < positions) & (positions < window[1])
    is_lit = response >= response[is_inside].mean() / 2
    index = int(np.argmax(is_lit & is_inside))
    while index > 0 and is_lit[index - 1]:
        index -= 1
    return float(positions[index] - (positions[1] - positions[0]) / 2)


def _trim_window(window: tuple[float, float], period: float) -> tuple[float, float]:
    """Remove the outer half samples, because bins are aligned to whole samples and sync edges are not."""
    return window[0] + 0.5 / period, window[1] - 0.5 / period


@dataclass(frozen=True)
class _BinnedTrace:
    """A subset of the exposures, averaged into bins of whole samples."""

    trace: RecordedTrace
    edges: np.ndarray
    period: float
    time_constant: float

    @property
    def bin_width(self) -> int:
        return math.ceil(self.period / _MAX_BINS_PER_PERIOD)

    @property
    def bins_per_period(self) -> int:
        return max(2, round(self.period / self.bin_width))

    def select_window(self, centre: float | None = None) -> tuple[tuple[float, float], np.ndarray]:
        """Return the best window and each detector's ratio of error variance to signal variance in it.

        The window starts within one period after the sync edge or, given `centre`, includes that position.
        """
        bin_count = 2 * self.bins_per_period
        scale = self.bin_width / self.period
        starts, half_widths = (indices.ravel() for indices in np.mgrid[:bin_count, 1 : bin_count // 4 + 1])
        if centre is None:
            first_bin = 0
            is_candidate = starts < self.bins_per_period
        else:
            first_bin = round(centre / scale) - self.bins_per_period
            is_candidate = np.abs(starts + half_widths - self.bins_per_period) <= half_widths
        starts = starts[is_candidate]
        half_widths = half_widths[is_candidate]
        covariance = np.zeros((self.trace.detector_count, bin_count, bin_count))
        scatter_matrix = np.zeros_like(covariance)
        totals = np.zeros(covariance.shape[:2])
        for bins in self._read_batches(first_bin, bin_count):
            # Differences between consecutive exposures exclude offset and slow drift.
            differences = np.diff(bins, axis=1)
            covariance += differences.mT @ differences / 2
            totals += bins.sum(axis=1)
            centred = bins - bins.mean(axis=2, keepdims=True)
            scatter_matrix += centred.mT @ centred
        jitter_bins = max(1.0, _ASSUMED_JITTER * self.bins_per_period)
        errors = np.array(
            [
                _compute_window_errors(*statistics, starts, half_widths, jitter_bins)
                for statistics in zip(covariance, scatter_matrix, totals, strict=True)
            ]
        )
        # In this product each detector counts whatever its gain, and one without signal is neutral.
        best = np.argmax(np.log1p(1 / errors).sum(axis=0))
        start = first_bin + starts[best]
        window = (float(start * scale), float((start + 2 * half_widths[best]) * scale))
        return window, errors[:, best]

    def measure_response(self, window: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
        """Return bin positions and the response to one exposure, within a period of the window's end."""
        count = self.bins_per_period
        start, stop = (round(position * self.period / self.bin_width) for position in window)
        gram = np.zeros((3, 3))
        projections = np.zeros((3, 2 * count))
        for bins in self._read_batches(stop - count, 2 * count):
            differences = np.diff(bins, axis=1)
            readings = differences[:, :, count - (stop - start) : count].mean(axis=2)
            # Regressing on the neighbours too removes the effect of correlated readings, as in pairs.
            regressors = np.stack([readings[:, :-2], readings[:, 1:-1], readings[:, 2:]]).reshape(3, -1)
            gram += regressors @ regressors.T
            projections += regressors @ differences[:, 1:-1].reshape(-1, 2 * count)
        positions = (np.arange(stop - count, stop + count) + 0.5) * self.bin_width / self.period
        return positions, np.linalg.lstsq(gram, projections)[0][1]

    def _read_batches(self, first_bin: int, bin_count: int) -> Iterator[np.ndarray]:
        """Yield (detectors, exposures, bins) for batches of consecutive exposures across the trace."""
        offsets = (first_bin + np.arange(bin_count)) * self.bin_width
        batches = np.array_split(np.floor(self.edges) + 0.5, math.ceil(len(self.edges) / _BATCH_SIZE))
        for edges in batches[:: math.ceil(len(batches) / _MAX_BATCH_COUNT)]:
            starts = edges[:, None] + offsets
            bins = self.trace.compute_means(starts, self.bin_width, self.time_constant * self.period)
            yield np.moveaxis(bins[np.isfinite(bins).all(axis=(1, 2))], 2, 0)


def _compute_window_errors(
    covariance: np.ndarray,
    scatter_matrix: np.ndarray,
    totals: np.ndarray,
    starts: np.ndarray,
    half_widths: np.ndarray,
    jitter: float,
) -> np.ndarray:
    """Return each window's error variance relative to its signal variance, for one detector.

    The two halves of a good window measure the same quantity, so noise and crosstalk from adjacent
    exposures both lower their correlation. A difference between the first and last bin converts timing
    `jitter` into error. All positions are in bins.
    """
    widths = 2 * half_widths
    middles = starts + half_widths
    lasts = starts + widths - 1
    end_difference = (
        scatter_matrix[starts, starts] + scatter_matrix[lasts, lasts] - 2 * scatter_matrix[starts, lasts]
    ).clip(0)
    # The floor exceeds rounding error, so that a noise-free trace gets its widest window.
    base_error = end_difference * (jitter / (widths - 1)) ** 2 + 1e-11 * covariance.max() / half_widths

    signal = _compute_block_means(covariance, starts, middles, half_widths)
    first_variance = _compute_block_means(covariance, starts, starts, half_widths)
    second_variance = _compute_block_means(covariance, middles, middles, half_widths)
    disagreement = (np.sqrt((first_variance * second_variance).clip(0)) - signal).clip(0) / 2
    errors = _divide_by_signal(disagreement + base_error, signal)

    # Jitter moves light between the halves of a pulse but leaves its integral unchanged. A window with two
    # dark ends has no crosstalk, so its even and odd bins are compared instead.
    variances = np.diag(covariance)
    dark_total = min(totals.min(), totals.max(), key=abs)
    is_dark = np.abs(totals - dark_total) < 0.02 * np.ptp(totals)
    is_dark &= variances < min(2 * variances.min() + 0.001 * variances.max(), 0.2 * variances.max())
    signs = (-1.0) ** np.arange(len(covariance))
    pulse_noise = _compute_block_means(covariance * np.outer(signs, signs), starts, starts, widths).clip(0)
    pulse_signal = _compute_block_means(covariance, starts, starts, widths) - pulse_noise
    pulse_errors = _divide_by_signal(pulse_noise + base_error, pulse_signal)
    is_pulse = is_dark[starts] & is_dark[lasts] & (4 * pulse_errors + _ACCEPTABLE_ERROR < errors.min())
    if is_pulse.any():
        return np.where(is_pulse, pulse_errors, np.inf)

    # Mains interference correlates the halves of a dark interval too, but with much less variance.
    strongest = np.argmax(signal * half_widths / errors.clip(0.01))
    return np.where(signal >= 0.25 * signal[strongest], errors, np.inf)


def _compute_block_means(
    matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """Return the means of the square blocks of `matrix` with the given top left corners and sizes."""
    sums = np.pad(matrix.cumsum(axis=0).cumsum(axis=1), (1, 0))
    left = sums[rows + sizes, columns] - sums[rows, columns]
    return (sums[rows + sizes, columns + sizes] - sums[rows, columns + sizes] - left) / sizes**2


def _divide_by_signal(error: np.ndarray, signal: np.ndarray) -> np.ndarray:
    return np.divide(error, signal, out=np.full(len(signal), np.inf), where=signal > 0)


def _fit_time_constant(positions: np.ndarray, response: np.ndarray) -> float:
    """Return the time constant of a slow first-order `response`, or 0 if it is fast or of another shape."""
    bins_per_period = len(response) // 2
    peak = int(np.argmax(response))
    onset = int(np.argmax(response >= 0.25 * response[peak]))
    margin = math.ceil(_ASSUMED_JITTER * bins_per_period)
    if peak - onset >= bins_per_period / 3:
        segment = slice(onset, peak + 1 - margin)
    else:
        segment = slice(peak + margin, peak + bins_per_period // 2)
    values = response[segment]
    if len(values) < 4 or np.ptp(values) < 0.2 * response[peak]:
        return 0.0
    candidates = np.geomspace(_MIN_TIME_CONSTANT, 3, 1000)
    decays = np.exp(-(positions[segment] - positions[segment][0]) / candidates[:, None])
    decays -= decays.mean(axis=1, keepdims=True)
    values = values - values.mean()
    explained = (decays @ values) ** 2 / (decays**2).sum(axis=1) / (values @ values)
    best = int(np.argmax(explained))
    if explained[best] < 0.99 or best in (0, len(candidates) - 1):
        return 0.0
    return float(candidates[best])
