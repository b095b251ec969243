"""End-to-end networks from buckets to an image, with no model of the optics: wang and decnet."""

from functools import partial

import numpy as np
import torch
from torch import nn

from ...common.errors import SolopixError
from ...patterns.operators import Operator
from ..augmentation import distort_images
from ..model import Model
from ..solver import Measurement
from ..training import TrainingSet, TrainingSettings, Watcher
from .bucket_scaler import BucketScaler
from .decnet import DecNet
from .trainer import TrainingSchedule, TrainingTask, load_weights, to_tensor, train_network
from .wang import WangNet

_NETWORKS = {"wang": WangNet, "decnet": DecNet}
_PAPER_LEARNING_RATES = {"wang": 1e-5, "decnet": 1e-4}
_PAPER_EPOCHS = 20
_BATCH_SIZE = 32
_FAST_LEARNING_RATE = 1.5e-3
_FAST_EPOCHS = 40
_FAST_STEP_RANGE = (600, 4000)
_VALIDATION_FRACTION = 0.05
_MAX_VALIDATION_COUNT = 100
# Relative to the standard deviation of the buckets. Most examples are given much less noise.
_MAX_RELATIVE_NOISE = 0.3
_SIMULATED_EXAMPLE_COUNT = 4000


def _train_model(method: str, data: TrainingSet, settings: TrainingSettings, watcher: Watcher) -> Model:
    images, buckets = data.get_examples(method)
    is_complex = np.iscomplexobj(buckets)
    pattern_count = buckets.shape[1]
    is_fast = settings.recipe == "fast"
    validation_count = min(int(_VALIDATION_FRACTION * len(images)), _MAX_VALIDATION_COUNT) if is_fast else 0
    if is_fast and data.buckets is None and data.operator is not None:
        # Simulated buckets need no measurement, so a small set is augmented with distorted copies.
        rng = np.random.default_rng(settings.seed)
        batch_count = max(0, _SIMULATED_EXAMPLE_COUNT - len(images)) // _BATCH_SIZE
        copies = [
            distort_images(rng.choice(images[validation_count:], _BATCH_SIZE), 0.7, rng)
            for _ in range(batch_count)
        ]
        images = np.concatenate([images, *copies])
        buckets = data.operator.forward(images)
    frames = _convert_to_real(buckets)
    flat_buckets = (
        data.operator.flat_buckets if data.operator and data.buckets is None else np.zeros_like(frames[0])
    )
    scaler = BucketScaler.fit(frames, flat_buckets)
    inputs = scaler.normalize_frames(frames)
    example_count = len(images) - validation_count
    if is_fast:
        steps = int(np.clip(_FAST_EPOCHS * example_count // _BATCH_SIZE, *_FAST_STEP_RANGE))
        schedule = TrainingSchedule(steps, _BATCH_SIZE, _FAST_LEARNING_RATE).with_settings(settings)
    else:
        default_schedule = TrainingSchedule(0, _BATCH_SIZE, _PAPER_LEARNING_RATES[method], "adam")
        schedule = TrainingSchedule.from_epochs(_PAPER_EPOCHS, example_count, settings, default_schedule)

    def compute_loss(network: nn.Module, step: int, rng: np.random.Generator) -> torch.Tensor:
        indices = validation_count + schedule.get_batch_indices(example_count, step, settings.seed)
        max_noise = _MAX_RELATIVE_NOISE if is_fast else 0.0
        noise = max_noise * rng.random((len(indices), 1)) ** 3 * rng.standard_normal(inputs[indices].shape)
        predictions = network(to_tensor(inputs[indices] + noise, network))
        return nn.functional.mse_loss(predictions.float(), to_tensor(images[indices], network))

    def predict_validation(network: nn.Module) -> np.ndarray:
        predictions = network(to_tensor(inputs[:validation_count], network))
        return np.stack([images[:validation_count], predictions.cpu().numpy().clip(0)])

    build_network = partial(_NETWORKS[method], inputs.shape[1], images.shape[1:])
    task = TrainingTask(
        build_network,
        compute_loss,
        predict_validation if validation_count else None,
        f"{method} {data.compute_checksum()}",
    )
    arrays, details = train_network(task, schedule, settings, watcher)
    if validation_count:
        best_db = max(snapshot["validation_db"] for snapshot in details["history"])
        details["image_error"] = float(10 ** (-best_db / 20) / np.sqrt(images.var((1, 2)).mean()))
    arrays |= scaler.to_arrays()
    return data.build_model(
        method, pattern_count, arrays, {"pairs": len(data.images), "complex": is_complex} | details
    )


def train_wang(data: TrainingSet, settings: TrainingSettings, watcher: Watcher) -> Model:
    """Train Wang's Net on images and their measured or simulated buckets."""
    return _train_model("wang", data, settings, watcher)


def train_decnet(data: TrainingSet, settings: TrainingSettings, watcher: Watcher) -> Model:
    """Train DecNet on images and their complex fields or intensities."""
    return _train_model("decnet", data, settings, watcher)


class EndToEndSolver:
    """Applies a trained wang or decnet model."""

    def __init__(self, operator: Operator | None, model: Model) -> None:
        self._scaler = BucketScaler.from_arrays(model.arrays)
        self._network = load_weights(
            _NETWORKS[model.method](len(self._scaler.centre), model.shape), model.arrays
        )
        self._model_name = model.name
        self._is_complex = model.details["complex"]

    def solve(self, measurement: Measurement, /) -> np.ndarray:
        """Return the image in the training objects' units, times the gain relative to the training set."""
        if np.iscomplexobj(measurement.buckets) != self._is_complex:
            expected, actual = ("complex", "real") if self._is_complex else ("real", "complex")
            raise SolopixError(f"{self._model_name} learned from {expected} buckets, but these are {actual}.")
        rows = (2 * measurement.rows[:, None] + [0, 1]).ravel() if self._is_complex else measurement.rows
        buckets, background = self._scaler.remove_background(rows, _convert_to_real(measurement.buckets))
        frame, gain = self._scaler.convert_to_training_units(rows, buckets)
        with torch.inference_mode():
            image = self._network(to_tensor(self._scaler.normalize_frames(frame[None]), self._network))[0]
        return background + gain * image.cpu().numpy().clip(0)


def _convert_to_real(buckets: np.ndarray) -> np.ndarray:
    """Interleave the real and imaginary parts of complex buckets."""
    return (
        np.ascontiguousarray(buckets, complex).view(float)
        if np.iscomplexobj(buckets)
        else buckets.astype(float)
    )
