"""Locating the probe, a known sequence of white and black exposures, in the detectors' signal."""

from dataclasses import dataclass

import numpy as np

from ..blocks import PROBE_HOLD_EXPOSURES, WHITE
from .base import SyncContext
from .signal import Trace

_MIN_CORRELATION = 0.8
_MAX_CANDIDATE_COUNT = 4000


@dataclass(frozen=True, eq=False)
class ProbeMatch:
    """The probe's position, and the signal levels measured from it."""

    start_sample: float
    contrast_v: np.ndarray
    """(detectors,) white minus black, which is negative behind an inverting amplifier."""
    noise_v: np.ndarray
    """(detectors,) standard deviation of one reading."""


def find_probe(
    trace: Trace, slots: np.ndarray, earliest: float, latest: float, context: SyncContext
) -> ProbeMatch | None:
    """Return the best match that starts between sample indices `earliest` and `latest`, or None."""
    detector_count = context.detector.photodiodes
    period = context.samples_per_exposure
    starts = np.arange(earliest, latest, max(period / 32, (latest - earliest) / _MAX_CANDIDATE_COUNT, 1))
    candidates = trace.compute_readings(starts, period, len(slots), (0, 1))[..., :detector_count]
    is_white = slots == WHITE
    scores = np.abs(_compute_correlation(candidates, is_white))
    best, detector = np.unravel_index(scores.argmax(), scores.shape)

    readings = trace.compute_readings(starts[best], period, len(slots), context.timing.window)
    readings = readings[:, :detector_count]
    # A single step in the light matches the two holds, so the Barker code must match on its own too.
    code = slice(2 * PROBE_HOLD_EXPOSURES, None)
    code_score = abs(_compute_correlation(readings[code], is_white[code])[detector])
    if min(scores[best, detector], code_score) < _MIN_CORRELATION:
        return None
    white, black = readings[: 2 * PROBE_HOLD_EXPOSURES].reshape(2, PROBE_HOLD_EXPOSURES, -1)[:, 2:-2]
    noise_v = np.sqrt((white.var(0, ddof=1) + black.var(0, ddof=1)) / 2)
    return ProbeMatch(
        float(starts[best]), white.mean(0) - black.mean(0), np.maximum(noise_v, context.min_noise_v)
    )


def _compute_correlation(readings: np.ndarray, is_white: np.ndarray) -> np.ndarray:
    """Return the (..., detectors) correlation of (..., exposures, detectors) `readings` with the code."""
    centred = readings - readings.mean(-2, keepdims=True)
    code = is_white - is_white.mean()
    return code @ centred / np.maximum(np.linalg.norm(centred, axis=-2) * np.linalg.norm(code), 1e-12)
