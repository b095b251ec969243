"""The state that a running acquisition shares with other threads: its controls and its newest data."""

import threading
from collections import deque
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..drivers.base import Sequence
from .rolling_mean import RollingMean

_RECENT_CHUNK_COUNT = 40


class StopRequested(Exception):
    """Unwinds the engine when a stop has been requested."""


class RunControls:
    """The events by which another thread stops or pauses a run."""

    def __init__(self) -> None:
        self.stop_event = threading.Event()
        self.pause_event = threading.Event()

    def check_cancelled(self) -> None:
        """Raise `StopRequested` if `stop_event` is set."""
        if self.stop_event.is_set():
            raise StopRequested


@dataclass(frozen=True)
class Progress:
    """A snapshot of a run's progress."""

    total: int | None
    """Patterns over all frames; None for a continuous run."""
    measured: int = 0
    inherited: int = 0
    """The part of `measured` that precedes a resume."""
    frame: int = 0
    repeats: int = 0
    """Blocks that had to be measured again."""
    elapsed_s: float = 0.0
    """On the rig's clock, without pauses."""
    expected_s: float | None = None
    uploaded: float | None = None
    """The completed fraction of the current upload, if there is one."""
    waiting: str = ""
    """A message about what the run is waiting for, or empty."""
    warnings: tuple[str, ...] = ()

    @property
    def remaining_s(self) -> float | None:
        """The estimated time left, or None if it is unknown."""
        if self.total is None:
            return None
        remaining_fraction = 1 - self.measured / self.total
        new_fraction = (self.measured - self.inherited) / self.total
        if self.expected_s is not None and new_fraction < 0.1:
            return self.expected_s * remaining_fraction
        return self.elapsed_s * remaining_fraction / new_fraction if new_fraction else None


class LiveData:
    """A run's newest data. The engine's thread writes it, and readers block that only while copying."""

    def __init__(self, pattern_count: int, column_count: int, total: int | None, dtype: str) -> None:
        self.progress = Progress(total)
        self.noise: np.ndarray | None = None
        self.current_sequence: tuple[Sequence, float] | None = None
        """The sequence on the display, and its approximate start time."""
        self._buckets = np.full((pattern_count, column_count), np.nan, dtype)
        self._rolling_mean: RollingMean | None = None
        self._counts: deque[np.ndarray] = deque(maxlen=_RECENT_CHUNK_COUNT)
        self._lock = threading.Lock()

    def update_progress(self, **changes: Any) -> None:
        """Replace the named fields of `progress`."""
        self.progress = replace(self.progress, **changes)

    def add_counts(self, counts: np.ndarray) -> None:
        """Append a chunk of (samples, channels) raw counts."""
        with self._lock:
            self._counts.append(counts)

    def add_buckets(self, patterns: slice, columns: slice, buckets: np.ndarray) -> None:
        """Overwrite the newest buckets of `patterns` and `columns`."""
        with self._lock:
            self._buckets[patterns, columns] = buckets
            if self._rolling_mean:
                self._rolling_mean.add_buckets(patterns, columns, buckets)

    def buckets(self) -> np.ndarray:
        """Return each pattern's newest bucket from any frame, as (patterns, columns); NaN if unmeasured."""
        with self._lock:
            return self._buckets.copy()

    def get_averaged_buckets(self, frames: int) -> tuple[np.ndarray, np.ndarray | None]:
        """Return each bucket's mean over its newest `frames` since the first such call, and its noise."""
        if frames == 1:
            with self._lock:
                self._rolling_mean = None
            return self.buckets(), self.noise
        with self._lock:
            if self._rolling_mean is None or self._rolling_mean.frame_count != frames:
                self._rolling_mean = RollingMean(self._buckets, frames)
            return self._rolling_mean.compute_mean(self.noise)

    def get_recent_counts(self) -> np.ndarray | None:
        """Return the newest (samples, channels) raw counts, or None before the first chunk."""
        with self._lock:
            chunks = list(self._counts)
        return np.concatenate(chunks) if chunks else None

    def get_exposure_at(self, time_s: float) -> np.ndarray | None:
        """Return the image on the display at about the clock time `time_s`, or None if it is idle."""
        if (current := self.current_sequence) is None:
            return None
        sequence, start_s = current
        index = np.clip((time_s - start_s) / sequence.exposure_s, 0, len(sequence.exposures) - 1)
        return sequence.exposures[int(index)]
