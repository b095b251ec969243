"""Conversion of images to grey values, and resampling to a field's shape."""

from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from .errors import SolopixError, UsageError
from .io.arrays import check_finite, read_array
from .io.image_reader import is_image_file, open_pages
from .validation import check_name

Shape = tuple[int, int]
Area = tuple[float, float, float, float]
"""Top, left, height and width."""
FULL_AREA: Area = (0, 0, 1, 1)
FIT_MODES = ("pad", "resize")


def format_shape(shape: tuple[int, ...]) -> str:
    """Format a shape as, for example, "32x64"."""
    return "x".join(map(str, shape))


def scale_to_unit_range(images: np.ndarray, dtype: type = float) -> np.ndarray:
    """Divide integer images by their type's maximum. Other real images are only cast to `dtype`."""
    if images.dtype.kind in "iu":
        # Types wider than 16 bits come from NumPy or Pillow, not a camera: 8-bit values often arrive as
        # int64.
        candidate_maxima = (1, 255, 65535) if images.itemsize > 2 else ()
        maximum = next(
            (maximum for maximum in candidate_maxima if images.max() <= maximum), np.iinfo(images.dtype).max
        )
        return np.divide(images, maximum, dtype=dtype)
    if images.dtype.kind == "c":
        raise SolopixError("Images must be real, but these are complex.")
    return images.astype(dtype)


def convert_to_grey(images: np.ndarray) -> np.ndarray:
    """Reduce the last axis (grey or RGB, with optional alpha) to luma. Transparent pixels become black."""
    grey = images[..., 0]
    if images.shape[-1] >= 3:
        # Written as differences, so that a grey image stored as RGB keeps its values exactly.
        grey = grey + 0.587 * (images[..., 1] - grey) + 0.114 * (images[..., 2] - grey)
    return grey * images[..., -1] if images.shape[-1] in (2, 4) else grey


def make_grey_image(pixels: np.ndarray, source: str | Path) -> np.ndarray:
    """Convert (height, width[, colours]) pixels of any real type to grey. `source` is named in errors."""
    if pixels.ndim != 2 and not (pixels.ndim == 3 and pixels.shape[2] <= 4):
        raise SolopixError(f"{source} has shape {format_shape(pixels.shape)}, but one image is needed.")
    image = scale_to_unit_range(check_finite(pixels, source, "pixels"))
    return image if image.ndim == 2 else convert_to_grey(image)


def read_image(source: str | Path) -> np.ndarray:
    """Read (height, width) grey values from an image file or an array file."""
    if not is_image_file(Path(source)):
        return make_grey_image(np.squeeze(read_array(source, "pixels")), source)
    with open_pages(Path(source)) as (_, read_page):
        return make_grey_image(read_page(0), source)


def get_relative_area(area: Area, reference: Area) -> Area:
    """Return `area` in coordinates in which `reference` is the unit square."""
    top, left, height, width = reference
    return (area[0] - top) / height, (area[1] - left) / width, area[2] / height, area[3] / width


def get_pixel_centres(shape: Shape, area: Area = FULL_AREA) -> tuple[np.ndarray, np.ndarray]:
    """Return the (height, 1) y and (1, width) x coordinates of the pixels of an image covering `area`."""
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    return area[0] + (rows + 0.5) * area[2] / shape[0], area[1] + (columns + 0.5) * area[3] / shape[1]


def resample_by_area(images: np.ndarray, shape: Shape, area: Area = FULL_AREA) -> np.ndarray:
    """Resample images so that each output pixel is the mean over its area.

    Parameters
    ----------
    images
        (..., height, width), taken as zero outside their bounds.
    shape
        The output height and width.
    area
        The region to resample, in fractions of the image.

    Returns
    -------
    numpy.ndarray
        (..., *shape). It is `images` itself if nothing changes.
    """
    if images.shape[-2:] == shape and area == FULL_AREA:
        return images
    row_weights, column_weights = (
        _compute_overlap_matrix(shape[axis], images.shape[axis - 2], area[axis], area[axis + 2])
        for axis in (0, 1)
    )
    return row_weights.astype(images.dtype) @ images @ column_weights.T.astype(images.dtype)


@lru_cache(maxsize=16)
def _compute_overlap_matrix(output_size: int, input_size: int, start: float, length: float) -> np.ndarray:
    edges = input_size * np.linspace(start, start + length, output_size + 1)
    return (
        np.diff(np.clip(edges[:, None] - np.arange(input_size), 0, 1), axis=0)
        * output_size
        / (input_size * length)
    )


def fit_images(images: np.ndarray, shape: Shape, fit: str | None = None) -> np.ndarray:
    """Centre images in zeros, or resize them bilinearly.

    Parameters
    ----------
    images
        (count, height, width).
    shape
        The output height and width.
    fit
        "pad" or "resize". If None, images that nearly fill `shape` (28 in 32) are padded and others resized.

    Returns
    -------
    numpy.ndarray
        (count, *shape).

    Raises
    ------
    UsageError
        If `fit` is "pad" and the images are larger than `shape`.
    """
    margins = np.subtract(shape, images.shape[1:])
    if not margins.any() and fit in (None, *FIT_MODES):
        return images
    if fit is None:
        fit = "pad" if (margins >= 0).all() and (margins <= np.divide(shape, 5)).all() else "resize"
    if check_name(fit, FIT_MODES, "fit") == "resize":
        pillow_images = (Image.fromarray(image.astype(np.float32)) for image in images)
        return np.stack(
            [
                np.asarray(image.resize((shape[1], shape[0]), Image.Resampling.BILINEAR))
                for image in pillow_images
            ]
        )
    if (margins < 0).any():
        raise UsageError(
            f"Images of {format_shape(images.shape[1:])} cannot be padded to {format_shape(shape)}. "
            "Use `fit=resize`."
        )
    return np.pad(images, np.array([(0, 0), *((margin // 2, margin - margin // 2) for margin in margins)]))
