"""Classical and differential ghost imaging."""

import numpy as np

from ..patterns.operators import Operator
from .gain_offset import restore_gain_and_offset
from .orthonormalize import remove_flat_component
from .solver import Measurement


class CorrelationSolver:
    """Computes ⟨R S⟩ − ⟨R⟩⟨S⟩, with the gain and offset that best reproduce the buckets."""

    def __init__(self, operator: Operator, model: None = None) -> None:
        self._operator = operator

    def solve(self, measurement: Measurement, /) -> np.ndarray:
        """Return the (height, width) correlation image."""
        rows = measurement.rows
        buckets = measurement.buckets
        flat_buckets = self._operator.flat_buckets[rows]
        signal = self._get_signal(buckets, flat_buckets)
        measured_operator = (
            self._operator if len(rows) == self._operator.count else self._operator.select_rows(rows)
        )
        image = measured_operator.adjoint(signal - signal.mean())
        image -= image.mean()
        image /= np.abs(image).max() or 1.0
        return restore_gain_and_offset(image, measured_operator.forward(image), flat_buckets, buckets)[0]

    def _get_signal(self, buckets: np.ndarray, flat_buckets: np.ndarray) -> np.ndarray:
        return buckets


class DifferentialSolver(CorrelationSolver):
    """Correlates the buckets after removing the contribution of each pattern's total intensity."""

    def _get_signal(self, buckets: np.ndarray, flat_buckets: np.ndarray) -> np.ndarray:
        # Use regression, because the textbook ⟨S⟩/⟨ΣR⟩ is 0/0 for patterns with inverses.
        return remove_flat_component(buckets, flat_buckets)
