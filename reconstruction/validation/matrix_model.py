"""Scenes seen through any matrix of patterns, as a Gaussian process with a power-law spectrum."""

import math

import numpy as np

from ...patterns.operators import DenseOperator
from .scene_model import Outliers
from .statistics import (
    ROUNDING,
    build_cosine_basis,
    build_polynomials,
    compute_prior_spectrum,
    estimate_deviation,
    select_evenly,
)

# These bound the time. Finer detail counts as noise.
_MAX_ROW_COUNT = 640
# A set that is this small is modelled whole, since near full sampling it amplifies any outlier.
_WHOLE_MATRIX_SIZE = 2**21
_WHOLE_ROW_COUNT = 1024
_MAX_FREQUENCY_COUNT = 32
# Trial variances of white noise, relative to the covariance's mean eigenvalue.
_NOISE_VARIANCES = np.geomspace(1e-7, 100, 19)
_GROSS_DEVIATIONS = 7.0
_OUTLIER_DEVIATIONS = 5.5
_COHERENT_OUTLIER_DEVIATIONS = 8.0
_MAX_OUTLIER_FRACTION = 0.05
# Above this ratio of prior variances, some patterns resemble a scene and may give any large bucket.
_COHERENCE_RATIO = 8.0
# A pattern with this fraction of its power in one cosine responds strongly to a grating.
_CONCENTRATION = 0.15


class MatrixModel:
    """The `SceneModel` of a `DenseOperator`.

    Parameters
    ----------
    operator : DenseOperator
        The patterns.
    rows : numpy.ndarray
        The patterns that have buckets. At most `max_row_count` of them are modelled.
    max_row_count : int, optional
        Set-up time grows with its cube.
    """

    needs_phase_test = False

    def __init__(self, operator: DenseOperator, rows: np.ndarray, max_row_count: int | None = None) -> None:
        self.operator = operator
        is_small = operator.stack.size <= _WHOLE_MATRIX_SIZE
        self._rows = select_evenly(rows, max_row_count or (_WHOLE_ROW_COUNT if is_small else _MAX_ROW_COUNT))
        self._cosines = [
            build_cosine_basis(side, min(side, _MAX_FREQUENCY_COUNT)).astype(np.float32)
            for side in operator.shape
        ]
        vertical, horizontal = self._cosines
        spectra = operator.scale * (vertical @ (operator.stack[self._rows].astype(np.float32) @ horizontal.T))
        pixel_count = math.prod(operator.shape)
        flat = spectra[:, 0, 0].astype(float) * math.sqrt(pixel_count) + operator.offset * pixel_count
        self._flat = np.where(np.abs(flat) < 1e-5 * np.abs(spectra).max(), 0, flat)
        power = spectra.reshape(len(spectra), -1)[:, 1:] ** 2
        self._is_concentrated = np.zeros(operator.count, bool)
        self._is_concentrated[self._rows] = power.max(axis=1) >= _CONCENTRATION * power.sum(axis=1)
        self._amplitudes = np.sqrt(compute_prior_spectrum(*spectra.shape[1:])).ravel()
        self._amplitudes[0] = 0
        self._factor = spectra.reshape(len(spectra), -1) * self._amplitudes
        variances = np.sum(self._factor**2, axis=1)
        self._unit = math.sqrt(variances.mean()) or 1.0
        self._factor /= self._unit
        self._is_coherent = variances.max() > _COHERENCE_RATIO * np.median(variances)
        eigenvalues, self._eigenvectors = np.linalg.eigh(self._factor @ self._factor.T)
        self._variances = eigenvalues.clip(0) + _NOISE_VARIANCES[:, None]
        self._trend = build_polynomials(operator.count, 2)[self._rows]

    @property
    def flat_buckets(self) -> np.ndarray:
        """The buckets of an image of ones."""
        return self.operator.flat_buckets

    def compute_evidence(self, buckets: np.ndarray) -> float:
        """Return the marginal likelihood over that of white noise, both with a free trend."""
        values = self._mask_gross_outliers(buckets)[self._rows]
        missing = np.isnan(values)
        trend = self._trend[~missing]
        sums = [
            _compute_residual_sum(values[~missing], design)
            for design in (trend, np.column_stack([trend, self._flat[~missing]]))
        ]
        mean_evidence = 0.5 * (len(trend) - 4) * math.log(sums[0] / sums[1]) - 1
        return self.compute_detail_evidence(buckets) + mean_evidence

    def compute_detail_evidence(self, buckets: np.ndarray) -> float:
        """Return the evidence without that of the scene's mean, which survives a diffuser."""
        values = self._mask_gross_outliers(buckets)[self._rows]
        log_likelihoods = self._fit_noise_levels(values, np.column_stack([self._trend, self._flat]))[0]
        return float(log_likelihoods.max() - log_likelihoods[-1])

    def compute_phase_evidence(self, buckets: np.ndarray) -> None:
        """Return None, since `compute_evidence` uses signed values."""

    def is_sparse(self, buckets: np.ndarray) -> bool:
        """Return False, since a sparse scene gives no distinctive buckets through arbitrary patterns."""
        return False

    def whiten_rows(self, buckets: np.ndarray, baseline: np.ndarray) -> np.ndarray:
        """Return rows in the covariance's eigenbasis, with unmeasured buckets projected out."""
        values, design = buckets[self._rows], baseline[self._rows]
        log_likelihoods, residuals = self._fit_noise_levels(values, np.column_stack([design, self._flat]))
        best = log_likelihoods.argmax()
        weights = self._variances[best, :, None] ** -0.5
        rows = weights * (self._eigenvectors.T @ np.column_stack([np.nan_to_num(values), design]))
        indicators = np.linalg.qr(weights * self._eigenvectors[np.isnan(values)].T).Q
        rows -= indicators @ (indicators.T @ rows)
        degrees = max(np.isfinite(values).sum() - design.shape[1], 1)
        deviation = math.sqrt(np.sum(residuals[best] ** 2 / self._variances[best]) / degrees)
        return rows / max(deviation, ROUNDING * np.nanmax(np.abs(values)), 1e-150)

    def find_outliers(self, buckets: np.ndarray) -> Outliers:
        """Return buckets that the others predict badly, by leave-one-out residuals."""
        masked = buckets.copy()
        unmodelled = np.delete(np.arange(len(buckets)), self._rows)
        if not self._is_coherent:
            masked[unmodelled] = self._mask_gross_outliers(buckets)[unmodelled]
        design = np.column_stack([self._trend, self._flat])
        least_limit = _COHERENT_OUTLIER_DEVIATIONS if self._is_coherent else _OUTLIER_DEVIATIONS
        for _ in range(math.ceil(_MAX_OUTLIER_FRACTION * len(self._rows))):
            deviations = self._compute_deviations(masked[self._rows], design)
            limit = max(least_limit, 2.5 * np.percentile(deviations, 95))
            if deviations.max() < limit:
                break
            masked[self._rows[deviations >= max(limit, 0.5 * deviations.max())]] = np.nan
        rows = np.flatnonzero(np.isnan(masked) & np.isfinite(buckets))
        is_certain = ~self._is_concentrated[rows] | (np.abs(buckets[rows]) > 3 * np.nanmax(np.abs(masked)))
        return Outliers(rows[is_certain], rows[~is_certain])

    def estimate_scales(self, buckets: np.ndarray) -> np.ndarray:
        """Return a fraction of the buckets' spread, since the others largely predict each one."""
        return np.full(len(buckets), 0.3 * estimate_deviation(buckets[np.isfinite(buckets)]))

    def estimate_image(self, buckets: np.ndarray) -> np.ndarray:
        """Return the posterior mean."""
        values = buckets[self._rows]
        log_likelihoods, residuals = self._fit_noise_levels(values, self._flat[:, None])
        best = log_likelihoods.argmax()
        spectrum = self._eigenvectors @ (residuals[best] / self._variances[best]) @ self._factor
        is_measured = np.isfinite(values)
        flat = self._flat[is_measured]
        level = flat @ (values - self._eigenvectors @ residuals[best])[is_measured] / (flat @ flat or 1)
        vertical, horizontal = self._cosines
        spectrum = (spectrum * self._amplitudes / self._unit).reshape(len(vertical), -1)
        return level + vertical.T @ spectrum @ horizontal

    def _mask_gross_outliers(self, buckets: np.ndarray) -> np.ndarray:
        measured = buckets[np.isfinite(buckets)]
        deviations = np.abs(buckets - np.median(measured))
        limit = max(
            _GROSS_DEVIATIONS * estimate_deviation(measured),
            1.5 * np.nanquantile(deviations, 1 - _MAX_OUTLIER_FRACTION),
        )
        if self._is_coherent:
            limit = max(limit, 10 * np.sort(deviations[np.isfinite(buckets)])[-3:][0])
        return np.where(deviations > limit, np.nan, buckets)

    def _rotate_design(self, values: np.ndarray, design: np.ndarray) -> np.ndarray:
        """Return an orthonormal basis of `design` and of each unmeasured row, in the eigenbasis."""
        columns = np.column_stack([self._eigenvectors.T @ design, self._eigenvectors[np.isnan(values)].T])
        norms = np.linalg.norm(columns, axis=0)
        basis, singular_values, _ = np.linalg.svd(columns / np.where(norms, norms, 1), full_matrices=False)
        return basis[:, singular_values > 1e-5]

    def _fit_noise_levels(self, values: np.ndarray, design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the restricted log-likelihood and the rotated residuals, for each trial noise."""
        basis = self._rotate_design(values, design)
        rotated = np.nan_to_num(values) @ self._eigenvectors
        rotated -= basis @ (rotated @ basis)
        weighted = basis.T / self._variances[:, None]
        gram = weighted @ basis
        residuals = rotated - (basis @ np.linalg.solve(gram, weighted @ rotated[:, None]))[..., 0]
        sums = np.sum(residuals**2 / self._variances, axis=1) + 1e-300
        deviances = np.log(self._variances).sum(axis=1) + np.linalg.slogdet(gram).logabsdet
        return -0.5 * (deviances + (len(values) - basis.shape[1]) * np.log(sums)), residuals

    def _compute_deviations(self, values: np.ndarray, design: np.ndarray) -> np.ndarray:
        """Return each leave-one-out residual's magnitude, in robust standard deviations."""
        log_likelihoods, residuals = self._fit_noise_levels(values, design)
        best = log_likelihoods.argmax()
        variances = self._variances[best]
        basis = np.linalg.qr(self._rotate_design(values, design) / np.sqrt(variances)[:, None]).Q
        whitening = self._eigenvectors / np.sqrt(variances)
        total_precision = np.sum(whitening**2, axis=1)
        precision = total_precision - np.sum((whitening @ basis) ** 2, axis=1)
        is_testable = precision > 1e-6 * total_precision
        scores = np.abs(self._eigenvectors @ (residuals[best] / variances))[is_testable]
        scores /= np.sqrt(precision[is_testable])
        deviations = np.zeros(len(values))
        deviations[is_testable] = scores / max(
            1.4826 * np.median(scores), 1e-6 * np.nanmax(np.abs(values)), 1e-150
        )
        return deviations


def _compute_residual_sum(values: np.ndarray, design: np.ndarray) -> float:
    residuals = values - design @ np.linalg.lstsq(design, values, rcond=1e-9)[0]
    return max(float(residuals @ residuals), ROUNDING**2 * float(values @ values), 1e-300)
