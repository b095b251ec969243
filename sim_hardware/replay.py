"""Devices that replay a stored run to the acquisition engine."""

from collections import deque

import numpy as np

from ..acquisition.storage.reader import AcquisitionSegment, StoredRun
from ..drivers.base import Chunk, Sequence, Shown, WaitCallback
from ..drivers.clock import Clock, sleep_until_cancellable
from .detector import POLL_INTERVAL_S


class ReplayDisplay:
    """A `Display` that reports the recorded flip times of each block, including the pauses between them."""

    def __init__(self, run: StoredRun, segment: AcquisitionSegment, clock: Clock) -> None:
        assert run.header.display
        assert run.header.detector
        self.info = run.header.display
        self._clock = clock
        rate_hz = run.header.detector.sample_rate_hz
        self._recorded_results = deque(
            Shown(clock.now() + np.array(record.flips) / rate_hz) for record in segment.records
        )

    def upload_estimate_s(self, sequence: Sequence, /) -> float:
        """Return 0, since nothing is uploaded."""
        return 0.0

    def play(self, sequence: Sequence, tick: WaitCallback, /) -> None:
        """Ignore `sequence`, since its timing is already recorded."""

    def wait(self, tick: WaitCallback, /) -> Shown:
        """Wait until the next recorded block ends, and return its flip times."""
        sleep_until_cancellable(self._clock, self._recorded_results[0].times_s[-1], tick)
        return self._recorded_results.popleft()

    def ensure_stopped(self) -> None:
        """Do nothing, since there is no output to stop."""

    def close(self) -> None:
        """Do nothing, since there are no resources to release."""


class ReplayDetector:
    """A `Detector` that delivers the stored samples of `segment` at their original rate."""

    def __init__(self, run: StoredRun, segment: AcquisitionSegment, clock: Clock) -> None:
        assert run.header.detector
        self.info = run.header.detector
        self._clock = clock
        self._run = run
        self._segment = segment
        self._origin_s = clock.now()
        self._sample_count = 0

    def start(self) -> None:
        """Rewind to the segment's first sample."""
        self._sample_count = 0

    def read(self) -> Chunk | None:
        """Return the next chunk, or None if it is not yet due or the segment has ended."""
        offset = self._segment.first_sample
        chunk_size = round(self.info.chunk_s * self.info.sample_rate_hz)
        stop = min(self._sample_count + chunk_size, self._segment.stop_sample - offset)
        due_s = self._origin_s + stop / self.info.sample_rate_hz
        if not self._clock.await_time(due_s if stop > self._sample_count else np.inf, POLL_INTERVAL_S):
            return None
        start = self._sample_count
        self._sample_count = stop
        return Chunk(self._run.counts(offset + start, offset + stop), due_s)

    def ensure_stopped(self) -> None:
        """Do nothing, since samples are read only on request."""

    def close(self) -> None:
        """Do nothing, since there are no resources to release."""
