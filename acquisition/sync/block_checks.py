"""Statistical checks that one block's readings hold no disturbance of the light."""

from collections import deque
from statistics import NormalDist

import numpy as np

from ..blocks import Block, BlockRecord, find_marker_indices, group_exposures
from .base import SyncContext
from .mains_interference import MAINS_FREQUENCIES_HZ
from .signal import Trace, estimate_robust_std

# Probability that one check rejects an undisturbed block.
_FALSE_REJECTION_RATE = 5e-4
# Deviations below these fractions of white minus black are always accepted. They bound, in turn, the
# nonlinearity of a quiet rig, slow fluctuation of the lamp, and the change of a marker that no sum confirms.
_SUM_TOLERANCE = 1.5e-3
_TREND_TOLERANCE = 0.01
_MARKER_TOLERANCE = 0.02
# No display renders greys exactly. Fractions of the range of a group's readings, and of white minus black.
_GREY_RANGE_TOLERANCE = 0.02
_GREY_SUM_TOLERANCE = 2e-3
_MAX_LAG = 0.05
# Coherent light and clipping can put a reading slightly outside black to white.
_RANGE_TOLERANCE = 0.1
# A deviation over this fraction of its limit is remembered. It may recur with this relative change.
_SIGNIFICANT_FRACTION = 0.6
_REPEAT_TOLERANCE = 0.05
# Each sum is compared with this many on either side.
_NEIGHBOUR_COUNT = 4
_MIN_GROUPS_TO_FIT = 8
_MIN_GROUPS_FOR_CUBIC = 16
_MIN_RESIDUAL_COUNT = 32
_RESIDUAL_HISTORY = 200
_NOISE_HISTORY = 9
# Sums that scatter by more than this multiple of the detector noise can hide a large disturbance.
_MAX_SCATTER_RATIO = 5.0
_BINS_PER_WINDOW = 4
_REPEAT_SIGMA_LIMIT = 3.0
# Shot noise and flicker make white noisier than the half-lit patterns from which the noise is estimated.
_WHITE_NOISE_RATIO = 1.25


def get_sigma_limit(value_count: int) -> float:
    """Return the deviation, in standard deviations, that `value_count` clean values rarely exceed."""
    return -NormalDist().inv_cdf(_FALSE_REJECTION_RATE / (2 * value_count))


class BlockChecker:
    """Checks consecutive blocks of one scene.

    A deviation that recurs is a property of the rig, such as a nonlinear display, and is accepted. So an
    unusual rig costs one repeat, not a failure.

    Parameters
    ----------
    context
        The rig and the grouping of exposures.
    is_video
        Whether the scene may change smoothly within a block.
    """

    def __init__(self, context: SyncContext, is_video: bool) -> None:
        self._context = context
        self._is_video = is_video
        detector_count = context.detector.photodiodes
        # A disturbance common to two detectors is most significant in their total.
        self._channels = np.array([[1.0, 0, 1], [0, 1, 1]]) if detector_count == 2 else np.ones((1, 1))
        self._noise_history: deque[np.ndarray] = deque(maxlen=_NOISE_HISTORY)
        self._residual_history = np.empty((0, self._channels.shape[1]))
        self._outliers: dict[tuple[str, int], np.ndarray] = {}
        self._previous: dict[str | tuple[str, int], np.ndarray] = {}

    def is_undisturbed(self, record: BlockRecord, readings: np.ndarray, trace: Trace) -> bool:
        """Check a block's (exposures, detectors) `readings`, which were averaged from `trace`."""
        assert record.noise_v is not None
        slots = record.block.get_slots(self._context.grouping.steps)
        self._noise_history.append(np.sqrt(np.square(record.noise_v) @ self._channels))
        noise = np.median(self._noise_history, axis=0)
        readings = readings @ self._channels
        white, black = readings[find_marker_indices(slots)].mean(0)
        contrast = np.abs(white - black)
        if not self._context.grouping.balanced:
            return (
                self._check_marker_drift(record.block, readings, noise, _MARKER_TOLERANCE * contrast)
                and self._check_range(readings, slots, noise, contrast)
                and self._check_windows(record, readings, trace, contrast)
            )
        if record.block.layout != "bracketed":
            return self._check_mirrored(record.block, readings, noise, contrast)
        return self._check_sums(record, readings, trace, noise, contrast)

    def _check_sums(
        self, record: BlockRecord, readings: np.ndarray, trace: Trace, noise: np.ndarray, contrast: np.ndarray
    ) -> bool:
        """Whether the sums of the groups and of the markers agree with each other."""
        block = record.block
        steps = self._context.grouping.steps
        slots = block.get_slots(steps)
        group_count = len(block.groups)
        sums = self._remove_trend_and_mains(record, self._sum_groups(readings, slots), slots)
        markers, sums = sums[[0, -1]], sums[1:-1]
        neighbour_counts = (
            _sum_neighbours(np.ones((group_count, 1))) if group_count > 1 else np.full((1, 1), 2)
        )
        baseline = _sum_neighbours(sums) / neighbour_counts if group_count > 1 else markers.mean(0)
        residuals = (sums - baseline) / np.sqrt(1 + 1 / neighbour_counts)
        sum_noise = noise * np.sqrt(steps)
        scatter = np.maximum(self._estimate_scatter(sums, residuals), sum_noise)

        lag = self._estimate_lag(record, readings, trace, noise[-1] / max(contrast[-1], noise[-1]))
        errors = 2 * lag * self._sum_groups(np.abs(np.diff(readings, axis=0, prepend=readings[1:2])), slots)
        marker_errors, errors = errors[[0, -1]], errors[1:-1]
        if not self._context.is_binary:
            ranges = np.ptp(group_exposures(readings, slots, steps), axis=1)
            errors = errors + _GREY_RANGE_TOLERANCE * ranges + _GREY_SUM_TOLERANCE * contrast
        tolerance = _SUM_TOLERANCE * contrast + errors + _sum_neighbours(errors) / neighbour_counts
        limit = np.maximum(get_sigma_limit(sums.size) * scatter, tolerance)
        results = [self._check_outliers("sum", block, residuals, limit)]
        if not self._is_video and group_count >= _MIN_GROUPS_TO_FIT:
            trend_limit = np.maximum(limit, _TREND_TOLERANCE * contrast)
            results.append(self._check_outliers("trend", block, baseline, trend_limit))

        # The markers set the gain of the whole block. Their sums may exceed the patterns' by a constant.
        nearest = np.array([sums[: _NEIGHBOUR_COUNT + 1], sums[-_NEIGHBOUR_COUNT - 1 :]])
        excess = markers - np.median(nearest, axis=1)
        # Variances of the two markers, of the two medians, and of the trend where it is extrapolated.
        trend_variance = 4 * self._get_trend_degree(group_count) ** 2 / group_count
        excess_noise = scatter * np.sqrt(steps + 3 / nearest.shape[1] + trend_variance)
        marker_limit = np.maximum(
            get_sigma_limit(len(scatter)) * excess_noise, tolerance[[0, -1]].max(0) + marker_errors.sum(0)
        )
        results.append(self._is_zero_or_repeated("excess_change", block, excess[1] - excess[0], marker_limit))
        self._previous.setdefault("excess", excess.mean(0))
        excess_limit = np.maximum(marker_limit, _MARKER_TOLERANCE * contrast)
        results.append(self._is_zero_or_repeated("excess", block, excess.mean(0), excess_limit))
        if (scatter > np.maximum(_MAX_SCATTER_RATIO * sum_noise, _SUM_TOLERANCE * contrast)).any():
            results.append(self._check_windows(record, readings, trace, contrast))
        return all(results)

    def _estimate_lag(
        self, record: BlockRecord, readings: np.ndarray, trace: Trace, noise_ratio: float
    ) -> float:
        """Return the fraction of the step from the previous exposure that a reading has yet to settle.

        `noise_ratio` is a reading's noise over white minus black.
        """
        early, late = self._average_bins(record, trace, len(readings), 2)[1:].T
        basis = _build_settling_basis(readings)
        # Each half of the block has a marker's large steps, and one disturbance can distort only one fit.
        halves = np.array_split(np.arange(len(basis)), 2)
        lag = min(abs(np.linalg.lstsq(basis[half], (early - late)[half] / 2)[0][-1]) for half in halves)
        return float(np.clip(lag - 3 * noise_ratio, 0, _MAX_LAG))

    def _average_bins(
        self, record: BlockRecord, trace: Trace, exposure_count: int, bin_count: int
    ) -> np.ndarray:
        """(exposures, bins) means of the detectors' total over equal parts of each averaging window."""
        assert record.start is not None
        assert record.period is not None
        context = self._context
        total = Trace(
            trace.volts[:, : context.detector.photodiodes].sum(1, keepdims=True), trace.first_sample
        )
        total = total.remove_lag(context.timing.lag_s * context.detector.sample_rate_hz)
        edges = np.linspace(*context.timing.window, bin_count + 1)
        starts = record.start + (np.arange(exposure_count)[:, None] + edges[:-1]) * record.period
        return total.compute_means(starts, (edges[1] - edges[0]) * record.period)[..., 0]

    def _sum_groups(self, values: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """(exposures, columns) to (groups + 2, columns). The first and last are markers, scaled to match."""
        steps = self._context.grouping.steps
        opening, closing = values[find_marker_indices(slots)[[0, -1]]].sum(1) * steps / 2
        return np.vstack([opening, group_exposures(values, slots, steps).sum(1), closing])

    def _get_trend_degree(self, group_count: int) -> int:
        if group_count < _MIN_GROUPS_TO_FIT:
            return 0
        return 3 if self._is_video and group_count >= _MIN_GROUPS_FOR_CUBIC else 1

    def _remove_trend_and_mains(self, record: BlockRecord, sums: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """Subtract a polynomial, and a mains frequency if one is evident. The markers are not fitted."""
        group_count = len(sums) - 2
        degree = self._get_trend_degree(group_count)
        if degree == 0:
            return sums - sums[1:-1].mean(0)
        assert record.period is not None
        trend = self._sum_groups(np.vander(np.linspace(-1, 1, len(slots)), degree + 1), slots)
        times_s = np.arange(len(slots)) * record.period / self._context.detector.sample_rate_hz
        phases = 2 * np.pi * np.outer(times_s, MAINS_FREQUENCIES_HZ)
        waves = self._sum_groups(np.hstack([np.cos(phases), np.sin(phases)]), slots)

        def subtract_fit(basis: np.ndarray) -> np.ndarray:
            # A wave that is in step with the groups is collinear with the trend, so it needs a ridge.
            ridge = np.diag(1e-3 * group_count * (np.arange(basis.shape[1]) > degree))
            fitted = basis[1:-1]
            return sums - basis @ np.linalg.solve(fitted.T @ fitted + ridge, fitted.T @ sums[1:-1])

        frequency_count = len(MAINS_FREQUENCIES_HZ)
        bases = [trend, *(np.hstack([trend, waves[:, i::frequency_count]]) for i in range(frequency_count))]
        candidates = [subtract_fit(basis) for basis in bases]
        totals = np.column_stack([residuals[1:-1, -1] for residuals in candidates])
        # The differences count too, or a wave could be fitted to a step and hide it.
        roughness = estimate_robust_std(totals) * estimate_robust_std(np.diff(totals, axis=0))
        best = 1 + int(roughness[1:].argmin())
        return candidates[best if roughness[best] < 0.6 * roughness[0] else 0]

    def _estimate_scatter(self, sums: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """Prefer earlier blocks, so that a disturbance cannot raise its own limit."""
        history = self._residual_history
        self._residual_history = np.vstack([history, residuals])[-_RESIDUAL_HISTORY:]
        if len(history) >= _MIN_RESIDUAL_COUNT:
            return 1.4826 * np.median(np.abs(history), axis=0)
        if len(sums) >= _MIN_GROUPS_TO_FIT:
            return 1.4826 * np.median(np.abs(np.diff(sums, axis=0)), axis=0) / np.sqrt(2)
        return np.zeros(sums.shape[1])

    def _check_outliers(self, name: str, block: Block, residuals: np.ndarray, limit: np.ndarray) -> bool:
        """Accept a residual over `limit` only if the same group had it when it was last measured."""
        ratios = (np.abs(residuals) / limit).max(1)
        passed = True
        for index in np.flatnonzero(ratios > _SIGNIFICANT_FRACTION).tolist():
            previous = self._outliers.get((name, block.first + index), np.inf)
            if ratios[index] > 1 and not _is_repeated(residuals[index], previous, limit[index]):
                passed = False
            self._outliers[name, block.first + index] = residuals[index].copy()
        return passed

    def _check_mirrored(
        self, block: Block, readings: np.ndarray, noise: np.ndarray, contrast: np.ndarray
    ) -> bool:
        """Check what `CodeSync`, which compares the sums with each other, can miss."""
        tolerance = _SUM_TOLERANCE * contrast
        results = [self._check_marker_drift(block, readings, noise, tolerance)]
        if not self._context.is_binary:
            return all(results)
        slots = block.get_slots(self._context.grouping.steps)
        sums = self._sum_groups(readings, slots)
        middle_marker, sums = sums[-1], sums[1:-1]

        # An offset during exactly one half of the block shifts every sum equally.
        excess_noise = _WHITE_NOISE_RATIO * noise * np.sqrt(2 + 2 / len(sums))
        limit = np.maximum(get_sigma_limit(len(noise)) * excess_noise, tolerance)
        results.append(self._is_zero_or_repeated("excess", block, middle_marker - sums.mean(0), limit))

        # The gain correction extrapolates the markers' change over the second half, which doubles its error.
        opening, middle = -np.diff(readings[find_marker_indices(slots), -1])[:, 0]
        distance = len(sums) + 2
        limit = np.maximum(get_sigma_limit(1) * 2 * noise[-1:], tolerance[-1:] / 3)
        gain_drift = np.array([middle - opening]) / distance
        results.append(self._is_zero_or_repeated("gain_drift", block, gain_drift, limit / distance))

        # A block that has slipped once is likely to slip again, so its sums get a narrower limit.
        if block.attempt > 1:
            deviations = sums - np.vstack([sums, middle_marker, middle_marker]).mean(0)
            limit = np.maximum(_REPEAT_SIGMA_LIMIT * np.sqrt(2) * noise, tolerance)
            results.append(bool((np.abs(deviations) <= limit).all()))

        # Small slips that pass inflate the noise that `CodeSync` learns, but not the median deviation.
        if len(sums) > _NEIGHBOUR_COUNT:
            residuals = sums - np.median(sums, axis=0)
            history = np.vstack([self._residual_history, residuals])[-_RESIDUAL_HISTORY:]
            self._residual_history = history
            margin = 1 + 2 / np.sqrt(len(history))
            scatter = np.minimum(margin * 1.4826 * np.median(np.abs(history), axis=0), np.sqrt(2) * noise)
            if len(history) >= 2 * _MIN_GROUPS_TO_FIT:
                limit = np.maximum(get_sigma_limit(sums.size) * scatter, tolerance)
                results.append(bool((np.abs(residuals) <= limit).all()))
        return all(results)

    def _check_marker_drift(
        self, block: Block, readings: np.ndarray, noise: np.ndarray, tolerance: np.ndarray
    ) -> bool:
        """Whether the markers are equal, or drift at the same rate as in the previous block."""
        indices = find_marker_indices(block.get_slots(self._context.grouping.steps))
        markers = readings[indices]
        distances = np.diff(indices[:, 0])[:, None, None]
        change_noise = _WHITE_NOISE_RATIO * np.sqrt(2) * noise
        limit = np.maximum(get_sigma_limit(markers[1:].size) * change_noise, tolerance)
        return self._is_zero_or_repeated(
            "drift", block, np.diff(markers, axis=0) / distances, limit / distances
        )

    def _check_range(
        self, readings: np.ndarray, slots: np.ndarray, noise: np.ndarray, contrast: np.ndarray
    ) -> bool:
        """Whether every reading lies between black and white."""
        middle = readings[find_marker_indices(slots)].mean((0, 1))
        limit = (0.5 + _RANGE_TOLERANCE) * contrast + 1.5 * get_sigma_limit(readings.size) * noise
        return bool((np.abs(readings - middle) <= limit).all())

    def _check_windows(
        self, record: BlockRecord, readings: np.ndarray, trace: Trace, contrast: np.ndarray
    ) -> bool:
        """Whether the light was constant within each averaging window, apart from what all have in common."""
        bins = self._average_bins(record, trace, len(readings), _BINS_PER_WINDOW)[1:]
        basis = _build_settling_basis(readings)
        inverse = np.linalg.pinv(basis)
        residuals = bins - basis @ (inverse @ bins)
        # The fit follows a reading next to a marker closely, so its residuals are scaled up to match.
        scale = np.sqrt(np.maximum(1 - np.sum(basis * inverse.T, axis=1), 0.01))
        deviations = np.abs(residuals).max(1) / scale
        others = np.arange(len(bins)) != deviations.argmax()
        scatter = estimate_robust_std(
            bins[others] - basis[others] @ np.linalg.lstsq(basis[others], bins[others])[0]
        )
        limit = 1.5 * get_sigma_limit(bins.size) * scatter.max()
        return bool(deviations.max() <= max(limit, _TREND_TOLERANCE * contrast[-1]))

    def _is_zero_or_repeated(self, name: str, block: Block, value: np.ndarray, limit: np.ndarray) -> bool:
        """Whether `value` is within `limit` of zero, of the previous block's, or of this block's last one."""
        keys = (name, (name, block.first))
        candidates = [self._previous[key] for key in keys if key in self._previous]
        self._previous |= dict.fromkeys(keys, value)
        return bool((np.abs(value) <= limit).all()) or any(
            _is_significant(previous, limit) and _is_repeated(value, previous, limit)
            for previous in candidates
        )


def _build_settling_basis(readings: np.ndarray) -> np.ndarray:
    """(exposures - 1, 3) regressors for the shape of the light within each exposure but the first.

    A colour sequence scales with the reading, and a detector's lag with the reading before.
    """
    return np.column_stack([np.ones(len(readings) - 1), readings[1:, -1], readings[:-1, -1]])


def _is_significant(value: np.ndarray, limit: np.ndarray) -> bool:
    """Only such a value may excuse a later one, or noise alone would widen the limit."""
    return bool((np.abs(value) > _SIGNIFICANT_FRACTION * limit).any())


def _is_repeated(value: np.ndarray, previous: np.ndarray | float, limit: np.ndarray) -> bool:
    return bool((np.abs(value - previous) <= limit + _REPEAT_TOLERANCE * np.abs(value)).all())


def _sum_neighbours(values: np.ndarray) -> np.ndarray:
    """(count, columns): the sum of the rows within `_NEIGHBOUR_COUNT` of each row, without that row."""
    totals = np.vstack([np.zeros(values.shape[1]), np.cumsum(values, axis=0)])
    indices = np.arange(len(values))
    stops = np.minimum(indices + _NEIGHBOUR_COUNT + 1, len(values))
    return totals[stops] - totals[np.maximum(indices - _NEIGHBOUR_COUNT, 0)] - values
