"""Estimate an image's error without the ground truth, by predicting held-out buckets."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..patterns.operators import Operator, TransformOperator
from .image_prior import compute_inverse_dct
from .orthonormalize import remove_flat_component
from .solver import Measurement

NO_SIGNAL_WARNING = (
    "There is no image: the buckets show only noise. Too little light may reach the detectors."
)
UNSUPPORTED_WARNING = (
    "This image is not supported by the data: it predicts held-out buckets no better than a constant image."
)
_MIN_BUCKET_COUNT = 16
# One bucket in this many is held out, within the limits below.
_HOLD_OUT_DIVISOR = 12
_MIN_HELD_OUT_COUNT = 8
_MAX_HELD_OUT_COUNT = 48
_MAX_SUPPORTED_ERROR = 0.9
_MIN_RESIDUAL_POWER_FRACTION = 0.06
# Random model scenes have amplitudes that fall as this power of the spatial frequency.
_SPECTRAL_SLOPE = 1.3
_MODEL_SCENE_COUNT = 4
# The median of a chi-squared variable with one degree of freedom.
_CHI_SQUARED_MEDIAN = 0.455

PredictFunction = Callable[[Measurement, np.ndarray], np.ndarray]
"""Predicts the buckets of the given rows from a measurement of other rows."""
SolutionHistory = Iterable[tuple[Measurement, np.ndarray]]
"""Earlier measurements with their images, newest first."""


@dataclass(frozen=True)
class ErrorEstimate:
    """The estimated error of an image, and any warning about it."""

    error: float | None = None
    """RMS error as a fraction of the scene's RMS contrast. None if it cannot be estimated."""
    doubt: str | None = None
    """A warning that the image may be wrong."""
    uniform: bool = False
    """True for a lit sample without measurable contrast, which has no `error`."""

    def __str__(self) -> str:
        if self.uniform:
            return "uniform sample"
        if self.error is None:
            return "error unknown"
        return "error under 1 %" if self.error < 0.01 else f"error about {100 * self.error:.0f} %"


def estimate_error(
    measurement: Measurement,
    predict: PredictFunction,
    operator: Operator | None,
    history: SolutionHistory = (),
) -> ErrorEstimate:
    """Estimate the error of the image that a method reconstructs from `measurement`.

    Parameters
    ----------
    measurement
        The buckets. With fewer than 16 the error is unknown.
    predict
        The method's prediction of held-out buckets.
    operator
        None for a blind method, whose patterns are assumed to be statistically identical.
    history
        Earlier solutions, one of which may replace a new solve.
    """
    count = len(measurement.rows)
    if count < _MIN_BUCKET_COUNT:
        return ErrorEstimate()
    flat = operator.flat_buckets[measurement.rows] if operator else np.ones(count)
    detail = remove_flat_component(measurement.buckets, flat)
    if _is_only_noise(detail, measurement.buckets, measurement.noise):
        return ErrorEstimate(None, NO_SIGNAL_WARNING)
    if isinstance(operator, TransformOperator):
        error = _estimate_transform_error(measurement, predict, operator, detail)
    else:
        error = _estimate_matrix_error(measurement, predict, operator, detail, history)
    return ErrorEstimate(error, UNSUPPORTED_WARNING if error > _MAX_SUPPORTED_ERROR else None)


def _estimate_matrix_error(
    measurement: Measurement,
    predict: PredictFunction,
    operator: Operator | None,
    detail: np.ndarray,
    history: SolutionHistory,
) -> float:
    """Compare the residual power of the last buckets with the signal power of all."""
    noise_power = (measurement.noise or 0.0) ** 2
    residuals = _compute_trailing_residuals(measurement, predict, operator, history)
    residual_power = max(float(np.mean(residuals**2)) - noise_power, 0.1 * noise_power)
    powers = detail**2 - noise_power
    signal_power = max(float(powers.mean()), 0.1 * noise_power)
    if operator is not None and powers[-len(powers) // 4 :].mean() < signal_power / 5:
        # In a set of decreasing power, such as a designed one, the error lies in the next few patterns.
        return float(np.sqrt(0.6 * residual_power / (0.6 * residual_power + signal_power)))
    error = float(np.sqrt(residual_power / signal_power))
    if residual_power > 0.9 * powers[-len(residuals) :].mean() and error > 0.6:
        # No better than a constant image on the same rows. This comparison has far less variance.
        return max(error, 1.0)
    return error


def _estimate_transform_error(
    measurement: Measurement, predict: PredictFunction, operator: TransformOperator, detail: np.ndarray
) -> float:
    """Extrapolate the residuals of the finest measured patterns to the unmeasured ones."""
    rows = measurement.rows
    count = len(rows)
    pixel_count = math.prod(operator.shape)
    gain = operator.gain[rows]
    total_power, row_powers = _compute_model_powers(operator)
    # One set of scenes selects the rows and the other weights them, or the selection would bias the weights.
    selection_powers, weighting_powers = row_powers[:, rows]
    unmeasured_power = max(total_power - float(selection_powers.sum() + weighting_powers.sum()) / 2, 0.0)
    flat_response = np.abs(operator.flat_buckets[rows] - operator.offset * pixel_count) / gain
    coarse_to_fine = np.argsort(-selection_powers)
    coarse_to_fine = coarse_to_fine[flat_response[coarse_to_fine] < 0.5 * np.sqrt(pixel_count)]
    held_out_count = int(np.clip(count // _HOLD_OUT_DIVISOR, _MIN_HELD_OUT_COUNT, 4 * _MAX_HELD_OUT_COUNT))
    ranks = np.linspace(len(coarse_to_fine) // 2, len(coarse_to_fine) - 1, held_out_count)
    held_out = coarse_to_fine[ranks.astype(int)]

    squared_residuals = (_compute_residuals(measurement, predict, held_out) / gain[held_out]) ** 2
    noise_powers = ((measurement.noise or 0.0) / gain) ** 2
    if measurement.noise is None and count > pixel_count / 2:
        # Unmeasured noise is indistinguishable from fine detail, so the median residual counts as noise.
        noise_powers = np.full(count, np.median(squared_residuals) / _CHI_SQUARED_MEDIAN)
    signal_powers = (detail / gain) ** 2 - noise_powers
    residual_power = max(
        float(np.mean(squared_residuals - noise_powers[held_out])), 0.1 * float(noise_powers[held_out].mean())
    )
    if unmeasured_power < 0.5 * total_power * (1 - count / pixel_count):
        # In an ordered set, held-out rows are interpolated, which is easier than extrapolating beyond them.
        residual_power = max(
            residual_power, _MIN_RESIDUAL_POWER_FRACTION * float(signal_powers[held_out].mean())
        )
    missing_power = residual_power * unmeasured_power / float(weighting_powers[held_out].mean())
    signal_power = max(float(signal_powers.sum()), 0.1 * float(noise_powers.sum()))
    return float(np.sqrt((missing_power + noise_powers.sum()) / (missing_power + signal_power)))


@lru_cache(maxsize=1)
def _compute_model_powers(operator: TransformOperator) -> tuple[float, np.ndarray]:
    """Return the total power of a model scene, and its (2, rows) power per row from two sets of scenes."""
    height, width = operator.shape
    frequency = np.hypot(*np.ogrid[0 : 1 : height * 1j, 0 : 1 : width * 1j])
    amplitudes = np.divide(1, frequency**_SPECTRAL_SLOPE, out=np.zeros(operator.shape), where=frequency > 0)
    spectra = amplitudes * np.random.default_rng(0).standard_normal((2, _MODEL_SCENE_COUNT, height, width))
    scenes = compute_inverse_dct(spectra)
    return float(np.mean(np.sum(spectra**2, (2, 3)))), np.mean(operator.basis.forward(scenes) ** 2, axis=1)


def _compute_trailing_residuals(
    measurement: Measurement, predict: PredictFunction, operator: Operator | None, history: SolutionHistory
) -> np.ndarray:
    """Hold out the last buckets, since a live run has often just been solved without them."""
    rows = measurement.rows
    target_count = int(np.clip(len(rows) // _HOLD_OUT_DIVISOR, _MIN_HELD_OUT_COUNT, _MAX_HELD_OUT_COUNT))
    for earlier, image in history:
        solved_count = len(earlier.rows)
        if (
            operator
            and 0.75 * target_count <= len(rows) - solved_count <= 1.5 * target_count
            and rows[solved_count] > earlier.rows[-1]
            and measurement.contains_measurement(earlier)
        ):
            predictions = operator.select_rows(rows[solved_count:]).forward(image)
            return predictions - measurement.buckets[solved_count:]
    return _compute_residuals(measurement, predict, np.arange(-target_count, 0))


def _compute_residuals(
    measurement: Measurement, predict: PredictFunction, held_out: np.ndarray
) -> np.ndarray:
    """Return the prediction errors of the buckets at the indices `held_out`."""
    rows, buckets = measurement.rows, measurement.buckets
    remaining = Measurement(np.delete(rows, held_out), np.delete(buckets, held_out), measurement.noise)
    return predict(remaining, rows[held_out]) - buckets[held_out]


def _is_only_noise(detail: np.ndarray, buckets: np.ndarray, noise: float | None) -> bool:
    if not noise:
        return bool(np.abs(detail).max() <= 1e-9 * np.abs(buckets).max())
    # The noise level is accurate only to about 20 %.
    return bool(
        np.mean(detail**2) < noise**2 * (1.5 + 4 * np.sqrt(2 / len(detail)))
        and np.abs(detail).max() < 6 * noise
    )
