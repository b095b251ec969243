"""Estimation of an object from whitened buckets under three priors: Gaussian, two-level and TV.

The Gaussian posterior is solved exactly in its eigenbasis. The two-level prior is fitted by expectation
propagation, which gives the mean instead of the mode, and TV by dual ascent.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import log_ndtr

from ...common.images import Shape
from .object_prior import ObjectPrior

_ITERATIONS = 14
_DAMPING = np.float32(0.6)


@dataclass(frozen=True)
class PriorWeights:
    """The relative weights of the three priors."""

    gaussian: float = 1.0
    """The weight of the Gaussian prior relative to the buckets."""
    variance_scale: float = 1.0
    """Scales the variances of both, which gives the other two priors more weight."""
    two_level: float = 0.0
    tv: float = 0.0

    def to_dict(self) -> dict[str, float]:
        """Return the `weights` entry of a model's details. The keys are part of the file format."""
        return {
            "gaussian": self.gaussian,
            "looseness": self.variance_scale,
            "tones": self.two_level,
            "tv": self.tv,
        }

    @classmethod
    def from_dict(cls, stored: dict[str, float]) -> "PriorWeights":
        """Deserialize the result of `to_dict`."""
        return cls(
            gaussian=stored["gaussian"],
            variance_scale=stored["looseness"],
            two_level=stored["tones"],
            tv=stored["tv"],
        )


class Posterior:
    """The posterior distribution of an object given whitened buckets.

    Parameters
    ----------
    prior
        The object prior.
    shape
        The object's height and width.
    response
        (buckets, components): each component's buckets, in units of their error.
    gaussian_weight
        The weight of the Gaussian prior.
    """

    def __init__(
        self, prior: ObjectPrior, shape: Shape, response: np.ndarray, gaussian_weight: float
    ) -> None:
        self._prior = prior
        self._shape = shape
        self._response = response
        prior_precision = gaussian_weight / prior.variances
        precisions, self._eigenvectors = np.linalg.eigh(response.T @ response + np.diag(prior_precision[:-1]))
        self._precisions = np.r_[precisions.clip(prior_precision.min()), prior_precision[-1]]
        self.log_determinant = float(np.sum(np.log(self._precisions / prior_precision)))
        """The log-determinant of the buckets' covariance."""
        self.total_variance = len(response) + float(np.sum(response**2 / prior_precision[:-1]))

    def apply_inverse_covariance(self, deviations: np.ndarray) -> np.ndarray:
        """Multiply (count, buckets) `deviations` by the inverse of their covariance."""
        scores = self._project_deviations(deviations) / self._precisions[:-1]
        return deviations - scores @ self._eigenvectors.T @ self._response.T

    def estimate_images(
        self, deviations: np.ndarray, weights: PriorWeights, foreground_is_known: bool
    ) -> np.ndarray:
        """Estimate objects from their buckets.

        Parameters
        ----------
        deviations
            (count, buckets) whitened buckets minus those of the mean object.
        weights
            The weights of the priors.
        foreground_is_known
            Whether the prior's foreground level applies, which requires a known gain.

        Returns
        -------
        numpy.ndarray
            (count, height, width).
        """
        prior = self._prior
        pixel_basis = self._pixel_basis
        # An object with more contrast also has more outside the learned span, so one factor scales both.
        contrast = (
            np.mean(deviations * self.apply_inverse_covariance(deviations), axis=1, keepdims=True).clip(0.02)
            ** 0.7
        )
        scale = weights.variance_scale * contrast
        basis_term = self._project_deviations(deviations) / scale
        precisions = self._precisions / scale
        use_two_levels = bool(weights.two_level and prior.levels.size)
        tv_weight = (weights.tv / prior.mean_gradient / np.sqrt(contrast)).astype(np.float32)[..., None]

        # Expectation propagation approximates the two-level prior by a Gaussian site on each pixel, held as a
        # precision and a shift (precision × mean).
        site_precision = np.zeros_like(scale)
        site_shift = np.zeros((len(scale), pixel_basis.shape[1]), np.float32)
        tv_dual = np.zeros((2, len(scale), *self._shape), np.float32)
        images = np.empty(0)
        for _ in range(_ITERATIONS if use_two_levels or weights.tv else 1):
            variances = 1 / (precisions + site_precision)
            pixel_term = site_shift + prior.std * _compute_divergence(tv_dual).reshape(len(scale), -1)
            deviation = self._apply_covariance(variances, pixel_term, basis_term)
            images = prior.mean + prior.std * deviation
            if weights.tv:
                step = (1.5 / self._lipschitz_constant / scale).astype(np.float32)[..., None]
                tv_dual += step * _compute_gradient(images.reshape(tv_dual.shape[1:]))
                tv_dual /= np.maximum(1, np.hypot(*tv_dual) / tv_weight)
            if use_two_levels:
                residual_variance = variances[:, -1:]
                excess_variances = (variances[:, :-1] - residual_variance).astype(np.float32)
                marginal_variance = excess_variances @ self._squared_pixel_basis + residual_variance
                cavity_precision = np.maximum(
                    1 / np.maximum(marginal_variance, 1e-6 * residual_variance) - site_precision, 1e-3
                )
                cavity_shift = deviation * (cavity_precision + site_precision) - site_shift
                mean, variance = self._compute_two_level_moments(
                    cavity_shift / cavity_precision,
                    1 / cavity_precision,
                    weights.two_level,
                    foreground_is_known,
                )
                target_precision = _solve_site_precision(variance, cavity_precision, site_precision)
                site_shift += _DAMPING * (
                    mean * (cavity_precision + target_precision) - cavity_shift - site_shift
                )
                site_precision += _DAMPING * (target_precision - site_precision)
                images = prior.mean + prior.std * mean
        return images.reshape(tv_dual.shape[1:]).astype(float)

    def _project_deviations(self, deviations: np.ndarray) -> np.ndarray:
        return deviations @ self._response @ self._eigenvectors

    @cached_property
    def _pixel_basis(self) -> np.ndarray:
        return self._eigenvectors.T.astype(np.float32) @ self._prior.components.astype(np.float32, copy=False)

    @cached_property
    def _squared_pixel_basis(self) -> np.ndarray:
        return self._pixel_basis**2

    def _apply_covariance(
        self, variances: np.ndarray, pixel_term: np.ndarray, basis_term: np.ndarray | float
    ) -> np.ndarray:
        """Multiply the sum of a pixel-space term and an eigenbasis term by the covariance."""
        basis_variances = variances[:, :-1]
        residual_variance = variances[:, -1:]
        projection = pixel_term @ self._pixel_basis.T
        scores = basis_variances * basis_term + (basis_variances - residual_variance) * projection
        return (
            residual_variance.astype(np.float32) * pixel_term + scores.astype(np.float32) @ self._pixel_basis
        )

    @cached_property
    def _lipschitz_constant(self) -> float:
        """The norm of the TV dual's operator, by power iteration. It bounds the step size."""
        tv_dual = np.random.default_rng(0).standard_normal((2, 1, *self._shape), np.float32)
        std = self._prior.std
        for _ in range(8):
            pixel_term = std * _compute_divergence(tv_dual / np.linalg.norm(tv_dual)).reshape(1, -1)
            image = std * self._apply_covariance(1 / self._precisions[None], pixel_term, 0.0)
            tv_dual = _compute_gradient(image.reshape(1, *self._shape))
        return float(np.linalg.norm(tv_dual))

    def _compute_two_level_moments(
        self, mean: np.ndarray, variance: np.ndarray, weight: float, foreground_is_known: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each pixel's mean and variance under a spike-and-slab prior.

        The spikes are the background and foreground levels. The slab covers every level on the foreground's
        side of the background.
        """
        prior = self._prior
        background, foreground, background_fraction, foreground_fraction = prior.levels
        slope = prior.std / (foreground - background)
        intercept = (prior.mean - background) / (foreground - background)
        level = intercept + slope * mean
        level_std = np.abs(slope) * np.sqrt(variance)
        z_score = level / level_std
        log_slab = log_ndtr(z_score)
        log_density = -0.5 * z_score**2 - 0.5 * np.log(2 * np.pi)
        log_background = log_density + np.log(weight * np.sqrt(background_fraction) / level_std)
        log_foreground = (
            log_background
            + (level - 0.5) / level_std**2
            + 0.5 * np.log(foreground_fraction / background_fraction)
        )
        if not foreground_is_known:
            log_foreground = np.full_like(level, -np.inf)
        log_weights = np.stack([log_slab, log_background, log_foreground])
        weights = np.exp(log_weights - log_weights.max(0))
        slab_probability, _, foreground_probability = weights / weights.sum(0)
        slab_mean = level + level_std * np.exp(log_density - log_slab)
        first_moment = slab_probability * slab_mean + foreground_probability
        second_moment = slab_probability * (level_std**2 + level * slab_mean) + foreground_probability
        level_variance = np.maximum(second_moment - first_moment**2, 1e-4 * level_std**2)
        return (first_moment - intercept) / slope, level_variance / slope**2


def _solve_site_precision(
    variance: np.ndarray, cavity_precision: np.ndarray, initial: np.ndarray
) -> np.ndarray:
    """Return the (count, 1) precision that, added to `cavity_precision`, gives the mean of `variance`."""
    site_precision = initial
    target_total = variance.sum(1, keepdims=True)
    for _ in range(3):
        current_variance = 1 / (cavity_precision + site_precision)
        total = current_variance.sum(1, keepdims=True)
        newton_step = total * (total / target_total - 1) / np.sum(current_variance**2, 1, keepdims=True)
        site_precision = np.maximum(site_precision + newton_step, 0)
    return site_precision


def _compute_gradient(images: np.ndarray) -> np.ndarray:
    field = np.zeros((2, *images.shape), np.float32)
    field[0, :, :-1] = np.diff(images, axis=1)
    field[1, :, :, :-1] = np.diff(images, axis=2)
    return field


def _compute_divergence(field: np.ndarray) -> np.ndarray:
    zero = np.float32(0)
    return np.diff(field[0], axis=1, prepend=zero) + np.diff(field[1], axis=2, prepend=zero)
