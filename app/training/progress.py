"""Text and plots that show the progress of training and the trained model."""

import numpy as np

from ...calibration.guide import Plot
from ...reconstruction.blind.system import BlindSystem
from ...reconstruction.model import Model
from ...reconstruction.training import Snapshot

_PATTERN_GRID_SHAPE = (2, 3)


def format_snapshot(snapshot: Snapshot) -> str:
    """Return one line with the step, elapsed time, loss and validation PSNR."""
    validation = "" if snapshot.validation_db is None else f", validation {snapshot.validation_db:.2f} dB"
    return f"Step {snapshot.step}, {snapshot.seconds:.0f} s: loss {snapshot.loss:.4g}{validation}"


def plot_snapshots(snapshots: list[Snapshot]) -> list[Plot]:
    """Return plots of the loss and, where available, the validation PSNR and latest validation images."""
    if not snapshots:
        return []
    rows = [(snapshot.step, snapshot.loss, snapshot.validation_db) for snapshot in snapshots]
    steps, losses, validation_db = np.array(rows, float).T
    plots = [Plot("Loss", "Step", "Loss", steps, {"loss": losses})]
    if np.isfinite(validation_db).any():
        plots.append(Plot("Validation", "Step", "PSNR (dB)", steps, {"validation": validation_db}))
    if (images := snapshots[-1].images) is not None:
        plots.append(Plot("Validation images and reconstructions", image=_tile_images(images.clip(0, 1))))
    return plots


def plot_model(model: Model) -> list[Plot]:
    """Return a plot of the patterns that an LRCS model has learned. Other models give no plots."""
    if model.method != "lrcs":
        return []
    # Only the paper's recipe stores the patterns explicitly.
    if "patterns" in model.arrays:
        patterns = model.arrays["patterns"]
    else:
        patterns = BlindSystem.from_arrays(model.arrays, model.shape).compute_patterns()
    return [plot_patterns(patterns)]


def plot_patterns(patterns: np.ndarray) -> Plot:
    """Plot the first few `patterns`, of shape (patterns, height, width), with the mean pattern subtracted."""
    grid = np.resize(patterns - patterns.mean(0), (*_PATTERN_GRID_SHAPE, *patterns.shape[1:]))
    return Plot("Learned patterns", image=_tile_images(grid))


def _tile_images(images: np.ndarray) -> np.ndarray:
    """Combine `images` of shape (rows, columns, height, width) into one image, with borders."""
    padded = np.pad(images, {-2: 1, -1: 1}, constant_values=images.min())
    return np.vstack([np.hstack(row) for row in padded])
