"""Orthonormalization of measured patterns, which gives the form that every solver takes."""

import math
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..patterns.memory_limits import check_memory
from ..patterns.operators import DenseOperator, LinearMap, Operator, TransformOperator

# Squared norms below this fraction of the largest are rounding error and indicate a dependent pattern.
_DEPENDENCE_THRESHOLD = 1e-11
# Below this, Gram-Schmidt leaves noise too correlated for a solver to weigh.
_NEAR_DEPENDENCE_THRESHOLD = 5e-3
# Above this many rows, an eigendecomposition is too slow to justify its exact noise model.
_EIGEN_MAX_ROWS = 2048
_BLOCK_ROWS = 128


@dataclass(frozen=True, eq=False)
class OrthonormalSystem:
    """Orthonormal rows, and the map from buckets to the values of ``rows.forward(image)``."""

    rows: LinearMap
    compute_coefficients: Callable[[np.ndarray], np.ndarray]
    noise_gain: np.ndarray
    """Each coefficient's variance, for buckets of unit variance."""
    flat_buckets: np.ndarray
    """The buckets of an image of ones."""
    redundant_count: int = 0
    """The number of buckets beyond the rank. Their least-squares residual is pure noise."""
    compute_residual_power: Callable[[np.ndarray], float] = lambda buckets: 0.0
    """Returns the sum of squares of that residual."""

    @cached_property
    def flat_coefficients(self) -> np.ndarray:
        """The coefficients of an image of ones."""
        return self.compute_coefficients(self.flat_buckets)

    @cached_property
    def spans_low_frequencies(self) -> bool:
        """Whether the rows span nearly all of a smooth image, as the first rows of an ordered set do."""
        return measure_smooth_coverage(self.rows) > 0.81

    @cached_property
    def _compact_noise_gain(self) -> np.ndarray:
        return self.noise_gain if np.ptp(self.noise_gain) else self.noise_gain[:1]

    @cached_property
    def _trimmed_flat(self) -> np.ndarray:
        """The flat coefficients without trailing zeros. In most transforms only the first remains."""
        nonzero = np.flatnonzero(np.abs(self.flat_coefficients) > 1e-9)
        return self.flat_coefficients[: nonzero[-1] + 1 if len(nonzero) else 0]

    def get_variance(self, noise: float) -> np.ndarray:
        """Return each coefficient's variance for a bucket deviation of `noise`; (1,) if all are equal."""
        return noise**2 * self._compact_noise_gain

    def split_background(self, buckets: np.ndarray) -> tuple[float, np.ndarray]:
        """Separate the best-fitting uniform background from the rest of the image.

        Random patterns with inverses measure a uniform background no better than any other image, so its
        unmeasured part would otherwise dominate the detail.

        Returns
        -------
        background : float
            The background's level.
        detail : numpy.ndarray
            (rows,) coefficients of the remainder.
        """
        coefficients = self.compute_coefficients(buckets)
        flat = self._trimmed_flat
        flat_power = float(flat @ flat)
        background = float(flat @ coefficients[: len(flat)]) / flat_power if flat_power > 1e-9 else 0.0
        coefficients[: len(flat)] -= background * flat
        return background, coefficients


def remove_flat_component(values: np.ndarray, flat: np.ndarray) -> np.ndarray:
    """Remove from (..., rows) `values` their component along `flat`, the response to a uniform image."""
    return values - np.multiply.outer(values @ flat / (flat @ flat or 1), flat)


def measure_smooth_coverage(rows: LinearMap) -> float:
    """Return the fraction of a smooth image's detail, by energy, that the orthonormal `rows` span."""
    probe = np.outer(
        *(np.cos(1 + 10 * np.linspace(0, 1, side, dtype=np.float32) ** 2) for side in rows.shape)
    )
    probe -= probe.mean()
    return float(np.linalg.norm(rows.forward(probe)) / np.linalg.norm(probe)) ** 2


class Orthonormalizer:
    """Orthonormalizes an operator's rows incrementally, so that new buckets cost only their own rows."""

    def __init__(self, operator: Operator) -> None:
        self._operator = operator
        # Calls alternate between an image and its error estimate, which use different rows.
        self._recent_systems: deque[tuple[np.ndarray, OrthonormalSystem]] = deque(maxlen=2)
        self._gram_schmidt: _GramSchmidt | None = None

    def get_system(self, measured_rows: np.ndarray) -> OrthonormalSystem:
        """Return the system for `measured_rows`, the indices of the operator's rows that have buckets."""
        for rows, system in self._recent_systems:
            if rows is measured_rows or np.array_equal(rows, measured_rows):
                return system
        self._recent_systems.appendleft((measured_rows, self._build_system(measured_rows)))
        return self._recent_systems[0][1]

    def _build_system(self, measured_rows: np.ndarray) -> OrthonormalSystem:
        operator = self._operator
        if isinstance(operator, TransformOperator):
            return _build_transform_system(
                operator.select_rows(measured_rows), operator.flat_buckets[measured_rows]
            )
        count = len(measured_rows)
        pixel_count = math.prod(operator.shape)
        # Near full sampling Gram-Schmidt leaves strongly correlated noise, which eigenvectors do not.
        if count <= pixel_count // 2 or _EIGEN_MAX_ROWS < count <= 0.9 * pixel_count:
            if self._gram_schmidt is None or not self._gram_schmidt.shares_prefix_with(measured_rows):
                self._gram_schmidt = _GramSchmidt(operator)
            with suppress(np.linalg.LinAlgError):
                return self._gram_schmidt.extend_system(measured_rows)
        self._gram_schmidt = None
        check_memory(count, operator.shape, 20 * count * pixel_count + 32 * min(count, pixel_count) ** 2)
        return _build_eigenvector_system(operator.select_rows(measured_rows))


class _GramSchmidt:
    """Block Gram-Schmidt in display order: basis = L⁻¹ patterns, where L is the Cholesky factor.

    Rows are only appended, so previously returned systems stay valid.
    """

    def __init__(self, operator: DenseOperator) -> None:
        self._operator = operator
        self._processed_rows = np.empty(0, int)
        self._basis = np.empty((0, math.prod(operator.shape)))
        self._basis_float32 = self._basis.astype(np.float32)
        self._inverse_cholesky = np.empty((0, 0))
        self._flat_buckets = np.empty(0)
        self._noise_gain = np.empty(0)
        self._relative_pivots = np.empty(0)

    def shares_prefix_with(self, measured_rows: np.ndarray) -> bool:
        return np.array_equal(
            measured_rows[: len(self._processed_rows)], self._processed_rows[: len(measured_rows)]
        )

    def extend_system(self, measured_rows: np.ndarray) -> OrthonormalSystem:
        count = len(measured_rows)
        if count > len(self._basis):
            self._grow_buffers(count)
        threshold = _NEAR_DEPENDENCE_THRESHOLD if count <= _EIGEN_MAX_ROWS else _DEPENDENCE_THRESHOLD
        while self._relative_pivots[:count].min(initial=1) > threshold:
            if len(self._processed_rows) >= count:
                return OrthonormalSystem(
                    DenseOperator(self._basis_float32[:count].reshape(-1, *self._operator.shape)),
                    self._inverse_cholesky[:count, :count].__matmul__,
                    self._noise_gain[:count],
                    self._flat_buckets[:count],
                )
            self._append_rows(measured_rows[len(self._processed_rows) :][:_BLOCK_ROWS])
        raise np.linalg.LinAlgError("dependent patterns")

    def _grow_buffers(self, count: int) -> None:
        """Reserve spare capacity from the second call on: a set that has grown once is being acquired."""
        row_count = len(self._processed_rows)
        pixel_count = self._basis.shape[1]
        capacity = min(2 * count, self._operator.count, pixel_count) if row_count else count
        check_memory(count, self._operator.shape, 12 * capacity * pixel_count + 8 * capacity**2)
        basis = np.empty((capacity, pixel_count))
        basis_float32 = np.empty((capacity, pixel_count), np.float32)
        inverse_cholesky = np.zeros((capacity, capacity))
        basis[:row_count] = self._basis[:row_count]
        basis_float32[:row_count] = self._basis_float32[:row_count]
        inverse_cholesky[:row_count, :row_count] = self._inverse_cholesky[:row_count, :row_count]
        self._basis = basis
        self._basis_float32 = basis_float32
        self._inverse_cholesky = inverse_cholesky

    def _append_rows(self, rows: np.ndarray) -> None:
        row_count = len(self._processed_rows)
        block = slice(row_count, row_count + len(rows))
        basis = self._basis[:row_count]
        new_rows = self._operator.select_rows(rows).matrix.astype(float, copy=False)
        max_squared_norm = np.einsum("ij,ij->i", new_rows, new_rows).max()
        row_sums = new_rows.sum(1)
        projections = new_rows @ basis.T
        new_rows -= projections @ basis
        cholesky = np.linalg.cholesky(new_rows @ new_rows.T)
        block_inverse = np.linalg.inv(cholesky)
        self._basis_float32[block] = np.matmul(block_inverse, new_rows, out=self._basis[block])
        self._inverse_cholesky[block, :row_count] = (
            -block_inverse @ projections @ self._inverse_cholesky[:row_count, :row_count]
        )
        self._inverse_cholesky[block, block] = np.tril(block_inverse)
        self._noise_gain = np.append(self._noise_gain, np.sum(self._inverse_cholesky[block] ** 2, axis=1))
        self._relative_pivots = np.append(self._relative_pivots, cholesky.diagonal() ** 2 / max_squared_norm)
        self._flat_buckets = np.append(self._flat_buckets, row_sums)
        self._processed_rows = np.append(self._processed_rows, rows)


def _build_transform_system(operator: TransformOperator, flat_buckets: np.ndarray) -> OrthonormalSystem:
    pixel_count = math.prod(operator.shape)
    scale = 1 / operator.gain
    flat = (flat_buckets - operator.offset * pixel_count) * scale
    flat_power = float(flat @ (flat_buckets * scale))

    def compute_coefficients(buckets: np.ndarray) -> np.ndarray:
        if operator.offset and abs(flat_power) > 1e-9:
            # An offset adds the image's sum to each bucket. Estimate that sum from the best-fitting uniform
            # image, which
            # is exact once the patterns span the uniform image.
            buckets = buckets - operator.offset * pixel_count * (flat @ (buckets * scale)) / flat_power
        return buckets * scale

    return OrthonormalSystem(operator.basis, compute_coefficients, scale**2, flat_buckets)


def _build_eigenvector_system(operator: DenseOperator) -> OrthonormalSystem:
    """Build a least-squares system, which handles dependent patterns and more patterns than pixels."""
    matrix = operator.matrix.astype(float, copy=False)
    is_wide = matrix.shape[0] <= matrix.shape[1]
    eigenvalues, vectors = np.linalg.eigh(matrix @ matrix.T if is_wide else matrix.T @ matrix)
    independent = np.flatnonzero(eigenvalues > _DEPENDENCE_THRESHOLD * eigenvalues[-1])[::-1]
    eigenvalues = eigenvalues[independent]
    vectors = vectors[:, independent].T
    basis = (vectors / np.sqrt(eigenvalues)[:, None]) @ matrix if is_wide else vectors

    def compute_coefficients(buckets: np.ndarray) -> np.ndarray:
        return (
            vectors @ buckets / np.sqrt(eigenvalues)
            if is_wide
            else vectors @ (buckets @ matrix) / eigenvalues
        )

    def compute_residual_power(buckets: np.ndarray) -> float:
        return float(np.sum((buckets - matrix @ (compute_coefficients(buckets) @ basis)) ** 2))

    rows = DenseOperator(np.ascontiguousarray(basis, np.float32).reshape(-1, *operator.shape))
    return OrthonormalSystem(
        rows,
        compute_coefficients,
        1 / eigenvalues,
        matrix.sum(1),
        len(matrix) - len(eigenvalues),
        compute_residual_power,
    )
