"""LRCS training: the patterns, the object prior, and cross-validation of the prior weights."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from ...common.errors import SolopixError
from ..metrics import compute_psnr_db
from ..model import Model
from ..training import TrainingSet, TrainingSettings, Watcher
from .learned_patterns import LearnedPatterns, is_object, learn_patterns
from .object_prior import ObjectPrior
from .posterior import PriorWeights
from .regression import fit_by_gradient_descent
from .system import BlindSystem, WhitenedSystem

# Hold out a fifth of the examples at a time, until this many have been held out.
_VALIDATION_COUNT = 24
_FOLD_COUNT = 5
# With fewer examples than this, even correct ones may not predict each other.
_MIN_EXAMPLES_TO_VALIDATE = 30
# A weight moves along its grid while the validation PSNR improves by this much beyond its standard error.
_MIN_IMPROVEMENT_DB = 0.01
_WEIGHT_GRIDS = {
    "looseness": (0.125, 0.25, 0.5, 1.0, 2.0, 4.0),
    "gaussian": (0.01, 0.03, 0.1, 0.3, 1.0, 3.0),
    "tones": (0.0, 0.3, 0.6, 1.2, 2.5, 5.0),
    "tv": (0.0, 0.03, 0.1, 0.3, 0.6, 1.2),
}
_UNIFORM_BACKGROUND_WEIGHTS = PriorWeights(0.3, 0.25, 1.2, 0.03)
_NATURAL_IMAGE_WEIGHTS = PriorWeights(0.3, 0.5, 0.0, 0.1)


def train_lrcs(data: TrainingSet, settings: TrainingSettings, watcher: Watcher, tune: bool = True) -> Model:
    """Train an LRCS model.

    Parameters
    ----------
    data
        Known objects, with measured buckets or the operator that simulates them.
    settings
        The recipe, seed and learning rate.
    watcher
        Receives progress reports.
    tune
        Cross-validate the prior weights. If False, the defaults are stored.

    Raises
    ------
    SolopixError
        If the buckets are complex, or the images do not predict them.
    """
    if data.buckets is None:
        # A white card costs nothing when the buckets are simulated, and gives the response to a background.
        data = replace(data, images=np.concatenate([data.images, np.ones_like(data.images[:1])]))
    images, buckets = data.get_examples("lrcs")
    if np.iscomplexobj(buckets):
        raise SolopixError("lrcs works on real buckets, but these are complex. Use clr.")
    watcher.report(0, 3)
    learned = learn_patterns(images, buckets)
    if is_object(images).sum() >= _MIN_EXAMPLES_TO_VALIDATE and learned.held_out_error > 0.97:
        raise SolopixError(
            "The images do not predict their buckets. Check that frame k was measured with image k, "
            "and that this channel can see the objects."
        )
    details: dict[str, Any] = {
        "recipe": settings.recipe,
        "pairs": int(is_object(images).sum()),
        "held_out_error": learned.held_out_error,
        "effective_rank": learned.effective_rank,
    }
    watcher.report(1, 3)
    if settings.recipe == "paper":
        inputs = images.reshape(len(images), -1).astype(float)
        descent = fit_by_gradient_descent(inputs, buckets, settings.learning_rate, settings.seed)
        # The gradient rule does not converge fully, so its training error adds to the leave-one-out error.
        error = np.sqrt(learned.error**2 + np.mean((inputs @ descent.weights.T - buckets) ** 2, axis=0))
        arrays = {"patterns": descent.weights.reshape(-1, *images.shape[1:]), "error": error}
        details["learning_rate"] = descent.learning_rate
    else:
        system = _build_system(learned, images, settings.seed)
        watcher.report(2, 3)
        arrays = system.to_arrays()
        has_uniform_background = bool(system.prior.levels.size)
        default_weights = _UNIFORM_BACKGROUND_WEIGHTS if has_uniform_background else _NATURAL_IMAGE_WEIGHTS
        weights = _tune_weights(images, buckets, default_weights, settings.seed) if tune else default_weights
        details["weights"] = weights.to_dict()
    watcher.report(3, 3)
    return data.build_model("lrcs", buckets.shape[1], arrays, details)


def _build_system(learned: LearnedPatterns, images: np.ndarray, seed: int) -> BlindSystem:
    object_mask = is_object(images)
    return BlindSystem.from_patterns_and_prior(
        learned, ObjectPrior.fit(images[object_mask], seed), bool(images[~object_mask].any())
    )


class _Fold:
    def __init__(
        self, images: np.ndarray, buckets: np.ndarray, validation_indices: np.ndarray, seed: int
    ) -> None:
        training_images = np.delete(images, validation_indices, 0)
        system = _build_system(
            learn_patterns(training_images, np.delete(buckets, validation_indices, 0)), training_images, seed
        )
        self._images = images[validation_indices]
        self._buckets = buckets[validation_indices]
        self._get_whitened_system = cache(
            lambda gaussian: WhitenedSystem(system, np.arange(buckets.shape[1]), 0.0, gaussian, False)
        )

    def compute_psnrs_db(self, weights: PriorWeights) -> list[float]:
        whitened_system = self._get_whitened_system(weights.gaussian)
        estimates = whitened_system.posterior.estimate_images(
            whitened_system.whiten_buckets(self._buckets) - whitened_system.mean,
            weights,
            foreground_is_known=True,
        )
        return list(map(compute_psnr_db, estimates, self._images))


def _tune_weights(
    images: np.ndarray, buckets: np.ndarray, default_weights: PriorWeights, seed: int
) -> PriorWeights:
    """Tune the weights by two passes of coordinate search, starting from `default_weights`."""
    best = default_weights
    object_indices = np.random.default_rng(seed).permutation(np.flatnonzero(is_object(images)))
    if len(object_indices) < _MIN_EXAMPLES_TO_VALIDATE:
        return best
    fold_size = min(len(object_indices) // _FOLD_COUNT, _VALIDATION_COUNT)
    folds = [
        _Fold(images, buckets, object_indices[start : start + fold_size], seed)
        for start in range(0, _VALIDATION_COUNT, fold_size)
    ]
    compute_psnrs_db = cache(
        lambda weights: np.concatenate([fold.compute_psnrs_db(weights) for fold in folds])
    )
    for name in [name for name in _WEIGHT_GRIDS if default_weights.two_level or name != "tones"] * 2:
        grid = _WEIGHT_GRIDS[name]
        start_index = grid.index(best.to_dict()[name])
        for candidates in (grid[:start_index][::-1], grid[start_index + 1 :]):
            for value in candidates:
                trial = PriorWeights.from_dict(best.to_dict() | {name: value})
                gains_db = compute_psnrs_db(trial) - compute_psnrs_db(best)
                if gains_db.mean() < _MIN_IMPROVEMENT_DB + gains_db.std() / np.sqrt(len(gains_db)):
                    break
                best = trial
            if best.to_dict()[name] != grid[start_index]:
                break
    return best
