"""The experiments of Jiao et al. (2020). Images are 32×32, padded with zeros."""

import tempfile
import time
from pathlib import Path

import numpy as np

from ...acquisition.plan import Plan
from ...common.errors import SolopixError
from ...patterns.build import build_patterns
from ...reconstruction.metrics import compute_psnr_db, score
from ...reconstruction.reconstructor import Reconstructor
from ...reconstruction.training import TrainingSettings, Watcher
from ...sim_hardware.phase_encoding import encrypt
from ...sim_hardware.settings import EncodingSettings
from ..imaging.reconstruct import reconstruct
from ..measurement.acquire import acquire
from ..rigs.config import load_rig
from ..training.train import train
from .cells import CellResult
from .image_sources import load_study_images

_SIDE = 32
_CARD_COUNT = 10


def evaluate_on_simulated_buckets(
    method: str,
    images: str,
    pairs: int,
    optics: str | int,
    recipe: str,
    data: str | None,
    steps: int | None,
    tests: int,
    checkpoint: Path,
) -> CellResult:
    """Train a blind method on simulated buckets, and score and time it on test images.

    Parameters
    ----------
    method, recipe, steps
        The method and its training settings.
    images
        The dataset's name.
    pairs, tests
        The numbers of training and test images.
    optics
        "trpe", "intensity", or a number of random grey patterns. The method is not given the optics.
    data
        The directory of the image sets, or None to download them.
    checkpoint
        Where a network's training state is saved.
    """
    training_images, test_images = (
        load_study_images(data, images, *part, _SIDE, "pad") for part in (("train", pairs), ("test", tests))
    )

    def simulate_buckets(objects: np.ndarray) -> np.ndarray:
        if isinstance(optics, str):
            return encrypt(objects.astype(float), EncodingSettings(intensity=optics == "intensity"))
        return build_patterns(_make_plan(optics).changed(pairs=False)).operator.forward(objects.astype(float))

    settings = TrainingSettings(recipe=recipe, steps=steps)
    buckets = simulate_buckets(training_images)
    start_s = time.perf_counter()
    try:
        model = train(
            method,
            training_images,
            buckets=buckets,
            settings=settings,
            watcher=Watcher(checkpoint=checkpoint),
        )
    except SolopixError as error:
        if optics != "intensity":
            raise
        return CellResult({}, note=str(error))
    # A network's recorded time includes training done before an interruption.
    train_s = model.details.get("seconds", time.perf_counter() - start_s)
    frames = simulate_buckets(test_images)
    start_s = time.perf_counter()
    reconstructor = Reconstructor(method, "total", None, model, pattern_count=frames.shape[1], column_count=1)
    reconstructions = np.stack([reconstructor.reconstruct_frame(frame[:, None]) for frame in frames])
    metrics = {
        "psnr_db": float(np.mean(list(map(compute_psnr_db, reconstructions, test_images, strict=True)))),
        "train_s": train_s,
        "solve_ms": (time.perf_counter() - start_s) / tests * 1e3,
    }
    return CellResult(metrics, np.stack([test_images, reconstructions]))


def evaluate_on_acquired_cards(
    method: str, pairs: int, count: int, data: str | None, steps: int | None, tests: int, checkpoint: Path
) -> CellResult:
    """Train on simulated buckets, and score cards acquired on the simulated projector rig."""
    cards = load_study_images(data, "mnist", "test", min(_CARD_COUNT, tests // 4), _SIDE, "pad")
    rig = load_rig("sim-projector").changed(calibration=None)
    rig = rig.changed(detector=rig.detector | {"photodiodes": 1})
    model = None
    reconstructions = []
    with tempfile.TemporaryDirectory() as temporary_directory:
        for index, card in enumerate(cards):
            np.save(scene := Path(temporary_directory) / f"{index}.npy", card)
            run = acquire(_make_plan(count), rig.with_bench(str(scene)), scene.with_suffix(""), fast=True)
            model = model or train(
                method,
                load_study_images(data, "mnist", "train", pairs, _SIDE, "pad"),
                like=run,
                settings=TrainingSettings(steps=steps),
                watcher=Watcher(checkpoint=checkpoint),
            )
            reconstructions.append(reconstruct(run, model=model))
    correlations = [
        np.corrcoef(image.ravel(), card.ravel())[0, 1]
        for image, card in zip(reconstructions, cards, strict=True)
    ]
    metrics = {
        "correlation": float(np.mean(correlations)),
        "least_correlation": float(min(correlations)),
        "psnr_db": float(
            np.mean([result.psnr_db for result in map(score, reconstructions, cards, strict=True) if result])
        ),
    }
    return CellResult(metrics, np.stack([cards, [image / image.max() for image in reconstructions]]))


def _make_plan(count: int) -> Plan:
    return Plan(patterns="random-grey", size=_SIDE, count=count, keep_samples=False)
