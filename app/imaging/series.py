"""Series of reconstructions of one run: a video, or quality against the bucket count."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...common.errors import SolopixError
from ...common.io.image_writer import check_image_path, save_images
from ...common.progress import ProgressCallback
from ...reconstruction.metrics import score
from ..measurement.estimate import format_size
from ..runs.cursor import RunCursor, RunPosition
from ..runs.summary import list_warnings
from .live import LiveReconstructor
from .live_messages import LiveRequest, LiveResult

CancellationCheck = Callable[[], None]
_QUALITY_POINT_COUNT = 12
_MAX_VIDEO_BYTES = 2**32


@dataclass(frozen=True, eq=False)
class QualityCurve:
    """Quality metrics at several bucket counts. Arrays have shape (points,); NaN means unavailable."""

    bucket_counts: np.ndarray
    psnr_db: np.ndarray
    ssim: np.ndarray
    error: np.ndarray
    """Estimated from the buckets alone, as a fraction of the contrast."""
    reference_name: str
    """What PSNR and SSIM were computed against."""


def compute_quality_curve(
    cursor: RunCursor,
    request: LiveRequest,
    position: RunPosition,
    reference: np.ndarray | None,
    report: ProgressCallback,
    check_cancelled: CancellationCheck,
) -> QualityCurve:
    """Reconstruct one frame from increasing numbers of buckets, and score each image.

    Parameters
    ----------
    cursor : RunCursor
        The run.
    request : LiveRequest
        The method, channel and model.
    position : RunPosition
        Selects the frame and the number of averaged frames.
    reference : ndarray or None
        The (height, width) image to score against. If None, a simulated run's scene is used, or else
        the image from all of the frame's buckets.
    report : callable
        Called with the numbers of completed and total images.
    check_cancelled : callable
        Called periodically; it raises to cancel.
    """
    bucket_count = int(cursor.bucket_counts[position.frame])
    counts = np.unique(
        np.geomspace(max(1, bucket_count // 50), bucket_count, _QUALITY_POINT_COUNT).round().astype(int)
    )
    positions = [RunPosition(position.frame, count, position.averaged_frames) for count in counts]
    results = list(_reconstruct_positions(cursor, request, positions, report, check_cancelled))
    references = {
        "the reference": reference,
        "the simulated scene": cursor.run.true_image(request.channel),
        "the image from all buckets": results[-1].image,
    }
    available = ((name, image) for name, image in references.items() if image is not None)
    reference_name, reference_image = next(available, ("nothing", None))
    metrics = np.full((3, len(counts)), np.nan)
    for index, result in enumerate(results):
        is_comparable = (
            reference_image is not None and result.image is not None and result.image is not reference_image
        )
        if is_comparable and (
            image_score := score(np.asarray(result.image), np.asarray(reference_image), request.channel)
        ):
            metrics[:2, index] = image_score.psnr_db, image_score.ssim
        metrics[2, index] = result.trust.error if result.trust and result.trust.error is not None else np.nan
    return QualityCurve(counts, metrics[0], metrics[1], metrics[2], reference_name)


def save_video(
    cursor: RunCursor,
    request: LiveRequest,
    path: Path,
    averaged_frames: int,
    frame_step: int,
    report: ProgressCallback,
    check_cancelled: CancellationCheck,
) -> list[str]:
    """Reconstruct the complete frames of a run and write them to one file.

    Parameters
    ----------
    cursor : RunCursor
        The run.
    request : LiveRequest
        The method, channel and model.
    path : Path
        A new file of any type that `save_images` writes.
    averaged_frames : int
        Length of the trailing moving average, in frames.
    frame_step : int
        Every `frame_step`-th frame is saved.
    report : callable
        Called with the numbers of completed and total images.
    check_cancelled : callable
        Called periodically; it raises to cancel.

    Returns
    -------
    list of str
        The distinct warnings about the run and its images.

    Raises
    ------
    SolopixError
        If the video exceeds 4 GiB, or a frame has no buckets for the channel.
    """
    check_image_path(path)
    frames = cursor.complete_frames[::frame_step]
    plan = cursor.run.header.plan
    if (size_bytes := len(frames) * plan.pixel_count * 4) > _MAX_VIDEO_BYTES:
        raise SolopixError(
            f"{len(frames)} frames take {format_size(size_bytes)}, over the limit of "
            f"{format_size(_MAX_VIDEO_BYTES)}. Increase the frame step."
        )
    positions = [RunPosition(frame, int(cursor.bucket_counts[frame]), averaged_frames) for frame in frames]
    images = None
    warning_messages = dict.fromkeys(list_warnings(cursor.run))
    for index, result in enumerate(
        _reconstruct_positions(cursor, request, positions, report, check_cancelled)
    ):
        if result.image is None:
            raise SolopixError(f"Frame {frames[index] + 1} has no buckets of {request.channel}.")
        if images is None:
            images = np.empty((len(frames), *result.image.shape), np.float32)
        images[index] = result.image
        warning_messages[result.doubt] = None
    if images is None:
        raise SolopixError(f"{cursor.run.folder} holds no buckets.")
    save_images(images, path, channel=request.channel, frame_s=_compute_frame_duration_s(cursor) * frame_step)
    return list(filter(None, warning_messages))


def _compute_frame_duration_s(cursor: RunCursor) -> float:
    run = cursor.run
    if not (run.header.detector and run.sample_count and run.bucket_count):
        return 0.1
    frames_per_image = 2 if run.header.plan.stokes else 1
    image_count = run.bucket_count / run.header.pattern_count / frames_per_image
    return run.sample_count / run.header.detector.sample_rate_hz / image_count


def _reconstruct_positions(
    cursor: RunCursor,
    request: LiveRequest,
    positions: Sequence[RunPosition],
    report: ProgressCallback,
    check_cancelled: CancellationCheck,
) -> Iterator[LiveResult]:
    with closing(LiveReconstructor(request)) as solver:
        for completed_count, position in enumerate(positions):
            report(completed_count, len(positions))
            yield solver.solve(*cursor.get_buckets(position), check_cancelled)
