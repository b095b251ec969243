"""Loading of the studies' images."""

from pathlib import Path

import numpy as np

from ...common.datasets.load import load_images
from ...common.errors import SolopixError


def find_image_source(data_directory: str | None, name: str, split: str) -> str:
    """Return NAME.npz:SPLIT or NAME-gray.npz:SPLIT in `data_directory`; if that is None, the download."""
    if data_directory is None:
        return f"{name}:{split}"
    paths = [
        Path(data_directory) / subdirectory / f"{name}{suffix}.npz"
        for subdirectory in ("", "images")
        for suffix in ("", "-gray")
    ]
    path = next((path for path in paths if path.is_file()), None)
    if path is None:
        raise SolopixError(f"{data_directory} holds no {name}.npz. Omit `data` to download it.")
    return f"{path}:{split}"


def load_study_images(
    data_directory: str | None, name: str, split: str, count: int, side: int, fit: str
) -> np.ndarray:
    """Load (count, side, side) images. Raise `SolopixError` if the split has fewer."""
    images = load_images(
        source := find_image_source(data_directory, name, split), (side, side), fit, count=count
    )
    if len(images) < count:
        raise SolopixError(f"{source} has {len(images)} images, but the study needs {count}.")
    return images
