"""Total-variation minimisation on orthonormal rows, by relaxed Douglas-Rachford splitting."""

import math
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from ..patterns.hadamard import HadamardRows
from ..patterns.operators import DenseOperator, LinearMap, Operator
from .noise import apply_wiener_filter, estimate_bucket_noise
from .orthonormalize import Orthonormalizer, OrthonormalSystem
from .solver import Measurement
from .tv_steps import compute_gradient_statistics, compute_initial_state, run_iteration, upsample_solution
from .uniformity import is_constant_within_noise

# These apply to an image scaled to unit RMS. They were tuned on generated shapes and glyphs, and on
# photographs that no benchmark reports.
_TOLERANCE = 5e-4
_PRIOR_STRENGTH = 1.2
_NOISE_STRENGTH = 0.85
_MAX_ITERATIONS = 1000
# Noise and unmeasured texture dominate the final error, so iteration stops once the update is smaller than
# the pixel noise, or than the median gradient, by these factors.
_NOISE_MARGIN = 80.0
_TEXTURE_MARGIN = 11.0
_MIN_COARSE_SIDE = 32
# Tried when the noise is unknown, as fractions of the coefficients' robust standard deviation.
_RELATIVE_NOISE_CANDIDATES = (0.0, 0.03, 0.06, 0.12, 0.24, 0.48, 0.96)
_MIN_ROWS_TO_HOLD_OUT = 64
# Holds the three linear components of a derived channel and one error-estimation solution.
_CACHE_SIZE = 4
_MIN_WARM_START_FRACTION = 0.8


@dataclass(frozen=True, eq=False)
class _Solution:
    image: np.ndarray
    dual: np.ndarray


@dataclass(frozen=True)
class _StepSchedule:
    """The step size and stopping margins suited to a pattern set."""

    step: float
    sweep_count: int
    margin_scale: float
    """Multiplies both stopping margins; a larger value gives more iterations."""
    unmeasured_fraction: float
    """One minus the sampling ratio. Only this fraction of the texture is undetermined."""
    coarse_first: bool = False

    @classmethod
    def from_system(cls, system: OrthonormalSystem) -> "_StepSchedule":
        ratio = len(system.noise_gain) / math.prod(system.rows.shape)
        is_dense = isinstance(system.rows, DenseOperator)
        if not is_dense and system.spans_low_frequencies:
            return cls(0.48 - 0.36 * ratio, 4, 1.0, 1 - ratio, coarse_first=True)
        # Unmeasured low frequencies need steps that grow as the ratio falls. With a transform they converge
        # too slowly for a small update to imply convergence, and a coarse start degrades photographs.
        return cls(min(0.2 / ratio**0.7, 3), 8, 1.0 if is_dense else 1e9, 1 - ratio)

    def adapt_for_refinement(self, image: np.ndarray, has_finer_rows: bool) -> "_StepSchedule":
        """Return the schedule after a coarse start: long steps for sharp edges, short ones for texture."""
        if has_finer_rows:
            return replace(self, margin_scale=0.8 * self.margin_scale)
        mean_gradient, _ = compute_gradient_statistics(image, np.float32(0))
        _, steep_fraction = compute_gradient_statistics(image, np.float32(0.5 * mean_gradient))
        is_textured = steep_fraction > 0.5
        return replace(
            self, step=self.step * (0.5 if is_textured else 1.3), margin_scale=0.5 * self.margin_scale
        )


class TotalVariation:
    """The `tv` solver.

    With a dense operator it warm-starts from a cached solution whose buckets are all among the new ones, so
    no information leaks from another frame, another run or held-out buckets. With a transform, a cold start
    is nearly as fast and gives a better image.

    Parameters
    ----------
    operator : Operator
        The patterns.
    model : None
        Unused; every solver takes the same arguments.
    """

    def __init__(self, operator: Operator, model: None = None) -> None:
        self._operator = operator
        self._orthonormalizer = Orthonormalizer(operator)
        self._cached_solutions: deque[tuple[Measurement, float, _Solution]] = deque(maxlen=_CACHE_SIZE)

    def solve(self, measurement: Measurement, /) -> np.ndarray:
        """Return the (height, width) image of `measurement`."""
        return self._solve(measurement, at_pattern_resolution=False)

    def predict(self, measurement: Measurement, rows: np.ndarray, /) -> np.ndarray:
        """Return the buckets that the image of `measurement` predicts for the pattern indices `rows`.

        It solves at the patterns' resolution, because finer detail does not affect a bucket.
        """
        return self._operator.select_rows(rows).forward(self._solve(measurement, at_pattern_resolution=True))

    def _solve(self, measurement: Measurement, at_pattern_resolution: bool) -> np.ndarray:
        system = self._orthonormalizer.get_system(measurement.rows)
        level, detail = system.split_background(measurement.buckets)
        peak = float(np.abs(detail).max(initial=0))
        if not peak:
            return np.full(system.rows.shape, level)
        if is_constant_within_noise(measurement, self._operator):
            # The TV weight is capped at what flattens single pixels, which leaves large-scale noise.
            return np.full(system.rows.shape, level)
        detail = detail / peak
        rows = system.rows
        schedule = _StepSchedule.from_system(system)
        cell_size = 1
        noise = estimate_bucket_noise(system, measurement)
        noise = _cross_validate_noise(system, detail, schedule) if noise is None else noise / peak
        image_rms = _compute_min_norm_rms(apply_wiener_filter(detail, system.get_variance(noise)), rows)
        while at_pattern_resolution and (coarse := _downsample_rows(rows)) and len(coarse[1]) == len(detail):
            rows = coarse[0]
            cell_size *= 2
        if warm_start := self._find_warm_start(measurement, level, peak * image_rms):
            # A tighter tolerance prevents convergence errors from accumulating over warm starts.
            schedule = replace(schedule, margin_scale=1.5 * schedule.margin_scale)
        solution = _minimize_tv(
            rows,
            detail / (cell_size * image_rms),
            system.get_variance(noise / (cell_size * image_rms)),
            schedule,
            warm_start,
        )
        image = np.multiply(solution.image, peak * image_rms, dtype=float)
        if isinstance(rows, DenseOperator):
            self._cached_solutions.append((measurement, level, _Solution(image, solution.dual)))
        return (level + image).repeat(cell_size, 1).repeat(cell_size, 0) if cell_size > 1 else level + image

    def _find_warm_start(self, measurement: Measurement, level: float, scale: float) -> _Solution | None:
        count = len(measurement.rows)
        for previous, previous_level, solution in sorted(
            self._cached_solutions, key=lambda entry: -len(entry[0].rows)
        ):
            if _MIN_WARM_START_FRACTION * count <= len(
                previous.rows
            ) < count and measurement.contains_measurement(previous):
                image = (solution.image + (previous_level - level)) / scale
                return _Solution(image.astype(np.float32), solution.dual.copy())
        return None


def _compute_min_norm_rms(coefficients: np.ndarray, rows: LinearMap) -> float:
    """Return the RMS of the minimum-norm image that has these coefficients."""
    return float(np.linalg.norm(coefficients)) / math.sqrt(math.prod(rows.shape))


def _minimize_tv(
    rows: LinearMap,
    coefficients: np.ndarray,
    variance: np.ndarray,
    schedule: _StepSchedule,
    warm_start: _Solution | None = None,
) -> _Solution:
    """Minimize Σ (rows·x − coefficients)² / (2 variance) + weight · TV(x), for an image of about unit RMS.

    The weight is that of a Laplace prior whose scale is the image's mean gradient, capped at the value that
    removes the noise. Coefficients of zero variance are matched exactly, and those of infinite variance are
    ignored. `warm_start.dual` is overwritten.
    """
    height, width = rows.shape
    pixel_count = height * width
    if downsampled := schedule.coarse_first and _downsample_rows(rows):
        # Low frequencies converge in fewer and cheaper iterations on a coarser grid.
        coarse_rows, coarse_indices = downsampled
        if warm_start is None:
            coarse = _minimize_tv(
                coarse_rows,
                coefficients[coarse_indices] / 2,
                (variance[coarse_indices] if len(variance) > 1 else variance) / 4,
                schedule,
            )
            warm_start = _Solution(*upsample_solution(coarse.image, coarse.dual))
        schedule = schedule.adapt_for_refinement(warm_start.image, len(coarse_indices) < len(coefficients))
    step = np.float32(schedule.step)
    target = coefficients.astype(np.float32)
    has_noise = variance.any()
    max_weight = _NOISE_STRENGTH * math.sqrt(np.mean(1 / (variance + 1e-30)) * len(target) / pixel_count)
    pixel_noise = math.sqrt(variance.min() * len(target) / pixel_count)
    tolerance = max(_TOLERANCE, pixel_noise / (schedule.margin_scale * _NOISE_MARGIN))
    margin = schedule.margin_scale * _TEXTURE_MARGIN / max(schedule.unmeasured_fraction, 0.1)
    if warm_start is None:
        state = np.zeros(rows.shape, np.float32)
        dual = np.zeros((2, height + 1, width + 1), np.float32)
    else:
        state = compute_initial_state(warm_start.image, warm_start.dual, step)
        dual = warm_start.dual
    image = state
    rms_change = 1.0
    is_determined = len(target) == pixel_count and not has_noise
    gradient = compute_gradient_statistics(warm_start.image, step)[0] if warm_start and has_noise else 1.0
    for iteration in range(_MAX_ITERATIONS):
        residual = target - rows.forward(state)
        if has_noise:
            weight = min(max_weight, _PRIOR_STRENGTH / max(gradient, 1e-9))
            residual *= step / (step + weight * variance)
        correction = rows.adjoint(residual)
        image = state + correction
        gradient, steep_fraction = compute_gradient_statistics(image, np.float32(margin * rms_change))
        if is_determined or (iteration >= 2 and (rms_change < tolerance or steep_fraction > 0.5)):
            break
        if warm_start is None and not iteration:
            state = image
            correction = np.zeros_like(image)
        rms_change = math.sqrt(
            run_iteration(state, correction, dual, step, schedule.sweep_count) / pixel_count
        )
    return _Solution(image, dual)


def _downsample_rows(rows: LinearMap) -> tuple[LinearMap, np.ndarray] | None:
    """Return the rows representable at half resolution and their indices; None if that is no use."""
    if not isinstance(rows, HadamardRows) or min(rows.shape) < 2 * _MIN_COARSE_SIDE:
        return None
    coarse_rows, coarse_indices = rows.half_resolution
    return (
        (coarse_rows, coarse_indices)
        if 0 < len(coarse_indices) < 0.9 * math.prod(coarse_rows.shape)
        else None
    )


def _cross_validate_noise(system: OrthonormalSystem, detail: np.ndarray, schedule: _StepSchedule) -> float:
    """Return the candidate noise level that best predicts held-out coefficients."""
    if len(detail) < _MIN_ROWS_TO_HOLD_OUT:
        return 0.0
    rows = system.rows
    noise_gain = system.noise_gain
    # The first patterns of an ordered set carry too much of the image to be held out.
    indices = np.arange(len(detail))
    is_held_out = (indices >= len(detail) // 4) & (indices * 0.618034 % 1 < 0.125)
    coefficient_scale = 1.48 * float(
        np.median(np.abs(detail[is_held_out]) / np.sqrt(noise_gain[is_held_out]))
    )
    scale = _compute_min_norm_rms(detail[~is_held_out], rows)
    if not coefficient_scale or not scale:
        return 0.0
    # Candidates are comparable only when well converged.
    schedule = replace(schedule, margin_scale=4 * schedule.margin_scale)
    best_noise = 0.0
    min_error = np.inf
    solution = None
    for relative_noise in _RELATIVE_NOISE_CANDIDATES:
        noise = relative_noise * coefficient_scale
        variance = np.where(is_held_out, np.inf, (noise / scale) ** 2 * noise_gain)
        solution = _minimize_tv(rows, detail / scale, variance, schedule, solution)
        residuals = (scale * rows.forward(solution.image) - detail)[is_held_out] / coefficient_scale
        error = float(np.sum(residuals**2 / noise_gain[is_held_out]))
        if error < min_error:
            best_noise, min_error = noise, error
        elif error > 1.01 * min_error:
            break
    return best_noise
