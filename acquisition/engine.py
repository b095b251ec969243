"""The acquisition loop: show blocks, match samples to exposures, and verify or repeat each block."""

from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace

from ..drivers.base import Detector, Display, Sequence, WaitCallback
from ..drivers.clock import Clock
from .blocks import Block
from .recorder import Recorder
from .scheduler import BlockScheduler
from .sequencer import Sequencer
from .stream import SampleStream

# One block is shown while the previous one is checked, so the display never waits for the detector.
_MAX_BLOCKS_IN_FLIGHT = 2
_PAUSE_POLL_S = 0.05


@dataclass(frozen=True, eq=False)
class _QueuedBlock:
    block: Block
    sequence: Sequence
    queued_s: float


class Engine:
    """Measures the blocks of a scheduler into a recorder.

    Parameters
    ----------
    display, detector, clock
        The connected devices, and their clock.
    sequencer
        Renders each block, and holds the synchroniser.
    scheduler
        Chooses the next block, and reviews each result.
    recorder
        Receives all samples and blocks.
    stage_frame
        Prepares the bench for a frame, such as by turning the wave plate. Called only with the display idle.
    """

    def __init__(
        self,
        display: Display,
        detector: Detector,
        clock: Clock,
        sequencer: Sequencer,
        scheduler: BlockScheduler,
        recorder: Recorder,
        stage_frame: Callable[[int, WaitCallback], None] | None = None,
    ) -> None:
        self._display = display
        self._clock = clock
        self._sequencer = sequencer
        self._scheduler = scheduler
        self._recorder = recorder
        self._stage_frame = stage_frame
        self._stream = SampleStream(detector, clock, recorder.add_counts, recorder.writer.add_samples)
        self._in_flight: deque[_QueuedBlock] = deque()
        self._next_block: Block | None = None
        self._staged_frame: int | None = None
        self._start_s = 0.0
        self._last_block_end_s = 0.0
        self._history_s = 2 + display.info.latency_s + 8 * sequencer.context.timing.exposure_s

    def run(self) -> None:
        """Measure until no block is left. The display and the detector are stopped on every exit path."""
        self._start_s = self._last_block_end_s = self._clock.now()
        with ExitStack() as exit_stack:
            exit_stack.callback(self._stream.stop)
            exit_stack.callback(self._display.ensure_stopped)
            self._stream.start()
            while True:
                if self._is_paused and not self._in_flight:
                    self._wait_while_paused()
                self._queue_blocks()
                if self._in_flight:
                    self._read_oldest_block()
                elif not self._is_paused and self._peek_next_block() is None:
                    return

    @property
    def _is_paused(self) -> bool:
        return self._recorder.controls.pause_event.is_set()

    def _peek_next_block(self) -> Block | None:
        self._next_block = self._next_block or self._scheduler.get_next_block()
        return self._next_block

    def _queue_blocks(self) -> None:
        while len(self._in_flight) < _MAX_BLOCKS_IN_FLIGHT and not self._is_paused:
            if (block := self._peek_next_block()) is None:
                return
            self._next_block = None
            is_staged = block.frame == self._staged_frame
            if block.layout == "probe":
                # A probe needs some frame to be staged, but not a particular one.
                is_staged = self._staged_frame is not None
            if self._stage_frame and not is_staged:
                if self._in_flight:
                    # A block in flight may have to be repeated while its own frame is still staged.
                    self._scheduler.defer_block(block)
                    return
                self._stage_frame(block.frame, self._poll_while_idle)
                self._scheduler.reset_scene()
                self._staged_frame = block.frame
            sequence = self._sequencer.build_sequence(block)
            self._display.play(sequence, self._poll_stream)
            self._in_flight.append(_QueuedBlock(block, sequence, self._clock.now()))
            if len(self._in_flight) == 1:
                self._publish_current_sequence()

    def _read_oldest_block(self) -> None:
        shown = self._display.wait(self._poll_stream)
        block = self._in_flight.popleft().block
        self._last_block_end_s = shown.times_s[-1]
        self._publish_current_sequence()
        sync = self._sequencer.sync
        detector = self._sequencer.context.detector
        flips = self._stream.wait_for_sample_indices(shown.times_s, self._poll_stream)
        first, stop = sync.get_sample_span(block, flips)
        due_s = shown.times_s[-1] + (stop - flips[-1]) / detector.sample_rate_hz
        trace = self._stream.wait_for_trace(first, stop, due_s, self._poll_stream)
        record, readings = sync.read_block(block, flips, trace)
        record = replace(self._scheduler.review_record(record, readings, trace), upload_s=shown.upload_s)
        if not record.has_readings:
            readings = None
        volts = None
        if readings is not None and record.start is not None and record.period is not None:
            end = record.start + record.period * len(readings)
            volts = trace.get_samples(record.start, end)[:, : detector.photodiodes]
        self._recorder.add_block(record, readings, volts)
        self._scheduler.report_record(record)
        self._stream.discard_before(self._last_block_end_s - self._history_s)

    def _publish_current_sequence(self) -> None:
        current = None
        if self._in_flight:
            oldest = self._in_flight[0]
            current = oldest.sequence, max(oldest.queued_s, self._last_block_end_s)
        self._recorder.live.current_sequence = current

    def _wait_while_paused(self) -> None:
        controls = self._recorder.controls
        pause_start_s = self._clock.now()
        self._recorder.writer.log_event("pause", sample=self._stream.sample_count)
        while self._is_paused:
            # Wait in real time too, or a fast simulated clock would fill the disk with idle samples.
            until_s = self._clock.now() + _PAUSE_POLL_S
            controls.stop_event.wait(_PAUSE_POLL_S)
            self._clock.sleep_until(until_s)
            controls.check_cancelled()
            self._stream.collect_chunks()
            self._stream.discard_before(until_s - self._history_s)
        self._start_s += self._clock.now() - pause_start_s
        self._recorder.writer.log_event("resume", sample=self._stream.sample_count)

    def _poll_while_idle(self, upload_fraction: float | None) -> None:
        """Poll, and discard old samples so that a long wait needs bounded memory."""
        self._poll_stream(upload_fraction)
        self._stream.discard_before(self._clock.now() - self._history_s)

    def _poll_stream(self, upload_fraction: float | None) -> None:
        self._recorder.controls.check_cancelled()
        self._stream.collect_chunks()
        elapsed_s = self._clock.now() - self._start_s
        self._recorder.live.update_progress(elapsed_s=elapsed_s, uploaded=upload_fraction)
