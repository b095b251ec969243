"""Cached thumbnails for the run browser."""

import hashlib
import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from ...acquisition.storage.run_info import RunInfo
from ...common.directories import get_cache_directory
from ...common.errors import SolopixError
from ...common.io.image_writer import save_images
from ..runs.run import Run
from .preview import preview_run

_logger = logging.getLogger(__name__)

_MAX_SIDE_PX = 128


def get_thumbnail_path(info: RunInfo) -> Path:
    """Return the cache path of a run's thumbnail. It changes when the run gains buckets."""
    key = f"{info.directory.resolve()} {info.created} {info.bucket_count}"
    return get_cache_directory() / "thumbnails" / f"{hashlib.sha256(key.encode()).hexdigest()[:20]}.png"


def create_thumbnails(runs: Sequence[RunInfo], on_finished: Callable[[Path], None]) -> None:
    """Save a thumbnail of each run's highest-contrast channel.

    `on_finished` is called with each run's directory, even if the run has no image.
    """
    for info in runs:
        try:
            if images := preview_run(Run(info.directory)).images.values():
                image = max(images, key=np.std)
                step = math.ceil(max(image.shape) / _MAX_SIDE_PX)
                save_images(image[::step, ::step], get_thumbnail_path(info), overwrite=True)
        except SolopixError, OSError, MemoryError:
            _logger.info("No thumbnail for %s", info.directory, exc_info=True)
        on_finished(info.directory)
