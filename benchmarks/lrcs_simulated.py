"""LRCS trained on examples collected on the simulated bench, with its default noise, offset and drift.

Run: python benchmarks/lrcs_simulated.py FILE.npz

The file holds `train` and `test` digits. Each test digit is a separate run, without placement error.
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import solopix

TRAINING_COUNT = 200
TEST_COUNT = 20
PATTERN_COUNT = 410
# Rig, size, materials, and the placement error of the training cards in pixels.
CASES = [
    ("sim-scatter", 32, None, 0),
    ("sim-scatter", 32, "steel,stone", 0),
    ("sim-scatter", 64, None, 0),
    ("sim-scatter", 64, "steel,stone", 0),
    ("sim-scatter", 32, None, 0.5),
    ("sim-scatter", 64, None, 0.5),
    ("sim-dmd", 32, None, 0),
    ("sim-dmd", 32, None, 0.5),
]


def evaluate_case(
    source: str, rig_name: str, size: int, materials: str | None, error_px: float, directory: Path
) -> str:
    """Collect, train and test one of `CASES`, and return a line of results."""
    rig = solopix.load_rig(rig_name).changed(calibration=None)
    rig = rig.changed(bench=rig.bench.changed(materials=materials, placement_error_px=error_px))
    plan = solopix.Plan(patterns="random-binary", size=size, count=PATTERN_COUNT, keep_samples=False)
    training_run = solopix.collect(
        f"{source}:train", plan, rig, directory / "training", objects=TRAINING_COUNT, fast=True
    )
    start_s = time.perf_counter()
    model = solopix.train("lrcs", run=training_run)
    training_s = time.perf_counter() - start_s
    metrics = []
    warned_count = 0
    for index, digit in enumerate(solopix.load_images(f"{source}:test", plan.shape, count=TEST_COUNT)):
        scene_path = directory / f"{index}.npy"
        np.save(scene_path, digit)
        bench = rig.bench.changed(scene=str(scene_path), seed=index + 1)
        run = solopix.acquire(plan, rig.changed(bench=bench), directory / str(index), fast=True)
        with warnings.catch_warnings(record=True, action="always") as caught:
            lrcs_image = solopix.reconstruct(run, model=model)
        if caught:
            warned_count += 1
        tv_image = solopix.reconstruct(run, "tv", channel=model.channel)
        score = solopix.score(lrcs_image, digit)
        assert score is not None
        correlations = [np.corrcoef(image.ravel(), digit.ravel())[0, 1] for image in (lrcs_image, tv_image)]
        metrics.append([score.psnr_db, *correlations])
    psnr_db, correlation, tv_correlation = np.mean(metrics, axis=0)
    return (
        f"{rig_name}, {size}x{size}, {materials or 'cards'}, {error_px} px: {psnr_db:.1f} dB, correlation "
        f"{correlation:.3f} (minimum {np.min(metrics, axis=0)[1]:.3f}), tv {tv_correlation:.3f}; "
        f"{warned_count} with a warning; trained in {training_s:.1f} s"
    )


if __name__ == "__main__":
    # tv is expected to fail behind the diffuser.
    warnings.simplefilter("ignore", solopix.RunWarning)
    for case in CASES:
        with tempfile.TemporaryDirectory() as directory:
            print(evaluate_case(sys.argv[1], *case, Path(directory)), flush=True)
