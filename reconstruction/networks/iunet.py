"""IU-net for any patterns and any count: an estimate computed from the patterns, refined by a U-net."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import nn

from ...patterns.operators import Operator
from ..first_stage import FirstStage, ProjectedPrior
from ..image_prior import ImagePrior, standardize_images
from ..model import Model
from ..noise import estimate_bucket_noise, quantize_noise_level
from ..orthonormalize import Orthonormalizer
from ..solver import Measurement, Solver
from .paper_iunet import PaperIunetSolver
from .trainer import limit_blas_threads, load_weights, to_tensor
from .unet import DenseUnet

# The approximate level of a uniform background in a standardised image.
_BACKGROUND_LEVEL = -0.3
# Between these sampling ratios, the output fades from the network's prediction to the data-consistent image.
_PRIOR_FADE_RATIOS = (0.1, 0.4)
_NOISE_QUANTIZATION_RATIO = 1.2
_OUT_OF_DISTRIBUTION_WARNING = (
    "These buckets do not look like the model's training images. The model may invent familiar shapes, "
    "so check with tv."
)


class Refiner(nn.Module):
    """The U-net that refines the first stage's estimate, built from a model's `architecture` entry."""

    def __init__(self, architecture: dict[str, Any]) -> None:
        super().__init__()
        self.unet = DenseUnet(5, architecture["widths"], architecture["growth"])
        self.pass_count = architecture["passes"]
        self.has_uniform_background = architecture["plain"]

    def forward(self, planes: torch.Tensor) -> torch.Tensor:
        """Map (count, 5, h, w) input planes to (count, h, w) images."""
        predictions = planes[:, 0] + self.unet(planes)
        # Clip from below, so that a uniform background comes out flat.
        return (
            nn.functional.leaky_relu(predictions - _BACKGROUND_LEVEL, 0.02)
            if self.has_uniform_background
            else predictions
        )


def refine_images(
    network: Any, stage: FirstStage, coefficients: np.ndarray
) -> Iterator[tuple[torch.Tensor, np.ndarray]]:
    """Alternate the network with data-consistency steps, yielding two (count, h, w) arrays for each pass.

    The first is the network's prediction, with arbitrary gain. The second is that prediction fitted to the
    (count, rows) `coefficients`.
    """
    images = stage.estimate_images(coefficients)
    initial = standardize_images(images)
    correction = np.zeros_like(images)
    # Make the object brighter than its background, so that one set of weights serves both signs.
    sign = np.where(np.mean(initial * initial * initial, (1, 2), keepdims=True) < 0, -1, 1)
    error_level = np.log10(stage.expected_error + 1e-4) / 2 + 0.5
    sampling_ratio = coefficients.shape[1] / initial[0].size
    prior_weight = (
        np.interp(sampling_ratio, _PRIOR_FADE_RATIOS, (1, 0)) if network.has_uniform_background else 0.0
    )
    for pass_index in range(network.pass_count):
        relative_correction = 4 * correction / images.std((1, 2), keepdims=True).clip(1e-30)
        planes = [
            sign * standardize_images(images),
            sign * initial,
            sign * relative_correction,
            error_level,
            pass_index / network.pass_count,
        ]
        predictions = network(to_tensor(np.stack(np.broadcast_arrays(*planes), axis=1), network))
        predictions = predictions.float() * to_tensor(sign, network)
        scaled, correction = stage.fit_to_coefficients(predictions.detach().cpu().numpy(), coefficients)
        images = scaled + correction
        yield predictions, images - prior_weight * correction


def create_iunet_solver(operator: Operator, model: Model) -> Solver:
    """Create the solver for the recipe with which `model` was trained."""
    return (PaperIunetSolver if model.details["recipe"] == "paper" else IunetSolver)(operator, model)


class IunetSolver:
    """Applies an IU-net model that was trained with the fast recipe."""

    def __init__(self, operator: Operator, model: Model) -> None:
        self._orthonormalizer = Orthonormalizer(operator)
        self._shape = operator.shape
        self._network = load_weights(Refiner(model.details["architecture"]), model.arrays)
        self._anomaly_thresholds = model.arrays["strangeness_limits"]
        # An image and its error estimate use different rows, and each part of a channel has its own noise.
        prior = ImagePrior.from_arrays(model.arrays).resize_to_field(operator.shape)
        self._get_projected_prior = lru_cache(maxsize=2)(partial(ProjectedPrior, prior))
        self._get_first_stage = lru_cache(maxsize=6)(
            lambda projected, noise: FirstStage(projected, noise**2 * projected.system.noise_gain)
        )

    def solve(self, measurement: Measurement, /) -> np.ndarray:
        """Return the (height, width) image."""
        background, scale, coefficients, stage = self._prepare_inputs(measurement)
        if stage is None:
            return np.full(self._shape, background)
        with torch.inference_mode(), limit_blas_threads():
            *_, (_, images) = refine_images(self._network, stage, coefficients)
        return background + scale * images[0]

    def doubt(self, measurement: Measurement, /) -> str | None:
        """Return a warning if the anomaly score exceeds the model's threshold for this many buckets."""
        *_, coefficients, stage = self._prepare_inputs(measurement)
        anomaly_scores = stage.compute_anomaly_scores(coefficients) if stage else None
        counts, thresholds = self._anomaly_thresholds
        if anomaly_scores is None or len(measurement.rows) < counts[0]:
            return None
        threshold = np.interp(len(measurement.rows), counts, thresholds)
        return _OUT_OF_DISTRIBUTION_WARNING if anomaly_scores[0] > threshold else None

    def _prepare_inputs(self, measurement: Measurement) -> tuple[float, float, np.ndarray, FirstStage | None]:
        system = self._orthonormalizer.get_system(measurement.rows)
        background, detail = system.split_background(measurement.buckets)
        scale = float(np.abs(detail).max(initial=0))
        if scale <= 1e-12 * abs(background):
            return background, 0.0, detail[None], None
        noise = (estimate_bucket_noise(system, measurement) or 0.0) / scale
        projected = self._get_projected_prior(system)
        noise /= np.sqrt(projected.estimate_contrast(detail / scale, system.get_variance(noise)))
        stage = self._get_first_stage(projected, quantize_noise_level(noise, _NOISE_QUANTIZATION_RATIO))
        return background, scale, detail[None] / scale, stage
