"""Read the training examples of a run: its known objects and their buckets."""

import warnings

import numpy as np

from ...acquisition.storage import schema
from ...calibration.white_reference import correct_drift
from ...common.channels import get_channel_weights
from ...common.errors import SolopixError
from ...reconstruction.training import TrainingSet
from ..runs.run import Run, RunWarning

# Above this ratio of contrasts, the objects are assumed to be invisible in S0, as for steel on stone.
_POLARIZATION_CONTRAST_RATIO = 3.0


def load_training_set(run: Run, channel: str | None = None) -> TrainingSet:
    """Return the drift-corrected examples of a training run's complete frames.

    Parameters
    ----------
    run
        A run made by `collect`. Its warnings are issued as `RunWarning`.
    channel
        By default "total", or "polarization" if the objects have far more contrast there.
    """
    objects = run.load_array(schema.OBJECTS)
    if objects is None:
        raise SolopixError(f"{run.folder} is not a training run: it records no known objects.")
    complete_frames = np.flatnonzero(~np.isnan(run.buckets).any(axis=(1, 2)))
    if not len(complete_frames):
        raise SolopixError(f"{run.folder} has no complete frame to train on.")
    objects = objects[complete_frames]
    buckets = correct_drift(objects, run.buckets[complete_frames], run.noise)
    messages = run.warnings
    if len(buckets) < len(objects):
        messages = [f"the rig moved, so only its first {len(buckets)} frames are used.", *messages]
    for message in messages:
        warnings.warn(f"{run.folder}: {message}", RunWarning, stacklevel=3)
    if channel is None:
        channel = _select_channel(buckets)
    return TrainingSet(
        objects[: len(buckets)],
        channel,
        buckets @ get_channel_weights(channel, run.header.detectors),
        run.patterns and run.patterns.operator,
    )


def _select_channel(buckets: np.ndarray) -> str:
    """Return the default channel for `buckets` of shape (examples, patterns, detectors)."""
    if buckets.shape[2] != 2:
        return "total"
    polarization_contrast, total_contrast = (
        (buckets @ get_channel_weights(channel, 2)).std(0).mean() for channel in ("polarization", "total")
    )
    return (
        "polarization" if polarization_contrast > _POLARIZATION_CONTRAST_RATIO * total_contrast else "total"
    )
