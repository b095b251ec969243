"""Mains interference in a block's readings. It is nearly constant within one exposure, so it needs a fit."""

from functools import lru_cache

import numpy as np

# Electrical pickup is at the mains frequency, and room light flickers at twice that.
MAINS_FREQUENCIES_HZ = np.array([50.0, 60.0, 100.0, 120.0])
# A sinusoid's power over that of noise alone. Noise exceeds it in about 1 block of 10,000.
_MIN_POWER_RATIO = 12.0
_MIN_EXPOSURE_COUNT = 24
_MIN_SENSITIVITY = 0.1


def estimate_mains_variance(
    changes: np.ndarray, exposure_s: float, separation_s: float, weights: np.ndarray
) -> np.ndarray:
    """Estimate the variance that mains interference adds to a reading, beyond that of `changes`.

    Parameters
    ----------
    changes
        (exposures, detectors) half the difference between the two halves of each reading, in volts.
    exposure_s
        The period of the exposures.
    separation_s
        The time between the two halves.
    weights
        (steps,) factors by which consecutive readings are combined into a bucket.

    Returns
    -------
    np.ndarray
        (detectors,) in V², scaled so that it gives the right variance of a bucket.
    """
    count = len(changes)
    if count < _MIN_EXPOSURE_COUNT:
        return np.zeros(changes.shape[1])
    powers = np.sum((_compute_sinusoid_bases(count, exposure_s) @ changes) ** 2, axis=1)
    power = powers.max(0)
    angular_frequency = 2 * np.pi * MAINS_FREQUENCIES_HZ[powers.argmax(0)]
    noise_variance = (np.sum(changes**2, axis=0) - power) / (count - 4)
    phases = np.outer(angular_frequency * exposure_s, np.arange(len(weights)))
    bucket_gain = np.abs(np.exp(1j * phases) @ weights) ** 2
    # Halves that are whole cycles apart do not differ, so the sensitivity needs a floor there.
    half_phase = angular_frequency * separation_s / 2
    sensitivity = np.maximum(np.tan(half_phase) ** 2, np.where(half_phase > np.pi / 2, _MIN_SENSITIVITY, 0))
    gain = bucket_gain / np.sum(weights**2) / sensitivity
    is_significant = power > 2 * _MIN_POWER_RATIO * noise_variance
    return np.where(is_significant, power / count * np.maximum(gain - 1, 0), 0)


@lru_cache(maxsize=8)
def _compute_sinusoid_bases(count: int, exposure_s: float) -> np.ndarray:
    """Return (frequencies, 2, count) orthonormal bases of each frequency's zero-mean sinusoids."""
    phases = 2 * np.pi * np.outer(MAINS_FREQUENCIES_HZ, np.arange(count) * exposure_s)
    sinusoids = np.stack([np.cos(phases), np.sin(phases)], axis=1)
    _, singular_values, bases = np.linalg.svd(
        sinusoids - sinusoids.mean(2, keepdims=True), full_matrices=False
    )
    # A sinusoid that is synchronous with the exposures aliases to a constant.
    return np.where(singular_values[..., None] > 1e-6, bases, 0)
