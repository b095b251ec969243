"""Reading of custom patterns from a directory of images or the pages of one file."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from ..common.errors import SolopixError, UsageError
from ..common.images import Shape, format_shape, resample_by_area
from ..common.io.arrays import ArraySource
from ..common.io.image_reader import is_image_file
from ..common.io.image_stacks import ImageFileSequence
from ..common.validation import check_size
from .recipe import SIDE_LIMITS


def is_image_source(source: ArraySource) -> bool:
    """Return whether `source` is a directory or an image file."""
    return not isinstance(source, np.ndarray) and (Path(source).is_dir() or is_image_file(Path(source)))


def read_pattern_images(path: Path, shape: Shape | None, shrink: bool) -> np.ndarray:
    """Read a stack of patterns from image files.

    Parameters
    ----------
    path
        A directory or a multi-page image file.
    shape
        The field's height and width. Images above the maximum field size are downsampled to it.
    shrink
        Also downsample any other images that are larger than `shape`.

    Returns
    -------
    numpy.ndarray
        (patterns, height, width). A two-level stack is scaled to a magnitude of 1.
    """
    images = ImageFileSequence(path)
    image_shape = next(iter(images)).shape
    too_large = max(image_shape) > SIDE_LIMITS[1]
    if too_large and shape is None:
        raise UsageError(
            f"The images in {path} are {format_shape(image_shape)}. Give their patterns' size with `size`."
        )
    if shape and (shrink or too_large) and image_shape != shape and min(np.subtract(image_shape, shape)) >= 0:
        check_size(path, (len(images), *shape))
        stack = _crop_and_downsample(images, image_shape, shape)
    else:
        check_size(path, (len(images), *image_shape))
        stack = np.empty((len(images), *image_shape), np.float32)
        for index, image in enumerate(_iter_checked_images(images, image_shape)):
            stack[index] = image
    # An image saved from an array of 0 and 1 is almost black, so rescale two-level stacks.
    return np.sign(stack, out=stack) if is_binary(stack, float(max(stack.max(), -stack.min()))) else stack


def _iter_checked_images(images: ImageFileSequence, image_shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    for index, image in enumerate(images):
        if image.shape != image_shape:
            raise SolopixError(
                f"{images.describe_image(index)} is {format_shape(image.shape)}, but the first image is "
                f"{format_shape(image_shape)}. The directory must contain only patterns."
            )
        yield image


def _crop_and_downsample(images: ImageFileSequence, image_shape: tuple[int, ...], shape: Shape) -> np.ndarray:
    """Crop the images to the bounding box of all lit pixels, and resample them to `shape`."""
    stack = np.zeros((len(images), *shape), np.float32)
    lit_mask = np.zeros(image_shape, bool)
    bounding_box = None
    stale_count = len(images)
    # Images read before the bounding box last grew are read again.
    while stale_count:
        stale_images = islice(_iter_checked_images(images, image_shape), stale_count)
        stale_count = 0
        for index, image in enumerate(stale_images):
            lit_mask |= image != 0
            lit_rows, lit_columns = (np.flatnonzero(lit_mask.any(axis=axis)) for axis in (1, 0))
            if len(lit_rows):
                if bounding_box != (
                    current_box := np.s_[lit_rows[0] : lit_rows[-1] + 1, lit_columns[0] : lit_columns[-1] + 1]
                ):
                    bounding_box = current_box
                    stale_count = index
                stack[index] = resample_by_area(image[bounding_box], shape).round(9)
    return stack


def is_binary(stack: np.ndarray, magnitude: float) -> bool:
    """Return whether every value in `stack` is 0 or ±`magnitude`."""
    return all(((pattern == 0) | (np.abs(pattern) == magnitude)).all() for pattern in stack)
