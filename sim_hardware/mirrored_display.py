"""Adapter for a real display in a rig whose simulated detector samples only the bench."""

from collections import deque

import numpy as np

from ..drivers.base import Display, Sequence, Shown, WaitCallback
from ..drivers.clock import sleep_until_cancellable
from .bench import Bench


class MirroredDisplay:
    """A `Display` that sends each sequence to both `display` and `bench`, and reports the bench's times."""

    def __init__(self, display: Display, bench: Bench) -> None:
        self.info = display.info
        self._display = display
        self._bench = bench
        self._pending_intervals_s: deque[np.ndarray] = deque()
        self._busy_until_s = bench.clock.now()
        self._uses_sync_patch = display.info.refresh_s is not None and display.info.exposures_per_refresh == 1

    def upload_estimate_s(self, sequence: Sequence, /) -> float:
        """Return the real display's estimated upload time."""
        return self._display.upload_estimate_s(sequence)

    def play(self, sequence: Sequence, tick: WaitCallback, /) -> None:
        """Queue `sequence` on the real display and on the bench."""
        self._display.play(sequence, tick)
        # The 0.1 s lead ensures that the light is scheduled before the card samples it.
        start_s = max(self._bench.clock.now() + 0.1, self._busy_until_s + sequence.rest_s)
        times_s = start_s + np.arange(len(sequence.exposures) + 1) * sequence.exposure_s
        self._bench.show_sequence(sequence.exposures, times_s, "patch" if self._uses_sync_patch else "pulses")
        self._busy_until_s = times_s[-1]
        self._pending_intervals_s.append(times_s[[0, -1]])

    def wait(self, tick: WaitCallback, /) -> Shown:
        """Wait until both copies of the oldest sequence end, and return the bench's times."""
        upload_s = self._display.wait(tick).upload_s
        sleep_until_cancellable(self._bench.clock, self._pending_intervals_s[0][-1], tick)
        return Shown(self._pending_intervals_s.popleft(), upload_s)

    def ensure_stopped(self) -> None:
        """Stop the real display and show black on the bench."""
        self._pending_intervals_s.clear()
        self._busy_until_s = self._bench.clock.now()
        self._bench.show_static_image(np.zeros((8, 8), np.uint8))
        self._display.ensure_stopped()

    def close(self) -> None:
        """Close the real display."""
        self._display.close()
