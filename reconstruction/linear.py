"""Linear inversion, exact or regularised."""

import numpy as np

from ..patterns.operators import Operator
from .noise import apply_wiener_filter, estimate_bucket_noise
from .orthonormalize import Orthonormalizer
from .solver import Measurement


class OrthonormalSolver:
    """Computes Σ S̃ R̃ over orthonormalized patterns: the minimum-norm image that gives the buckets."""

    def __init__(self, operator: Operator, model: None = None) -> None:
        self._orthonormalizer = Orthonormalizer(operator)

    def solve(self, measurement: Measurement, /) -> np.ndarray:
        """Return the (height, width) minimum-norm image."""
        system = self._orthonormalizer.get_system(measurement.rows)
        return system.rows.adjoint(system.compute_coefficients(measurement.buckets))


class InverseSolver(OrthonormalSolver):
    """Inverts about a uniform background, with a Wiener filter on the coefficients."""

    def solve(self, measurement: Measurement, /) -> np.ndarray:
        """Return the (height, width) regularised image."""
        system = self._orthonormalizer.get_system(measurement.rows)
        background, detail = system.split_background(measurement.buckets)
        if len(detail) and (noise := estimate_bucket_noise(system, measurement)):
            detail = apply_wiener_filter(detail, system.get_variance(noise))
        # With the background removed, single precision is sufficient.
        detail = detail.astype(np.float32)
        return np.add(system.rows.adjoint(detail), background, dtype=float)
