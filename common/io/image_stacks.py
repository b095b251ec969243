"""Reading of image stacks from a directory, an array, or an IDX or CIFAR file."""

import gzip
import math
import re
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

import numpy as np

from ..errors import SolopixError
from ..images import convert_to_grey, format_shape, make_grey_image, read_image, scale_to_unit_range
from ..validation import check_size
from .arrays import ARRAY_SUFFIXES, ArraySource, read_array, split_key, translate_read_errors
from .image_reader import is_image_file, open_pages

_IDX_MAGIC = b"\0\0\x08\x03"
_CIFAR_SIDE = 32
_CIFAR_VALUES = 3 * _CIFAR_SIDE**2


class ImageFileSequence:
    """The images in a directory, or the pages of one file, read lazily as grey (height, width) arrays.

    Parameters
    ----------
    path
        A directory or an image file.
    count
        The maximum number of images.
    """

    def __init__(self, path: Path, count: int | None = None) -> None:
        self._path = path
        self._files = _find_image_files(path) if path.is_dir() else []
        if self._files:
            self._count = len(self._files[:count])
        else:
            with open_pages(path) as (page_count, _):
                self._count = len(range(page_count)[:count])

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[np.ndarray]:
        if self._files:
            yield from map(read_image, self._files[: self._count])
            return
        with open_pages(self._path) as (_, read_page):
            yield from (make_grey_image(read_page(page), self._path) for page in range(self._count))

    def describe_image(self, index: int) -> str:
        """Return the file name or page number of image `index`, for messages."""
        return str(self._files[index]) if self._files else f"Page {index + 1} of {self._path}"


def read_images(source: ArraySource, count: int | None = None) -> np.ndarray | ImageFileSequence:
    """Read the first `count` images as grey (height, width) arrays. A directory's may differ in shape."""
    if isinstance(source, np.ndarray):
        return _convert_to_grey_stack(read_array(source, "images"), count)
    path, key = split_key(source)
    name = path.name.lower()
    if path.is_dir() or is_image_file(path):
        return ImageFileSequence(path, count)
    if not path.is_file() or name.endswith(ARRAY_SUFFIXES):
        return _convert_to_grey_stack(read_array(source, "images"), count)
    with translate_read_errors(path):
        is_cifar = name.endswith((".bin", ".tar.gz", ".tgz", ".tar"))
        array = _read_cifar(path, key) if is_cifar else _read_idx(path)
    return _convert_to_grey_stack(array, count)


def _find_image_files(directory: Path) -> list[Path]:
    """List the image files under `directory`, recursively and in natural order, skipping hidden ones."""
    paths = [
        path
        for path in directory.rglob("*")
        if is_image_file(path)
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(directory).parts)
    ]
    if not paths:
        raise SolopixError(f"{directory} contains no image files, such as PNG, TIFF or JPEG files.")
    return _sort_naturally(paths)


def _sort_naturally(paths: Iterable[Path]) -> list[Path]:
    """Sort digit groups by value, so that 2 comes before 10."""

    def get_sort_key(path: Path) -> list[str | int]:
        return [
            int(part) if index % 2 else part
            for index, part in enumerate(re.split(r"([0-9]+)", str(path).lower()))
        ]

    return sorted(paths, key=get_sort_key)


def _convert_to_grey_stack(array: np.ndarray, count: int | None) -> np.ndarray:
    shape = array.shape
    if array.ndim == 2 and shape[1] == _CIFAR_VALUES:
        array = array.reshape(-1, 3, _CIFAR_SIDE, _CIFAR_SIDE)
    elif array.ndim == 2 and (side := math.isqrt(shape[1])) ** 2 == shape[1] and side >= 8:
        array = array.reshape(-1, side, side)
    elif array.ndim == 3 and shape[0] == shape[1] != shape[2]:
        # MATLAB convention: the last axis indexes the images.
        array = np.moveaxis(array, 2, 0)
    if array.ndim == 4 and array.shape[1] <= 4 < array.shape[3]:
        array = np.moveaxis(array, 1, 3)
    elif array.ndim == 4 and array.shape[2] <= 4 < array.shape[3]:
        array = np.moveaxis(array, 3, 0)
    if array.ndim != 3 and not (array.ndim == 4 and array.shape[3] <= 4):
        raise SolopixError(
            f"Images must be (count, height, width), but these have shape {format_shape(shape)}."
        )
    images = scale_to_unit_range(array[:count], np.float32)
    return convert_to_grey(images) if images.ndim == 4 else images


def _read_idx(path: Path) -> np.ndarray:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        header = file.read(16)
        if header[:1] == b"\x80":
            raise _make_pickle_error(path)
        if header[:4] != _IDX_MAGIC or len(header) < 16:
            suffixes = ", ".join(ARRAY_SUFFIXES)
            raise SolopixError(f"{path} is not an image file, an IDX or CIFAR file, or one of {suffixes}.")
        check_size(path, shape := tuple(np.frombuffer(header, ">u4", 3, 4).tolist()))
        data = file.read(math.prod(shape) + 1)
    if not 0 < math.prod(shape) == len(data):
        raise SolopixError(f"{path} does not hold the {format_shape(shape)} bytes that its header declares.")
    return np.frombuffer(data, np.uint8).reshape(shape)


def _read_cifar(path: Path, member: str | None) -> np.ndarray:
    if path.suffix.lower() == ".bin":
        check_size(path, (path.stat().st_size,))
        data = path.read_bytes()
    else:
        member_pattern = re.compile(re.escape(member) if member else r"(train|data_batch_\d)\.bin")
        data = b""
        with tarfile.open(path) as archive:
            for entry in archive:
                check_size(path, (entry.offset_data + entry.size,))
                if member_pattern.fullmatch(PurePosixPath(entry.name).name) and (
                    file := archive.extractfile(entry)
                ):
                    data += file.read()
        if not data:
            raise SolopixError(f"{path} holds no {member}.") if member else _make_pickle_error(path)
    # Each record starts with one label byte in CIFAR-10 and two in CIFAR-100.
    for label_count, max_label in ((1, 9), (2, 19)):
        if data and len(data) % (label_count + _CIFAR_VALUES) == 0:
            records = np.frombuffer(data, np.uint8).reshape(-1, label_count + _CIFAR_VALUES)
            if records[:, 0].max() <= max_label:
                return records[:, label_count:]
    raise SolopixError(f"{path} is not a complete CIFAR file.")


def _make_pickle_error(path: Path) -> SolopixError:
    return SolopixError(
        f"{path} is not CIFAR's binary version. Its Python version is pickled, and unsafe to open."
    )
