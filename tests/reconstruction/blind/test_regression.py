"""Ridge regression and the paper's gradient rule."""

import numpy as np
import pytest

from solopix.reconstruction.blind.regression import RidgeRegression, fit_by_gradient_descent


def generate_examples(count, dtype, noise=0.0):
    rng = np.random.default_rng(0)

    def draw_normal(*shape):
        return rng.normal(size=shape) + (1j * rng.normal(size=shape) if dtype is complex else 0)

    inputs = draw_normal(count, 12)
    weights = draw_normal(5, 12)
    return inputs, inputs @ weights.T + noise * draw_normal(count, 5), weights


@pytest.mark.parametrize("dtype", [float, complex])
def test_ridge_recovers_true_weights(dtype):
    inputs, outputs, weights = generate_examples(30, dtype)
    assert RidgeRegression(inputs, outputs).compute_weights() == pytest.approx(weights, abs=1e-6)


@pytest.mark.parametrize("count", [8, 30])
@pytest.mark.parametrize("dtype", [float, complex])
def test_leave_one_out_errors_match_explicit_refits(dtype, count):
    inputs, outputs, _ = generate_examples(count, dtype, noise=0.3)
    ridge = RidgeRegression(inputs, outputs)
    for index, error in enumerate(ridge.compute_leave_one_out_errors()):
        x = np.delete(inputs, index, 0)
        y = np.delete(outputs, index, 0)
        weights = np.linalg.solve(x.conj().T @ x + ridge._penalty * np.eye(12), x.conj().T @ y)
        assert error == pytest.approx(outputs[index] - inputs[index] @ weights, abs=1e-4)


@pytest.mark.parametrize("dtype", [float, complex])
def test_gradient_descent_matches_per_example_loop(dtype):
    inputs, outputs, _ = generate_examples(9, dtype, noise=0.1)
    weights = fit_by_gradient_descent(inputs, outputs, 0.01, seed=1, passes=0).weights
    for _ in range(13):
        for x, y in zip(inputs, outputs, strict=True):
            weights = weights + 0.01 * np.outer(y - weights @ x, x.conj())
    assert fit_by_gradient_descent(inputs, outputs, 0.01, seed=1, passes=13).weights == pytest.approx(weights)


def test_learning_rate_is_capped_to_prevent_divergence():
    inputs, outputs, weights = generate_examples(30, float)
    descent = fit_by_gradient_descent(100 * inputs, 100 * outputs, None, seed=0)
    assert descent.learning_rate == pytest.approx(1e-4 / np.sum(inputs**2, axis=1).max())
    assert descent.weights == pytest.approx(weights, abs=1e-4)
