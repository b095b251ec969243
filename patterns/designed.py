"""Binary patterns designed greedily from training images, each to measure the most remaining variance."""

from functools import lru_cache

import numpy as np

from ..common.datasets.load import load_images
from ..common.errors import UsageError
from ..common.images import Shape
from .memory_limits import check_set_size
from .recipe import Recipe
from .stable_random import generate_integers

_MAX_IMAGES = 4000
_MAX_TOTAL_PIXELS = 2**25
_MAX_RANK = 500
# Assumed noise variance, as a fraction of a random pattern's bucket variance. It stops the design from
# fitting components that a rig cannot measure.
_NOISE_FRACTION = 0.03
_POWER_ITERATIONS = 6


def build_designed_stack(recipe: Recipe) -> np.ndarray:
    """Return the (patterns, height, width) stack of 0 and 1 designed for ``recipe.design_images``."""
    count = recipe.get_pattern_count()
    check_set_size(count, recipe.shape, "designed")
    return _design_from_source(recipe.design_images, recipe.shape, count, recipe.seed)


@lru_cache(maxsize=2)
def _design_from_source(source: str, shape: Shape, count: int, seed: int) -> np.ndarray:
    images = load_images(
        source, shape, seed=seed, count=min(_MAX_IMAGES, _MAX_TOTAL_PIXELS // (shape[0] * shape[1]))
    )
    return design_patterns(images, count, seed)


def design_patterns(images: np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    """Design binary patterns for a set of images.

    Every prefix of the result is itself a design. Patterns beyond the rank of the images are random.

    Parameters
    ----------
    images
        (images, height, width) training images.
    count
        The number of patterns.
    seed
        The seed of the initial random patterns.

    Returns
    -------
    numpy.ndarray
        (count, height, width) of 0 and 1.

    Raises
    ------
    UsageError
        If all images are equal.
    """
    samples = images.reshape(len(images), -1).astype(np.float32)
    pixel_count = samples.shape[1]
    rng = np.random.default_rng(seed)
    samples = (samples - samples.mean(0)) / np.float32(np.sqrt(len(samples)))
    rank = min(_MAX_RANK, len(samples) - 1, pixel_count)
    if not samples.any():
        raise UsageError("Patterns can be designed only from images that differ.")
    # The covariance is factorᵀ factor.
    sketch = samples @ (samples.T @ (samples @ rng.standard_normal((pixel_count, rank), np.float32)))
    factor = np.linalg.qr(sketch)[0].T @ samples
    noise_variance = _NOISE_FRACTION * float(np.sum(factor**2))
    stack = (
        (generate_integers(seed, count * pixel_count, "u1") > 127).astype(np.int8).reshape(count, pixel_count)
    )
    # The first pattern is fully lit, to measure a uniform background.
    stack[0] = 1
    for index in range(min(count, rank)):
        signs = (2 * stack[index] - 1).astype(np.float32)
        projection = factor @ signs
        for _ in range(_POWER_ITERATIONS if index else 0):
            # Pixels with no variance keep their random signs, which keeps the pattern balanced.
            direction = projection @ factor
            signs = np.sign(direction + 1e-3 * np.abs(direction).max() * signs)
            projection = factor @ signs
        stack[index] = signs > 0
        power = float(projection @ projection)
        factor -= np.outer(
            projection * ((1 - np.sqrt(noise_variance / (noise_variance + power))) / (power or 1)),
            projection @ factor,
        )
    return stack.reshape(count, *images.shape[1:])
