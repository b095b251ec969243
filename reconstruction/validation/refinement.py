"""Total-variation estimates, for the cases that a linear estimate leaves undecided."""

import numpy as np

from ...patterns.operators import DenseOperator, Operator
from ..solver import Measurement

# A larger matrix takes too long, and its many buckets already determine the baseline well.
_MAX_MATRIX_SIZE = 2**21


def solve_total_variation(operator: Operator, buckets: np.ndarray) -> np.ndarray:
    """Return the image of (patterns,) `buckets`, which are NaN where unmeasured."""
    # Imported here, since loading Numba takes longer than all other validation.
    from ..tv import TotalVariation

    rows = np.flatnonzero(np.isfinite(buckets))
    return TotalVariation(operator).solve(Measurement(rows, buckets[rows]))


def refine_baseline(
    operator: Operator, buckets: np.ndarray, design: np.ndarray
) -> tuple[float, np.ndarray] | None:
    """Estimate the weights of the (patterns, terms) `design` together with the image of least variation.

    Returns
    -------
    tuple or None
        The image's mean and the weights. None for a transform or a large matrix.
    """
    if not isinstance(operator, DenseOperator) or operator.stack.size > _MAX_MATRIX_SIZE:
        return None
    rows = np.flatnonzero(np.isfinite(buckets))
    matrix = operator.select_rows(rows).matrix
    # These combinations of buckets are free of the baseline.
    complement = np.linalg.qr(design[rows], "complete").Q[:, design.shape[1] :].T
    projected = DenseOperator((complement @ matrix).reshape(-1, *operator.shape))
    image = solve_total_variation(projected, complement @ buckets[rows])
    return float(image.mean()), np.linalg.lstsq(design[rows], buckets[rows] - matrix @ image.ravel())[0]
