"""Reads the detector on a background thread, and maps the rig's clock to sample indices."""

import bisect
import queue
import threading
import time
from collections import deque
from collections.abc import Callable

import numpy as np

from ..common.errors import DeviceError
from ..drivers.base import Chunk, Detector, WaitCallback
from ..drivers.clock import Clock, sleep_until_cancellable
from .sync.signal import Trace

_BUFFER_S = 30.0
_READ_TIMEOUT_S = 10.0
# Chunks arrive with a variable latency. The minimum over this many gives the offset between the clocks.
_CLOCK_OFFSET_WINDOW = 40

CountsCallback = Callable[[np.ndarray], None]
# None ends the stream.
type _QueueItem = Chunk | Exception | None


def _ignore_counts(counts: np.ndarray) -> None:
    pass


class SampleStream:
    """A buffer of the detector's recent samples. Call its methods from one thread only.

    Parameters
    ----------
    detector, clock
        The source of the samples, and the clock of their arrival times.
    on_counts
        Called with each (samples, channels) chunk as the calling thread collects it.
    store
        Called with each chunk on a separate thread, which blocks neither the caller nor the detector.
    """

    def __init__(
        self,
        detector: Detector,
        clock: Clock,
        on_counts: CountsCallback = _ignore_counts,
        store: CountsCallback = _ignore_counts,
    ) -> None:
        self._detector = detector
        self._clock = clock
        self._on_counts = on_counts
        self._store = store
        self._info = detector.info
        capacity = round(_BUFFER_S / self._info.chunk_s)
        self._read_queue: queue.Queue[_QueueItem] = queue.Queue(capacity)
        self._stored_queue: queue.Queue[_QueueItem] = queue.Queue(capacity)
        self._stop_event = threading.Event()
        self._is_running = False
        self._clock_offsets_s: deque[float] = deque(maxlen=_CLOCK_OFFSET_WINDOW)
        self._chunks: list[np.ndarray] = []
        self._chunk_stops: list[int] = []
        self._chunk_ends_s: list[float] = []
        self.sample_count = 0

    def start(self) -> None:
        """Start the detector and the threads that read and store its samples."""
        self._detector.start()
        for name, target in (("detector", self._read_until_stopped), ("samples", self._store_chunks)):
            threading.Thread(target=target, name=name, daemon=True).start()
        self._is_running = True

    def stop(self) -> None:
        """Stop the detector, once every chunk that was read has been stored."""
        self._stop_event.set()
        while self._is_running:
            self._is_running = self._stored_queue.get() is not None
        self._detector.ensure_stopped()

    def collect_chunks(self) -> None:
        """Buffer the chunks that have arrived. Re-raise any error of the detector or of `store`."""
        while not self._stored_queue.empty():
            self._append_item(self._stored_queue.get())

    def wait_for_sample_indices(self, times_s: np.ndarray, on_wait: WaitCallback) -> tuple[int, ...]:
        """Return the sample indices at the ascending clock times `times_s`, once the last is sampled."""
        rate_hz = self._info.sample_rate_hz
        last_s = times_s[-1] - 0.5 / rate_hz
        ends_s = self._chunk_ends_s
        self._wait_until(lambda: bool(ends_s) and ends_s[-1] >= last_s, last_s, on_wait)
        # The first chunk that covers it, not the newest: the result must not depend on thread scheduling.
        index = bisect.bisect_left(ends_s, last_s)
        positions = self._chunk_stops[index] + (times_s - ends_s[index]) * rate_hz
        return tuple(np.rint(positions).astype(int).tolist())

    def wait_for_trace(self, first: int, stop: int, due_s: float, on_wait: WaitCallback) -> Trace:
        """Return the samples from `first` up to `stop`. The last is expected at the clock time `due_s`."""
        self._wait_until(lambda: self.sample_count >= stop, due_s, on_wait)
        first_chunk = bisect.bisect_right(self._chunk_stops, first)
        last_chunk = bisect.bisect_left(self._chunk_stops, stop)
        counts = np.concatenate(self._chunks[first_chunk : last_chunk + 1])
        start = self._chunk_stops[last_chunk] - len(counts)
        first = max(first, start)
        # Contiguous channels make the later processing several times faster.
        volts = np.array(counts[first - start : stop - start], float, order="F")
        volts *= self._info.volts_per_count
        return Trace(volts, first)

    def discard_before(self, time_s: float) -> None:
        """Free the chunks that end before the clock time `time_s`."""
        count = bisect.bisect_left(self._chunk_ends_s, time_s)
        del self._chunks[:count], self._chunk_stops[:count], self._chunk_ends_s[:count]

    def _wait_until(self, condition: Callable[[], bool], due_s: float, on_wait: WaitCallback) -> None:
        # The chunk that contains `due_s` ends at most one chunk later.
        sleep_until_cancellable(self._clock, due_s + 1.1 * self._info.chunk_s, on_wait)
        last_arrival_s = time.monotonic()
        while not condition():
            try:
                self._append_item(self._stored_queue.get(timeout=0.1))
                last_arrival_s = time.monotonic()
            except queue.Empty:
                if time.monotonic() - last_arrival_s > _READ_TIMEOUT_S:
                    raise DeviceError(
                        f"The detector has sent nothing for {_READ_TIMEOUT_S:g} s. Check its cable."
                    ) from None
            on_wait(None)

    def _append_item(self, item: _QueueItem) -> None:
        if isinstance(item, Exception):
            raise item
        if item is None:
            self._is_running = False
            raise DeviceError("The detector has stopped. Start again.")
        self.sample_count += len(item.counts)
        sampled_s = self.sample_count / self._info.sample_rate_hz
        self._clock_offsets_s.append(item.arrived_s - sampled_s)
        self._chunks.append(item.counts)
        self._chunk_stops.append(self.sample_count)
        self._chunk_ends_s.append(sampled_s + min(self._clock_offsets_s))
        self._on_counts(item.counts)

    def _read_until_stopped(self) -> None:
        try:
            while not self._stop_event.is_set():
                if (chunk := self._detector.read()) is not None:
                    self._read_queue.put(chunk)
        except Exception as error:  # noqa: BLE001 - re-raised on the engine's thread
            self._read_queue.put(error)
        self._read_queue.put(None)

    def _store_chunks(self) -> None:
        while (item := self._read_queue.get()) is not None:
            try:
                if isinstance(item, Chunk):
                    self._store(item.counts)
            except Exception as error:  # noqa: BLE001 - re-raised on the engine's thread
                item = error
            self._stored_queue.put(item)
        self._stored_queue.put(None)
