"""Train a reconstruction method's model."""

import logging
import pkgutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...acquisition.importers.axes import arrange_buckets
from ...acquisition.plan import Plan
from ...calibration.guide import Guide
from ...common.channels import get_channel_weights
from ...common.datasets.load import ImageSources, load_images
from ...common.errors import SolopixError, UsageError
from ...common.filesystem import check_path_unused
from ...common.images import Shape, format_shape
from ...common.io.arrays import ArraySource, read_array
from ...patterns.build import build_patterns
from ...patterns.operators import Operator
from ...patterns.recipe import parse_size
from ...reconstruction.methods import METHODS, find_method
from ...reconstruction.model import Model
from ...reconstruction.training import TrainingSet, TrainingSettings, Watcher
from ..runs.run import Run, open_run
from .dataset import load_training_set
from .learning_curve import LearningCurve

_logger = logging.getLogger(__name__)


def train(
    method: str,
    images: ImageSources = (),
    *,
    buckets: ArraySource | None = None,
    like: str | Path | Run | Plan | None = None,
    run: str | Path | Run | None = None,
    out: str | Path | None = None,
    channel: str | None = None,
    size: str | int | Shape | None = None,
    fit: str | None = None,
    count: int | None = None,
    settings: TrainingSettings | None = None,
    watcher: Watcher | None = None,
    guide: Guide | None = None,
) -> Model:
    """Train a model from `images` with `buckets`, from `images` with `like`, or from `run` alone.

    Parameters
    ----------
    method
        The name of a method that uses a model.
    images
        Training images, from any source that `load_images` accepts.
    buckets
        The measured buckets of `images`, as an array or FILE[:KEY].
    like
        A run or a plan, with whose patterns the buckets of `images` are simulated.
    run
        A training run made by `collect`.
    out
        The model file to write. A network keeps a checkpoint beside it, from which the same call resumes.
    channel
        The channel to train on. By default "total", or for `run` the channel that shows its objects.
    size, fit
        The images' size, and how `load_images` fits them to it.
    count
        Use only this many examples, from the start.
    settings
        The training recipe and hyperparameters.
    watcher
        Receives progress messages and snapshots.
    guide
        Receives the learning curve of LRCS.
    """
    trainer = find_method(method).trainer
    if trainer is None:
        trainable_methods = ", ".join(name for name, entry in METHODS.items() if entry.trainer)
        raise UsageError(f"{method} needs no training. These do: {trainable_methods}.")
    settings = settings or TrainingSettings()
    watcher = watcher or Watcher()
    if out is not None:
        check_path_unused(Path(out))
        watcher = replace(watcher, checkpoint=watcher.checkpoint or Path(f"{out}.checkpoint"))
    # Reject an unknown or nonlinear channel before any data is loaded.
    get_channel_weights(channel or "total", 2)
    has_images = isinstance(images, np.ndarray) or bool(images)
    bucket_sources = [source for source in (buckets, like, run) if source is not None]
    if len(bucket_sources) > 1 or (run is not None and has_images):
        raise UsageError("Give `images` with `buckets`, or `images` with `like`, or `run` alone.")
    if count is not None and count < 1:
        raise UsageError(f"count is {count}, but must be 1 or more.")

    shape = None if size is None else parse_size(size)
    if run is not None:
        data = load_training_set(open_run(run), channel)
    elif buckets is not None:
        frames = arrange_buckets(read_array(buckets, "buckets"), ())
        stack = load_images(images, shape, fit, settings.seed, max(frames.shape[:2]))
        data = _match_images_to_buckets(stack, frames, channel)
    else:
        operator = None if like is None else _resolve_operator(like, shape)
        stack = load_images(images, operator.shape if operator else shape, fit, settings.seed, count)
        data = TrainingSet(stack, channel or "total", None, operator)
    if count is not None:
        if count > len(data.images):
            raise UsageError(
                f"count is {count}, outside its range of 1 to {len(data.images)} training images."
            )
        data = data.take_first(count)

    if guide and method == "lrcs":
        LearningCurve(guide).update(data)
    _logger.info("Training %s on %d examples of the channel %s", method, len(data.images), data.channel)
    model = pkgutil.resolve_name(trainer)(data, settings, watcher)
    # A network reports its device before the first step.
    if "device" not in model.details:
        watcher.log(f"Trained on the CPU ({method} uses no GPU).")
    if out is not None:
        model.save(Path(out))
    if watcher.checkpoint and out is not None:
        watcher.checkpoint.unlink(missing_ok=True)
    return model


def _resolve_operator(like: str | Path | Run | Plan, shape: Shape | None) -> Operator:
    """Return the operator of `like`, whose patterns must have `shape` if that is given."""
    patterns = build_patterns(like) if isinstance(like, Plan) else open_run(like).patterns
    if patterns is None:
        raise SolopixError("That run is blind, so its buckets cannot be simulated. Use `buckets`.")
    if shape not in (None, patterns.shape):
        raise UsageError(f"The patterns are {format_shape(patterns.shape)}, so omit `size`.")
    return patterns.operator


def _match_images_to_buckets(images: np.ndarray, buckets: np.ndarray, channel: str | None) -> TrainingSet:
    """Assign one image to each frame of `buckets`, of shape (frames, patterns, detectors).

    The first two axes are swapped if only the second one matches the number of images.
    """
    if len(buckets) > len(images) and buckets.shape[1] == len(images):
        buckets = buckets.swapaxes(0, 1)
    if len(buckets) > len(images):
        raise SolopixError(f"There are {len(buckets)} frames of buckets, but only {len(images)} images.")
    channel = channel or "total"
    return TrainingSet(
        images[: len(buckets)], channel, buckets @ get_channel_weights(channel, buckets.shape[2])
    )
