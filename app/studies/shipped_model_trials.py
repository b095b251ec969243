"""Simulated trials of IU-net models on the study datasets."""

from collections.abc import Iterator

import numpy as np

from ...acquisition.plan import Plan
from ...patterns.build import build_patterns
from ...patterns.operators import Operator
from ...reconstruction.model import Model, load_model
from ...reconstruction.reconstructor import Reconstructor
from .image_sources import load_study_images
from .polarization_cells import evaluate_method
from .polarization_scenes import simulate_buckets

SIDE = 64
_ANOMALY_PATTERN_COUNT = 62


def build_trial_operator(pattern_count: int, seed: int = 1, family: str = "random-binary") -> Operator:
    """Return the operator of `pattern_count` patterns of 64x64 pixels."""
    return build_patterns(Plan(patterns=family, size=SIDE, count=pattern_count, seed=seed)).operator


def measure_digit_psnr_db(
    data_directory: str, method: str, pattern_count: int, noisy: bool = False, image_count: int = 250
) -> float:
    """Return the mean PSNR of MNIST test digits, steel on stone. `iunet` uses the characters model."""
    model = load_model("characters") if method == "iunet" else None
    digits = load_study_images(data_directory, "mnist", "test", image_count, SIDE, "resize")
    operator = build_trial_operator(pattern_count)
    return evaluate_method(method, model, operator, digits, noisy=noisy).metrics["psnr_db"]


def measure_warning_rates(
    data_directory: str, model: Model, seed_count: int = 5, images_per_seed: int = 50
) -> dict[str, float]:
    """Return the fraction of images with a warning, by test set.

    The objects are steel on stone, measured with 62 patterns at the default noise. Each pattern seed gets
    different images. A dimmed image has the mean brightness of a digit.
    """
    datasets = {
        name: load_study_images(data_directory, name, "test", seed_count * images_per_seed, SIDE, "resize")
        for name in ("mnist", "fashion-mnist", "cifar100")
    }
    digits = datasets.pop("mnist")
    dimmed = {
        f"{name}, dimmed": images * digits.mean() / images.mean((1, 2), keepdims=True)
        for name, images in datasets.items()
    }
    return {
        name: float(np.mean([_has_warning(*trial) for trial in _simulate_trials(images, model, seed_count)]))
        for name, images in ({"digits": digits} | datasets | dimmed).items()
    }


def count_blank_outcomes(model: Model, seed_count: int = 5, images_per_seed: int = 50) -> dict[str, int]:
    """Count the outcomes for blank stone, under the conditions of `measure_warning_rates`.

    The keys are "constant" and "structured" for images without a warning, and "warned".
    """
    counts = {"constant": 0, "structured": 0, "warned": 0}
    blanks = np.zeros((seed_count * images_per_seed, SIDE, SIDE))
    for reconstructor, buckets, noise in _simulate_trials(blanks, model, seed_count):
        if _has_warning(reconstructor, buckets, noise):
            counts["warned"] += 1
        elif np.ptp(reconstructor.reconstruct_frame(buckets, noise)):
            counts["structured"] += 1
        else:
            counts["constant"] += 1
    return counts


def _simulate_trials(
    images: np.ndarray, model: Model, seed_count: int
) -> Iterator[tuple[Reconstructor, np.ndarray, np.ndarray]]:
    """Yield a reconstructor, the buckets and their noise for each image."""
    for index in range(seed_count):
        operator = build_trial_operator(_ANOMALY_PATTERN_COUNT, seed=index + 1)
        reconstructor = Reconstructor(
            "iunet", "polarization", operator, model, pattern_count=operator.count, column_count=2
        )
        frames, noise = simulate_buckets(images[index::seed_count], operator, "steel,stone", noisy=True)
        for buckets in frames:
            yield reconstructor, buckets, noise


def _has_warning(reconstructor: Reconstructor, buckets: np.ndarray, noise: np.ndarray) -> bool:
    return bool(
        reconstructor.check_model_fit(buckets, noise) or reconstructor.estimate_error(buckets, noise).doubt
    )
