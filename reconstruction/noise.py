"""Noise estimation and filtering of orthonormal coefficients."""

import numpy as np

from .orthonormalize import OrthonormalSystem
from .solver import Measurement

_MIN_REDUNDANT_BUCKETS = 16
# Threshold on twice the log-likelihood ratio in favour of noise; the false-positive rate is about 1e-4.
_DEVIANCE_THRESHOLD = 15.0


def estimate_bucket_noise(system: OrthonormalSystem, measurement: Measurement) -> float | None:
    """Return a bucket's noise standard deviation: as measured, else as estimated, else None."""
    if measurement.noise is not None:
        return measurement.noise
    buckets = measurement.buckets
    if system.redundant_count >= _MIN_REDUNDANT_BUCKETS:
        return float(np.sqrt(system.compute_residual_power(buckets) / system.redundant_count))
    # Signal power is uniform over the coefficients, but noise is concentrated in the ill-conditioned ones.
    noise_gain = system.get_variance(1.0)
    if noise_gain.max() < 30 * noise_gain.min() or noise_gain.max() < 30 * np.median(noise_gain):
        return None
    if not (power := system.split_background(buckets)[1] ** 2).any():
        return None
    noise_ratios = np.r_[0, np.geomspace(0.1 / noise_gain.max(), 100 / np.median(noise_gain), 60)]
    variance_profiles = 1 + noise_ratios[:, None] * noise_gain
    signal_variance = (power / variance_profiles).mean(1)
    deviance = np.log(variance_profiles).sum(1) + len(power) * np.log(signal_variance)
    best_index = int(deviance.argmin())
    if deviance[0] - deviance[best_index] > _DEVIANCE_THRESHOLD:
        return float(np.sqrt(noise_ratios[best_index] * signal_variance[best_index]))
    return None


def estimate_signal_power(detail: np.ndarray, variance: np.ndarray) -> float:
    """Estimate the noise-free mean square of `detail`, weighting low-noise coefficients most.

    Parameters
    ----------
    detail
        (rows,) coefficients without the background.
    variance
        Their (rows,) noise variances, or (1,) if all are equal.
    """
    floor = 0.01 * float(variance.min()) + 1e-150
    mean_square = float(detail @ detail) / len(detail)
    if len(variance) == 1:
        return max(mean_square - float(variance[0]), floor)
    power = max(mean_square, floor)
    excess_power = detail**2 - variance
    for _ in range(8):
        weight = (power / (power + variance)) ** 2
        power = max(float(weight @ excess_power / weight.sum()), floor)
    return power


def apply_wiener_filter(detail: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Scale each coefficient by its signal power over its total power, given its noise `variance`."""
    power = estimate_signal_power(detail, variance)
    return detail * (power / (power + variance))


def quantize_noise_level(noise: float, ratio: float) -> float:
    """Round `noise` to a power of `ratio`, so that frames with similar noise share cached work."""
    return float(ratio ** np.round(np.log(noise) / np.log(ratio))) if noise else 0.0
