"""Linear regression. Inputs and outputs are (examples, length) arrays, real or complex."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import scipy.linalg

# Eigenvalues below this fraction of the largest are the rounding error of 8-bit or float32 images.
_MIN_RELATIVE_EIGENVALUE = 1e-10
_RELATIVE_PENALTIES = np.geomspace(1e-10, 1e-2, 9)
# This many outputs are sufficient to select the penalty.
_TUNING_OUTPUT_COUNT = 48
_PAPER_PASSES = 300
_PAPER_LEARNING_RATE = 0.01


class RidgeRegression:
    """Ridge regression, with the penalty selected by leave-one-out cross-validation.

    Parameters
    ----------
    inputs
        (examples, input length).
    outputs
        (examples, output length).
    validation_mask
        (examples,) which examples are left out in turn; by default all.
    """

    def __init__(
        self, inputs: np.ndarray, outputs: np.ndarray, validation_mask: np.ndarray | None = None
    ) -> None:
        self._inputs = inputs
        self._outputs = outputs
        self._validation_mask = np.ones(len(inputs), bool) if validation_mask is None else validation_mask
        self._eigenvalues, self._left_vectors = compute_left_singular_vectors(
            inputs, _MIN_RELATIVE_EIGENVALUE
        )
        output_subset = outputs[:, :: -(-outputs.shape[1] // _TUNING_OUTPUT_COUNT)]
        errors = [
            np.mean(np.abs(residuals) ** 2)
            for residuals in self._iter_leave_one_out_errors(
                output_subset, self._eigenvalues[0] * _RELATIVE_PENALTIES
            )
        ]
        self._penalty = self._eigenvalues[0] * _RELATIVE_PENALTIES[np.argmin(errors)]
        self.mean_square_error = float(min(errors))

    def compute_weights(self) -> np.ndarray:
        """Return the (outputs, inputs) matrix W for which y ≈ W x. It is zero outside the inputs' span."""
        scaled_vectors = self._left_vectors.conj() / (self._eigenvalues + self._penalty)
        return np.linalg.multi_dot(
            [self._outputs.T, scaled_vectors, self._left_vectors.T, self._inputs.conj()]
        )

    def compute_leave_one_out_errors(self) -> np.ndarray:
        """Return the (validation examples, outputs) leave-one-out residuals."""
        return next(self._iter_leave_one_out_errors(self._outputs, [self._penalty]))

    def _iter_leave_one_out_errors(
        self, outputs: np.ndarray, penalties: Iterable[float]
    ) -> Iterator[np.ndarray]:
        vectors = self._left_vectors
        null_residual = 0.0
        null_leverage = 0.0
        projected = vectors.conj().T @ outputs
        squares = np.abs(vectors) ** 2
        if len(self._eigenvalues) < len(vectors):
            null_residual = outputs - vectors @ projected
            null_leverage = np.maximum(1 - squares.sum(1), 0)
        for penalty in penalties:
            shrinkage = penalty / (self._eigenvalues + penalty)
            residual = null_residual + vectors @ (shrinkage[:, None] * projected)
            one_minus_leverage = null_leverage + squares @ shrinkage
            yield (residual / one_minus_leverage[:, None])[self._validation_mask]


def compute_left_singular_vectors(
    matrix: np.ndarray, tolerance: float, rank: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the significant squared singular values and left singular vectors of `matrix`.

    Parameters
    ----------
    matrix
        (rows, columns).
    tolerance
        Squared singular values below this fraction of the largest are dropped.
    rank
        A known upper bound on the rank, which allows a faster randomized range finder.

    Returns
    -------
    eigenvalues : numpy.ndarray
        (count,) squared singular values, descending.
    vectors : numpy.ndarray
        (rows, count).
    """
    if rank is not None and 2 * rank < min(matrix.shape):
        basis = np.linalg.qr(matrix @ np.random.default_rng(0).standard_normal((matrix.shape[1], rank + 8)))[
            0
        ]
        eigenvalues, vectors = compute_left_singular_vectors(basis.conj().T @ matrix, tolerance)
        return eigenvalues, basis @ vectors
    is_wide = len(matrix) <= matrix.shape[1]
    eigenvalues, vectors = np.linalg.eigh(matrix @ matrix.conj().T if is_wide else matrix.conj().T @ matrix)
    significant = np.flatnonzero(eigenvalues > max(tolerance * eigenvalues[-1], 0))[::-1]
    eigenvalues = eigenvalues[significant]
    vectors = vectors[:, significant]
    return eigenvalues, vectors if is_wide else matrix @ vectors / np.sqrt(eigenvalues)


@dataclass(frozen=True, eq=False)
class GradientDescentResult:
    """The fitted (outputs, inputs) weights, and the learning rate after capping."""

    weights: np.ndarray
    learning_rate: float


def fit_by_gradient_descent(
    inputs: np.ndarray,
    outputs: np.ndarray,
    learning_rate: float | None,
    seed: int,
    passes: int = _PAPER_PASSES,
) -> GradientDescentResult:
    """Apply the paper's rule W += r (y − W x) conj(x)ᵀ to each example in turn, from a small random W.

    One pass is an affine map of the dual weights, so all passes are computed at once by repeated squaring,
    with the same result.

    Parameters
    ----------
    inputs, outputs
        (examples, length) values of x and y.
    learning_rate
        The rate r; if None, the paper's. It is capped at 1 / max ‖x‖² so that the rule cannot diverge.
    seed
        The seed of the initial weights.
    passes
        The number of passes through the examples.
    """
    gram = inputs @ inputs.conj().T
    learning_rate = min(learning_rate or _PAPER_LEARNING_RATE, 1 / float(np.abs(gram.diagonal()).max()))
    initial_scale = 0.01 * np.linalg.norm(outputs) / np.linalg.norm(inputs) / np.sqrt(outputs.shape[1])
    initial_weights = initial_scale * np.random.default_rng(seed).random((outputs.shape[1], inputs.shape[1]))
    identity = np.eye(len(gram))
    one_pass = scipy.linalg.solve_triangular(
        identity / learning_rate + np.tril(gram, -1), identity, lower=True
    )
    transition = identity - one_pass @ gram
    series = np.zeros_like(transition)
    power = identity
    for bit in f"{passes:b}":
        series = series + power @ series
        power = power @ power
        if bit == "1":
            series = series + power
            power = power @ transition
    dual_weights = series @ one_pass @ (outputs - inputs @ initial_weights.T)
    return GradientDescentResult(initial_weights + dual_weights.T @ inputs.conj(), learning_rate)
