"""The protocols that reconstruction methods implement."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np


@dataclass(frozen=True, eq=False)
class Measurement:
    """The buckets measured so far, for one channel of one frame."""

    rows: np.ndarray
    """The ascending indices of the patterns that have buckets."""
    buckets: np.ndarray
    noise: float | None = None
    """The standard deviation of a bucket, if the rig measured it."""

    def contains_measurement(self, other: "Measurement") -> bool:
        """Return whether every bucket of `other` is present here with an identical value."""
        indices = np.searchsorted(self.rows, other.rows).clip(max=len(self.rows) - 1)
        return np.array_equal(self.rows[indices], other.rows) and np.array_equal(
            self.buckets[indices], other.buckets
        )


class Solver(Protocol):
    """Constructed from `(operator, model)` once for each pattern set, so it may cache work between calls."""

    def solve(self, measurement: Measurement, /) -> np.ndarray:
        """Return the (height, width) image, scaled so that bucket = Σ pattern × image."""
        ...


@runtime_checkable
class AnomalyDetector(Protocol):
    """A solver that can detect buckets outside its model's training distribution."""

    def doubt(self, measurement: Measurement, /) -> str | None:
        """Return a warning for the user, or None if the buckets fit the model."""
        ...


@runtime_checkable
class BucketPredictor(Protocol):
    """A solver that predicts buckets itself, from learned patterns or by a faster route than the image."""

    def predict(self, measurement: Measurement, rows: np.ndarray, /) -> np.ndarray:
        """Predict the buckets of `rows` from `measurement`."""
        ...
