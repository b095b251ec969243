"""Scenes seen through an orthonormal transform: Hadamard, Fourier or Haar patterns.

A complete set fits any buckets, so prediction cannot judge it. Two properties of images can: their
coefficients' magnitudes follow a power law, and their signs combine into sparse gradients.
"""

import math
from functools import lru_cache

import numpy as np

from ...patterns.operators import TransformOperator
from .frequency_layout import build_layout
from .scene_model import Outliers
from .statistics import (
    ROUNDING,
    compute_negative_fraction,
    compute_normal_scores,
    compute_regression_evidence,
    fit_trend,
)

_SURROGATE_COUNT = 16
# In the phase test, a coefficient counts for at most this many times its expected magnitude.
_CLIP_RATIO = 5.0
# An outlier exceeds its neighbours and its expected magnitude by this factor.
_ISOLATION_RATIO = 6.0
# Negative light proves an outlier only from this factor, since a partial set rings.
_GROSS_RATIO = 15.0
_MAX_OUTLIER_FRACTION = 0.03
# An oblique grating or a checkerboard has about this many strong coefficients.
_SPARSE_COUNT = 8
# The coefficients of an image are not independent, so they weigh less than their number suggests.
_DEPENDENCE_FACTOR = 1.5
_MIN_ROUGHNESS_TEST_COUNT = 256
_NONNEGATIVE_LIMIT = 0.2
_STRUCTURE_NATS = 10.0


class TransformModel:
    """The `SceneModel` of a `TransformOperator` whose functions are ordered by frequency."""

    def __init__(self, operator: TransformOperator) -> None:
        self.operator = operator
        self._layout = build_layout(operator.transform, operator.shape)
        self.flat_buckets = operator.flat_buckets
        self.needs_phase_test = self._layout.parent is None
        pixel_count = math.prod(operator.shape)
        self._flat = (self.flat_buckets - operator.offset * pixel_count) / operator.gain
        self._is_mean = np.abs(self._flat) > 1e-6 * math.sqrt(pixel_count)
        self._features = self._layout.features[operator.index]
        self._rows = np.full(len(self._layout.vertical) + 1, -1)
        self._rows[operator.index] = np.arange(operator.count)

    def compute_evidence(self, buckets: np.ndarray) -> float:
        """Return the evidence in the ranks of the magnitudes, which no single coefficient can dominate."""
        magnitudes, scores = _rank_magnitudes(buckets.astype(float).tobytes(), self._is_mean.tobytes())
        is_detail = np.isfinite(scores)
        features = self._features
        if self._layout.parent is not None:
            features = np.column_stack([features, self._compute_context(scores)])
        evidence = compute_regression_evidence(scores[is_detail], features[is_detail])
        mean_magnitudes = magnitudes[self._is_mean & np.isfinite(buckets)]
        if len(mean_magnitudes):
            # Light is not negative, so the uniform pattern usually gives the largest bucket.
            rank = np.count_nonzero(magnitudes[is_detail] >= mean_magnitudes.max())
            evidence += math.log(0.1 + 0.9 * is_detail.sum() / (rank + 1) ** 3)
        return evidence

    def compute_phase_evidence(self, buckets: np.ndarray) -> float:
        """Return z² / 2 for the image's roughness, against images whose coefficients have random signs."""
        coefficients = self._compute_detail(buckets)
        limit = _CLIP_RATIO * self._fit_scales(coefficients)
        coefficients = np.nan_to_num(np.clip(coefficients, -limit, limit))
        coefficients = (coefficients / (np.abs(coefficients).max() or 1)).astype(np.float32)
        signs = 2 * np.random.default_rng(0).integers(0, 2, (_SURROGATE_COUNT, len(buckets)), np.int8) - 1
        adjoint = self.operator.basis.adjoint
        surrogates = np.array([_compute_roughness(adjoint(coefficients * row)) for row in signs])
        excess = surrogates.mean() - _compute_roughness(adjoint(coefficients))
        deviation = max(surrogates.std(ddof=1), 0.1 * surrogates.mean() / math.sqrt(len(buckets)), ROUNDING)
        return 0.5 * max(float(excess / deviation), 0) ** 2

    def is_sparse(self, buckets: np.ndarray) -> bool:
        """Return whether a few coefficients, or those of one axis, stand alone above white noise."""
        power = self._compute_detail(buckets) ** 2
        is_detail = np.isfinite(power)
        power = power[is_detail]
        is_signal = power > 40 * np.median(power)
        if not is_signal.any() or power[~is_signal].mean() > 3.0 * np.median(power):
            return False
        if np.count_nonzero(is_signal) <= _SPARSE_COUNT:
            return True
        functions = self.operator.index[is_detail][is_signal]
        layout = self._layout
        return not np.ptp(layout.vertical[functions]) or np.ptp(layout.horizontal[functions]) <= 1

    def whiten_rows(self, buckets: np.ndarray, baseline: np.ndarray) -> np.ndarray:
        """Divide each row by its expected magnitude, or by its own where that is larger."""
        coefficients = self._compute_detail(buckets)
        scales = self._fit_scales(coefficients)
        # The weights of a Student t likelihood.
        scales = _DEPENDENCE_FACTOR * np.sqrt((4 * scales**2 + np.nan_to_num(coefficients) ** 2) / 5)
        scales[self._is_mean] = scales.min()
        rows = np.column_stack([buckets, baseline]) / (scales * self.operator.gain)[:, None]
        return rows[np.isfinite(buckets)]

    def find_outliers(self, buckets: np.ndarray) -> Outliers:
        """Return isolated large coefficients that make the image rougher or its light negative."""
        coefficients = self._compute_detail(buckets)
        scales = self._fit_scales(coefficients)
        ratios = np.nan_to_num(np.abs(coefficients) / scales)
        rows = np.flatnonzero(ratios > _ISOLATION_RATIO)
        neighbours = self._rows[self._layout.find_neighbours(self.operator.index[rows])]
        # The third largest, since consecutive outliers are often neighbours.
        context = np.sort(np.where(neighbours < 0, 0, ratios[neighbours]), axis=1)[:, -3]
        rows = rows[ratios[rows] > _ISOLATION_RATIO * context]
        rows = rows[np.argsort(-np.abs(coefficients[rows]))][
            : math.ceil(_MAX_OUTLIER_FRACTION * len(buckets))
        ]
        return self._classify_outliers(buckets, coefficients, rows, ratios > _GROSS_RATIO)

    def estimate_scales(self, buckets: np.ndarray) -> np.ndarray:
        """Return the magnitudes of the fitted power law. That of the uniform pattern is the largest."""
        scales = self._fit_scales(self._compute_detail(buckets))
        return np.where(self._is_mean, scales.max(), scales) * self.operator.gain

    def estimate_image(self, buckets: np.ndarray) -> np.ndarray:
        """Return the inverse transform, with zero for the unmeasured coefficients."""
        is_mean = self._is_mean & np.isfinite(buckets)
        flat = self.flat_buckets[is_mean]
        level = float(flat @ buckets[is_mean]) / float(flat @ flat) if len(flat) else 0.0
        detail = np.nan_to_num(buckets - level * self.flat_buckets) / self.operator.gain
        return level + self.operator.basis.adjoint(detail)

    def _compute_detail(self, buckets: np.ndarray) -> np.ndarray:
        return np.where(self._is_mean, np.nan, _remove_trend(buckets, self._is_mean) / self.operator.gain)

    def _compute_context(self, scores: np.ndarray) -> np.ndarray:
        """Return each wavelet's parent score, since an edge excites every level at its position."""
        assert self._layout.parent is not None
        parents = self._rows[self._layout.parent[self.operator.index]]
        return np.where(parents < 0, 0, np.nan_to_num(scores[parents]))

    def _fit_scales(self, coefficients: np.ndarray) -> np.ndarray:
        is_known = np.isfinite(coefficients)
        magnitudes = np.abs(coefficients[is_known])
        floor = max(0.3 * float(np.median(magnitudes)), 1e-4 * float(magnitudes.mean()), 1e-150)
        design = np.column_stack([np.ones(len(coefficients)), self._features])
        known = design[is_known]
        weights = np.linalg.lstsq(known.T @ known, np.log(magnitudes + floor) @ known, rcond=1e-12)[0]
        return np.exp(np.clip(design @ weights, np.log(floor), np.log(magnitudes.max() + floor)))

    def _classify_outliers(
        self, buckets: np.ndarray, coefficients: np.ndarray, rows: np.ndarray, is_gross: np.ndarray
    ) -> Outliers:
        certain, suspected = [], []
        remainder = buckets.copy()
        remainder[rows] = np.nan
        if len(rows) and self._has_structure(remainder):
            trend = buckets - _remove_trend(buckets, self._is_mean)
            level = np.nansum((self._flat * (buckets - trend) / self.operator.gain)[self._is_mean])
            kept = np.nan_to_num(coefficients)
            # Rows are tried from the largest, against an image that lacks all of them.
            kept[rows] = 0
            image = self.operator.basis.adjoint(kept) + level / math.prod(self.operator.shape)
            whole = image + self.operator.basis.adjoint(np.nan_to_num(coefficients) - kept)
            negative_whole, negative_rest = (
                compute_negative_fraction(np.sign(level) * item) for item in (whole, image)
            )
            # If together they restore a non-negative image, they are a target's strongest coefficients.
            for row in rows if negative_whole >= 0.25 * negative_rest else ():
                single = np.zeros(len(buckets))
                single[row] = coefficients[row]
                candidate = image + self.operator.basis.adjoint(single)
                match self._classify_outlier(row, bool(is_gross[row]), image, candidate):
                    case "certain":
                        certain.append(row)
                    case "suspected":
                        suspected.append(row)
                    case _:
                        image = candidate
        return Outliers(np.array(certain, int), np.array(suspected, int))

    def _has_structure(self, buckets: np.ndarray) -> bool:
        """Return False for a grating's harmonics and noise, whose fundamental must not be removed."""
        detail = np.where(self._is_mean, np.nan, buckets)
        return not self.is_sparse(detail) and self.compute_evidence(detail) > _STRUCTURE_NATS

    def _classify_outlier(self, row: int, is_gross: bool, without: np.ndarray, including: np.ndarray) -> str:
        sign = math.copysign(1, without.mean())
        negative_before = compute_negative_fraction(sign * without)
        negative_after = compute_negative_fraction(sign * including)
        energy_ratio = float(np.var(including - without) / (np.var(without) or 1))
        roughness_ratio = _compute_roughness(including) / (_compute_roughness(without) or 1)
        # The image of a few coefficients is too coarse for its roughness to prove anything.
        may_be_grating = bool(self._layout.is_grating[self.operator.index[row]])
        may_be_grating |= self.operator.count < _MIN_ROUGHNESS_TEST_COUNT
        if is_gross and negative_before < _NONNEGATIVE_LIMIT:
            # A grating of full contrast rings below zero, and a signed scene's large shapes are smooth.
            margin = 0.1 if may_be_grating or roughness_ratio < 1.01 else 0.02
            # A fine wavelet changes the fraction little, but drives its own pixels far below zero.
            undershoot = max(0.8 * float(np.max(sign * without)), -2 * float(np.min(sign * without)))
            if negative_after > 1.5 * negative_before + margin or np.min(sign * including) < -undershoot:
                return "certain"
        if energy_ratio < 0.01 or roughness_ratio < 1.1:
            return "scene"
        if may_be_grating:
            return "certain" if energy_ratio > 100 and negative_after > _NONNEGATIVE_LIMIT else "suspected"
        return "certain" if is_gross and energy_ratio > 0.05 else "suspected"


def _remove_trend(buckets: np.ndarray, is_mean: np.ndarray) -> np.ndarray:
    residuals = buckets - fit_trend(np.where(is_mean, np.nan, buckets))
    residuals[np.abs(residuals) < ROUNDING * np.nanmax(np.abs(buckets))] = 0
    return residuals


# Each order of a family is tried on the same ten shifts of the readings.
@lru_cache(maxsize=10)
def _rank_magnitudes(bucket_bytes: bytes, is_mean_bytes: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Return the detrended magnitudes, and their normal scores with NaN for the uniform pattern."""
    is_mean = np.frombuffer(is_mean_bytes, bool)
    magnitudes = np.abs(_remove_trend(np.frombuffer(bucket_bytes), is_mean))
    return magnitudes, compute_normal_scores(np.where(is_mean, np.nan, magnitudes))


def _compute_roughness(image: np.ndarray) -> float:
    """Return the mean square root of the gradient's magnitude, which is small for sparse edges."""
    corner = image[:-1, :-1]
    return float(np.mean(np.sqrt(np.abs(image[1:, :-1] - corner) + np.abs(image[:-1, 1:] - corner))))
