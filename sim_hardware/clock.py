"""A clock that advances only while the rig waits, so that simulated results do not depend on speed."""

import math
import threading
import time

_STEP_S = 0.02
# Beyond this lag behind real time, the clock resets its origin instead of catching up.
_MAX_LAG_S = 0.25


class SimulatedClock:
    """A `Clock` that runs at `speed` simulated seconds per real second; infinity means no pacing."""

    def __init__(self, speed: float = 1.0) -> None:
        self._speed = speed
        self._now_s = 0.0
        self._real_origin_s = time.perf_counter()
        self._time_advanced = threading.Condition()

    def now(self) -> float:
        """Return the simulated time in seconds."""
        return self._now_s

    def sleep_until(self, time_s: float, /) -> None:
        """Advance the simulated time to `time_s`, paced by `speed`."""
        while self._now_s < time_s:
            next_s = min(time_s, self._now_s + _STEP_S * self._speed)
            if math.isfinite(self._speed):
                lead_s = self._real_origin_s + next_s / self._speed - time.perf_counter()
                if lead_s > 0:
                    time.sleep(lead_s)
                elif lead_s < -_MAX_LAG_S:
                    self._real_origin_s -= lead_s
            with self._time_advanced:
                self._now_s = next_s
                self._time_advanced.notify_all()

    def await_time(self, time_s: float, timeout_s: float, /) -> bool:
        """Return whether another thread advanced the clock to `time_s` within `timeout_s` of real time."""
        with self._time_advanced:
            return self._time_advanced.wait_for(lambda: self._now_s >= time_s, timeout_s)
