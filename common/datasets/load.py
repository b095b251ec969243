"""Loading of generated, downloaded or stored sets of training images."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..errors import UsageError
from ..images import Shape, fit_images
from ..io.arrays import ArraySource
from ..io.image_stacks import read_images
from ..validation import check_name, check_size
from .download import DATASETS, fetch_dataset
from .glyphs import generate_glyphs
from .shapes import generate_shapes

GENERATORS = {"glyphs": generate_glyphs, "shapes": generate_shapes}
ImageSources = ArraySource | Sequence[ArraySource]
_DEFAULT_GENERATED_COUNT = 1000
_DEFAULT_GENERATED_SHAPE = (64, 64)


def load_images(
    sources: ImageSources,
    shape: Shape | None,
    fit: str | None = None,
    seed: int = 0,
    count: int | None = None,
) -> np.ndarray:
    """Load images from one or more sources and fit them to one shape.

    Parameters
    ----------
    sources
        Each is an array, a directory, FILE[:KEY], ``glyphs[:COUNT]``, ``shapes[:COUNT]``, or a dataset name
        with ``:train`` or ``:test``.
    shape
        (height, width). If None, the shape of the first image, rounded up to powers of two if `fit` is given.
    fit
        "pad" or "resize". If None, images that nearly fill `shape` are padded and others are resized.
    seed
        The seed of generated images.
    count
        The maximum number of images to take from each source.

    Returns
    -------
    numpy.ndarray
        (images, height, width) grey values.
    """
    batches = []
    for source in [sources] if isinstance(sources, str | Path | np.ndarray) else sources:
        name, option = _parse_dataset_name(source)
        if name in GENERATORS:
            if not re.fullmatch(r"([1-9][0-9]{0,5})?", option):
                raise UsageError(f"{source} must be {name} or {name}:COUNT, with a count of 1 to 999999.")
            shape = shape or _DEFAULT_GENERATED_SHAPE
            check_size(source, (generated_count := int(option or count or _DEFAULT_GENERATED_COUNT), *shape))
            batches.append(GENERATORS[name](generated_count, shape, seed)[:count])
            continue
        images = read_images(fetch_dataset(name, option or "train") if name else source, count)
        if shape is None:
            height, width = (
                1 << (side - 1).bit_length() if fit else side for side in next(iter(images)).shape
            )
            shape = (height, width)
        check_size("At this size, the set of images", (len(images), *shape))
        stacks = [images] if isinstance(images, np.ndarray) else (image[None] for image in images)
        batches += [fit_images(stack, shape, fit).astype(np.float32, copy=False) for stack in stacks]
    if not batches:
        raise UsageError(
            f"Training needs images: a directory, FILE[:KEY], or {', '.join([*GENERATORS, *DATASETS])}."
        )
    return np.concatenate(batches)


def _parse_dataset_name(source: ArraySource) -> tuple[str, str]:
    """Split NAME[:OPTION]. Return two empty strings if `source` is an array or a path."""
    match = re.fullmatch(r"([\w-]{2,})(?::(\w*))?", source) if isinstance(source, str) else None
    if match is None or Path(match[0]).exists():
        return "", ""
    return check_name(match[1], [*GENERATORS, *DATASETS], "directory or image set"), match[2] or ""
