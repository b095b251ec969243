"""A short test with light pulses of irregular length, which needs no sync and no known delay.

It measures the display's delay and its true refresh period, and screens for amplifier faults.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..acquisition.sync.base import EARLY_MARGIN_S
from .amplifier import BOOST_LIMIT, DROOP_LIMIT_PER_S, estimate_droop_rate
from .monitors import compute_clipped_fraction
from .refresh_rate import estimate_flip_period_s, estimate_panel_period_s
from .stability import DRIFT_LIMIT_PER_MINUTE, estimate_white_drift
from .step_response import locate_edges
from .unsynchronized_recorder import Recording, UnsynchronizedRecorder, compute_tapered_mean

_BLACK, _WHITE, _EVEN_ROWS, _ODD_ROWS = range(4)
_SIDE_PX = 32
_MAX_DELAY_S = 2.5
_DMD_UNIT_S = 0.02
# Shortest hold, and the margin at each end of a hold that an edge may fall into.
_DMD_HOLD_S = 0.04
_DMD_MARGIN_S = 0.01
_SCREEN_HOLD_S = 0.06
_SCREEN_MARGIN_S = 0.018
_LONG_HOLD_S = 0.18
# A screen needs more edges, from which its refresh period is estimated.
_SCREEN_PULSES = 7
_RETRY_PULSES = 10
# The fit uses means over one 50 Hz period, which rejects mains interference and most colour flicker.
_FIT_MEAN_S = 0.02
_FIT_STEP_S = 0.004
# Coefficients of determination. A match below the second may be a side lobe of a longer delay.
_MIN_SCORE = 0.8
_UNAMBIGUOUS_SCORE = 0.92
# A slow panel moves each edge by up to one of its refreshes, which lowers the score of a true match.
_MIN_SCREEN_SCORE = 0.7
# AC coupling with a longer time constant is measured from the droop within a hold.
_FAST_COUPLING_S = 0.2
# Screening is more sensitive than the tests that confirm it.
_SCREENING_FRACTION = 0.7
# The quick test covers the delay of most projectors. A longer one needs the full test.
_QUICK_MAX_DELAY_S = 0.15
# Units added to the shortest hold. Consecutive edges of one direction are then coprime counts of flips
# apart, which the light can follow only if each flip lasts whole refreshes.
_QUICK_EXTRA_UNITS = (0, 0, 0, 1, 0, 0, 2)
# The long white, whose drift is measured in 12 parts.
_DRIFT_HOLD_S = 0.3
# Each part then holds one sync pulse, so crosstalk from the sync line is equal in all.
_QUICK_DMD_UNIT_S = _DRIFT_HOLD_S / 12
_EDGE_SEARCH_S = 0.04
# In flips.
_EDGE_DELAY_TOLERANCE = 0.15


@dataclass(frozen=True)
class PulseResponse:
    """The result of `measure_pulse_response`. A value that could not be measured is None."""

    delay_s: float | None = None
    """Delay from the reported flip to the light, accurate to about 10 ms."""
    flip_period_s: float | None = None
    """Period of the computer's flips, on a screen."""
    panel_period_s: float | None = None
    """Period of the refreshes at which the light changes, on a screen."""
    coupling_time_s: float | None = None
    """Time constant of AC coupling, if it is too short for a level to be measured."""
    amplifier_suspect: bool = False
    """The levels droop or do not add up, so the longer tests of `amplifier` are needed."""
    is_light_stable: bool = False
    """The quick test found no drift, so a run need not wait for the lamp."""


def measure_normal_pulse_response(recorder: UnsynchronizedRecorder) -> PulseResponse | None:
    """Run a quick test of about 1 s, which also measures the lamp's drift.

    Returns
    -------
    PulseResponse or None
        None unless the delay is short, the light follows every flip and the amplifier is not suspect.
        `measure_pulse_response` is then needed to measure what differs.
    """
    display = recorder.display.info
    max_delay_s = display.latency_s + EARLY_MARGIN_S
    margin_s = _DMD_MARGIN_S
    if display.refresh_s:
        max_delay_s = min(max_delay_s, _QUICK_MAX_DELAY_S)
        margin_s = _SCREEN_MARGIN_S
    image_indices, recording, flips = _record_pulses(recorder, 0, max_delay_s, _DRIFT_HOLD_S + 2 * margin_s)
    fit = _fit_delay(recording, flips, image_indices, max_delay_s)
    # A lost refresh lowers a screen's score. The test of its edges rejects a wrong delay instead.
    min_score = _MIN_SCORE if display.refresh_s else _UNAMBIGUOUS_SCORE
    if fit.scores.max() < min_score or fit.delay_s > max_delay_s - _FIT_MEAN_S:
        return None
    response = _analyse_pulses(recorder, image_indices, recording, flips, fit, is_quick=True)
    if response.amplifier_suspect or (display.refresh_s and not response.panel_period_s):
        return None
    rate_hz = recording.sample_rate_hz
    start = flips[-3] + (fit.delay_s + margin_s) * rate_hz
    white_v = recording.trace.get_samples(start, start + _DRIFT_HOLD_S * rate_hz)[
        :, : recording.photodiode_count
    ]
    drift = estimate_white_drift(white_v, recorder.detector.info)
    return replace(response, is_light_stable=abs(drift) <= DRIFT_LIMIT_PER_MINUTE)


def measure_pulse_response(recorder: UnsynchronizedRecorder) -> PulseResponse:
    """Run the test: under 1 s on a DMD, about 2.5 s on a screen, and longer if the pulses are not found."""
    display = recorder.display.info
    max_delay_s = display.latency_s + EARLY_MARGIN_S
    image_indices, recording, flips = _record_pulses(
        recorder, _SCREEN_PULSES if display.refresh_s else 0, max_delay_s
    )
    fit = _fit_delay(recording, flips, image_indices, max_delay_s)
    if fit.scores.max() < _UNAMBIGUOUS_SCORE or fit.delay_s > max_delay_s - _FIT_MEAN_S:
        # Another sequence, since the light of the first may still arrive.
        max_delay_s = max(max_delay_s, _MAX_DELAY_S)
        image_indices, recording, flips = _record_pulses(recorder, _RETRY_PULSES, max_delay_s)
        fit = _fit_delay(recording, flips, image_indices, max_delay_s)
    return _analyse_pulses(recorder, image_indices, recording, flips, fit)


def _analyse_pulses(
    recorder: UnsynchronizedRecorder,
    image_indices: np.ndarray,
    recording: Recording,
    flips: np.ndarray,
    fit: _DelayFit,
    is_quick: bool = False,
) -> PulseResponse:
    """Derive the response from a fitted recording.

    The quick test has too few edges to estimate the panel's period; it can only confirm the flip period.
    """
    display = recorder.display.info
    flip_period_s = display.refresh_s
    # With several exposures per refresh only two flips are reported, so a late flip would bias the estimate.
    if display.refresh_s and display.exposures_per_refresh == 1:
        flip_period_s = estimate_flip_period_s(
            recording.flip_samples / recording.sample_rate_hz, display.refresh_s
        )
    if fit.scores.max() < (_MIN_SCREEN_SCORE if display.refresh_s else _MIN_SCORE):
        return PulseResponse(flip_period_s=flip_period_s)
    if (coupling_time_s := fit.get_coupling_time_s()) is not None:
        return PulseResponse(fit.delay_s, flip_period_s, None, coupling_time_s, amplifier_suspect=True)

    edges = flips + fit.delay_s * recording.sample_rate_hz
    margin = (_SCREEN_MARGIN_S if display.refresh_s else _DMD_MARGIN_S) * recording.sample_rate_hz
    holds = [
        recording.trace.get_samples(start + margin, max(stop - margin, start + margin + 2))
        for start, stop in pairwise(edges)
    ]
    holds = [volts[:, : recording.photodiode_count] for volts in holds]
    levels = np.array([compute_tapered_mean(volts) for volts in holds])
    black_v = np.median(levels[image_indices == _BLACK], axis=0)
    contrast_v = levels[image_indices == _WHITE].mean(0) - black_v
    panel_period_s = None
    channel = int(fit.scores.argmax())
    if flip_period_s and is_quick:
        if _follows_each_flip(recording, channel, edges, levels[:, channel], flip_period_s):
            panel_period_s = flip_period_s
    elif flip_period_s:
        light = (recording.trace.volts[:, channel] - black_v[channel]) / contrast_v[channel]
        white_indices = np.flatnonzero(image_indices == _WHITE)
        panel_period_s = estimate_panel_period_s(
            light, edges[white_indices], edges[white_indices + 1], recording.sample_rate_hz
        )

    usable = (fit.scores >= _MIN_SCORE) & (compute_clipped_fraction(holds[-2], recorder.detector.info) == 0)
    halves_v = (levels[image_indices >= _EVEN_ROWS] - black_v).sum(0)
    boost = halves_v[usable] / contrast_v[usable] - 1
    droop_per_s = estimate_droop_rate(holds[-2][:, usable], holds[-1][:, usable], recording.sample_rate_hz)
    ratios = np.r_[np.abs(boost) / BOOST_LIMIT, droop_per_s / DROOP_LIMIT_PER_S]
    is_suspect = bool((ratios > _SCREENING_FRACTION).any())
    return PulseResponse(fit.delay_s, flip_period_s, panel_period_s, amplifier_suspect=is_suspect)


def _follows_each_flip(
    recording: Recording, channel: int, edges: np.ndarray, levels_v: np.ndarray, flip_period_s: float
) -> bool:
    """Return whether the light's edges are whole flips apart, and on no coarser grid.

    A lost or repeated refresh moves later edges by a whole flip, so it does not fail this test.

    `edges` are the expected sample numbers of the holds' boundaries, and `levels_v` the (holds,) levels.
    """
    radius = _EDGE_SEARCH_S * recording.sample_rate_hz
    period = flip_period_s * recording.sample_rate_hz
    positions = []
    for index in range(1, len(levels_v), 2):
        black_v = levels_v[index + 1]
        if levels_v[index] == black_v:
            return False
        light = (recording.trace.volts[:, channel] - black_v) / (levels_v[index] - black_v)
        positions.append(locate_edges(light, edges[index : index + 2] - radius, 2 * radius))
    # (pulses, 2), since rising and falling edges have different delays.
    offsets = np.subtract(positions, positions[0]) / period
    flip_counts = np.rint(offsets).astype(int)
    if np.ptp(offsets - flip_counts, axis=0).max() > _EDGE_DELAY_TOLERANCE:
        return False
    return bool(np.gcd.reduce(flip_counts, axis=None) == 1)


def _record_pulses(
    recorder: UnsynchronizedRecorder, extra_count: int, max_delay_s: float, quick_white_s: float | None = None
) -> tuple[np.ndarray, Recording, np.ndarray]:
    """Show four pulses and `extra_count` more. The last two holds are a long white and a long black.

    `quick_white_s` selects the holds of the quick test, and is the length of its long white.
    Returns each hold's image index, the recording, and the sample numbers of the holds' boundaries.
    """
    display = recorder.display.info
    pulses = [_WHITE, _EVEN_ROWS, _ODD_ROWS, _WHITE, *[_WHITE] * extra_count]
    image_indices = np.full(2 * len(pulses) + 1, _BLACK)
    image_indices[1::2] = pulses
    dmd_unit_s = _QUICK_DMD_UNIT_S if quick_white_s else _DMD_UNIT_S
    unit_s = display.refresh_s or max(dmd_unit_s, display.min_exposure_s)
    min_unit_count = int(np.ceil((_SCREEN_HOLD_S if display.refresh_s else _DMD_HOLD_S) / unit_s - 1e-6))
    # Irregular lengths make the delay unique, and put the flips at all phases of the panel's refresh.
    rng = np.random.default_rng(extra_count)
    unit_counts = min_unit_count + rng.integers(max(2, min_unit_count * 3 // 4), size=len(image_indices))
    unit_counts[-2:] = np.ceil(_LONG_HOLD_S / unit_s - 1e-6)
    if quick_white_s:
        unit_counts[:-2] = min_unit_count + np.array(_QUICK_EXTRA_UNITS if display.refresh_s else 0)
        unit_counts[-2:] = np.rint(np.array([quick_white_s, _LONG_HOLD_S]) / unit_s)
    images = _draw_images(min(_SIDE_PX, *display.pixels))[image_indices.repeat(unit_counts)]
    recording = recorder.record_images(images, unit_s, max_delay_s + _FIT_MEAN_S)
    return image_indices, recording, recording.flip_samples[np.r_[0, np.cumsum(unit_counts)]]


def _draw_images(side: int) -> np.ndarray:
    """Return (4, side, side) bytes. Stripes compress well for upload, and are insensitive to motion."""
    images = np.zeros((4, side, side), np.uint8)
    images[_WHITE] = 255
    images[_EVEN_ROWS, 0::2] = 255
    images[_ODD_ROWS, 1::2] = 255
    return images


@dataclass(frozen=True, eq=False)
class _DelayFit:
    delay_s: float
    scores: np.ndarray
    """(photodiodes,) coefficient of determination at that delay."""
    weights: np.ndarray
    """(photodiodes, 3) coefficients of the signal's derivative, the signal and its integral."""

    def get_coupling_time_s(self) -> float | None:
        """Return the time constant of a high-pass filter, if the integral dominates a channel's fit."""
        derivative, signal, integral = np.abs(self.weights[self.scores >= _MIN_SCORE]).T
        # The second condition excludes a very slow detector, whose fit is dominated by the derivative.
        coupled = (signal < _FAST_COUPLING_S * integral) & (derivative < _FAST_COUPLING_S**2 / 4 * integral)
        return float((signal[coupled] / integral[coupled]).min()) if coupled.any() else None


def _fit_delay(
    recording: Recording, flips: np.ndarray, image_indices: np.ndarray, max_delay_s: float
) -> _DelayFit:
    """Regress the pulses on each channel at each delay, and return the best fit.

    The regressors are the signal's derivative, the signal, its integral, time and a constant. They invert
    any first-order low-pass and high-pass filter, so a slow or AC-coupled detector fits as well as any other.
    `flips` are the sample numbers of the holds' boundaries.
    """
    step = _FIT_STEP_S * recording.sample_rate_hz
    length = _FIT_MEAN_S * recording.sample_rate_hz
    starts = np.arange(flips[0] + EARLY_MARGIN_S * recording.sample_rate_hz / 2, flips[-1] - length, step)

    def compute_overlap(selected: np.ndarray) -> np.ndarray:
        total = np.r_[0, np.cumsum(np.diff(flips) * selected)]
        return (np.interp(starts + length, flips, total) - np.interp(starts, flips, total)) / length

    # The stripes' level depends on the scene and on the rig's linearity, so they are excluded.
    included = compute_overlap(image_indices >= _EVEN_ROWS) < 1e-6
    target = compute_overlap(image_indices == _WHITE)[included]
    target = target - target.mean()

    delays_s = np.arange(-EARLY_MARGIN_S / 2, max_delay_s, _FIT_STEP_S)
    positions = (
        starts[0] + delays_s[0] * recording.sample_rate_hz + step * np.arange(len(starts) + len(delays_s) - 1)
    )
    signal = recording.trace.compute_means(positions, length)[:, : recording.photodiode_count].T
    signal = signal - signal.mean(1, keepdims=True)
    # Averaged at the full sample rate first, so that short transients keep their area.
    integral = (np.cumsum(signal, axis=1) - signal / 2) * _FIT_STEP_S
    times_s = np.broadcast_to(np.arange(signal.shape[1]) * _FIT_STEP_S, signal.shape)
    terms = np.stack([np.gradient(signal, _FIT_STEP_S, axis=1), signal, integral, times_s], axis=-1)
    # (photodiodes, delays, terms, times)
    design = sliding_window_view(terms, len(starts), axis=1)[..., included]
    design = design - design.mean(-1, keepdims=True)
    projections = design @ target
    weights = np.matvec(np.linalg.pinv(design @ design.swapaxes(-1, -2), hermitian=True), projections)
    scores = np.vecdot(weights, projections) / (target @ target)
    best = scores.max(0).argmax()
    return _DelayFit(float(delays_s[best]), scores[:, best], weights[:, best, :3])
