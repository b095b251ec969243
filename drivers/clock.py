"""The rig clock: the common time base of all devices of a rig."""

import time
from typing import Protocol

from .base import WaitCallback


class Clock(Protocol):
    """A monotonic clock in seconds, real or simulated."""

    def now(self) -> float:
        """Return the current time."""
        ...

    def sleep_until(self, time_s: float, /) -> None:
        """Block the rig's controlling thread until `time_s`. This advances a simulated clock."""
        ...

    def await_time(self, time_s: float, timeout_s: float, /) -> bool:
        """Block any other thread until `time_s`. Return False after `timeout_s` of real time."""
        ...


class SystemClock:
    """A `Clock` on `perf_counter`, which all processes share and which has high resolution on Windows."""

    def now(self) -> float:
        """Return the current time."""
        return time.perf_counter()

    def sleep_until(self, time_s: float, /) -> None:
        """Block until `time_s`."""
        while (remaining_s := time_s - self.now()) > 0:
            time.sleep(remaining_s)

    def await_time(self, time_s: float, timeout_s: float, /) -> bool:
        """Block until `time_s`, for at most `timeout_s`. Return whether `time_s` was reached."""
        self.sleep_until(min(time_s, self.now() + timeout_s))
        return self.now() >= time_s


def sleep_until_cancellable(clock: Clock, time_s: float, on_wait: WaitCallback) -> None:
    """Block until `time_s`, calling `on_wait` every 0.1 s so that the caller can cancel."""
    while clock.now() < time_s:
        on_wait(None)
        clock.sleep_until(min(time_s, clock.now() + 0.1))
