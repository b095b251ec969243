"""IU-net's first stage: a Bayesian estimate from the patterns, replacing the paper's two dense layers."""

from functools import cached_property, partial

import numpy as np
import scipy.linalg
from scipy.sparse.linalg import LinearOperator, cg

from ..patterns.operators import DenseOperator
from .gain_offset import restore_gain_and_offset
from .image_prior import ImagePrior, compute_dct, compute_inverse_dct
from .mixture import MixturePosterior
from .noise import estimate_signal_power
from .orthonormalize import OrthonormalSystem, remove_flat_component

# Up to this many rows × pixels the estimator's matrix is built; above it, conjugate gradients are used.
_MAX_DIRECT_ENTRIES = 2**23
_PROBE_PIXELS = 2**17
_REFERENCE_SAMPLE_COUNT = 300
# Variances of the unknown background and of rounding error, for an image of unit variance.
_BACKGROUND_VARIANCE = 4.0
_ROUNDING_VARIANCE = 1e-4


class ProjectedPrior:
    """An image prior projected onto measured rows: the part of the first stage that is independent of noise.

    Parameters
    ----------
    prior
        The prior, resized to the field.
    system
        The measured patterns, orthonormalized.
    """

    def __init__(self, prior: ImagePrior, system: OrthonormalSystem) -> None:
        self.prior = prior
        self.system = system
        rows = system.rows
        flat = system.flat_coefficients
        pixel_count = prior.spectrum.size
        self.probes = prior.sample_images(max(4, _PROBE_PIXELS // pixel_count), np.random.default_rng(0))
        self.expected_power = np.mean(rows.forward(self.probes) ** 2, axis=0) + _ROUNDING_VARIANCE
        self.is_direct = len(flat) * pixel_count <= _MAX_DIRECT_ENTRIES
        if self.is_direct:
            stack = (
                rows.stack
                if isinstance(rows, DenseOperator)
                else rows.adjoint(np.eye(len(flat), dtype=np.float32))
            )
            self.responses, gram = prior.project_onto_patterns(stack)
            # The background is added in double precision: it is far larger than the rest.
            self.gram = gram + _BACKGROUND_VARIANCE * np.outer(flat, flat)

    def estimate_contrast(self, coefficients: np.ndarray, variance: np.ndarray) -> float:
        """Return the image's power relative to the prior's, from (rows,) `coefficients` and their noise."""
        return estimate_signal_power(
            coefficients / np.sqrt(self.expected_power), variance / self.expected_power
        )

    def map_to_images(self, values: np.ndarray) -> np.ndarray:
        """Apply Σ Aᵀ, (count, rows) to (count, h, w). If `is_direct`, Σ excludes the mixture's factors."""
        variances = self.prior.mixture.residual_variances if self.is_direct else 1.0
        images = self.prior.apply_covariance(self.system.rows.adjoint(values.astype(np.float32)), variances)
        return images + _BACKGROUND_VARIANCE * (values @ self.system.flat_coefficients)[:, None, None]


class FirstStage:
    """The posterior mean image under an image prior.

    Coefficients are (count, rows) and images are (count, height, width). With very many rows, the prior is
    approximated by a single Gaussian.

    Parameters
    ----------
    projected
        The prior, projected onto the measured rows.
    variance
        The noise variance of each coefficient, for an image of unit contrast.
    """

    def __init__(self, projected: ProjectedPrior, variance: np.ndarray) -> None:
        self._projected = projected
        self._prior = projected.prior
        self._rows = projected.system.rows
        self._flat = projected.system.flat_coefficients
        self._noise_variance = variance + _ROUNDING_VARIANCE
        self._mixture: MixturePosterior | None = None
        if projected.is_direct:
            self._lu_factors = scipy.linalg.lu_factor(
                projected.gram + np.diag(self._noise_variance), check_finite=False
            )
            information = self._apply_inverse_covariance(projected.responses.T) @ projected.responses
            self._mixture = MixturePosterior(self._prior.mixture, information, len(variance))

        probes = projected.probes[: None if projected.is_direct else 1]
        errors = self.estimate_images(self._simulate_coefficients(probes, np.random.default_rng(2))) - probes
        self.expected_error = float(np.mean(errors**2))
        """The estimate's mean squared error, as a fraction of the image's variance."""

    def estimate_images(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the posterior mean images for `coefficients`."""
        if self._mixture is None:
            return self._estimate_gaussian(coefficients)
        scores = self._infer_mixture(coefficients)[0]
        residuals = coefficients - scores @ self._projected.responses.T
        return self._prior.synthesize_images(scores) + self._estimate_gaussian(residuals)

    def fit_to_coefficients(
        self, images: np.ndarray, coefficients: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fit the gain and offset of `images` to `coefficients`.

        Returns
        -------
        scaled : numpy.ndarray
            The images with that gain and offset.
        correction : numpy.ndarray
            The images estimated from the residual coefficients.
        """
        weight = (self._noise_variance + 0.1 * self.expected_error) ** -0.5
        scaled, residuals = restore_gain_and_offset(
            images, self._rows.forward(images), self._flat, coefficients, weight
        )
        return scaled, self._estimate_gaussian(residuals)

    def compute_anomaly_scores(self, coefficients: np.ndarray) -> np.ndarray | None:
        """Score how unlikely the direction of each row of `coefficients` is under the prior.

        Returns
        -------
        numpy.ndarray | None
            (count,) shortfall in log-likelihood from the median of the prior's own samples, in standard
            deviations. None if there are too many rows for the mixture to be used.
        """
        if self._mixture is None:
            return None
        low, median, high = self._reference_percentiles
        return (median - self._compute_log_likelihood(coefficients)) / ((high - low) / 2 or np.inf)

    @cached_property
    def _reference_percentiles(self) -> np.ndarray:
        rng = np.random.default_rng(1)
        coefficients = self._simulate_coefficients(
            self._prior.sample_images(_REFERENCE_SAMPLE_COUNT, rng), rng
        )
        return np.percentile(self._compute_log_likelihood(coefficients), [16, 50, 84])

    def _compute_log_likelihood(self, coefficients: np.ndarray) -> np.ndarray:
        detail = remove_flat_component(coefficients, self._flat)
        return self._infer_mixture(detail / np.linalg.norm(detail, axis=1, keepdims=True).clip(1e-300))[1]

    def _simulate_coefficients(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        noise = np.sqrt(self._noise_variance) * rng.standard_normal((len(images), len(self._noise_variance)))
        return self._rows.forward(images) + noise

    def _infer_mixture(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        assert self._mixture is not None
        whitened = self._apply_inverse_covariance(coefficients)
        return self._mixture.infer_mean(
            whitened @ self._projected.responses, np.sum(whitened * coefficients, axis=1)
        )

    def _estimate_gaussian(self, coefficients: np.ndarray) -> np.ndarray:
        return self._projected.map_to_images(self._apply_inverse_covariance(coefficients))

    def _apply_inverse_covariance(self, coefficients: np.ndarray) -> np.ndarray:
        """Multiply `coefficients` by the inverse of their covariance."""
        if self._projected.is_direct:
            return scipy.linalg.lu_solve(self._lu_factors, coefficients.T, check_finite=False).T

        def apply_gram(values: np.ndarray) -> np.ndarray:
            image = self._projected.map_to_images(values[None])[0]
            return self._rows.forward(image) + self._noise_variance * values

        count = len(self._noise_variance)
        make_operator = partial(LinearOperator, (count, count), dtype=float)
        gram = make_operator(matvec=apply_gram)
        preconditioner = make_operator(matvec=self._apply_preconditioner)
        return np.stack([cg(gram, row, rtol=2e-3, maxiter=150, M=preconditioner)[0] for row in coefficients])

    def _apply_preconditioner(self, coefficients: np.ndarray) -> np.ndarray:
        """Approximate the inverse covariance: dense rows as equivalent, a transform as complete."""
        if isinstance(self._rows, DenseOperator):
            signal_variance = self._projected.expected_power.mean()
            return coefficients / (
                signal_variance + self._noise_variance + _BACKGROUND_VARIANCE * self._flat**2
            )
        dct_coefficients = compute_dct(self._rows.adjoint(coefficients.astype(np.float32)))
        return self._rows.forward(compute_inverse_dct(dct_coefficients / self._dct_variances))

    @cached_property
    def _dct_variances(self) -> np.ndarray:
        variances = self._prior.compute_total_spectrum() + np.float32(np.median(self._noise_variance))
        variances[0, 0] += _BACKGROUND_VARIANCE * variances.size
        return variances
