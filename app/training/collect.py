"""Collect training examples for a blind method: known objects and their measured buckets."""

from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import numpy as np

from ...acquisition.live import Progress, StopRequested
from ...acquisition.plan import Plan
from ...acquisition.storage.schema import check_run_size
from ...calibration.guide import Guide
from ...calibration.white_reference import REFERENCE_INTERVAL, WhiteReferenceStopRule, insert_white_references
from ...common.datasets.load import ImageSources, load_images
from ...common.errors import SolopixError, UsageError
from ...common.filesystem import check_path_unused
from ...common.images import Shape
from ...patterns.build import build_patterns, resolve_recipe
from ..measurement.job import MeasurementJob
from ..measurement.object_presenter import ObjectPresenter
from ..measurement.session import ProgressCallback, Session
from ..rigs.config import DEFAULT_RIG
from ..rigs.connection import RigSource, ensure_connected
from ..runs.run import Run
from .learning_curve import LearningCurve

DEFAULT_OBJECT_SOURCE = "glyphs"
DEFAULT_OBJECT_COUNT = 200
# Each update of the learning curve reads the whole run again.
_MIN_FRAMES_BETWEEN_UPDATES = 3
_REFLECTANCE_TOLERANCE = 1e-6


def collect(
    images: ImageSources = DEFAULT_OBJECT_SOURCE,
    plan: Plan | None = None,
    rig: RigSource = DEFAULT_RIG,
    out: str | Path | None = None,
    *,
    objects: int | None = None,
    fit: str | None = None,
    by_hand: bool = False,
    guide: Guide | None = None,
    fast: bool = False,
) -> Run:
    """Measure `plan` once for each known object, and return the training run when it has ended.

    The parameters are those of `start_collecting`. `guide` also receives the learning curve.
    """
    session = start_collecting(
        images, plan, rig, out, objects=objects, fit=fit, by_hand=by_hand, guide=guide, fast=fast
    )
    return wait_for_collection(session, guide) if guide else session.wait()


def start_collecting(
    images: ImageSources = DEFAULT_OBJECT_SOURCE,
    plan: Plan | None = None,
    rig: RigSource = DEFAULT_RIG,
    out: str | Path | None = None,
    *,
    objects: int | None = None,
    fit: str | None = None,
    by_hand: bool = False,
    guide: Guide | None = None,
    fast: bool = False,
) -> Session:
    """Start measuring `plan` once for each known object, on a background thread. Raw samples are not stored.

    Parameters
    ----------
    images
        The objects' reflectances, from any source that `load_images` accepts.
    plan, rig, out, fast
        See `start`. The plan's `frames` and `stop_at_error` are ignored.
    objects
        The number of images to use; by default at most 200, unless the source gives a count.
    fit
        How `load_images` fits the images to the field.
    by_hand
        Prompt for printed cards, even if the rig can present objects itself.
    guide
        Confirms the estimated duration, and prompts for each printed card.

    Raises
    ------
    SolopixError
        If `guide` declines to begin. Nothing is then written.
    """
    if out is not None:
        check_path_unused(Path(out))
    guide = guide or Guide()
    plan, pattern_stack = resolve_recipe(plan or Plan())
    known_objects = load_known_objects(images, plan.shape, objects, fit)
    cards = insert_white_references(known_objects)
    plan = plan.changed(frames=len(cards), stop_at_error=None, keep_samples=False)
    patterns = build_patterns(plan, pattern_stack)
    check_run_size(plan.frames, patterns.count)
    with ExitStack() as exit_stack:
        devices = exit_stack.enter_context(ensure_connected(rig, fast))
        devices.prepare_screen()
        presenter = ObjectPresenter(cards, devices, guide, by_hand, exit_stack)
        job = MeasurementJob(devices, plan, patterns, presenter)
        _confirm_duration(guide, len(known_objects), patterns.count, job.expected_s)
        arrays = job.collect_arrays(pattern_stack)
        recorder = job.create_run(out, arrays, exit_stack, WhiteReferenceStopRule(cards, patterns.count))
        return Session(
            partial(job.measure_blocks, recorder), recorder, devices.clock, arrays, exit_stack.pop_all()
        )


def _confirm_duration(guide: Guide, object_count: int, pattern_count: int, duration_s: float) -> None:
    minutes, seconds = divmod(round(duration_s), 60)
    message = (
        f"{object_count} objects of {pattern_count} patterns, with a white card after every "
        f"{REFERENCE_INTERVAL}, take about {minutes} min {seconds} s."
    )
    if guide.ask is None:
        guide.tell(message)
    elif not guide.request_action("begin", message):
        raise SolopixError("Nothing was collected.")


def wait_for_collection(session: Session, guide: Guide, on_progress: ProgressCallback | None = None) -> Run:
    """Wait for a training run while reporting its learning curve to `guide`, and return the run.

    If `guide` cancels, the run stops and keeps the examples measured so far.
    """
    curve = LearningCurve(guide)
    last_update_frame = 0

    def report_progress(progress: Progress) -> None:
        nonlocal last_update_frame
        guide.tick()
        if on_progress:
            on_progress(progress)
        due_frame = max(curve.next_example_count + 1, last_update_frame + _MIN_FRAMES_BETWEEN_UPDATES)
        if progress.frame >= due_frame:
            last_update_frame = progress.frame
            curve.update_from_run(Run(session.folder))

    with suppress(StopRequested, KeyboardInterrupt):
        session.join(report_progress)
    run = Run(session.folder)
    if run.frame_count > 1:
        curve.update_from_run(run, final=True)
    return run


def load_known_objects(images: ImageSources, shape: Shape, count: int | None, fit: str | None) -> np.ndarray:
    """Load the objects to display or print.

    Parameters
    ----------
    images, shape, fit
        See `load_images`.
    count
        The number of objects. If None, at most `DEFAULT_OBJECT_COUNT`, unless `images` gives a count.

    Returns
    -------
    numpy.ndarray
        Reflectances in [0, 1], of shape (objects, height, width).
    """
    if count is not None and count < 1:
        raise UsageError(f"`objects` is {count}, but must be 1 or more.")
    source_has_count = isinstance(images, np.ndarray) or (
        isinstance(images, str) and images.rpartition(":")[2].isdigit()
    )
    limit = count or (None if source_has_count else DEFAULT_OBJECT_COUNT)
    reflectances = load_images(images, shape, fit, count=limit)[:limit]
    if count and len(reflectances) < count:
        raise SolopixError(f"`objects` is {count}, but there are only {len(reflectances)} images.")
    if reflectances.min() < -_REFLECTANCE_TOLERANCE or reflectances.max() > 1 + _REFLECTANCE_TOLERANCE:
        raise SolopixError(
            f"The images' values range from {reflectances.min():.3g} to {reflectances.max():.3g}, "
            "but a reflectance must be between 0 and 1."
        )
    return reflectances.clip(0, 1)
