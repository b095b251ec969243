"""Estimating an unknown offset and slow drift of one frame, together with its image."""

from dataclasses import dataclass

import numpy as np

from ...patterns.operators import DenseOperator
from .refinement import refine_baseline
from .scene_model import SceneModel
from .statistics import ROUNDING, build_polynomials, estimate_deviation

_MAX_DEGREE = 7
# Chi-squared gains that an offset or a drift needs, and that each further polynomial term costs.
_SIGNIFICANCE = 30.0
_TERM_PENALTY = 6.0
# Relative to the detail in the buckets. A smaller baseline does not change the image visibly.
_MIN_RELATIVE_SIZE = 0.02
_SMALL_RELATIVE_SIZE = 0.15


@dataclass(frozen=True, eq=False)
class Baseline:
    """What one frame's buckets hold beside the scene.

    Attributes
    ----------
    offset : float
        Zero if it is not significant.
    drift : numpy.ndarray or None
        (patterns,) with zero mean; None if it is not significant.
    profile : numpy.ndarray or float
        The factor on `drift` in each bucket: the pattern's relative light, if every pattern has some.
    level : float
        The mean of the scene, in the unit of the image.
    """

    offset: float
    drift: np.ndarray | None
    profile: np.ndarray | float
    level: float


def fit_baseline(
    model: SceneModel, buckets: np.ndarray, *, fits_drift: bool | None, refines: bool
) -> Baseline:
    """Fit the baseline of (patterns,) `buckets` by generalized least squares under `model`.

    With `fits_drift` None, drift is kept only if it is significant, as an offset always is. With `refines`,
    the terms that are kept are estimated again by `refine_baseline`.
    """
    flat = model.flat_buckets
    if not np.nan_to_num(buckets).any():
        return Baseline(0.0, None, 1.0, 0.0)
    degree = 0 if fits_drift is False else min(_MAX_DEGREE, len(buckets) // 24)
    polynomials = build_polynomials(len(buckets), degree)
    profile = flat / np.median(flat) if flat.min() > 1e-6 * flat.max() else 1.0
    design = np.column_stack([flat, polynomials[:, 0], (polynomials[:, 1:].T * profile).T])
    whitened = model.whiten_rows(buckets, design)
    if not len(whitened):
        return Baseline(0.0, None, profile, 0.0)
    # The triangular factor gives the same least-squares fits with a few rows.
    whitened = np.linalg.qr(whitened, "r")

    def fit_terms(has_offset: bool, trial_degree: int) -> tuple[float, np.ndarray]:
        is_used = np.r_[True, has_offset, np.arange(degree) < trial_degree]
        used = whitened[:, 1:] * is_used
        norms = np.linalg.norm(used, axis=0)
        norms[norms == 0] = 1
        terms = np.linalg.lstsq(used / norms, whitened[:, 0], rcond=1e-6)[0] * is_used / norms
        return float(np.sum((whitened[:, 0] - used @ terms) ** 2)), terms

    detail = _estimate_detail(buckets, flat)
    costs = [fit_terms(True, trial)[0] + _TERM_PENALTY * trial for trial in range(degree + 1)]
    best = int(np.argmin(costs))
    drift = polynomials[:, 1:] @ fit_terms(True, best)[1][2:]
    if fits_drift:
        best = max(best, min(degree, 1))
    elif costs[0] - costs[best] < _SIGNIFICANCE or drift.std() < _MIN_RELATIVE_SIZE * detail:
        best = 0
    cost, terms = fit_terms(True, best)
    cost_without, terms_without = fit_terms(False, best)
    # The corner of a scene can imitate a small offset.
    significance = _SIGNIFICANCE * (3 if abs(terms[1]) < _SMALL_RELATIVE_SIZE * detail else 1)
    if cost_without - cost < significance or abs(terms[1]) < _MIN_RELATIVE_SIZE * detail:
        terms = terms_without
    if terms[1:].any() and not _reduces_roughness(model, buckets, design[:, 1:] @ terms[1:]):
        terms, best = fit_terms(False, 0)[1], 0
    if refines and terms[1:].any():
        is_nuisance = np.r_[False, terms[1:] != 0]
        refined = refine_baseline(model.operator, buckets, design[:, is_nuisance])
        if refined is not None:
            terms[0], terms[is_nuisance] = refined
    return Baseline(
        float(terms[1]), polynomials[:, 1:] @ terms[2:] if best else None, profile, float(terms[0])
    )


def _estimate_detail(buckets: np.ndarray, flat: np.ndarray) -> float:
    """Return the root mean square of the buckets of the patterns with typical light."""
    is_typical = np.abs(flat - np.median(flat)) <= 6 * estimate_deviation(flat) + 1e-9 * np.abs(flat).max()
    return float(np.nanstd(buckets[is_typical]))


def _reduces_roughness(model: SceneModel, buckets: np.ndarray, baseline: np.ndarray) -> bool:
    """Return whether removing `baseline` smooths the image along both axes.

    The equal coefficients of a point source, or of a grating's wavelets, also resemble an offset.
    """
    if isinstance(model.operator, DenseOperator):
        return True
    images = np.stack([model.estimate_image(buckets), model.estimate_image(buckets - baseline)])
    roughness = np.array([np.sqrt(np.abs(np.diff(images, axis=axis))).mean(axis=(1, 2)) for axis in (1, 2)])
    return bool((roughness[:, 1] <= roughness[:, 0] * (1 + ROUNDING)).all())
