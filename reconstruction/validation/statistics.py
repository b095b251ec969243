"""Robust statistics that the scene models share."""

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.special import ndtri

# Relative to the largest value. Smaller differences are rounding error.
ROUNDING = 1e-9
_TREND_DEGREE = 3
_TREND_SAMPLE_COUNT = 1024


def estimate_deviation(values: np.ndarray) -> float:
    """Return the standard deviation of `values`, estimated from their median absolute deviation."""
    return 1.4826 * float(np.median(np.abs(values - np.median(values))))


def select_evenly(values: np.ndarray, count: int) -> np.ndarray:
    """Return at most `count` evenly spaced entries of `values`, with the first and the last."""
    if len(values) <= count:
        return values
    return values[np.linspace(0, len(values) - 1, count).round().astype(int)]


def build_polynomials(count: int, degree: int) -> np.ndarray:
    """Return (count, degree + 1) Legendre polynomials over a frame of `count` equally spaced values."""
    return legvander(np.linspace(-1, 1, count), degree)


def fit_trend(values: np.ndarray, degree: int = _TREND_DEGREE) -> np.ndarray:
    """Return the polynomial trend of `values` by least absolute deviations, ignoring NaN."""
    polynomials = build_polynomials(len(values), degree)
    indices = select_evenly(np.flatnonzero(np.isfinite(values)), _TREND_SAMPLE_COUNT)
    median = np.median(values[indices])
    residuals = centred = values[indices] - median
    floor = 0.1 * estimate_deviation(centred)
    coefficients = np.zeros(degree + 1)
    for _ in range(6 if floor else 0):
        weighted = polynomials[indices].T / (np.abs(residuals) + floor)
        coefficients = np.linalg.lstsq(weighted @ polynomials[indices], weighted @ centred)[0]
        residuals = centred - polynomials[indices] @ coefficients
    return median + polynomials @ coefficients


def compute_normal_scores(values: np.ndarray) -> np.ndarray:
    """Return the normal quantile of each value's rank. Equal values share one, and NaN stays NaN."""
    finite = np.isfinite(values)
    _, inverse, counts = np.unique(values[finite], return_inverse=True, return_counts=True)
    scores = np.full(len(values), np.nan)
    scores[finite] = ndtri((np.cumsum(counts) - counts / 2) / finite.sum())[inverse]
    return scores


def compute_regression_evidence(target: np.ndarray, features: np.ndarray) -> float:
    """Regress `target` on (values, features) and a constant.

    Returns
    -------
    float
        The log-likelihood ratio against the constant alone, in nats, less one nat for each feature.
    """
    mean = target.mean()
    centred = features - features.mean(axis=0)
    correlations = (target - mean) @ centred
    weights = np.linalg.lstsq(centred.T @ centred, correlations, rcond=1e-9)[0]
    # Where most scores are tied, a single one must not count as the whole variance.
    explained = float(weights @ correlations) / max(float(np.sum((target - mean) ** 2)), len(target) / 2)
    evidence = -0.5 * (len(target) - features.shape[1]) * np.log(max(1 - explained, ROUNDING))
    return float(evidence) - features.shape[1]


def compute_prior_spectrum(height: int, width: int) -> np.ndarray:
    """Return the power-law variance of a typical scene's lowest (height, width) cosine coefficients."""
    vertical, horizontal = np.ogrid[:height, :width]
    return (vertical**2 + horizontal**2 + 1.0) ** -1.25


def build_cosine_basis(length: int, count: int) -> np.ndarray:
    """Return the first `count` rows of the orthonormal cosine transform of `length` values."""
    basis = np.cos(np.pi * np.arange(count)[:, None] * (np.arange(length) + 0.5) / length)
    return basis / np.linalg.norm(basis, axis=1, keepdims=True)


def compute_negative_fraction(image: np.ndarray) -> float:
    """Return the fraction of the absolute light in `image` that is negative."""
    return float(np.maximum(-image, 0).sum() / (np.abs(image).sum() or 1))
