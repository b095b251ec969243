"""The shipped IU-net models against tv, and the rate of out-of-distribution warnings.

Run: python benchmarks/shipped_models.py DATA

DATA is the dataset directory that `solopix reproduce` takes.
"""

import sys

import numpy as np
import skimage.color
import skimage.data
import skimage.transform

import solopix
from solopix.app.studies.image_sources import load_study_images
from solopix.app.studies.shipped_model_trials import (
    SIDE,
    build_trial_operator,
    count_blank_outcomes,
    measure_digit_psnr_db,
    measure_warning_rates,
)
from solopix.patterns.operators import Operator
from solopix.reconstruction.metrics import compute_psnr_db
from solopix.reconstruction.reconstructor import Reconstructor

# Bundled with scikit-image. No model was trained on them.
PHOTOGRAPHS = (
    "camera",
    "astronaut",
    "coffee",
    "chelsea",
    "coins",
    "rocket",
    "moon",
    "clock",
    "text",
    "page",
    "brick",
    "grass",
)


def measure_psnr_db(images: np.ndarray, method: str, operator: Operator) -> float:
    """Return the mean PSNR of (count, height, width) `images`, reconstructed from noise-free buckets."""
    reconstructor = Reconstructor(
        method, "total", operator, None, pattern_count=operator.count, column_count=1
    )
    reconstructions = [
        reconstructor.reconstruct_frame(frame[:, None], np.zeros(1)) for frame in operator.forward(images)
    ]
    return float(np.mean(list(map(compute_psnr_db, reconstructions, images, strict=True))))


def load_photographs() -> np.ndarray:
    """Return `PHOTOGRAPHS` as (count, 64, 64) greyscale images."""
    images = (getattr(skimage.data, name)() for name in PHOTOGRAPHS)
    greyscale = (skimage.color.rgb2gray(image) if image.ndim == 3 else image for image in images)
    return np.stack(
        [skimage.transform.resize(image, (SIDE, SIDE), anti_aliasing=True) for image in greyscale]
    )


def print_warning_rates(data_directory: str) -> None:
    """Train a model on MNIST, and print how it treats other objects and blank scenes."""
    digits = load_study_images(data_directory, "mnist", "train", 5000, SIDE, "resize")
    # The anomaly test belongs to the first stage, so the network needs little training.
    model = solopix.train("iunet", digits, settings=solopix.TrainingSettings(steps=60))
    rates = measure_warning_rates(data_directory, model)
    print("a digit model flags", ", ".join(f"{rate:.1%} of {name}" for name, rate in rates.items()))
    outcomes = count_blank_outcomes(model)
    print("blank scenes:", ", ".join(f"{count} {name}" for name, count in outcomes.items()), flush=True)


def print_digit_scores(data_directory: str) -> None:
    """Print the PSNR of the characters model and of tv."""
    for count in (62, 246):
        clean_db, noisy_db, tv_db = (
            measure_digit_psnr_db(data_directory, method, count, noisy)
            for method, noisy in (("iunet", False), ("iunet", True), ("tv", True))
        )
        print(
            f"{count} patterns: characters {clean_db:.2f} dB; with noise {noisy_db:.2f}, and tv {tv_db:.2f}",
            flush=True,
        )


def print_photograph_scores() -> None:
    """Print the PSNR of the general model and of tv."""
    images = load_photographs()
    for family in ("random-binary", "hadamard"):
        for count in (410, 1024):
            operator = build_trial_operator(count, family=family)
            iunet_db, tv_db = (measure_psnr_db(images, method, operator) for method in ("iunet", "tv"))
            print(f"photographs, {count} {family}: general {iunet_db:.2f} dB, tv {tv_db:.2f}", flush=True)


if __name__ == "__main__":
    print_warning_rates(sys.argv[1])
    print_digit_scores(sys.argv[1])
    print_photograph_scores()
