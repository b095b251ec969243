"""Training IU-net on simulated buckets."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import nn

from ...common.errors import UsageError
from ...patterns.build import build_patterns
from ...patterns.recipe import Recipe
from ..augmentation import distort_images
from ..image_prior import ImagePrior
from ..image_statistics import estimate_two_levels
from ..model import Model
from ..training import TrainingSet, TrainingSettings, Watcher
from .conditions import MIN_PATTERN_COUNT, MeasurementCondition, apply_random_illumination
from .iunet import Refiner, refine_images
from .paper_iunet import train_paper_iunet
from .trainer import TrainingSchedule, TrainingTask, to_tensor, train_network
from .unet import compute_correlations

_ARCHITECTURE = {"widths": [24, 40, 56, 64], "growth": 12, "passes": 3}
_FIXED_PATTERNS_SCHEDULE = TrainingSchedule(1500, 8, 3e-3)
_ANY_PATTERNS_SCHEDULE = TrainingSchedule(4500, 8, 2.5e-3)
_VALIDATION_FRACTION = 0.05
_MAX_VALIDATION_COUNT = 400
_SNAPSHOT_IMAGE_COUNT = 48
# The prior's (components, clusters). Natural images are nearly stationary, so they need fewer.
_UNIFORM_BACKGROUND_PRIOR_SIZE = (320, 80)
_NATURAL_IMAGE_PRIOR_SIZE = (64, 20)
_MAX_PRIOR_SAMPLES = 16000
_MAX_PRIOR_PIXELS = 2**26
# Building a condition takes as long as several steps, so a pool of them is replaced gradually.
_POOL_SIZE = 24
_STEPS_PER_CONDITION = 16
_CALIBRATED_COUNTS = (MIN_PATTERN_COUNT, 62, 150, 400, 1000)
_FALSE_ALARM_RATE = 0.025
_CALIBRATION_NOISE = 0.2


def train_iunet(data: TrainingSet, settings: TrainingSettings, watcher: Watcher) -> Model:
    """Train IU-net for ``data.operator``, or for any patterns if that is None.

    Raises
    ------
    UsageError
        If every image is blank, or the recipe needs patterns that were not given.
    """
    operator = data.operator
    is_paper_recipe = settings.recipe == "paper"
    if operator is None and (is_paper_recipe or data.buckets is not None):
        raise UsageError(
            "iunet simulates its buckets from the patterns. Give `like=RUN` or `plan=FILE`; "
            "its fast recipe also learns any patterns from `images` alone."
        )
    images = data.images[np.ptp(data.images, axis=(1, 2)) > 0]
    if not len(images):
        raise UsageError("Every training image is blank.")
    data = replace(data, images=np.random.default_rng(settings.seed).permutation(images), buckets=None)
    validation_count = min(int(_VALIDATION_FRACTION * len(images)), _MAX_VALIDATION_COUNT)
    if is_paper_recipe and operator is not None:
        arrays, details = train_paper_iunet(data, operator, validation_count, settings, watcher)
    else:
        arrays, details = _train_fast(data, validation_count, settings, watcher)
    return data.build_model(
        "iunet", operator.count if operator else None, arrays, {"images": len(images)} | details
    )


def _train_fast(
    data: TrainingSet, validation_count: int, settings: TrainingSettings, watcher: Watcher
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    validation_images = data.images[: validation_count or None]
    images = data.images[validation_count:]
    shape = data.images.shape[1:]
    has_uniform_background = bool(estimate_two_levels(images).size)
    architecture = _ARCHITECTURE | {"plain": has_uniform_background}
    prior = _fit_prior(images, has_uniform_background, np.random.default_rng(settings.seed))
    schedule = (_FIXED_PATTERNS_SCHEDULE if data.operator else _ANY_PATTERNS_SCHEDULE).with_settings(settings)
    recipe = Recipe(
        patterns="random-binary", size=shape, count=min(_CALIBRATED_COUNTS[-1], images[0].size // 2)
    )
    reference_operator = data.operator or build_patterns(recipe).operator
    reference_count = reference_operator.count if data.operator else reference_operator.count // 4
    validation_condition = MeasurementCondition.from_operator(prior, reference_operator, reference_count, 0.0)

    @lru_cache(maxsize=_POOL_SIZE + 1)
    def get_condition(index: int) -> MeasurementCondition:
        rng = np.random.default_rng([settings.seed, index, 2])
        return MeasurementCondition.sample_condition(prior, data.operator, shape, has_uniform_background, rng)

    def compute_loss(network: nn.Module, step: int, rng: np.random.Generator) -> torch.Tensor:
        last_index = min(step, _POOL_SIZE - 1) + (0 if data.operator else step // _STEPS_PER_CONDITION)
        condition = get_condition(int(rng.integers(max(0, last_index + 1 - _POOL_SIZE), last_index + 1)))
        batch = _augment_images(
            images[schedule.get_batch_indices(len(images), step, settings.seed)], has_uniform_background, rng
        )
        targets, coefficients = condition.simulate_measurement(apply_random_illumination(batch, rng), rng)
        # Use a log scale, so that a decibel has the same weight in easy and hard cases.
        losses = [
            torch.log(1.0002 - compute_correlations(predictions, to_tensor(targets, network))).mean()
            for predictions, _ in refine_images(network, condition.stage, coefficients)
        ]
        return (torch.stack(losses).mean() + losses[-1]) / 2

    def predict_validation(network: nn.Module) -> np.ndarray:
        targets = validation_images[:_SNAPSHOT_IMAGE_COUNT]
        *_, (_, predictions) = refine_images(
            network, validation_condition.stage, validation_condition.system.rows.forward(targets)
        )
        return np.stack([targets, predictions])

    task = TrainingTask(
        lambda: Refiner(architecture), compute_loss, predict_validation, f"iunet {data.compute_checksum()}"
    )
    arrays, details = train_network(task, schedule, settings, watcher)
    counts = sorted({min(count, reference_operator.count) for count in _CALIBRATED_COUNTS})
    thresholds = [
        _compute_anomaly_threshold(
            MeasurementCondition.from_operator(prior, reference_operator, count, _CALIBRATION_NOISE),
            validation_images,
            has_uniform_background,
        )
        for count in counts
    ]
    arrays |= prior.to_arrays() | {"strangeness_limits": np.array([counts, thresholds])}
    return arrays, {"architecture": architecture} | details


def _augment_images(images: np.ndarray, has_uniform_background: bool, rng: np.random.Generator) -> np.ndarray:
    """Warp objects on a uniform background. Only flip natural images: interpolation would blur them."""
    if has_uniform_background:
        return distort_images(images, rng.uniform(0.1, 0.7), rng) if rng.random() < 0.6 else images
    return images[:, :: rng.choice([1, -1]), :: rng.choice([1, -1])]


def _fit_prior(images: np.ndarray, has_uniform_background: bool, rng: np.random.Generator) -> ImagePrior:
    batch_count = max(1, min(_MAX_PRIOR_SAMPLES, 20 * len(images), _MAX_PRIOR_PIXELS // images[0].size) // 32)
    samples = [
        _augment_images(images[rng.integers(len(images), size=32)], has_uniform_background, rng)
        for _ in range(batch_count)
    ]
    rank, cluster_count = (
        _UNIFORM_BACKGROUND_PRIOR_SIZE if has_uniform_background else _NATURAL_IMAGE_PRIOR_SIZE
    )
    return ImagePrior.fit(np.concatenate(samples), rank, cluster_count, rng)


def _compute_anomaly_threshold(
    condition: MeasurementCondition, validation_images: np.ndarray, has_uniform_background: bool
) -> float:
    """Return an upper quantile of the anomaly scores; for natural images, a value above them all."""
    rng = np.random.default_rng(0)
    anomaly_scores = condition.stage.compute_anomaly_scores(
        condition.simulate_measurement(apply_random_illumination(validation_images, rng), rng)[1]
    )
    if anomaly_scores is None:
        return 1e9
    if has_uniform_background:
        return float(np.quantile(anomaly_scores, 1 - _FALSE_ALARM_RATE))
    return float(anomaly_scores.max() + anomaly_scores.std())
