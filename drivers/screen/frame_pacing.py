"""Pacing of buffer flips: by the screen's vsync, or by a timer."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from ...common.errors import DeviceError
from ..clock import Clock

FlipCallback = Callable[[], None]

_MIN_REFRESH_S = 1 / 510
_INITIAL_FLIP_COUNT = 30
_MEASURED_FLIP_COUNT = 90
# The delay inserted before each measured flip, and the tolerance on the resulting interval.
_PROBE_DELAY_REFRESHES = 0.4
_TOLERANCE_REFRESHES = 0.2
_MIN_REGULAR_FRACTION = 0.75


class Pacer(Protocol):
    """Schedules one buffer flip per period `refresh_s`."""

    refresh_s: float

    def predict_next_flip_s(self) -> float:
        """Return the time at which a frame drawn now is expected to appear."""
        ...

    def flip(self, due_s: float, /) -> float:
        """Flip the frame that was drawn for the predicted time `due_s`, and return the actual time."""
        ...


class VsyncPacer:
    """A `Pacer` that relies on vsync.

    The period is measured, because a nominal 60 Hz is often 59.94 Hz and vsync may be off although it is
    reported as on. The constructor raises `DeviceError` if flips are not synchronized.
    """

    def __init__(self, flip: FlipCallback, clock: Clock) -> None:
        self._flip = flip
        self._clock = clock
        self._last_flip_s = clock.now()
        median_s = float(np.median(self._measure_intervals_s(_INITIAL_FLIP_COUNT, 0)))
        if median_s < _MIN_REFRESH_S:
            raise _create_vsync_error(f"they take only {median_s * 1e3:.2f} ms")
        # An inserted delay lengthens the intervals of slow flips, but not of flips locked to vsync.
        intervals_s = self._measure_intervals_s(_MEASURED_FLIP_COUNT, _PROBE_DELAY_REFRESHES * median_s)
        is_regular = np.abs(intervals_s / median_s - 1) < _TOLERANCE_REFRESHES
        if is_regular.mean() < _MIN_REGULAR_FRACTION:
            raise _create_vsync_error(
                f"only {is_regular.mean():.0%} of them match a period of {median_s * 1e3:.1f} ms"
            )
        refreshes = np.rint(intervals_s / intervals_s[is_regular].mean())
        self.refresh_s = float(np.polyfit(np.cumsum(refreshes), np.cumsum(intervals_s), 1)[0])

    def predict_next_flip_s(self) -> float:
        """Return the time of the next refresh, extrapolated from the last flip."""
        missed_count = (self._clock.now() - self._last_flip_s) // self.refresh_s
        return self._last_flip_s + (missed_count + 1) * self.refresh_s

    def flip(self, due_s: float, /) -> float:
        """Flip at the next refresh, and return its time."""
        self._flip()
        self._last_flip_s = self._clock.now()
        return self._last_flip_s

    def _measure_intervals_s(self, count: int, delay_s: float) -> np.ndarray:
        flips_s = []
        for _ in range(count + 1):
            self._clock.sleep_until(self._last_flip_s + delay_s)
            flips_s.append(self.flip(0))
        return np.diff(flips_s)


class TimerPacer:
    """A `Pacer` that flips at integer multiples of the period, so that delays do not accumulate."""

    def __init__(self, flip: FlipCallback, clock: Clock, rate_hz: float) -> None:
        self._flip = flip
        self._clock = clock
        self.refresh_s = 1 / rate_hz

    def predict_next_flip_s(self) -> float:
        """Return the next integer multiple of `refresh_s`."""
        return (math.floor(self._clock.now() / self.refresh_s) + 1) * self.refresh_s

    def flip(self, due_s: float, /) -> float:
        """Sleep until `due_s`, flip, and return the actual time."""
        self._clock.sleep_until(due_s)
        self._flip()
        return self._clock.now()


def _create_vsync_error(evidence: str) -> DeviceError:
    return DeviceError(
        f"Flips do not wait for the screen's refresh: {evidence}. Turn vsync on and variable refresh off in "
        "the graphics driver, and use no remote desktop; or set timer_hz to pace flips by a timer."
    )
