"""Piecewise-constant signals of light and sync level."""

import threading
from typing import NamedTuple

import numpy as np


class StepSignal(NamedTuple):
    """A signal whose value is `levels[k]` from `times_s[k]` until the next step.

    The columns of `levels` are parallel light, perpendicular light and the sync line.
    """

    times_s: np.ndarray
    levels: np.ndarray

    def sample_levels(self, times_s: np.ndarray) -> np.ndarray:
        """Return the (times, columns) levels at `times_s`."""
        return self.levels[np.maximum(np.searchsorted(self.times_s, times_s, "right") - 1, 0)]


class Timeline:
    """A step signal that a display writes and a DAQ card reads from another thread."""

    def __init__(self) -> None:
        self._steps = StepSignal(np.array([-np.inf]), np.zeros((1, 3)))
        self._lock = threading.Lock()

    def overwrite_steps(self, steps: StepSignal) -> None:
        """Replace all steps from `steps.times_s[0]` onward with `steps`."""
        with self._lock:
            times_s, levels = self._steps
            retained_count = int(np.searchsorted(times_s, steps.times_s[0]))
            self._steps = StepSignal(
                np.r_[times_s[:retained_count], steps.times_s],
                np.vstack([levels[:retained_count], steps.levels]),
            )

    def get_steps(self, start_s: float, end_s: float) -> StepSignal:
        """Return the signal from `start_s` to `end_s`, with its first step at `start_s`."""
        times_s, levels = self._steps
        start, stop = np.searchsorted(times_s, [start_s, end_s], "right")
        start = max(start, 1)
        return StepSignal(np.r_[start_s, times_s[start:stop]], levels[start - 1 : max(stop, start)])

    def discard_steps_before(self, time_s: float) -> None:
        """Discard the steps that ended before `time_s`."""
        with self._lock:
            times_s, levels = self._steps
            start = max(int(np.searchsorted(times_s, time_s)) - 1, 0)
            self._steps = StepSignal(times_s[start:], levels[start:])
