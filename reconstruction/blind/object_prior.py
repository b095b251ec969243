"""A Gaussian prior of objects, fitted to the training images."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..augmentation import distort_images
from ..image_statistics import compute_principal_components, estimate_two_levels

_MAX_RANK = 320
_SAMPLE_COUNT = 3000
_WARP_COUNT = 150
_MAX_PIXELS = 2**24


@dataclass(frozen=True, eq=False)
class ObjectPrior:
    """The model object = mean + std × u, where u is Gaussian. All images are flattened."""

    mean: np.ndarray
    std: np.ndarray
    components: np.ndarray
    """(rank, pixels), orthonormal: the principal components of u."""
    variances: np.ndarray
    """(rank + 1,) the variance along each component, followed by that of every other direction."""
    levels: np.ndarray
    """The background and foreground levels and their pixel fractions. Empty with no uniform background."""
    mean_gradient: float
    """The mean gradient magnitude."""

    def to_arrays(self) -> dict[str, Any]:
        """Return the arrays of a model. The keys are part of the file format."""
        return {
            "prior.mean": self.mean,
            "prior.spread": self.std,
            "prior.components": self.components,
            "prior.variances": self.variances,
            "prior.tones": self.levels,
            "prior.gradient": np.atleast_1d(self.mean_gradient),
        }

    @classmethod
    def from_arrays(cls, stored: dict[str, Any]) -> "ObjectPrior":
        """Deserialize the result of `to_arrays`."""
        return cls(
            mean=stored["prior.mean"],
            std=stored["prior.spread"],
            components=stored["prior.components"],
            variances=stored["prior.variances"],
            levels=stored["prior.tones"],
            mean_gradient=stored["prior.gradient"],
        )

    @classmethod
    def fit(cls, images: np.ndarray, seed: int) -> "ObjectPrior":
        """Fit the prior to distorted copies of (count, h, w) `images`. Smaller sets are distorted more."""
        rng = np.random.default_rng(seed)
        images = images.astype(np.float32)
        sample_count = min(_SAMPLE_COUNT, _MAX_PIXELS // images[0].size)
        source_indices = np.resize(rng.permutation(len(images)), max(sample_count, _WARP_COUNT)).astype(int)
        strength = min(1.0, (60 / len(images)) ** 0.25)
        samples = np.concatenate(
            [
                distort_images(images[indices], strength, rng)
                for indices in np.array_split(source_indices, _WARP_COUNT)
            ]
        )
        samples = samples.reshape(len(samples), -1)
        mean = samples.mean(0)
        variance = samples.var(0)
        std = np.sqrt(variance + 0.007 * variance.max())
        samples = (samples - mean) / std / np.float32(np.sqrt(len(samples)))

        rank = min(_MAX_RANK, len(samples) // 4, len(mean) // 2)
        eigenvalues, components = compute_principal_components(samples, rank, rng)
        # Interpolation smooths the copies, so the residual variance is estimated from the originals.
        originals = (images[:500].reshape(-1, len(mean)) - mean) / std
        residual_power = np.mean(np.sum(originals**2, 1) - np.sum((originals @ components.T) ** 2, 1))
        residual_variance = max(float(residual_power) / np.sum(variance / std**2), 1e-4 * eigenvalues.mean())
        mean_gradient = float(
            np.hypot(np.diff(images, axis=1)[..., 1:], np.diff(images, axis=2)[:, 1:]).mean()
        )
        return cls(
            mean,
            std,
            components,
            np.r_[eigenvalues.clip(residual_variance), residual_variance],
            estimate_two_levels(images),
            mean_gradient,
        )
