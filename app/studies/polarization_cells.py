"""The experiments of Xu et al. (2023): MNIST digits of one material on another, resized to 64×64."""

import hashlib
from pathlib import Path

import numpy as np
from filelock import FileLock
from skimage.metrics import structural_similarity

from ...acquisition.plan import Plan
from ...common.channels import get_channel_weights
from ...patterns.build import build_patterns
from ...patterns.operators import Operator
from ...reconstruction.metrics import compute_psnr_db
from ...reconstruction.model import Model, load_model
from ...reconstruction.reconstructor import Reconstructor
from ...reconstruction.training import TrainingSettings
from ..training.train import train
from .cells import CellResult
from .image_sources import find_image_source, load_study_images
from .polarization_scenes import compute_detector_levels, draw_characters, simulate_buckets

_SIDE = 64
_LINEAR_TEST_COUNT = 20


def evaluate_linear_method(
    method: str, ratio: float, channel: str, brighter: float, data: str | None, side: int, checkpoint: Path
) -> CellResult:
    """Score `method` on digits measured with random binary patterns at a sampling `ratio`."""
    digits = load_study_images(data, "mnist", "test", _LINEAR_TEST_COUNT, side, "resize")
    operator = build_patterns(Plan(patterns="random-binary", size=side, ratio=ratio, pairs=False)).operator
    return evaluate_method(method, None, operator, digits, channel, brighter=brighter)


def evaluate_iunet(
    patterns: str,
    order: str,
    count: int,
    data: str | None,
    steps: int | None,
    checkpoint: Path,
    recipe: str = "fast",
    images: int = 4750,
    tests: int = 250,
    objects: str = "digits",
    channel: str = "polarization",
    materials: str = "steel,stone",
    brighter: float = 0.0,
    noisy: bool = False,
    pairs: bool = True,
) -> CellResult:
    """Train IU-net on digits for one pattern set, and score it.

    Cells that differ only in their test conditions share one model file.

    Parameters
    ----------
    patterns, order, count, pairs
        The pattern settings, as in `Plan`.
    data
        The directory of the image sets, or None to download them.
    steps, recipe
        The training settings.
    checkpoint
        A path in the directory in which the model is cached.
    images, tests
        The numbers of training and test images.
    objects
        The test objects: "digits", "letters" or "Chinese".
    channel, materials, brighter, noisy
        The test conditions, as in `simulate_buckets`.
    """
    plan = Plan(
        patterns=patterns,
        order=order,
        size=_SIDE,
        count=count,
        pairs=pairs,
        design_images=find_image_source(data, "mnist", "train"),
    )
    settings = TrainingSettings(recipe=recipe, steps=steps)
    model_key = hashlib.sha256(f"{plan!r} {settings!r} {images}".encode()).hexdigest()[:16]
    model_path = checkpoint.with_name(f"iunet-{model_key}.safetensors")
    with FileLock(model_path.with_suffix(".lock")):
        if not model_path.exists():
            digits = load_study_images(data, "mnist", "train", images, _SIDE, "resize")
            train("iunet", digits, like=plan, channel="polarization", settings=settings, out=model_path)
    model = load_model(model_path)
    test_images = (
        load_study_images(data, "mnist", "test", tests, _SIDE, "resize")
        if objects == "digits"
        else draw_characters(objects, _SIDE)
    )
    result = evaluate_method(
        "iunet", model, build_patterns(plan).operator, test_images, channel, materials, brighter, noisy
    )
    return CellResult(result.metrics | {"train_s": model.details["seconds"]}, result.images)


def evaluate_method(
    method: str,
    model: Model | None,
    operator: Operator,
    objects: np.ndarray,
    channel: str = "polarization",
    materials: str = "steel,stone",
    brighter: float = 0.0,
    noisy: bool = False,
) -> CellResult:
    """Score (image − background) / (object − background), clipped to [0, 1], against `objects`."""
    objects = objects.astype(float)
    frames, noise = simulate_buckets(objects, operator, materials, brighter, noisy)
    reconstructor = Reconstructor(
        method, channel, operator, model, pattern_count=operator.count, column_count=2
    )
    object_level, background_level = compute_detector_levels(materials, brighter) @ get_channel_weights(
        channel, 2
    )
    # With zero contrast the image is blank and cannot be normalised.
    contrast = object_level - background_level if abs(object_level - background_level) > 1e-9 else 1.0
    images = np.stack(
        [(reconstructor.reconstruct_frame(frame, noise) - background_level) / contrast for frame in frames]
    ).clip(0, 1)
    similarities = [structural_similarity(*pair, data_range=1) for pair in zip(images, objects, strict=True)]
    metrics = {
        "psnr_db": float(np.mean(list(map(compute_psnr_db, images, objects, strict=True)))),
        "ssim": float(np.mean(np.array(similarities))),
    }
    return CellResult(metrics, np.stack([objects, images]))
