"""Learned patterns and the object prior in a common basis."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...common.images import Shape
from .learned_patterns import LearnedPatterns
from .object_prior import ObjectPrior
from .posterior import Posterior
from .regression import compute_left_singular_vectors


@dataclass(frozen=True, eq=False)
class BlindSystem:
    """A learned forward model and object prior, from which any subset of buckets can be solved."""

    prior: ObjectPrior
    """Its components span the learned patterns too."""
    shape: Shape
    response: np.ndarray
    """(patterns, components)"""
    mean_buckets: np.ndarray
    """The buckets of the mean object, without the intercept."""
    intercept: np.ndarray
    flat_buckets: np.ndarray
    """The buckets of an image of ones, without the intercept; zero if no training image was uniform."""
    error: np.ndarray
    common_error: np.ndarray

    @classmethod
    def from_patterns_and_prior(
        cls, learned: LearnedPatterns, prior: ObjectPrior, flat_is_known: bool
    ) -> "BlindSystem":
        """Extend the prior's components to span the learned patterns, and express the patterns in them."""
        patterns = learned.patterns.reshape(len(learned.patterns), -1)
        scaled = patterns * prior.std
        residual = scaled - scaled @ prior.components.T @ prior.components
        eigenvalues, extra_components = compute_left_singular_vectors(residual.T, 1e-10, learned.rank_limit)
        extra_components = extra_components[:, eigenvalues > 1e-14 * np.sum(scaled**2)]
        components = np.vstack([prior.components, extra_components.T])
        variances = np.pad(prior.variances, (0, extra_components.shape[1]), "edge")
        return cls(
            replace(prior, components=components.astype(np.float32), variances=variances),
            (learned.patterns.shape[1], learned.patterns.shape[2]),
            scaled @ components.T,
            patterns @ prior.mean,
            learned.intercept,
            patterns.sum(1) if flat_is_known else np.zeros(len(patterns)),
            learned.error,
            np.array([learned.common_error]),
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays of a model. The keys are part of the file format."""
        return {
            "response": self.response,
            "mean_buckets": self.mean_buckets,
            "intercept": self.intercept,
            "flat_buckets": self.flat_buckets,
            "error": self.error,
            "common_error": self.common_error,
            **self.prior.to_arrays(),
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any], shape: Shape) -> "BlindSystem":
        """Deserialize the system from a model's arrays, for images of `shape`."""
        return cls(
            prior=ObjectPrior.from_arrays(arrays),
            shape=shape,
            response=arrays["response"],
            mean_buckets=arrays["mean_buckets"],
            intercept=arrays["intercept"],
            flat_buckets=arrays["flat_buckets"],
            error=arrays["error"],
            common_error=arrays["common_error"],
        )

    @property
    def nuisances(self) -> np.ndarray:
        """(3, patterns): the buckets of a uniform background, of an offset, and of the intercept."""
        return np.stack([self.flat_buckets, np.ones(len(self.error)), self.intercept])

    def compute_patterns(self) -> np.ndarray:
        """Return the learned (patterns, height, width) patterns."""
        return (self.response @ self.prior.components / self.prior.std).reshape(-1, *self.shape)

    def predict_buckets(self, image: np.ndarray) -> np.ndarray:
        """Return the (patterns,) buckets of `image`, without the intercept."""
        deviation = ((image.ravel() - self.prior.mean) / self.prior.std).astype(np.float32)
        return self.mean_buckets + self.response @ (self.prior.components @ deviation)


class WhitenedSystem:
    """A subset of a system's buckets, whitened by their error.

    Parameters
    ----------
    system
        The learned system.
    rows
        The indices of the measured patterns.
    min_error
        A lower bound on each bucket's error.
    gaussian_weight
        The weight of the Gaussian prior.
    ignore_nuisances
        Project out an offset, a uniform background and the intercept.
    """

    def __init__(
        self,
        system: BlindSystem,
        rows: np.ndarray,
        min_error: float,
        gaussian_weight: float,
        ignore_nuisances: bool,
    ) -> None:
        self._system = system
        self._rows = rows
        self._gaussian_weight = gaussian_weight
        self._weight = 1 / np.maximum(system.error[rows], min_error)
        self.nuisances = system.nuisances[:, rows]
        if ignore_nuisances:
            self._suppressed_directions = orthonormalize_rows(self.nuisances * self._weight)
            self._suppression = 1.0
        else:
            self._suppressed_directions = orthonormalize_rows(self._weight[None])
            self._suppression = 1 - 1 / np.hypot(1, system.common_error[0] * np.linalg.norm(self._weight))
        self.degrees_of_freedom = len(rows) - (len(self._suppressed_directions) if ignore_nuisances else 0)

    def whiten_buckets(self, buckets: np.ndarray) -> np.ndarray:
        """Whiten (..., rows) buckets."""
        weighted = buckets * self._weight
        return (
            weighted
            - self._suppression * (weighted @ self._suppressed_directions.T) @ self._suppressed_directions
        )

    @cached_property
    def response(self) -> np.ndarray:
        """The whitened (rows, components) response."""
        return self.whiten_buckets(self._system.response[self._rows].T).T

    @cached_property
    def mean(self) -> np.ndarray:
        """The whitened buckets of the mean object."""
        return self.whiten_buckets((self._system.mean_buckets + self._system.intercept)[self._rows])

    @cached_property
    def expected_norm(self) -> float:
        """The RMS norm of an object's whitened buckets under the prior."""
        variance = np.sum(self.response**2 * self._system.prior.variances[:-1])
        return float(np.sqrt(self.mean @ self.mean + variance + self.degrees_of_freedom))

    @cached_property
    def posterior(self) -> Posterior:
        """The posterior given these rows."""
        return Posterior(self._system.prior, self._system.shape, self.response, self._gaussian_weight)


def orthonormalize_rows(vectors: np.ndarray) -> np.ndarray:
    """Return orthonormal rows that span the rows of `vectors`, regardless of their norms."""
    norms = np.linalg.norm(vectors, axis=1)
    return compute_left_singular_vectors((vectors[norms > 0] / norms[norms > 0, None]).T, 1e-12)[1].T
