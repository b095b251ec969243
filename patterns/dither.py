"""Dithering of grey exposures for a binary display."""

import numpy as np
from PIL import Image

from ..common.errors import UsageError
from ..common.images import Shape, format_shape
from .pattern_set import PatternSet

# 8×8 mirrors give 64 levels; a larger factor would only make exposures larger.
_MAX_FACTOR = 8
_MIN_FACTOR_FOR_SPECKLE = 4


def get_dither_factor(patterns: PatternSet, display_shape: Shape) -> int:
    """Return the number of mirrors along each side of a pattern pixel.

    Raises
    ------
    UsageError
        If a display of `display_shape` mirrors is too small to dither these patterns.
    """
    factor = min(_MAX_FACTOR, display_shape[0] // patterns.shape[0], display_shape[1] // patterns.shape[1])
    if factor < (1 if patterns.smooth else _MIN_FACTOR_FOR_SPECKLE):
        raise UsageError(
            f"Grey patterns of {format_shape(patterns.shape)} leave {factor}x{factor} mirrors to a pixel "
            f"on this binary display, too few to dither. Use binary patterns, or a size of "
            f"{min(display_shape) // _MIN_FACTOR_FOR_SPECKLE} or less."
        )
    return factor


def dither_exposures(exposures: np.ndarray, factor: int) -> np.ndarray:
    """Dither exposures by Floyd-Steinberg error diffusion.

    Parameters
    ----------
    exposures
        (count, height, width) bytes.
    factor
        Mirrors along each side of a pixel.

    Returns
    -------
    numpy.ndarray
        (count, height * factor, width * factor) of 0 and 255.
    """
    size = (exposures.shape[2] * factor, exposures.shape[1] * factor)
    enlarged = (Image.fromarray(exposure).resize(size, Image.Resampling.NEAREST) for exposure in exposures)
    return np.stack([np.asarray(image.convert("1").convert("L")) for image in enlarged])
