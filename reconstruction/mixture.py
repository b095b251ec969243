"""A mixture of low-rank Gaussians. Each has zero mean, so the mixture is independent of gain and sign."""

from dataclasses import dataclass

import numpy as np

_MAX_FACTORS = 48
# Each cluster is fitted to at least this many nearest samples, so that neighbouring clusters overlap.
_MIN_CLUSTER_SIZE = 300
# Unseen images have larger residuals than the training images.
_RESIDUAL_INFLATION = 1.5
# Below 1, to flatten the cluster probabilities: the mixture is only an approximate model.
_INVERSE_TEMPERATURE = 0.5


@dataclass(frozen=True, eq=False)
class GaussianMixture:
    """A mixture of zero-mean factor analysers with a shared diagonal residual."""

    factors: np.ndarray
    """(clusters, dimensions, factors)"""
    probabilities: np.ndarray
    """(clusters,) prior probabilities."""
    residual_variances: np.ndarray
    """(dimensions,) the variance that the factors do not explain, shared by all clusters."""

    @classmethod
    def fit(
        cls, samples: np.ndarray, std: np.ndarray, cluster_count: int, rng: np.random.Generator
    ) -> "GaussianMixture":
        """Fit the mixture by k-means.

        Parameters
        ----------
        samples
            (count, dimensions).
        std
            (dimensions,) standard deviations, in units of which the result is expressed.
        cluster_count
            The maximum number of clusters.
        rng
            The random number generator.
        """
        cluster_count = max(1, min(cluster_count, len(samples) // 100))
        rank = max(1, min(_MAX_FACTORS, len(std) // 4))
        centres = samples[rng.choice(len(samples), cluster_count, replace=False)]
        for _ in range(10):
            labels = (samples @ centres.T - np.sum(centres**2, 1) / 2).argmax(1)
            members = labels == np.arange(cluster_count)[:, None]
            centres = (members.astype(np.float32) @ samples + centres) / (members.sum(1, keepdims=True) + 1)
        similarity = samples @ centres.T - np.sum(centres**2, 1) / 2
        sizes = np.bincount(similarity.argmax(1), minlength=cluster_count) + 1
        factors = []
        residual_variances = []
        for size, excess_distance in zip(sizes, similarity.max(1) - similarity.T, strict=True):
            nearest = np.argsort(excess_distance)[: max(size, _MIN_CLUSTER_SIZE)]
            cluster_samples = samples[nearest].astype(float)
            eigenvalues, vectors = np.linalg.eigh(cluster_samples.T @ cluster_samples / len(cluster_samples))
            factors.append(vectors[:, -rank:] * np.sqrt(eigenvalues[-rank:].clip(0)) / std[:, None])
            residual_variances.append(vectors[:, :-rank] ** 2 @ eigenvalues[:-rank].clip(0) / std**2)
        shared_residual = _RESIDUAL_INFLATION * np.average(residual_variances, axis=0, weights=sizes)
        return cls(np.array(factors, np.float16), sizes / sizes.sum(), shared_residual.astype(np.float32))

    def draw_samples(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return (count, dimensions) random samples."""
        factors = self.factors[rng.choice(len(self.probabilities), count, p=self.probabilities)].astype(
            np.float32
        )
        weights = rng.standard_normal((count, factors.shape[2], 1), np.float32)
        # The strongest factor is the cluster's mean, so its weight is always 1.
        weights[:, -1] = 1
        return (factors @ weights)[..., 0] + np.sqrt(self.residual_variances) * rng.standard_normal(
            factors.shape[:2]
        )


class MixturePosterior:
    """The posterior of a mixture under linear measurements y = A x + noise of covariance N.

    Parameters
    ----------
    mixture
        The prior of x.
    information
        (dimensions, dimensions) Aᵀ N⁻¹ A.
    measurement_count
        The length of y.
    """

    def __init__(self, mixture: GaussianMixture, information: np.ndarray, measurement_count: int) -> None:
        self._factors = mixture.factors.astype(float)
        self._measurement_count = measurement_count
        precisions = np.eye(self._factors.shape[2]) + self._factors.mT @ (information @ self._factors)
        self._covariances = np.linalg.inv(precisions)
        self._log_odds = (np.log(mixture.probabilities) - np.linalg.slogdet(precisions)[1] / 2)[:, None]

    def infer_mean(self, projections: np.ndarray, squared_norms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Compute the posterior mean of x.

        Parameters
        ----------
        projections
            (count, dimensions) Aᵀ N⁻¹ y.
        squared_norms
            (count,) yᵀ N⁻¹ y.

        Returns
        -------
        means : numpy.ndarray
            (count, dimensions).
        log_likelihood : numpy.ndarray
            (count,) of y, at the maximum-likelihood gain.
        """
        factor_projections = projections @ self._factors
        weights = factor_projections @ self._covariances
        residual_power = np.maximum(
            squared_norms - np.sum(weights * factor_projections, 2), 1e-12 * squared_norms + 1e-300
        )
        log_likelihoods = self._log_odds - self._measurement_count / 2 * np.log(residual_power)
        responsibilities = np.exp(_INVERSE_TEMPERATURE * (log_likelihoods - log_likelihoods.max(0)))
        responsibilities /= responsibilities.sum(0)
        means = np.sum((weights * responsibilities[..., None]) @ self._factors.mT, axis=0)
        return means, np.logaddexp.reduce(log_likelihoods, axis=0)
