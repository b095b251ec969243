"""The settings, data and callbacks that all trained methods share."""

import sys
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..common.errors import UsageError
from ..common.progress import ProgressCallback, ignore_progress
from ..common.settings import Settings, setting
from ..patterns.operators import Operator
from .model import Model, compute_fingerprint


class TrainingSettings(Settings):
    """Settings of a training. None selects the recipe's value."""

    recipe: str = setting(
        "fast",
        "Training procedure: solopix's fast one, or that of the method's paper.",
        choices=("fast", "paper"),
    )
    steps: int | None = setting(
        None, "Networks: number of optimiser steps. Default: the recipe's.", limits=(1, 10**7)
    )
    batch: int | None = setting(
        None, "Networks: images per step. Default: the recipe's.", limits=(1, 4096), label="Batch size"
    )
    learning_rate: float | None = setting(
        None, "Peak learning rate. Default: the recipe's.", limits=(1e-7, 1)
    )
    bfloat16: bool = setting(
        False,
        "Networks: compute in bfloat16, which is faster on hardware that supports it.",
        label="Use bfloat16",
    )
    seed: int = setting(0, "Seed of generated images and of training.", limits=(0, 2**31 - 1))


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The loss and validation results of a network at one training step."""

    step: int
    seconds: float
    loss: float
    """The mean since the last snapshot."""
    validation_db: float | None = None
    images: np.ndarray | None = None
    """(2, count, h, w): validation images, and the network's reconstructions of them."""

    @classmethod
    def from_dict(cls, stored: dict[str, Any], images: np.ndarray | None = None) -> "Snapshot":
        """Deserialize one entry of a training history, with optional (2, count, h, w) validation `images`."""
        return cls(stored["step"], stored["seconds"], stored["loss"], stored["validation_db"], images)


def _print_to_stderr(message: str) -> None:
    print(message, file=sys.stderr)


@dataclass(frozen=True)
class Watcher:
    """The callbacks and the checkpoint file of a training."""

    report: ProgressCallback = ignore_progress
    """Called with the numbers of completed and total steps."""
    show: Callable[[Snapshot], None] = lambda snapshot: None
    """Called with each of a network's snapshots."""
    checkpoint: Path | None = None
    """The file from which an interrupted training of a network resumes."""
    log: Callable[[str], None] = _print_to_stderr
    """Receives status messages, such as the device that training uses."""


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Known images, with their measured buckets or the patterns to simulate them."""

    images: np.ndarray
    """(count, height, width)"""
    channel: str = "total"
    buckets: np.ndarray | None = None
    """(count, patterns), measured. If None, they are simulated from `operator`."""
    operator: Operator | None = None
    """The nominal patterns, if known."""

    def get_examples(self, method: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the images and their measured or simulated buckets. `method` is for the error message."""
        if self.buckets is not None:
            return self.images, self.buckets
        if self.operator is None:
            raise UsageError(
                f"{method} learns from buckets: give `buckets` (a file), `like` (a run) or `run`."
            )
        return self.images, self.operator.forward(self.images.astype(float))

    def take_first(self, count: int) -> "TrainingSet":
        """Return the first `count` examples."""
        return replace(
            self, images=self.images[:count], buckets=None if self.buckets is None else self.buckets[:count]
        )

    def compute_checksum(self) -> str:
        """Return a checksum of the images, buckets and patterns."""
        fingerprint = None if self.operator is None else compute_fingerprint(self.operator).round(6)
        parts = (part for part in (self.images, self.buckets, fingerprint) if part is not None)
        return " ".join(f"{zlib.crc32(np.ascontiguousarray(part).data):x}" for part in parts)

    def build_model(
        self, method: str, count: int | None, arrays: dict[str, np.ndarray], details: dict[str, Any]
    ) -> Model:
        """Return a model with this set's channel, image shape and pattern fingerprint.

        `count` is the number of patterns that the model requires, or None for any.
        """
        if self.operator is not None:
            arrays = arrays | {"fingerprint": compute_fingerprint(self.operator)}
        shape = (self.images.shape[1], self.images.shape[2])
        return Model(method, self.channel, shape, count, arrays, details)
