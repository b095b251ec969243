"""Reading of image file pages as (height, width[, colours]) arrays in their stored data type."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageOps

from ..errors import SolopixError
from ..validation import MAX_IMAGE_PIXELS, check_size
from .arrays import translate_read_errors

# Pillow registers these formats but cannot decode them by itself.
_UNDECODABLE_FORMATS = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}
Pages = tuple[int, Callable[[int], np.ndarray]]


def is_image_file(path: Path) -> bool:
    """Return whether the suffix of `path` belongs to a readable image format."""
    image_format = Image.registered_extensions().get(path.suffix.lower())
    return image_format in Image.OPEN and image_format not in _UNDECODABLE_FORMATS


@contextmanager
def open_pages(path: Path) -> Iterator[Pages]:
    """Open an image file, and yield its page count and a function that reads a page by index."""
    if not path.is_file():
        raise SolopixError(f"There is no file {path}.")

    def read_page_checked(index: int) -> np.ndarray:
        with translate_read_errors(path):
            return read_page(index)

    with ExitStack() as exit_stack:
        with translate_read_errors(path):
            file = exit_stack.enter_context(path.open("rb"))
            is_tiff = path.suffix.lower() in (".tif", ".tiff")
            page_count, read_page = (is_tiff and _open_high_depth_tiff(path, file)) or _open_with_pillow(
                path, file
            )
        yield page_count, read_page_checked


def _open_with_pillow(path: Path, file: BinaryIO) -> Pages:
    try:
        image_file = Image.open(file)
    except Image.DecompressionBombError:
        raise SolopixError(f"{path} holds more than the limit of {MAX_IMAGE_PIXELS:,} pixels.") from None

    def read_page(index: int) -> np.ndarray:
        image_file.seek(index)
        check_size(path, image_file.size[::-1], MAX_IMAGE_PIXELS, "pixels")
        image = ImageOps.exif_transpose(image_file)
        if image.mode.startswith(("I", "F")):
            return np.asarray(image)
        mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
        if image.has_transparency_data:
            mode += "A"
        return np.asarray(image.convert(mode))

    # A camera's JPEG may carry a preview as its second page.
    return 1 if image_file.format == "MPO" else getattr(image_file, "n_frames", 1), read_page


def _open_high_depth_tiff(path: Path, file: BinaryIO) -> Pages | None:
    """Open a TIFF with tifffile if Pillow would lose precision and tifffile can decode it; else return None.

    Pillow loses signs, double precision and the low bytes of colours, but it decodes every compression.
    """
    import tifffile

    pages: Any = tifffile.TiffFile(file).pages
    first_page = pages.first
    is_decodable = first_page.compression in tifffile.TIFF.DECOMPRESSORS and first_page.predictor in (1, 2)
    is_high_depth = first_page.bitspersample in (16, 32, 64) or first_page.dtype == np.int8
    if not (is_decodable and is_high_depth and first_page.photometric in (1, 2)):
        return None

    def read_page(index: int) -> np.ndarray:
        page = pages[index]
        if page.axes not in ("YX", "YXS", "SYX") or page.samplesperpixel > 4:
            raise SolopixError(
                f"{path} has {page.samplesperpixel} values to a pixel. Save it as a stack of pages."
            )
        check_size(path, (page.imagelength, page.imagewidth), MAX_IMAGE_PIXELS, "pixels")
        return np.moveaxis(page.asarray(), 0, 2) if page.axes == "SYX" else page.asarray()

    return len(pages), read_page
