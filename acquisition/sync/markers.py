"""Synchronisation without a sync line: markers locate a block, and its groups' sums reveal slips in it."""

from dataclasses import dataclass

import numpy as np

from ..blocks import Block, BlockRecord, Layout, Verdict, find_marker_indices, group_exposures
from .base import EARLY_MARGIN_S, SyncContext
from .edges import compute_sliding_means
from .probe import ProbeMatch, find_probe
from .signal import Trace

# In standard deviations of a group's sum. Slips that pass stay well under 8, and 1 good block in 500 fails.
_SUM_LIMIT_SIGMA = 4.0
# A sum may also deviate by this fraction of its own bucket, for drift; for greys, of the block's largest.
_DRIFT_TOLERANCE = 5e-4
_GREY_TOLERANCE = 0.02
MIN_CONTRAST_SIGMA = 20.0
"""White minus black, in standard deviations of a reading, below which markers cannot be located reliably."""
# The delay may change by this many refreshes between blocks; a DMD's start is known to this many seconds.
_SEARCH_RADIUS_REFRESHES = 3.5
_DMD_SEARCH_RADIUS_S = 0.03
_MAX_CANDIDATE_COUNT = 8
# In refreshes. A short block has too few pairs to reveal a misalignment, so it is tested with larger shifts.
_TEST_SHIFTS = (-0.08, 0.08)
_SHORT_BLOCK_TEST_SHIFTS = (-0.25, 0.14)
_SHORT_BLOCK_EXPOSURES = 14
_REJECTIONS_BEFORE_PROBE = 5
# After this many consecutive failures that no slip explains, the scene is assumed to be moving.
_MAX_UNEXPLAINED_FAILURES = 3
# The weight of the noise estimate, in sums: initially, from the probe, and at most.
_PROBE_NOISE_WEIGHT = 14
_MAX_NOISE_WEIGHT = 200
_MIN_SUMS_TO_OVERRIDE_NOISE = 9
_MIN_SUMS_FOR_MEDIAN = 5

UNSTEADY_SUMS = "patterns and their inverses do not add up: the scene moves, or the rig is slow or not linear"
LOW_CONTRAST = "the signal is too noisy to check that buckets and patterns are in sync"
_SLIPPED = "patterns and their inverses did not add up, as after a lost or repeated refresh"
_UNPAIRED = "with no sync line, these patterns have no inverses to check each other"


@dataclass(frozen=True, eq=False)
class _Alignment:
    """A candidate position of a block, in samples, and its (exposures, detectors) readings there."""

    start: float
    period: float
    readings: np.ndarray


class CodeSync:
    """A `Synchroniser` that uses the photodiodes alone. It tracks the delay, period and noise over a run."""

    def __init__(self, context: SyncContext) -> None:
        self._context = context
        self.layout: Layout = "bracketed"
        if context.grouping.balanced:
            self.layout = "mirrored" if context.is_binary else "mirrored-closed"
        refresh_s = context.display.refresh_s
        self._search_radius_s = _SEARCH_RADIUS_REFRESHES * refresh_s if refresh_s else _DMD_SEARCH_RADIUS_S
        self._slip_samples = context.samples_per_slip
        self._probe: ProbeMatch | None = None
        self._delay_samples = 0.0
        self._period = context.samples_per_exposure
        self._period_weight = 0
        self._variance = np.zeros(0)
        self._variance_weight = 0
        self._rejection_count = 0
        self._unexplained_failure_count = 0
        # By frame and group, the normalised readings of grey blocks whose sums failed.
        self._unconfirmed_readings: dict[tuple[int, int], np.ndarray] = {}

    @property
    def needs_probe(self) -> bool:
        """See `Synchroniser`."""
        return self._probe is None or self._rejection_count >= _REJECTIONS_BEFORE_PROBE

    def get_gap_s(self, exposure_count: int, /) -> float:
        """See `Synchroniser`."""
        return max(0.0, 4 * self._search_radius_s - exposure_count * self._context.timing.exposure_s)

    def get_sample_span(self, block: Block, flips: tuple[int, ...], /) -> tuple[int, int]:
        """See `Synchroniser`."""
        context = self._context
        margin_s = context.timing.exposure_s + 2 * self._search_radius_s
        if block.layout == "probe":
            return context.get_sample_span(flips, EARLY_MARGIN_S, context.display.latency_s + margin_s)
        delay_s = self._delay_samples / context.detector.sample_rate_hz
        return context.get_sample_span(flips, margin_s - delay_s, margin_s + delay_s)

    def read_block(
        self, block: Block, flips: tuple[int, ...], trace: Trace, /
    ) -> tuple[BlockRecord, np.ndarray | None]:
        """See `Synchroniser`."""
        slots = block.get_slots(self._context.grouping.steps)
        if block.layout == "probe":
            return self._read_probe(block, slots, flips, trace), None
        verdict, cause, alignment = self._verify_block(block, slots, flips, trace)
        if alignment is None:
            self._rejection_count += 1
            return BlockRecord(block, verdict, cause, flips), None
        self._rejection_count = 0
        self._delay_samples = alignment.start - flips[0]
        noise_v = tuple(np.sqrt(self._variance).tolist())
        record = BlockRecord(block, verdict, cause, flips, alignment.start, alignment.period, noise_v)
        return record, alignment.readings

    def _read_probe(
        self, block: Block, slots: np.ndarray, flips: tuple[int, ...], trace: Trace
    ) -> BlockRecord:
        context = self._context
        rate_hz = context.detector.sample_rate_hz
        earliest = flips[0] - EARLY_MARGIN_S * rate_hz
        latest = flips[0] + context.display.latency_s * rate_hz
        probe = find_probe(trace, slots, earliest, latest, context)
        if probe is None:
            cause = "the detectors do not see the patterns; check the light, the screen and the cables"
            return BlockRecord(block, "rejected", cause, flips)
        self._probe = probe
        self._delay_samples = probe.start_sample - flips[0]
        self._rejection_count = 0
        self._variance = probe.noise_v**2
        self._variance_weight = _PROBE_NOISE_WEIGHT
        noise_v = tuple(probe.noise_v.tolist())
        period = context.samples_per_exposure
        return BlockRecord(block, "verified", "", flips, probe.start_sample, period, noise_v)

    def _verify_block(
        self, block: Block, slots: np.ndarray, flips: tuple[int, ...], trace: Trace
    ) -> tuple[Verdict, str, _Alignment | None]:
        """Return the verdict, its cause and, unless the block is rejected, its alignment."""
        assert self._probe is not None
        durations = np.diff(flips)
        if len(durations) > 1 and np.abs(durations - self._period).max() > 0.5 * self._slip_samples:
            return "rejected", "the computer flipped a pattern late", None
        expected_start = flips[0] + self._delay_samples
        if np.linalg.norm(self._probe.contrast_v / self._probe.noise_v) < MIN_CONTRAST_SIGMA:
            alignment = self._read_alignment(trace, len(slots), expected_start, self._period)
            return "unverified", LOW_CONTRAST, alignment

        candidates = self._find_alignments(trace, slots, expected_start)
        if not candidates:
            return "rejected", "a block's markers were missing or misaligned", None
        if not self._context.grouping.balanced:
            return "unverified", _UNPAIRED, candidates[0]
        for alignment in candidates:
            if (
                self._check_markers(alignment.readings, slots)
                and self._check_window_margins(trace, alignment)
                and self._check_group_sums(block, alignment.readings, slots)
            ):
                self._update_estimates(alignment, slots)
                if self._unexplained_failure_count > _MAX_UNEXPLAINED_FAILURES:
                    self._unexplained_failure_count -= 1
                else:
                    self._unexplained_failure_count = 0
                return "verified", "", alignment
        is_first_grey_attempt = not self._context.is_binary and block.attempt == 1
        if not is_first_grey_attempt and not self._is_explained_by_slip(trace, candidates[0], slots):
            self._unexplained_failure_count += 1
        if self._unexplained_failure_count >= _MAX_UNEXPLAINED_FAILURES:
            # Hysteresis: one static block of a moving scene must not turn the retries on again.
            self._unexplained_failure_count = 3 * _MAX_UNEXPLAINED_FAILURES
            return "unverified", UNSTEADY_SUMS, candidates[0]
        return "rejected", _SLIPPED, None

    def _read_alignment(self, trace: Trace, exposure_count: int, start: float, period: float) -> _Alignment:
        readings = trace.compute_readings(start, period, exposure_count, self._context.timing.window)
        return _Alignment(start, period, readings[:, : self._context.detector.photodiodes])

    def _read_shifted(self, trace: Trace, alignment: _Alignment, slip_count: float) -> np.ndarray:
        start = alignment.start + slip_count * self._slip_samples
        return self._read_alignment(trace, len(alignment.readings), start, alignment.period).readings

    def _find_alignments(self, trace: Trace, slots: np.ndarray, expected_start: float) -> list[_Alignment]:
        """Return the positions at which both markers match, nearest to `expected_start` first."""
        assert self._probe is not None
        period = self._period
        marker_distance = int(find_marker_indices(slots)[1, 0])
        weights = self._probe.contrast_v / self._variance
        weights /= np.linalg.norm(weights * np.sqrt(self._variance))
        line = trace.volts[:, : len(weights)] @ weights
        half_period = max(1, int(period / 2))
        radius = round(self._search_radius_s * self._context.detector.sample_rate_hz) + half_period
        starts = round(expected_start) + np.arange(-radius, radius + 1)

        def compute_contrasts(offset: float) -> np.ndarray:
            first = starts[0] + offset - trace.first_sample
            white = compute_sliding_means(line, first, len(starts), period)
            black = compute_sliding_means(line, first + period, len(starts), period)
            return white - black

        opening_contrasts = compute_contrasts(0)
        closing_contrasts = compute_contrasts(marker_distance * period)
        scores = np.minimum(opening_contrasts, closing_contrasts)[half_period:-half_period]
        threshold = max(0.7 * scores.max(), MIN_CONTRAST_SIGMA / 2)
        tolerance = max(0.3 * min(self._slip_samples, period), 0.0015 * marker_distance * period, 1.5)
        alignments = []
        while scores.max() > threshold and len(alignments) < _MAX_CANDIDATE_COUNT:
            peak = int(scores.argmax())
            scores[max(0, peak - 2 * half_period) : peak + 2 * half_period] = -np.inf
            region = slice(peak, peak + 2 * half_period + 1)
            opening = float(starts[region][opening_contrasts[region].argmax()])
            closing = float(starts[region][closing_contrasts[region].argmax()])
            # A maximum on the region's boundary is the flank of a peak outside it.
            if abs(closing - opening) <= tolerance and starts[region][0] < opening < starts[region][-1]:
                # The clocks are stable, so the period is a weighted mean over all blocks.
                correction = (closing - opening) / (self._period_weight + marker_distance)
                start = (opening + closing - correction * marker_distance) / 2
                alignments.append(self._read_alignment(trace, len(slots), start, period + correction))
        return sorted(alignments, key=lambda alignment: abs(alignment.start - expected_start))

    def _check_markers(self, readings: np.ndarray, slots: np.ndarray) -> bool:
        """Return whether all markers have the same white and the same black level."""
        markers = readings[find_marker_indices(slots)]
        limit = _SUM_LIMIT_SIGMA * np.sqrt(2 * self._variance) + 0.01 * np.abs(markers[0, 0] - markers[0, 1])
        return bool((np.ptp(markers, axis=0) <= limit).all())

    def _check_window_margins(self, trace: Trace, alignment: _Alignment) -> bool:
        """Return whether a small shift leaves the readings unchanged, so no window overlaps an edge."""
        assert self._probe is not None
        if self._period < 1.5 * self._slip_samples:
            return True
        is_short = len(alignment.readings) <= _SHORT_BLOCK_EXPOSURES
        shifts = _SHORT_BLOCK_TEST_SHIFTS if is_short else _TEST_SHIFTS
        early, late = (self._read_shifted(trace, alignment, shift) for shift in shifts)
        limit = _SUM_LIMIT_SIGMA * np.sqrt(self._variance) + 0.002 * np.abs(self._probe.contrast_v)
        return bool((np.abs(late - early) <= limit).all())

    def _check_group_sums(self, block: Block, readings: np.ndarray, slots: np.ndarray) -> bool:
        """Return whether all sums agree. A grey outlier passes if it recurs, as a display's error does."""
        is_outlier = self._find_outlier_groups(readings, slots)
        if self._context.is_binary:
            return not is_outlier.any()
        groups = group_exposures(readings, slots, self._context.grouping.steps)
        # Normalised by the markers, which cancels the lamp's drift between attempts.
        white, black = readings[find_marker_indices(slots)].mean(0)
        scale = np.abs(white - black).sum()
        normalised = (groups - black) / scale
        limit = 1.25 * _SUM_LIMIT_SIGMA * np.sqrt(2 * self._variance) / scale
        keys = [(block.frame, group) for group in block.groups]
        missing = np.full_like(normalised[0], np.inf)
        previous = np.array([self._unconfirmed_readings.pop(key, missing) for key in keys])
        if (np.abs(normalised - previous) <= limit)[is_outlier].all():
            return True
        if self._unexplained_failure_count < _MAX_UNEXPLAINED_FAILURES:
            self._unconfirmed_readings |= zip(keys, normalised, strict=True)
        return False

    def _find_outlier_groups(
        self, readings: np.ndarray, slots: np.ndarray, expected_sum: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the (groups,) mask of sums that differ from `expected_sum`, by default their median."""
        steps = self._context.grouping.steps
        groups = group_exposures(readings, slots, steps)
        sums = groups.sum(1)
        ranges = np.ptp(groups, axis=1)
        tolerance = _DRIFT_TOLERANCE * ranges if self._context.is_binary else _GREY_TOLERANCE * ranges.max(0)
        if expected_sum is None and len(sums) >= _MIN_SUMS_FOR_MEDIAN:
            expected_sum = np.median(sums, axis=0)
        elif expected_sum is None:
            # The median of so few sums is unreliable; use the marker levels.
            white, black = readings[find_marker_indices(slots)].mean(0)
            expected_sum = (white + black) * steps / 2
            tolerance = tolerance + np.sqrt(self._variance)
        limit = _SUM_LIMIT_SIGMA * np.sqrt(steps * self._variance) + tolerance
        return (np.abs(sums - expected_sum) > limit).any(1)

    def _is_explained_by_slip(self, trace: Trace, alignment: _Alignment, slots: np.ndarray) -> bool:
        """Return whether nearly every sum is right once its inverse is shifted by up to two refreshes."""
        in_second_half = (np.arange(len(slots)) > find_marker_indices(slots)[1, 1])[:, None]
        expected_sum = alignment.readings[:2].sum(0) * self._context.grouping.steps / 2
        masks = []
        for slip_count in range(-2, 3):
            shifted = self._read_shifted(trace, alignment, slip_count)
            readings = np.where(in_second_half, shifted, alignment.readings)
            masks.append(self._find_outlier_groups(readings, slots, expected_sum))
        is_outlier = np.all(masks, 0)
        if is_outlier.sum() > max(2, len(is_outlier) // 4):
            return False
        return len(is_outlier) > 4 or self._rejection_count < _REJECTIONS_BEFORE_PROBE - 1

    def _update_estimates(self, alignment: _Alignment, slots: np.ndarray) -> None:
        """Update the period and the noise variance from a verified block."""
        self._period = alignment.period
        self._period_weight += int(find_marker_indices(slots)[1, 0])
        steps = self._context.grouping.steps
        sums = group_exposures(alignment.readings, slots, steps).sum(1)
        # Greys add the display's errors to the sums, and those are not noise.
        if not self._context.is_binary or len(sums) < 2:
            return
        self._variance_weight = min(self._variance_weight + len(sums) - 1, _MAX_NOISE_WEIGHT)
        variance = np.maximum(sums.var(0, ddof=1) / steps, self._context.min_noise_v**2)
        if len(sums) >= _MIN_SUMS_TO_OVERRIDE_NOISE:
            # The probe's white may have flickered far more than the patterns do.
            self._variance = np.minimum(self._variance, 3 * variance)
        weight = min(1, (len(sums) - 1) / self._variance_weight)
        self._variance = self._variance + (variance - self._variance) * weight
