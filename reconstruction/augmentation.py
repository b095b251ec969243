"""Data augmentation by random smooth warps and changes of stroke width."""

from functools import lru_cache, reduce

import numpy as np
from scipy.ndimage import zoom

# Shifts and elastic displacements are fractions of the field; affine ones, of the distance from its centre.
_SHIFT_STD = 0.022
_ELASTIC_STD = 0.025
_AFFINE_STD = 0.07
_KNOT_COUNT = 4
_DILATION_STD = 0.25


def distort_images(images: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """Apply one random warp to all images, then dilate or erode each one slightly.

    Parameters
    ----------
    images
        (count, height, width).
    strength
        Scales every distortion; 0 applies none.
    rng
        The random number generator.

    Returns
    -------
    numpy.ndarray
        (count, height, width).
    """
    sides = np.array(images.shape[1:])
    grid = np.indices(images.shape[1:])
    basis_y, basis_x = map(_get_spline_basis, images.shape[1:])
    elastic = _ELASTIC_STD * basis_y @ rng.normal(size=(2, _KNOT_COUNT, _KNOT_COUNT)) @ basis_x.T
    displacement = elastic + rng.normal(0, _SHIFT_STD, (2, 1, 1))
    affine = np.tensordot(rng.normal(0, _AFFINE_STD, (2, 2)), grid - (sides[:, None, None] - 1) / 2, 1)
    coordinates = np.clip(
        grid + strength * (displacement * sides[:, None, None] + affine), 0, sides[:, None, None] - 1.001
    )
    y, x = coordinates.astype(int)
    weight_y, weight_x = (coordinates % 1).astype(np.float32)
    flattened = images.reshape(len(images), -1)
    top_left = y * sides[1] + x
    upper, lower = (
        (1 - weight_x) * flattened.take(left, 1) + weight_x * flattened.take(left + 1, 1)
        for left in (top_left, top_left + sides[1])
    )
    warped = (1 - weight_y) * upper + weight_y * lower
    dilation = rng.normal(0, _DILATION_STD * strength, (len(images), 1, 1)).clip(-0.5, 1).astype(np.float32)
    # Erosion is dilation of the negative.
    signed = np.pad(np.sign(dilation) * warped, {-2: 1, -1: 1}, "edge")
    centre = signed[:, 1:-1, 1:-1]
    neighbours = (signed[:, :-2, 1:-1], signed[:, 2:, 1:-1], signed[:, 1:-1, :-2], signed[:, 1:-1, 2:])
    return warped + dilation * (reduce(np.maximum, neighbours, centre) - centre)


@lru_cache(maxsize=4)
def _get_spline_basis(side: int) -> np.ndarray:
    """Return the (side, knots) quadratic spline interpolation matrix."""
    return np.asarray(zoom(np.eye(_KNOT_COUNT), (side / _KNOT_COUNT, 1), order=2, mode="nearest"))
