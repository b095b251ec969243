"""Writing images to files, and choosing their display range."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, PngImagePlugin

from ..errors import SolopixError
from ..filesystem import check_path_unused, write_atomically
from ..validation import check_name

IMAGE_SUFFIXES = (".npy", ".tif", ".tiff", ".csv", ".png", ".gif", ".webp")
# Viewers lengthen shorter frames, and PNG cannot store longer ones.
_FRAME_DURATION_RANGE_MS = (20, 60_000)
_ROUNDING_TOLERANCE = 1e-9


def compute_display_range(images: np.ndarray) -> tuple[float, float]:
    """Return the (low, high) display limits: the range of the finite values, without extreme outliers.

    An offset in Hadamard buckets produces one such outlier pixel.
    """
    values = images[np.isfinite(images)]
    if not values.size:
        return 0.0, 1.0
    minimum, low, high, maximum = np.percentile(values, [0, 0.5, 99.5, 100])
    spread = high - low
    if spread > 0:
        minimum = minimum if low - minimum < spread else low
        maximum = maximum if maximum - high < spread else high
    if maximum - minimum <= _ROUNDING_TOLERANCE * abs(minimum):
        # A constant image is mid-grey, or black if it is zero, and its rounding errors stay invisible.
        return float(minimum - abs(minimum)), float(minimum + (abs(minimum) or 1))
    return float(minimum), float(maximum)


def check_output_path(path: Path, suffixes: Collection[str], overwrite: bool) -> str:
    """Validate an output path and return its lower-case suffix.

    Raises
    ------
    SolopixError
        If the suffix is not in `suffixes`, or `path` is a directory, or it exists and `overwrite` is False.
    """
    suffix = check_name(path.suffix.lower(), suffixes, "file type")
    if path.is_dir():
        raise SolopixError(f"{path} is a directory. Give a file name.")
    if not overwrite:
        check_path_unused(path)
    return suffix


def check_image_path(path: Path, overwrite: bool = False) -> str:
    """Validate an output path for `save_images` and return its lower-case suffix."""
    return check_output_path(path, IMAGE_SUFFIXES, overwrite)


def save_images(
    images: np.ndarray,
    path: str | Path,
    *,
    channel: str = "total",
    overwrite: bool = False,
    frame_s: float | None = None,
    metadata: Mapping[str, Any] | None = None,
) -> None:
    """Write images to one file, atomically.

    Parameters
    ----------
    images : ndarray
        Shape (height, width) or (frames, height, width).
    path : str or Path
        .npy, .tif and .csv store the values. .png, .gif and .webp store 8 bits, on one scale for all frames.
    channel : str
        With "aop", 8-bit formats use the cyclic colour map.
    overwrite : bool
        Whether to replace an existing file.
    frame_s : float, optional
        Frame duration of an animation, in seconds. The default is 0.1.
    metadata : mapping, optional
        Stored as JSON in the description of a .tif, .png or .gif file.

    Raises
    ------
    SolopixError
        If the path is unusable, or the images are complex and the format is not .npy.
    """
    path = Path(path)
    suffix = check_image_path(path, overwrite)
    if np.iscomplexobj(images) and suffix != ".npy":
        raise SolopixError(f"These images are complex, which {suffix} cannot hold. Use .npy.")
    metadata = dict(metadata or {})
    with write_atomically(path) as file:
        if suffix == ".npy":
            np.save(file, images)
        elif suffix == ".csv":
            np.savetxt(file, images.reshape(-1, images.shape[-1]), "%.9g", ",")
        elif suffix in (".tif", ".tiff"):
            _write_tiff(file, images, metadata)
        else:
            _write_8_bit_image(
                file, suffix, images.reshape(-1, *images.shape[-2:]), channel, frame_s, metadata
            )


def map_angles_to_colours(angles_deg: np.ndarray) -> np.ndarray:
    """Return (..., 3) uint8 RGB colours: one hue cycle per 180°, and black for NaN."""
    phases_rad = np.radians(2 * angles_deg)[..., None] - 2 * np.pi * np.arange(3) / 3
    return np.rint(255 * np.nan_to_num(0.5 + 0.45 * np.cos(phases_rad)) ** (1 / 2.2)).astype(np.uint8)


def _write_tiff(file: BinaryIO, images: np.ndarray, metadata: dict[str, Any]) -> None:
    import tifffile

    tifffile.imwrite(file, images.astype(np.float32), photometric="minisblack", metadata=metadata)


def _write_8_bit_image(
    file: BinaryIO,
    suffix: str,
    frames: np.ndarray,
    channel: str,
    frame_s: float | None,
    metadata: dict[str, Any],
) -> None:
    if channel == "aop":
        pages = map(map_angles_to_colours, frames)
    else:
        metadata["black"], metadata["white"] = value_range = compute_display_range(frames)
        levels = (np.interp(np.nan_to_num(frame, nan=-np.inf), value_range, (0, 255)) for frame in frames)
        pages = (np.rint(page).astype(np.uint8) for page in levels)
    first, *remaining = map(Image.fromarray, pages)
    description = json.dumps(metadata)
    png_info = PngImagePlugin.PngInfo()
    png_info.add_text("Description", description)
    options = {".png": {"pnginfo": png_info}, ".gif": {"comment": description}, ".webp": {"lossless": True}}
    duration_ms = round(np.clip(1000 * (frame_s or 0.1), *_FRAME_DURATION_RANGE_MS))
    animation = (
        {"save_all": True, "append_images": remaining, "duration": duration_ms, "loop": 0}
        if remaining
        else {}
    )
    first.save(file, suffix[1:], **options[suffix], **animation)
