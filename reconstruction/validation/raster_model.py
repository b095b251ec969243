"""Scenes seen one pixel at a time, where neighbouring pixels predict each other."""

import math

import numpy as np

from ...patterns.operators import TransformOperator
from .scene_model import Outliers
from .statistics import compute_normal_scores, compute_regression_evidence, estimate_deviation

# Pixels above and to the left, so that the product of the predictions is a likelihood.
_CAUSAL_OFFSETS = ((0, -1), (-1, 0), (-1, -1), (-1, 1), (0, -2), (-2, 0))
_ADJACENT_OFFSETS = (*_CAUSAL_OFFSETS[:4], (0, 1), (1, 0), (1, 1), (1, -1))
_WIDE_OFFSETS = tuple(
    (row, column) for row in range(-3, 1) for column in range(-3, 4) if (row, column) < (0, 0)
)
_MARGIN = 3
_STRUCTURE_NATS = 10.0


class RasterModel:
    """The `SceneModel` of a `TransformOperator` whose functions are single pixels."""

    needs_phase_test = False

    def __init__(self, operator: TransformOperator) -> None:
        self.operator = operator
        self.flat_buckets = operator.flat_buckets
        self._vertical, self._horizontal = np.divmod(operator.index, operator.shape[1])
        self._table = np.full(np.add(operator.shape, 2 * _MARGIN), -1)
        self._table[self._vertical + _MARGIN, self._horizontal + _MARGIN] = np.arange(operator.count)

    def compute_evidence(self, buckets: np.ndarray) -> float:
        """Return the evidence in predicting each pixel's rank from those before it."""
        scores = compute_normal_scores(buckets)
        wide = self._gather_neighbours(scores, _WIDE_OFFSETS)
        mean = np.nansum(wide, axis=1) / (np.isfinite(wide).sum(axis=1) + 0.5)
        nearest = self._gather_neighbours(scores, _CAUSAL_OFFSETS)
        # At a border, the neighbour on the other axis is the best substitute.
        substitute = np.where(np.isnan(nearest[:, 0]), nearest[:, 1], nearest[:, 0])
        substitute = np.where(np.isnan(substitute), mean, substitute)
        features = np.column_stack([np.where(np.isnan(nearest), substitute[:, None], nearest), mean])
        is_measured = np.isfinite(buckets)
        return compute_regression_evidence(scores[is_measured], features[is_measured])

    def compute_phase_evidence(self, buckets: np.ndarray) -> None:
        """Return None, since `compute_evidence` uses signed values."""

    def is_sparse(self, buckets: np.ndarray) -> bool:
        """Return whether a few bright pixels hold most of the variance."""
        power = np.sort((buckets[np.isfinite(buckets)] - np.nanmedian(buckets)) ** 2)[::-1]
        return bool(power[: math.ceil(0.02 * len(power))].sum() > 0.8 * power.sum())

    def whiten_rows(self, buckets: np.ndarray, baseline: np.ndarray) -> np.ndarray:
        """Return differences of adjacent pixels. A scan in rows gives none: its drift is a gradient."""
        neighbours = self._find_neighbours(_CAUSAL_OFFSETS[:4])
        rows, columns = np.nonzero(neighbours >= 0)
        others = neighbours[rows, columns]
        table = np.column_stack([buckets, baseline])
        differences = table[rows] - table[others]
        differences = differences[np.isfinite(differences[:, 0])]
        if not len(differences) or np.median(np.abs(rows - others)) <= self.operator.shape[1] + 1:
            return differences[:0]
        scale = estimate_deviation(differences[:, 0]) or math.inf
        # Each pixel enters several differences, so they are not all independent.
        scale_factor = math.sqrt(max(1, 2 * len(differences) / len(buckets)))
        return differences / (scale_factor * np.sqrt((4 * scale**2 + differences[:, :1] ** 2) / 5))

    def find_outliers(self, buckets: np.ndarray) -> Outliers:
        """Return single pixels far outside the range of a scene that is more than points."""
        low, high = np.nanpercentile(buckets, [2, 98])
        excess = np.maximum(buckets - high, low - buckets) / ((high - low) or math.inf)
        neighbours = np.nan_to_num(self._gather_neighbours(excess, _ADJACENT_OFFSETS))
        is_isolated = (excess > 1) & (np.sort(neighbours, axis=1)[:, -2] < 0.1 * excess)
        if is_isolated.any() and self.compute_evidence(buckets) < _STRUCTURE_NATS:
            is_isolated[:] = False
        is_certain = (excess > 3) | (buckets * np.sign(low + high) < 0)
        return Outliers(np.flatnonzero(is_isolated & is_certain), np.flatnonzero(is_isolated & ~is_certain))

    def estimate_scales(self, buckets: np.ndarray) -> np.ndarray:
        """Return the typical difference between adjacent pixels, for every bucket."""
        differences = np.abs(self._gather_neighbours(buckets, _CAUSAL_OFFSETS[:2]) - buckets[:, None])
        differences = differences[np.isfinite(differences)]
        return np.full(len(buckets), np.median(differences) if len(differences) else np.nanstd(buckets))

    def estimate_image(self, buckets: np.ndarray) -> np.ndarray:
        """Return the measured pixels, with their mean for the others."""
        level = np.nanmean(buckets) / self.flat_buckets[0]
        detail = np.nan_to_num(buckets - level * self.flat_buckets) / self.operator.gain
        return level + self.operator.basis.adjoint(detail)

    def _find_neighbours(self, offsets: tuple[tuple[int, int], ...]) -> np.ndarray:
        vertical, horizontal = np.transpose(offsets) + _MARGIN
        return self._table[self._vertical[:, None] + vertical, self._horizontal[:, None] + horizontal]

    def _gather_neighbours(self, values: np.ndarray, offsets: tuple[tuple[int, int], ...]) -> np.ndarray:
        return np.append(values, np.nan)[self._find_neighbours(offsets)]
