"""CLR: complex linear regression from a coherent field back to the object."""

from typing import Any

import numpy as np

from ...common.errors import SolopixError
from ...patterns.operators import Operator
from ..model import Model
from ..solver import Measurement
from ..training import TrainingSet, TrainingSettings, Watcher
from .regression import RidgeRegression, fit_by_gradient_descent


def train_clr(data: TrainingSet, settings: TrainingSettings, watcher: Watcher) -> Model:
    """Train CLR by ridge regression, or by the paper's gradient rule.

    Raises
    ------
    SolopixError
        If the fields have no phase, or there are fewer than two usable examples.
    """
    images, fields = data.get_examples("clr")
    _require_phase(fields)
    if len(images) < 2 or not fields.any() or not images.any():
        raise SolopixError("clr needs two or more training examples that are not blank.")
    objects = images.reshape(len(images), -1).astype(float)
    fields = fields.astype(complex)
    details: dict[str, Any] = {"recipe": settings.recipe, "pairs": len(images)}
    if settings.recipe == "paper":
        descent = fit_by_gradient_descent(fields, objects, settings.learning_rate, settings.seed)
        weights = descent.weights
        details["learning_rate"] = descent.learning_rate
    else:
        ridge = RidgeRegression(fields, objects)
        weights = ridge.compute_weights()
        details["image_error"] = float(
            np.sqrt(np.mean(np.real(ridge.compute_leave_one_out_errors()) ** 2) / objects.var(1).mean())
        )
    watcher.report(1, 1)
    # The object is real, so only the real part of the product is needed.
    arrays = {"weights": np.stack([np.real(weights), -np.imag(weights)], axis=-1).astype(np.float32)}
    return data.build_model("clr", fields.shape[1], arrays, details)


class ClrSolver:
    """Applies a trained CLR model's matrix to a complex field."""

    def __init__(self, operator: Operator | None, model: Model) -> None:
        self._weights = model.arrays["weights"].reshape(len(model.arrays["weights"]), -1)
        self._shape = model.shape
        self._minimum = 0.0 if model.details["recipe"] == "fast" else -np.inf

    def solve(self, measurement: Measurement, /) -> np.ndarray:
        """Return the (height, width) amplitude image."""
        _require_phase(measurement.buckets)
        field = np.zeros(self._weights.shape[1] // 2, np.complex64)
        field[measurement.rows] = measurement.buckets * (len(field) / len(measurement.rows))
        # An amplitude is never negative.
        return np.maximum(self._weights @ field.view(np.float32), self._minimum).reshape(self._shape)


def _require_phase(fields: np.ndarray) -> None:
    if not np.iscomplexobj(fields) or not np.imag(fields).any():
        raise SolopixError(
            "clr needs the field's phase, but these buckets are intensities alone, "
            "which are not linear in the object. Use decnet."
        )
