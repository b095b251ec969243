"""Synchronisation by a sync line: a block's edges are counted and their spacing is checked."""

from typing import NamedTuple

import numpy as np

from ..blocks import Block, BlockRecord, Layout, find_marker_indices
from .base import EARLY_MARGIN_S, SyncContext
from .edges import compute_sliding_means, find_edges, find_pulse_starts, fit_edge_spacing
from .mains_interference import estimate_mains_variance
from .signal import Trace, estimate_robust_std

# One lost edge leaves a gap of two exposures, or three with a patch, which must not split a block.
_MAX_EDGE_GAP_EXPOSURES = 3.5
_BLOCK_GAP_EXPOSURES = 4.0
# The light is delayed if shifting the window raises the markers' contrast by this fraction, beyond noise.
_MIN_CONTRAST_GAIN = 0.05
_SHIFT_STEP_EXPOSURES = 0.2
_MAX_NOISE_EXPOSURES = 128

DELAYED_LIGHT = (
    "the light is delayed relative to the sync line, so it is still changing or belongs to another "
    "exposure while it is averaged; lengthen the exposure, remove any trigger offset or filter, or under "
    '[sync] set time_constant_s for a slow detector or mode = "code" for a fixed delay'
)
_UNSETTLED = "the light is still changing while it is averaged; lengthen the exposure"
_UNPAIRED = (
    "these patterns have no inverses, so a brief disturbance, mains interference or a slow "
    "detector cannot be excluded"
)


class _Averages(NamedTuple):
    readings: np.ndarray
    """(exposures, detectors) means over the window."""
    changes: np.ndarray
    """(exposures, detectors) half the difference between the window's late and early half."""
    white_noise_v: np.ndarray
    noise_v: np.ndarray
    """(detectors,) of a reading, including mains interference."""


class LineSync:
    """A `Synchroniser` for a sync line on the detector's last channel.

    Parameters
    ----------
    context
        The run's devices and timing.
    patch
        Whether the line is a screen's corner patch, which toggles at each exposure, and not a DMD's pulses.
    """

    layout: Layout = "bracketed"
    needs_probe = False

    def __init__(self, context: SyncContext, patch: bool) -> None:
        self._context = context
        self._is_patch = patch
        self._was_delayed = False

    def get_gap_s(self, exposure_count: int, /) -> float:
        """See `Synchroniser`."""
        exposure_s = self._context.timing.exposure_s
        # No two blocks may start within one search interval.
        min_separation_s = self._context.display.latency_s + 1.2 * EARLY_MARGIN_S
        return max(_BLOCK_GAP_EXPOSURES * exposure_s, min_separation_s - exposure_count * exposure_s)

    def get_sample_span(self, block: Block, flips: tuple[int, ...], /) -> tuple[int, int]:
        """See `Synchroniser`."""
        exposure_s = self._context.timing.exposure_s
        before_s = EARLY_MARGIN_S + _BLOCK_GAP_EXPOSURES * exposure_s
        after_s = self._context.display.latency_s + 2 * exposure_s
        return self._context.get_sample_span(flips, before_s, after_s)

    def read_block(
        self, block: Block, flips: tuple[int, ...], trace: Trace, /
    ) -> tuple[BlockRecord, np.ndarray | None]:
        """See `Synchroniser`."""
        context = self._context
        detector = context.detector
        slots = block.get_slots(context.grouping.steps)
        edges = self._find_block_edges(trace, flips[0])
        expected_count = len(slots) + 1 if self._is_patch else len(slots)
        if len(edges) != expected_count:
            cause = f"the sync line gave {len(edges)} edges where {expected_count} were expected"
            if len(edges) == 0:
                cause += "; check its cable and channel"
            return BlockRecord(block, "rejected", cause, flips), None
        start, period, max_residual = fit_edge_spacing(edges)
        period_error = abs(period / context.samples_per_exposure - 1)
        is_uneven = max_residual > max(0.25 * context.samples_per_slip, 1.0)
        if is_uneven or period_error > 0.02 + 1 / (period * len(edges)):
            return BlockRecord(block, "rejected", "the sync line's edges were unevenly spaced", flips), None

        # The line is converted after the photodiodes in each scan.
        start += (detector.photodiodes + 1) / 2 * detector.skew_s * detector.sample_rate_hz
        light = Trace(trace.volts[:, : detector.photodiodes], trace.first_sample)
        light = light.remove_lag(context.timing.lag_s * detector.sample_rate_hz)
        readings, changes, white_noise_v, noise_v = self._average_windows(light, start, period, len(slots))

        markers = find_marker_indices(slots)
        white, black = markers.T
        contrast_v = np.abs(readings[white] - readings[black]).mean(0)
        is_unsettled = (np.abs(changes[black].mean(0)) > 0.02 * contrast_v + 5 * white_noise_v).any()
        # The search for a delay is skipped if the markers are settled, equal and clear of the noise.
        may_be_delayed = (
            is_unsettled
            or (np.ptp(readings[markers], axis=0) > 0.02 * contrast_v + 5 * white_noise_v).any()
            or (contrast_v < 10 * noise_v).all()
        )
        cause = ""
        # An unsettled block is unverified anyway, so the previous block's cause needs no new search.
        if not (is_unsettled and self._was_delayed):
            self._was_delayed = (
                may_be_delayed and not self._is_patch and self._is_delayed(light, start, period, markers)
            )
        if self._was_delayed:
            cause = DELAYED_LIGHT
        elif is_unsettled:
            cause = _UNSETTLED
        elif not context.grouping.balanced:
            cause = _UNPAIRED
        verdict = "unverified" if cause else "verified"
        return BlockRecord(block, verdict, cause, flips, start, period, tuple(noise_v.tolist())), readings

    def _average_windows(self, light: Trace, start: float, period: float, exposure_count: int) -> _Averages:
        context = self._context
        window_start, window_end = context.timing.window
        window_middle = (window_start + window_end) / 2
        early = light.compute_readings(start, period, exposure_count, (window_start, window_middle))
        late = light.compute_readings(start, period, exposure_count, (window_middle, window_end))
        readings = (early + late) / 2
        changes = (late - early) / 2

        # A colour sequence makes the halves differ in proportion to the light; the residual is noise.
        centred_readings = readings - readings.mean(0)
        centred_changes = changes - changes.mean(0)
        slope = np.sum(centred_readings * centred_changes, 0)
        slope /= np.maximum(np.sum(centred_readings**2, 0), 1e-300)
        white_noise_v = estimate_robust_std(centred_changes - slope * centred_readings)
        white_noise_v = np.maximum(white_noise_v, context.min_noise_v)
        exposure_s = context.timing.exposure_s
        mains_variance = estimate_mains_variance(
            centred_changes,
            exposure_s,
            exposure_s * (window_end - window_start) / 2,
            context.grouping.weights[0],
        )
        noise_v = np.sqrt(white_noise_v**2 + mains_variance)
        return _Averages(readings, changes, white_noise_v, noise_v)

    def _is_delayed(self, light: Trace, start: float, period: float, markers: np.ndarray) -> bool:
        """Return whether both markers have a clearly higher contrast at another position than `start`.

        No pattern is brighter than white or darker than black, so the true position has the highest.
        """
        exposure_count = min(int(markers.max()), _MAX_NOISE_EXPOSURES)
        # An edge inside the window inflates the noise estimate, but one of these phases has none.
        noise_v = np.min(
            [
                self._average_windows(light, start + phase * period, period, exposure_count).noise_v
                for phase in (0, 0.25, 0.5, 0.75)
            ],
            axis=0,
        )
        window_start, window_end = self._context.timing.window
        max_shift = (light.first_sample + len(light.volts) - start) / period - markers.max()
        shifts = np.r_[0, np.arange(-_BLOCK_GAP_EXPOSURES, max_shift, _SHIFT_STEP_EXPOSURES)]
        starts = start + (shifts[:, None, None] + markers + window_start) * period
        levels_v = light.compute_means(starts, (window_end - window_start) * period)
        # (shifts, markers, detectors)
        contrasts_v = levels_v[:, :, 0] - levels_v[:, :, 1]
        mean_v = np.abs(contrasts_v.mean(1))
        # A disturbance changes one marker only, so the two must agree.
        is_consistent = np.ptp(contrasts_v, axis=1) < 0.1 * mean_v + 8 * noise_v
        gain_v = np.abs(contrasts_v).min(1) - np.abs(contrasts_v[0]).min(0)
        is_higher = gain_v > _MIN_CONTRAST_GAIN * mean_v + 8 * noise_v
        return bool((is_consistent & is_higher).any())

    def _find_block_edges(self, trace: Trace, first_flip: int) -> np.ndarray:
        """Return the positions of the burst of edges that starts within the latency after `first_flip`."""
        context = self._context
        rate_hz = context.detector.sample_rate_hz
        line = trace.volts[:, -1]
        if self._is_patch:
            # A mean over one refresh removes the colour sequence.
            length = context.samples_per_slip
            smoothed = compute_sliding_means(line, 0, max(1, int(len(line) - length)), length)
            edges = find_edges(smoothed, (smoothed.min(), smoothed.max()))[0] + length / 2
        else:
            edges = find_pulse_starts(line)
        edges = edges + trace.first_sample
        max_gap = _MAX_EDGE_GAP_EXPOSURES * context.samples_per_exposure
        bursts = np.split(edges, np.flatnonzero(np.diff(edges) > max_gap) + 1)
        earliest = first_flip - EARLY_MARGIN_S * rate_hz
        latest = first_flip + context.display.latency_s * rate_hz
        return next((burst for burst in bursts if len(burst) and earliest <= burst[0] <= latest), np.empty(0))
