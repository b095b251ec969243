"""Combine a method, a channel and a pattern set to turn buckets into images."""

import pkgutil
from collections import deque
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from ..common.channels import check_channel, combine_components, get_channel_weights, get_linear_components
from ..common.errors import SolopixError, UsageError
from ..patterns.operators import DenseOperator, Operator
from .error_estimate import NO_SIGNAL_WARNING, ErrorEstimate, estimate_error
from .methods import find_method
from .model import Model, load_model
from .solver import AnomalyDetector, BucketPredictor, Measurement, Solver
from .uniformity import (
    compute_buckets,
    estimate_background,
    estimate_uniform_ratio,
    fit_constant_image,
    is_constant_within_noise,
    is_field_covered,
    is_smooth_shading,
    is_uniform,
)
from .validation.support import NO_IMAGE, is_supported

INVENTED_STRUCTURE_WARNING = (
    "This image is not supported by the data: the buckets are those of a uniform sample, "
    "so its structure comes from the model."
)
PARTIAL_COVERAGE_WARNING = (
    "The buckets show no contrast, but their patterns would miss an object in part of the field. "
    "Measure more patterns."
)
# Solutions kept, so that an earlier image of a live run can predict the newest buckets.
_HISTORY_LENGTH = 6


@dataclass(frozen=True, eq=False)
class _Part:
    """The solver's input for one linear part of a channel, and what was removed from it.

    A regularised solver flattens weak shading. Dividing its image by the illumination or by S0 would then
    imprint the inverse shading on a uniform sample, so that shading is removed from the buckets first.
    """

    measurement: Measurement
    level: float
    """The constant image whose shading by the calibrated illumination was removed."""
    total_weight: float
    """The multiple of S0 that was subtracted."""


class Reconstructor:
    """Turns the buckets of a frame into the image of one channel.

    Parameters
    ----------
    method
        A name in `METHODS`.
    channel
        The channel to reconstruct.
    operator
        The patterns; None for a blind run.
    model
        The model of a trained method; None selects its default model, if it has one.
    pattern_count, column_count
        The shape of a frame's buckets.
    flat_field
        (height, width) relative illumination. A blind method ignores it, having learned it with the patterns.

    Raises
    ------
    SolopixError
        If the method, channel, patterns and model are incompatible.
    """

    def __init__(
        self,
        method: str,
        channel: str,
        operator: Operator | None,
        model: Model | None,
        *,
        pattern_count: int,
        column_count: int,
        flat_field: np.ndarray | None = None,
    ) -> None:
        entry = find_method(method)
        self.method = method
        self.channel = check_channel(channel, column_count)
        if operator is None and not entry.blind:
            raise SolopixError(
                f"{method} needs the patterns, but this run is blind. Import it with `patterns`, or use lrcs."
            )
        if model is None and entry.default_model:
            model = load_model(entry.default_model)
        if model is None and entry.trainer:
            raise UsageError(
                f"{method} needs a model. Train one with 'solopix train {method}' and give it as `model`."
            )
        if model is not None:
            if model.method != method:
                raise UsageError(f"{model.name} is a model for {model.method}, not for {method}.")
            model.check_patterns_match(operator, pattern_count)
        self._is_coherent = entry.coherent
        self._has_model = model is not None
        self._validation_error = model.details.get("image_error") if model else None
        self._operator = None if entry.blind else operator
        self._nominal_operator = None if entry.coherent else operator
        self._flat_field = None if entry.blind else flat_field
        self._all_rows = np.arange(pattern_count)
        self._illumination_buckets = None
        if self._operator is not None and flat_field is not None:
            self._illumination_buckets = compute_buckets(self._operator, flat_field)
        self._solver: Solver = pkgutil.resolve_name(entry.solver)(operator, model)
        self._history: deque[tuple[Measurement, np.ndarray]] = deque(maxlen=_HISTORY_LENGTH)

    def reconstruct_frame(self, buckets: np.ndarray, noise: np.ndarray | None = None) -> np.ndarray:
        """Return the (height, width) image of one frame.

        Parameters
        ----------
        buckets
            (patterns, columns), NaN where unmeasured.
        noise
            (detectors,) standard deviation of a bucket, if measured.
        """
        parts = self._prepare_parts(buckets, noise)
        images = {name: self._solve_part(part.measurement) for name, part in parts.items()}
        if isinstance(self._operator, DenseOperator):
            name = _select_assessed_part(parts)
            self._history.appendleft((parts[name].measurement, images[name].copy()))
        if self._flat_field is not None:
            for name, part in parts.items():
                scale = parts["total"].level if part.total_weight else part.level
                if not _is_fit_error(images[name] - part.level, scale):
                    images[name] = part.level + (images[name] - part.level) / self._flat_field
        for name, part in parts.items():
            if part.total_weight:
                total = images["total"]
                if _is_fit_error(images[name], total.mean()):
                    images[name] = images[name] * total / total.mean()
                images[name] = images[name] + part.total_weight * total
        return combine_components(self.channel, list(images.values()))

    def count_measured_buckets(self, buckets: np.ndarray) -> int:
        """Return the smallest number of measured buckets among the columns that the channel uses."""
        is_used = np.any(
            [get_channel_weights(part, buckets.shape[1]) for part in get_linear_components(self.channel)],
            axis=0,
        )
        return int(np.sum(~np.isnan(buckets[:, is_used]), axis=0).min())

    def check_model_fit(self, buckets: np.ndarray, noise: np.ndarray | None = None) -> str | None:
        """Return a warning if the buckets are outside the model's training distribution. It is fast."""
        if not isinstance(self._solver, AnomalyDetector):
            return None
        parts = self._prepare_parts(buckets, noise)
        measurement = parts[_select_assessed_part(parts)].measurement
        warning = self._solver.doubt(measurement)
        if warning and (uniform_estimate := self._assess_uniform_sample(measurement, buckets, noise)):
            return uniform_estimate.doubt
        return warning

    def estimate_error(self, buckets: np.ndarray, noise: np.ndarray | None = None) -> ErrorEstimate:
        """Estimate the error of the image from `reconstruct_frame`, which has the same parameters.

        It takes up to as long as the reconstruction. A derived channel is assessed by S1 or S2.
        """
        parts = self._prepare_parts(buckets, noise)
        measurement = parts[_select_assessed_part(parts)].measurement
        if self._operator is None and not isinstance(self._solver, BucketPredictor):
            estimate = ErrorEstimate(self._validation_error)
        else:
            estimate = estimate_error(measurement, self._predict_buckets, self._operator, self._history)
        if (
            self._operator is not None
            and not estimate.doubt
            and not is_supported(measurement, self._operator, estimate.error)
        ):
            estimate = ErrorEstimate(None, NO_IMAGE)
        may_be_uniform = estimate.doubt or self._is_constant(measurement)
        if may_be_uniform and (uniform_estimate := self._assess_uniform_sample(measurement, buckets, noise)):
            return uniform_estimate
        if estimate.doubt == NO_SIGNAL_WARNING:
            return estimate
        return ErrorEstimate(estimate.error, self.check_model_fit(buckets, noise) or estimate.doubt)

    def _solve_part(self, measurement: Measurement) -> np.ndarray:
        # A network would turn the noise of a blank scene into an object like those it was trained on.
        if self._has_model and self._operator is not None and self._is_constant(measurement):
            return fit_constant_image(measurement, self._operator)
        return np.asarray(self._solver.solve(measurement), float)

    def _is_constant(self, measurement: Measurement) -> bool:
        return self._operator is not None and is_constant_within_noise(measurement, self._operator)

    def _assess_uniform_sample(
        self, measurement: Measurement, buckets: np.ndarray, noise: np.ndarray | None
    ) -> ErrorEstimate | None:
        """Return the estimate for the buckets of a lit, uniform sample, or None for any others."""
        operator = self._nominal_operator
        if operator is None:
            return None
        total = self._combine_columns(buckets, noise, get_channel_weights("total", buckets.shape[1]))
        if not is_uniform(measurement, total, operator):
            return None
        # A diffuser averages over the scene, and its speckle may exceed the noise only in S0.
        if not (is_uniform(total, total, operator) or is_supported(total, operator, error=1.0)):
            return ErrorEstimate(None, NO_IMAGE)
        if not is_field_covered(total, operator):
            return ErrorEstimate(None, PARTIAL_COVERAGE_WARNING)
        if self._has_model and not is_smooth_shading(self._solve_part(measurement)):
            return ErrorEstimate(None, INVENTED_STRUCTURE_WARNING)
        return ErrorEstimate(uniform=True)

    def _predict_buckets(self, measurement: Measurement, rows: np.ndarray) -> np.ndarray:
        if isinstance(self._solver, BucketPredictor):
            return self._solver.predict(measurement, rows)
        assert self._operator is not None
        return self._operator.select_rows(rows).forward(self._solver.solve(measurement))

    def _prepare_parts(self, buckets: np.ndarray, noise: np.ndarray | None) -> dict[str, _Part]:
        if np.iscomplexobj(buckets) and not self._is_coherent:
            raise SolopixError(
                f"{self.method} works on real buckets, but these are complex. Use clr or decnet."
            )
        weights = {
            name: get_channel_weights(name, buckets.shape[1]) for name in get_linear_components(self.channel)
        }
        parts = {}
        for name, part_weights in weights.items():
            measurement = self._combine_columns(buckets, noise, part_weights)
            total_weight = 0.0
            # A model expects the channel that it was trained on.
            if len(weights) > 1 and name != "total" and not self._has_model:
                assert self._operator is not None
                total = self._combine_columns(buckets, noise, weights["total"])
                total_weight = estimate_uniform_ratio(measurement, total, self._operator)
                measurement = self._combine_columns(
                    buckets, noise, part_weights - total_weight * weights["total"]
                )
            level = 0.0
            if self._operator is not None and self._illumination_buckets is not None:
                level = estimate_background(measurement, self._illumination_buckets, self._operator)
                shading = (self._illumination_buckets - self._operator.flat_buckets)[measurement.rows]
                measurement = replace(measurement, buckets=measurement.buckets - level * shading)
            parts[name] = _Part(measurement, level, total_weight)
        return parts

    def _combine_columns(
        self, buckets: np.ndarray, noise: np.ndarray | None, weights: np.ndarray
    ) -> Measurement:
        values = _sum_columns(buckets, weights)
        rows = self._all_rows
        if (is_missing := np.isnan(values)).any():
            rows = np.flatnonzero(~is_missing)
            values = values[rows]
        if not len(rows):
            raise SolopixError(
                f"No buckets of the {self.channel} channel have been measured, so there is no image."
            )
        sigma = None if noise is None else float(np.linalg.norm(np.resize(noise, len(weights)) * weights))
        return Measurement(rows, values, sigma)


def _is_fit_error(remainder: np.ndarray, scale: float) -> bool:
    """Return whether `remainder` is a small constant, which only corrects the level that was removed.

    Treating it as part of that level keeps a uniform image exactly constant.
    """
    return bool(np.ptp(remainder) == 0 and abs(remainder.flat[0]) < 0.05 * abs(scale))


def _sum_columns(buckets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return `buckets @ weights`, unaffected by NaN in columns whose weight is zero."""
    return reduce(np.add, (weights[column] * buckets[:, column] for column in np.flatnonzero(weights)))


def _select_assessed_part(parts: dict[str, _Part]) -> str:
    """Return the only part of a linear channel, or whichever of S1 and S2 varies more."""
    if "s2" in parts and "polarization" in parts:
        return max(("polarization", "s2"), key=lambda name: np.var(parts[name].measurement.buckets))
    return next(iter(parts))
