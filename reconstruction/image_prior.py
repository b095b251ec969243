"""An image prior stored as DCT coefficients, so that it applies to any field size."""

from dataclasses import dataclass

import numpy as np
import scipy.fft

from ..common.images import Shape
from .image_statistics import compute_principal_components
from .mixture import GaussianMixture

_LOW_FREQUENCY_SIDE = 64
# Exponent of the power-law decay at frequencies above those of the training images.
_TAIL_EXPONENT = 3.0


@dataclass(frozen=True, eq=False)
class ImagePrior:
    """The covariance of zero-mean, unit-variance images, per pixel of the field."""

    components: np.ndarray
    """(rank, h, w): principal components of the lowest frequencies, scaled by their standard deviations."""
    spectrum: np.ndarray
    """(height, width): the residual variance at each frequency."""
    mixture: GaussianMixture
    """The distribution of an image's component scores."""

    @classmethod
    def fit(cls, images: np.ndarray, rank: int, cluster_count: int, rng: np.random.Generator) -> "ImagePrior":
        """Fit a prior to training images.

        Parameters
        ----------
        images
            (count, height, width).
        rank
            The maximum number of principal components.
        cluster_count
            The maximum number of mixture clusters.
        rng
            The random number generator.
        """
        dct_coefficients = compute_dct(standardize_images(images)) / np.float32(np.sqrt(images[0].size))
        low_frequencies = dct_coefficients[:, :_LOW_FREQUENCY_SIDE, :_LOW_FREQUENCY_SIDE]
        samples = low_frequencies.reshape(len(images), -1)
        eigenvalues, vectors = compute_principal_components(
            samples, max(1, min(rank, len(samples) // 8, len(samples.T) // 2)), rng
        )
        component_std = np.sqrt(eigenvalues.clip(1e-9 * eigenvalues.max()) / len(samples))
        scores = samples @ vectors.T.astype(np.float32)
        total_variance = np.mean(dct_coefficients**2, axis=0)
        low_frequencies -= (scores @ vectors.astype(np.float32)).reshape(low_frequencies.shape)
        # The floor allows for images unlike any in the training set.
        spectrum = np.maximum(np.mean(dct_coefficients**2, axis=0), 0.003 * total_variance + 1e-8).astype(
            np.float32
        )
        components = (
            (vectors * component_std[:, None]).reshape(-1, *low_frequencies.shape[1:]).astype(np.float16)
        )
        return cls(components, spectrum, GaussianMixture.fit(scores, component_std, cluster_count, rng))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays of a model. The keys are part of the file format."""
        return {
            "prior.components": self.components,
            "prior.spectrum": self.spectrum,
            "prior.factors": self.mixture.factors,
            "prior.chances": self.mixture.probabilities,
            "prior.leftover": self.mixture.residual_variances,
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "ImagePrior":
        """Deserialize the prior from a model's arrays."""
        mixture = GaussianMixture(arrays["prior.factors"], arrays["prior.chances"], arrays["prior.leftover"])
        return cls(arrays["prior.components"], arrays["prior.spectrum"], mixture)

    def resize_to_field(self, shape: Shape) -> "ImagePrior":
        """Return the prior of the same scenes on a field of `shape`, in units of its orthonormal DCT."""
        frequency_y, frequency_x = np.ogrid[: shape[0], : shape[1]]
        clipped_y = frequency_y.clip(0, len(self.spectrum) - 1)
        clipped_x = frequency_x.clip(0, len(self.spectrum.T) - 1)
        tail = (
            (1 + np.hypot(clipped_y, clipped_x)) / (1 + np.hypot(frequency_y, frequency_x))
        ) ** _TAIL_EXPONENT
        pixel_count = shape[0] * shape[1]
        return ImagePrior(
            self.components[:, : shape[0], : shape[1]].astype(np.float32) * np.float32(np.sqrt(pixel_count)),
            (self.spectrum[clipped_y, clipped_x] * tail * pixel_count).astype(np.float32),
            self.mixture,
        )

    def compute_total_spectrum(self) -> np.ndarray:
        """Return the (height, width) variance at each frequency, including that of the components."""
        total = self.spectrum.copy()
        _, height, width = self.components.shape
        total[:height, :width] += np.sum(self.components**2, axis=0)
        return total

    def project_onto_patterns(self, patterns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Project the prior onto (count, height, width) `patterns`.

        Returns
        -------
        responses : numpy.ndarray
            (count, rank): each pattern's bucket for each component.
        covariance : numpy.ndarray
            (count, count): the buckets' covariance, excluding the mixture's factors.
        """
        dct_coefficients = compute_dct(patterns)
        scores = self._compute_scores(dct_coefficients).astype(float)
        weighted = (dct_coefficients * np.sqrt(self.spectrum)).reshape(len(patterns), -1)
        return scores, weighted @ weighted.T + scores * self.mixture.residual_variances @ scores.T

    def apply_covariance(self, images: np.ndarray, variances: np.ndarray | float = 1.0) -> np.ndarray:
        """Multiply (count, height, width) `images` by the covariance, given the scores' `variances`."""
        dct_coefficients = compute_dct(images)
        return self.synthesize_images(
            self._compute_scores(dct_coefficients) * np.float32(variances), self.spectrum * dct_coefficients
        )

    def sample_images(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return (count, height, width) random samples of the prior."""
        noise = rng.standard_normal((count, *self.spectrum.shape), np.float32)
        return self.synthesize_images(self.mixture.draw_samples(count, rng), np.sqrt(self.spectrum) * noise)

    def synthesize_images(self, scores: np.ndarray, dct_coefficients: np.ndarray | None = None) -> np.ndarray:
        """Return images with the (count, rank) component `scores`, added in place to `dct_coefficients`."""
        _, height, width = self.components.shape
        dct_coefficients = (
            np.zeros((len(scores), *self.spectrum.shape), np.float32)
            if dct_coefficients is None
            else dct_coefficients
        )
        dct_coefficients[:, :height, :width] += np.tensordot(scores.astype(np.float32), self.components, 1)
        return compute_inverse_dct(dct_coefficients)

    def _compute_scores(self, dct_coefficients: np.ndarray) -> np.ndarray:
        _, height, width = self.components.shape
        return np.tensordot(dct_coefficients[:, :height, :width], self.components, ((1, 2), (1, 2)))


def compute_dct(images: np.ndarray) -> np.ndarray:
    """Return the orthonormal DCT over the last two axes."""
    return np.asarray(scipy.fft.dctn(images, axes=(-2, -1), norm="ortho"))


def compute_inverse_dct(dct_coefficients: np.ndarray) -> np.ndarray:
    """Return the inverse orthonormal DCT over the last two axes."""
    return np.asarray(scipy.fft.idctn(dct_coefficients, axes=(-2, -1), norm="ortho"))


def standardize_images(images: np.ndarray) -> np.ndarray:
    """Scale each image to zero mean and unit variance. A uniform image becomes zero."""
    centred = images - images.mean((-2, -1), keepdims=True)
    std = centred.std((-2, -1), keepdims=True)
    return centred / np.where(std > 0, std, 1)
