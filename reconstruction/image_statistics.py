"""Statistics of training images that several priors share."""

import numpy as np
import scipy.linalg

# Images with this fraction of their pixels at one end of their range have a uniform background.
_MIN_BACKGROUND_FRACTION = 0.25


def compute_principal_components(
    samples: np.ndarray, rank: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the leading eigenpairs of samplesᵀ samples by a randomized range finder.

    Parameters
    ----------
    samples
        (count, dimensions).
    rank
        The number of eigenpairs.
    rng
        The random number generator.

    Returns
    -------
    eigenvalues : numpy.ndarray
        (rank,), ascending.
    eigenvectors : numpy.ndarray
        (rank, dimensions).
    """
    basis = samples.T @ (samples @ (samples.T @ rng.standard_normal((len(samples), rank), np.float32)))
    basis = np.asarray(scipy.linalg.qr(basis.astype(float), mode="economic", check_finite=False)[0])
    scores = (samples @ basis.astype(np.float32)).astype(float)
    eigenvalues, eigenvectors = np.linalg.eigh(scores.T @ scores)
    return eigenvalues, (basis @ eigenvectors).T


def estimate_two_levels(images: np.ndarray) -> np.ndarray:
    """Estimate the background and foreground levels of (count, height, width) `images`.

    Returns
    -------
    numpy.ndarray
        The background level, the foreground level, and the fraction of pixels at each. Empty if the images
        have no uniform background.
    """
    subset = images[:: -(-len(images) // 500)]
    low, high = np.percentile(subset, [0.5, 99.5])
    extreme_pixels = [subset[np.abs(subset - extreme) <= 0.03 * (high - low)] for extreme in (low, high)]
    background, foreground = sorted(extreme_pixels, key=len, reverse=True)
    fractions = np.array([len(background), len(foreground)]) / subset.size
    has_uniform_background = fractions[0] >= _MIN_BACKGROUND_FRACTION and high > low
    return (
        np.r_[np.median(background), np.median(foreground), fractions]
        if has_uniform_background
        else np.empty(0)
    )
