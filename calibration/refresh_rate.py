"""The computer's flip period and the panel's refresh period, which need not be equal."""

import numpy as np

from .step_response import locate_edges

_MIN_HZ = 20.0
_MAX_HZ = 510.0
_COARSE_STEP_HZ = 0.05
_FINE_STEP_HZ = 0.001
# Edges lie within this time of their expected position, at 24 Hz or after a repeated refresh.
_EDGE_SEARCH_S = 0.04
_MIN_COHERENCE = 0.9
# Harmonics are as coherent as the refresh rate itself, to within this.
_COHERENCE_TOLERANCE = 0.02


def estimate_flip_period_s(flips_s: np.ndarray, nominal_s: float) -> float:
    """Return the period of the (count,) flip times. Late and missed flips do not bias it."""
    indices = np.r_[0, np.cumsum(np.maximum(1, np.rint(np.diff(flips_s) / nominal_s)))]
    lag = len(flips_s) // 2
    return float(np.median((flips_s[lag:] - flips_s[:-lag]) / (indices[lag:] - indices[:-lag])))


def estimate_panel_period_s(
    light: np.ndarray, rising: np.ndarray, falling: np.ndarray, sample_rate_hz: float
) -> float | None:
    """Return the longest period on whose multiples all edges of the light lie, or None if there is none.

    Parameters
    ----------
    light
        (samples,) from 0 for black to 1 for white.
    rising, falling
        (pulses,) approximate sample numbers of each pulse's edges.
    sample_rate_hz
        The sample rate of `light`.
    """
    radius = _EDGE_SEARCH_S * sample_rate_hz
    expected = np.column_stack([rising, falling]).ravel()
    edges_s = locate_edges(light, expected - radius, 2 * radius).reshape(-1, 2) / sample_rate_hz

    def compute_coherence(frequencies_hz: np.ndarray) -> np.ndarray:
        # Rising and falling edges have different delays, so each kind has its own phase.
        return np.abs(np.exp(2j * np.pi * frequencies_hz[:, None, None] * edges_s).mean(1)).mean(1)

    coarse_hz = np.arange(_MIN_HZ, _MAX_HZ, _COARSE_STEP_HZ)
    coherence = compute_coherence(coarse_hz)
    if coherence.max() < _MIN_COHERENCE:
        return None
    lowest_hz = coarse_hz[np.argmax(coherence >= coherence.max() - _COHERENCE_TOLERANCE)]
    fine_hz = lowest_hz + np.arange(-2 * _COARSE_STEP_HZ, 6 * _COARSE_STEP_HZ, _FINE_STEP_HZ)
    return float(1 / fine_hz[compute_coherence(fine_hz).argmax()])
