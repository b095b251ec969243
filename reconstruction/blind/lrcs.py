"""LRCS: reconstruction with patterns that were learned from known objects."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ...patterns.operators import DenseOperator, Operator
from ..model import Model
from ..noise import quantize_noise_level
from ..solver import Measurement, Solver
from ..tv import TotalVariation
from .posterior import PriorWeights
from .system import BlindSystem, WhitenedSystem, orthonormalize_rows

# Buckets are taken to be in the training run's units if their gain is within this range, and an offset, a
# background and the intercept together explain less than this much chi-squared.
_NOMINAL_GAIN_RANGE = (0.4, 2.2)
_NUISANCE_CHI_SQUARED = 25.0
# Other units imply another rig, or a real one after simulated training. This is its relative pattern error.
_RIG_MISMATCH_ERROR = 0.005
# Warn below this fraction of an object's typical log-likelihood ratio, less a margin for few buckets.
_MIN_EVIDENCE_FRACTION = 0.15
_EVIDENCE_MARGIN = 5.5
_MISMATCH_WARNING = (
    "The buckets no longer fit this model: the diffuser or the rig has moved, "
    "or the object is unlike those that it learned from."
)


def create_lrcs_solver(operator: Operator | None, model: Model) -> Solver:
    """Create the solver for the recipe with which `model` was trained."""
    return PaperLrcsSolver(model) if model.details["recipe"] == "paper" else LrcsSolver(model)


class PaperLrcsSolver:
    """TV with the learned patterns, using their held-out error as the minimum noise level."""

    def __init__(self, model: Model) -> None:
        self._operator = DenseOperator(model.arrays["patterns"])
        self._error = model.arrays["error"]
        self._tv = TotalVariation(self._operator)

    def predict(self, measurement: Measurement, rows: np.ndarray, /) -> np.ndarray:
        """Predict the buckets of `rows` from `measurement`."""
        return self._operator.forward(self.solve(measurement))[rows]

    def solve(self, measurement: Measurement, /) -> np.ndarray:
        """Return the (height, width) image."""
        return self._tv.solve(
            replace(measurement, noise=max(float(self._error.mean()), measurement.noise or 0))
        )


@dataclass(frozen=True, eq=False)
class _WhitenedMeasurement:
    subsystem: WhitenedSystem
    ignores_nuisances: bool
    gain: float
    buckets: np.ndarray
    """Whitened, and divided by `gain`."""


class LrcsSolver:
    """Bayesian reconstruction with learned patterns and a learned object prior."""

    def __init__(self, model: Model) -> None:
        self._system = BlindSystem.from_arrays(model.arrays, model.shape)
        self._weights = PriorWeights.from_dict(model.details["weights"])
        self._get_subsystem = lru_cache(maxsize=4)(self._build_subsystem)

    def solve(self, measurement: Measurement, /) -> np.ndarray:
        """Return the image in the training objects' units, times the gain relative to the training run."""
        system = self._system
        prepared = self._whiten_measurement(measurement)
        image = self._estimate_object(prepared)
        residual = system.intercept[measurement.rows]
        if prepared.ignores_nuisances:
            residual = measurement.buckets - prepared.gain * system.predict_buckets(image)[measurement.rows]
        return prepared.gain * image + _fit_background_level(residual, prepared.subsystem.nuisances)

    def predict(self, measurement: Measurement, rows: np.ndarray, /) -> np.ndarray:
        """Predict the buckets of `rows` from `measurement`, with the learned patterns."""
        system = self._system
        prepared = self._whiten_measurement(measurement)
        object_buckets = prepared.gain * system.predict_buckets(self._estimate_object(prepared))
        nuisances = orthonormalize_rows(system.nuisances).T
        nuisance_weights = np.linalg.lstsq(
            nuisances[measurement.rows], measurement.buckets - object_buckets[measurement.rows]
        )[0]
        return (object_buckets + nuisances @ nuisance_weights)[rows]

    def doubt(self, measurement: Measurement, /) -> str | None:
        """Return a warning if the buckets fit the model little better than a random direction would."""
        # The common mode does not identify the patterns, so it is excluded.
        prepared = self._whiten_measurement(measurement, allow_nominal=False)
        subsystem = prepared.subsystem
        posterior = prepared.subsystem.posterior
        if not prepared.gain:
            return None
        deviation = prepared.buckets - subsystem.mean
        squared_distance = max(
            float(deviation @ posterior.apply_inverse_covariance(deviation[None])[0]), 1e-300
        )
        expected_power = (
            subsystem.mean @ subsystem.mean + posterior.total_variance
        ) / subsystem.degrees_of_freedom
        evidence, expected_evidence = (
            (subsystem.degrees_of_freedom * np.log(ratio) - posterior.log_determinant) / 2
            for ratio in (prepared.buckets @ prepared.buckets / squared_distance, expected_power)
        )
        threshold = _MIN_EVIDENCE_FRACTION * expected_evidence - _EVIDENCE_MARGIN
        return _MISMATCH_WARNING if evidence < threshold else None

    def _estimate_object(self, prepared: _WhitenedMeasurement) -> np.ndarray:
        if not prepared.gain:
            return np.zeros(self._system.shape)
        deviation = prepared.buckets[None] - prepared.subsystem.mean
        return prepared.subsystem.posterior.estimate_images(
            deviation, self._weights, foreground_is_known=not prepared.ignores_nuisances
        )[0]

    def _whiten_measurement(
        self, measurement: Measurement, allow_nominal: bool = True
    ) -> _WhitenedMeasurement:
        row_key = measurement.rows.astype(np.int64).tobytes()
        buckets = measurement.buckets
        subsystem = self._get_subsystem(row_key, 0.0, True)
        whitened = subsystem.whiten_buckets(buckets)
        norm = float(np.linalg.norm(whitened))
        if subsystem.degrees_of_freedom < 1 or norm <= 1e-9 * np.linalg.norm(
            buckets / self._system.error[measurement.rows]
        ):
            return _WhitenedMeasurement(subsystem, True, 0.0, whitened)
        is_inverted = whitened @ subsystem.mean < -0.1 * norm * np.linalg.norm(subsystem.mean)
        gain = (-1 if is_inverted else 1) * norm / subsystem.expected_norm
        noise = measurement.noise or 0.0

        if allow_nominal and _NOMINAL_GAIN_RANGE[0] < gain < _NOMINAL_GAIN_RANGE[1]:
            nominal = self._get_subsystem(row_key, self._quantize_error(noise), False)
            if _has_negligible_nuisances(nominal, whitened := nominal.whiten_buckets(buckets)):
                return _WhitenedMeasurement(nominal, False, 1.0, whitened)
        typical_bucket = (
            subsystem.expected_norm
            * float(np.median(self._system.error))
            / np.sqrt(subsystem.degrees_of_freedom)
        )
        subsystem = self._get_subsystem(
            row_key, self._quantize_error(max(noise / abs(gain), _RIG_MISMATCH_ERROR * typical_bucket)), True
        )
        return _WhitenedMeasurement(subsystem, True, gain, subsystem.whiten_buckets(buckets) / gain)

    def _quantize_error(self, error: float) -> float:
        return quantize_noise_level(error, 1.5) if error > self._system.error.min() else 0.0

    def _build_subsystem(self, rows: bytes, min_error: float, ignores_nuisances: bool) -> WhitenedSystem:
        return WhitenedSystem(
            self._system, np.frombuffer(rows, np.int64), min_error, self._weights.gaussian, ignores_nuisances
        )


def _has_negligible_nuisances(subsystem: WhitenedSystem, whitened: np.ndarray) -> bool:
    vectors = np.vstack(
        [whitened - subsystem.mean, orthonormalize_rows(subsystem.whiten_buckets(subsystem.nuisances))]
    )
    products = vectors @ subsystem.posterior.apply_inverse_covariance(vectors).T
    explained = products[0, 1:] @ np.linalg.lstsq(products[1:, 1:], products[0, 1:])[0]
    return bool(explained < _NUISANCE_CHI_SQUARED * (products[0, 0] - explained) / len(whitened))


def _fit_background_level(buckets: np.ndarray, nuisances: np.ndarray) -> float:
    """Return the background level in `buckets`, fitted jointly with an offset."""
    scale = np.linalg.norm(nuisances[:2], axis=1).clip(1e-300)
    return (
        float(np.linalg.lstsq(nuisances[:2].T / scale, buckets)[0][0] / scale[0])
        if nuisances[0].any()
        else 0.0
    )
