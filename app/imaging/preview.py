"""A quick reconstruction of a run, for previews and thumbnails."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...common.errors import SolopixError
from ..runs.cursor import RunCursor
from ..runs.run import Run


@dataclass(frozen=True, eq=False)
class RunPreview:
    """A run's summary, and the buckets, images and image warnings of its last complete frame."""

    summary: dict[str, Any]
    buckets: np.ndarray
    """(patterns, columns)."""
    images: dict[str, np.ndarray]
    """By channel. A blind run has none."""
    warnings: list[str]


def preview_run(run: Run) -> RunPreview:
    """Reconstruct the last complete frame with `tv`. Raise `SolopixError` if the run has no buckets."""
    # It imports SciPy, which would delay the window's start-up.
    from .reconstructor_factory import create_reconstructor

    cursor = RunCursor(run)
    if not len(cursor.complete_frames):
        raise SolopixError(f"{run.folder} holds no buckets.")
    buckets, noise = cursor.get_buckets(cursor.get_last_position())
    channels = ("total", "polarization")[: run.header.detectors] if run.patterns else ()
    images = {}
    warnings = []
    for channel in channels:
        reconstructor = create_reconstructor("tv", channel, None, run.header, run.patterns, run.corrections)
        images[channel] = reconstructor.reconstruct_frame(buckets, noise)
        if warning := reconstructor.estimate_error(buckets, noise).doubt:
            warnings.append(f"{channel}: {warning}")
    return RunPreview(run.summary(verify=False), buckets, images, warnings)
