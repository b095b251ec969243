"""Estimation of the patterns that reach the object, from known objects and their buckets."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.ndimage import gaussian_filter

from ...common.errors import SolopixError
from ...patterns.memory_limits import check_memory
from .regression import RidgeRegression, compute_left_singular_vectors

MIN_EXAMPLES = 4
# A fit with an intercept or smoothing is adopted only if it reduces the error to below this fraction.
_REQUIRED_ERROR_RATIO = 0.93
_SMOOTHING_PX = 0.8
_MIN_RELATIVE_ERROR = 1e-4
# Memory for each entry of the learned patterns, including the copies made during training.
_BYTES_PER_ENTRY = 48


@dataclass(frozen=True, eq=False)
class LearnedPatterns:
    """A fitted linear model: buckets ≈ intercept + Σ patterns × object."""

    patterns: np.ndarray
    """(patterns, height, width)"""
    intercept: np.ndarray
    """(patterns,) the buckets of a black card, due to its background and to stray light."""
    error: np.ndarray
    """(patterns,) RMS leave-one-out error, due to noise and to what the examples do not determine."""
    common_error: float
    """The common-mode part of the leave-one-out error."""
    held_out_error: float
    """The leave-one-out error as a fraction of the buckets' variation."""
    rank_limit: int
    """An upper bound on the rank: the patterns lie in the span of the training images and a uniform one."""

    @property
    def effective_rank(self) -> float:
        """The exponential of the entropy of the patterns' normalised singular values."""
        matrix = self.patterns.reshape(len(self.patterns), -1)
        singular_values = np.sqrt(
            compute_left_singular_vectors(matrix - matrix.mean(0), 1e-10, self.rank_limit)[0]
        )
        distribution = singular_values / singular_values.sum()
        return float(np.exp(-np.sum(distribution * np.log(distribution))))


def is_object(images: np.ndarray) -> np.ndarray:
    """Return a (count,) mask that excludes uniform images, which calibrate the rig but are not objects."""
    return np.ptp(images, axis=(1, 2)) > 0


def learn_patterns(images: np.ndarray, buckets: np.ndarray) -> LearnedPatterns:
    """Fit the patterns by ridge regression, with an intercept or smoothing where those reduce the error.

    Parameters
    ----------
    images
        (count, height, width) known objects.
    buckets
        Their (count, patterns) buckets.

    Raises
    ------
    SolopixError
        If there are too few objects, or their buckets do not vary.
    """
    object_mask = is_object(images)
    if object_mask.sum() < MIN_EXAMPLES:
        raise SolopixError(
            f"lrcs needs {MIN_EXAMPLES} objects that are not blank, but has {object_mask.sum()}."
        )
    variation = _compute_rms(_remove_common_mode(buckets[object_mask] - buckets[object_mask].mean(0)))
    if not variation > 1e-12 * _compute_rms(buckets):
        raise SolopixError("The training examples are all the same, so there is nothing to learn from them.")
    pattern_count = buckets.shape[1]
    _, height, width = images.shape
    check_memory(pattern_count, (height, width), _BYTES_PER_ENTRY * pattern_count * height * width)
    images = images.astype(float)
    # Model the light common to all patterns as uniform, which also holds outside the objects' span.
    image_sums = images.sum((1, 2))
    common_level = float(np.linalg.lstsq(np.c_[image_sums, np.ones_like(image_sums)], buckets.mean(1))[0][0])
    residual_buckets = buckets - common_level * image_sums[:, None]

    def smooth_images(stack: np.ndarray, sigma_px: float) -> np.ndarray:
        return gaussian_filter(stack, sigma_px, axes=(1, 2)) if sigma_px else stack

    best: tuple[RidgeRegression, float, float] | None = None
    for intercept_input, sigma_px in product(
        (0.0, 3 * np.sqrt(images[0].size) * _compute_rms(images)), (0, _SMOOTHING_PX)
    ):
        inputs = np.c_[
            smooth_images(images, sigma_px).reshape(len(images), -1), np.full(len(images), intercept_input)
        ]
        ridge = RidgeRegression(inputs, residual_buckets, object_mask)
        if best is None or ridge.mean_square_error < _REQUIRED_ERROR_RATIO * best[0].mean_square_error:
            best = ridge, intercept_input, sigma_px
    assert best is not None
    ridge, intercept_input, sigma_px = best

    errors = ridge.compute_leave_one_out_errors()
    weights = ridge.compute_weights()
    differential_variance = np.mean(_remove_common_mode(errors) ** 2, axis=0)
    mean_variance = differential_variance.mean()
    error_variance = (
        0.7 * differential_variance + 0.3 * mean_variance + (_MIN_RELATIVE_ERROR * variation) ** 2
    )
    common_variance = np.mean(errors.mean(1) ** 2) - mean_variance / len(differential_variance)
    return LearnedPatterns(
        patterns=common_level + smooth_images(weights[:, :-1].reshape(-1, *images.shape[1:]), sigma_px),
        intercept=intercept_input * weights[:, -1],
        error=np.sqrt(error_variance),
        common_error=float(np.sqrt(max(common_variance, 0))),
        held_out_error=float(np.sqrt(mean_variance) / variation),
        rank_limit=len(images) + 1,
    )


def _remove_common_mode(buckets: np.ndarray) -> np.ndarray:
    return buckets - buckets.mean(1, keepdims=True)


def _compute_rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))
