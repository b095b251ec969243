"""Reconstruct the images of a stored run."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...common.errors import SolopixError, UsageError
from ...common.progress import ProgressCallback
from ...patterns.build import find_reordering_indices
from ...reconstruction.error_estimate import ErrorEstimate
from ...reconstruction.model import Model, load_model
from ..runs.run import Run, RunWarning, open_run
from .reconstructor_factory import create_reconstructor

# The error is estimated for this many evenly spaced frames. A model's anomaly test runs on every frame.
_ASSESSED_FRAME_COUNT = 8
_MAX_LISTED_FRAMES = 5


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """The images of a run and their estimated errors."""

    images: np.ndarray
    """(height, width) for one frame, and (frames, height, width) for several."""
    error_estimates: dict[int, ErrorEstimate]
    """By frame index."""

    @property
    def trust(self) -> ErrorEstimate:
        """The error estimate of the worst frame."""
        return max(
            self.error_estimates.values(), key=lambda estimate: (bool(estimate.doubt), estimate.error or 0)
        )


def reconstruct(
    run: str | Path | Run,
    method: str | None = None,
    *,
    model: str | Path | Model | None = None,
    channel: str | None = None,
    count: int | None = None,
    order: str | None = None,
    report: ProgressCallback | None = None,
) -> np.ndarray:
    """Reconstruct every frame of a run.

    Parameters
    ----------
    run
        A run or its directory.
    method
        By default the model's method, or else "tv".
    model
        A model, its file, or the name of a shipped model.
    channel
        By default the model's channel, or else "total".
    count
        Use only the first `count` buckets.
    order
        The pattern order in which `count` selects buckets. By default the measured order.
    report
        Called with the numbers of completed and total frames.

    Returns
    -------
    numpy.ndarray
        (height, width) for one frame, and (frames, height, width) for several.

    Warns
    -----
    RunWarning
        If the run has a fault or is incomplete, or the data does not support an image.
    """
    return examine(run, method, model=model, channel=channel, count=count, order=order, report=report).images


def examine(
    run: str | Path | Run,
    method: str | None = None,
    *,
    model: str | Path | Model | None = None,
    channel: str | None = None,
    count: int | None = None,
    order: str | None = None,
    report: ProgressCallback | None = None,
) -> Reconstruction:
    """Return the images of `reconstruct`, which has the same parameters, with their estimated errors."""
    run = open_run(run)
    model = load_model(model) if isinstance(model, str | Path) else model
    method, channel = resolve_method_and_channel(method, channel, model, run.header.detectors)
    reconstructor = create_reconstructor(method, channel, model, run.header, run.patterns, run.corrections)
    frames = [
        buckets
        for buckets in _select_buckets(run, count, order)
        if reconstructor.count_measured_buckets(buckets)
    ]
    if not frames:
        raise SolopixError(
            f"{run.folder} holds no buckets for {channel}: it is {run.status}. {run.cause}".strip()
        )
    for warning in run.warnings:
        _emit_warning(f"{run.folder}: {warning}")
    if run.status != "completed":
        _emit_warning(f"{run.folder} is {run.status}, with {run.bucket_count} buckets. {run.cause}".strip())
    images = np.empty(0)
    estimates = {}
    assessed_indices = np.linspace(0, len(frames) - 1, _ASSESSED_FRAME_COUNT).round()
    for index, buckets in enumerate(frames):
        image = reconstructor.reconstruct_frame(buckets, run.noise)
        if index == 0:
            images = np.empty((len(frames), *image.shape))
        images[index] = image
        if index in assessed_indices:
            estimates[index] = reconstructor.estimate_error(buckets, run.noise)
        elif warning := reconstructor.check_model_fit(buckets, run.noise):
            estimates[index] = ErrorEstimate(None, warning)
        if report:
            report(index + 1, len(frames))
    for warning in dict.fromkeys(estimate.doubt for estimate in estimates.values() if estimate.doubt):
        indices = [index for index, estimate in estimates.items() if estimate.doubt == warning]
        location = f"{run.folder}, {_format_frames(indices)}" if len(frames) > 1 else run.folder
        _emit_warning(f"{location}: {warning}")
    return Reconstruction(images[0] if len(images) == 1 else images, estimates)


def resolve_method_and_channel(
    method: str | None, channel: str | None, model: Model | None, detector_count: int
) -> tuple[str, str]:
    """Return `method` and `channel` with their defaults filled in."""
    default_method = model.method if model else "tv"
    default_channel = model.channel if model and detector_count == 2 else "total"
    return method or default_method, channel or default_channel


def _emit_warning(message: str) -> None:
    """Issue a `RunWarning`, attributed to the first caller outside this package."""
    warnings.warn(message, RunWarning, skip_file_prefixes=(str(Path(__file__).parent),))


def _format_frames(indices: list[int]) -> str:
    listed = ", ".join(map(str, indices[:_MAX_LISTED_FRAMES]))
    return f"frame {listed} and more" if len(indices) > _MAX_LISTED_FRAMES else f"frame {listed}"


def _select_buckets(run: Run, count: int | None, order: str | None) -> np.ndarray:
    """Return `run.image_buckets`, with NaN beyond the first `count` patterns in `order`."""
    pattern_count = run.header.pattern_count
    if count is None:
        if order is not None:
            raise UsageError("`order` selects which buckets come first, so it needs `count`.")
        return run.image_buckets
    if not 1 <= count <= pattern_count:
        raise UsageError(f"count is {count}, outside its range of 1 to {pattern_count} for {run.folder}.")
    rows = np.arange(count)
    if order is not None:
        if run.patterns is None:
            raise UsageError(f"{run.folder} is blind, so its buckets cannot be reordered. Omit `order`.")
        rows = find_reordering_indices(run.header.plan, run.patterns, order, count)
        if missing_count := int(np.sum(rows < 0)):
            raise SolopixError(
                f"{run.folder} lacks {missing_count} of the first {count} patterns in {order} order."
            )
    selected = np.full_like(run.image_buckets, np.nan)
    selected[:, rows] = run.image_buckets[:, rows]
    return selected
