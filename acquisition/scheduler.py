"""Schedulers, which choose the next block to show."""

import itertools
import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Protocol

import numpy as np

from ..common.errors import SolopixError
from .blocks import Block, BlockRecord
from .sync.base import SyncContext, Synchroniser
from .sync.disturbances import DISTURBANCE_CAUSES, DISTURBED_BLOCK, NO_LIGHT_TIMEOUT_S, DisturbanceDetector
from .sync.signal import Trace

_DEFAULT_GROUP_COUNT = 19
# Long enough to keep a fast display busy, and short enough to update the live image often.
_MIN_BLOCK_S, _MAX_BLOCK_S = 0.25, 2.5
_MAX_BLOCK_BYTES = 2**26
_MARKER_EXPOSURES = 6
_PROBE_ATTEMPTS = 5
# Below this many exposures or refreshes, splitting a block does not make it likelier to pass.
_MIN_SPLIT_LENGTH = 24


class BlockScheduler(Protocol):
    """Supplies blocks to the engine, and receives their results."""

    def get_next_block(self) -> Block | None:
        """Return the next block, or None if there is none until the blocks in flight are reported."""
        ...

    def defer_block(self, block: Block, /) -> None:
        """Requeue the block that `get_next_block` last returned, so that repeats can precede it."""
        ...

    def reset_scene(self) -> None:
        """Reset the reference light level, because the object or the wave plate has been changed."""
        ...

    def review_record(self, record: BlockRecord, readings: np.ndarray | None, trace: Trace, /) -> BlockRecord:
        """Return the final record of a block, given the synchroniser's."""
        ...

    def report_record(self, record: BlockRecord, /) -> None:
        """Requeue the block if it was rejected. Raise `SolopixError` if it has no attempts left."""
        ...


def compute_groups_per_block(context: SyncContext, exposure_bytes: int) -> int:
    """Return the number of groups in a block, within the limits on its duration and memory."""
    steps = context.grouping.steps
    group_s = steps * context.timing.exposure_s
    min_count, max_count = int(_MIN_BLOCK_S / group_s), int(_MAX_BLOCK_S / group_s)
    capacity = (
        min(context.display.max_exposures - _MARKER_EXPOSURES, _MAX_BLOCK_BYTES // exposure_bytes) // steps
    )
    return max(1, min(max(_DEFAULT_GROUP_COUNT, min_count), max_count, capacity))


def iter_planned_blocks(
    sync: Synchroniser,
    group_count: int,
    groups_per_block: int,
    frame_count: int,
    completed: Iterable[Block] = (),
) -> Iterator[Block]:
    """Yield the blocks of each frame, without the groups in `completed`. A `frame_count` of 0 is endless."""
    missing: defaultdict[int, np.ndarray] = defaultdict(lambda: np.ones(group_count, bool))
    for block in completed:
        missing[block.frame][block.first : block.stop] = False
    for frame in range(frame_count) if frame_count else itertools.count():
        is_missing = missing.pop(frame, np.ones(group_count, bool))
        for first, stop in np.flatnonzero(np.diff(np.r_[False, is_missing, False])).reshape(-1, 2).tolist():
            # Equal lengths, so that the last block is not much shorter than the others.
            count = math.ceil((stop - first) / groups_per_block)
            boundaries = (first + index * (stop - first) // count for index in range(count + 1))
            yield from (Block(frame, *span, sync.layout) for span in itertools.pairwise(boundaries))


class LiveScheduler:
    """Schedules `blocks` in order. A rejected block is repeated first, split in halves.

    Parameters
    ----------
    context, sync
        The run's devices and synchroniser.
    blocks
        The planned blocks.
    attempts
        The limit for a block that is out of sync. `DisturbanceDetector` limits disturbed blocks by time.
    is_video
        Whether the scene is expected to change from frame to frame.
    """

    def __init__(
        self,
        context: SyncContext,
        sync: Synchroniser,
        blocks: Iterable[Block],
        attempts: int,
        is_video: bool = False,
    ) -> None:
        self._context = context
        self._sync = sync
        self._max_attempts = attempts
        self._planned_blocks = iter(blocks)
        self._requeued_blocks: deque[Block] = deque()
        self._is_probing = False
        self._failed_probe_count = 0
        self._is_video = is_video
        self._disturbance_detector = DisturbanceDetector(context, is_video)
        self._disturbed_blocks: set[Block] = set()
        self._last_light_sample: int | None = None

    def get_next_block(self) -> Block | None:
        """See `BlockScheduler`."""
        if self._is_probing:
            return None
        if self._sync.needs_probe or self._failed_probe_count:
            self._is_probing = True
            return Block(0, 0, 0, "probe", self._failed_probe_count + 1)
        return self._requeued_blocks.popleft() if self._requeued_blocks else next(self._planned_blocks, None)

    def defer_block(self, block: Block, /) -> None:
        """See `BlockScheduler`."""
        self._requeued_blocks.appendleft(block)

    def reset_scene(self) -> None:
        """See `BlockScheduler`."""
        self._disturbance_detector = DisturbanceDetector(self._context, self._is_video)

    def review_record(self, record: BlockRecord, readings: np.ndarray | None, trace: Trace, /) -> BlockRecord:
        """See `BlockScheduler`."""
        return self._disturbance_detector.review_block(record, readings, trace)

    def report_record(self, record: BlockRecord, /) -> None:
        """See `BlockScheduler`."""
        block = record.block
        is_rejected = record.verdict == "rejected"
        if record.start is not None:
            self._last_light_sample = record.flips[-1]
        if block.layout == "probe":
            self._is_probing = False
            self._failed_probe_count = block.attempt if is_rejected else 0
            if self._failed_probe_count >= _PROBE_ATTEMPTS and not self._is_waiting_for_light(record):
                raise SolopixError(f"No sync: {record.cause}.")
        elif is_rejected and record.cause in DISTURBANCE_CAUSES:
            # Shorter blocks pass between frequent disturbances, but do not help against a single one.
            is_frequent = record.cause == DISTURBED_BLOCK and block in self._disturbed_blocks
            if record.cause == DISTURBED_BLOCK:
                self._disturbed_blocks.add(block)
            else:
                # A long wait shows a block many times, and its occasional sync errors must not accumulate.
                block = replace(block, attempt=1)
            self._requeued_blocks.extendleft(reversed(self._split_block(block) if is_frequent else [block]))
        elif is_rejected:
            if block.attempt >= self._max_attempts:
                raise SolopixError(f"No sync after {block.attempt} attempts: {record.cause}.")
            self._requeued_blocks.extendleft(
                reversed(self._split_block(replace(block, attempt=block.attempt + 1)))
            )

    def _is_waiting_for_light(self, record: BlockRecord) -> bool:
        """Whether the patterns were seen so recently that the beam may only be blocked."""
        if self._last_light_sample is None:
            return False
        dark_s = (record.flips[-1] - self._last_light_sample) / self._context.detector.sample_rate_hz
        return dark_s < NO_LIGHT_TIMEOUT_S

    def _split_block(self, block: Block) -> list[Block]:
        length = len(block.get_slots(self._context.grouping.steps))
        if refresh_s := self._context.display.refresh_s:
            length *= max(1, self._context.timing.exposure_s / refresh_s)
        if length <= _MIN_SPLIT_LENGTH or len(block.groups) < 2:
            return [block]
        middle = (block.first + block.stop) // 2
        return [replace(block, stop=middle), replace(block, first=middle)]


class ReplayScheduler:
    """Schedules the blocks of a stored run in their logged order, and keeps their logged verdicts."""

    def __init__(self, records: Iterable[BlockRecord]) -> None:
        self._records, self._unreviewed = itertools.tee(records)

    def get_next_block(self) -> Block | None:
        """See `BlockScheduler`."""
        return next((record.block for record in self._records), None)

    def defer_block(self, block: Block, /) -> None:
        """See `BlockScheduler`."""
        raise NotImplementedError("A replay stages no frames, so it defers no blocks.")

    def reset_scene(self) -> None:
        """See `BlockScheduler`."""

    def review_record(self, record: BlockRecord, readings: np.ndarray | None, trace: Trace, /) -> BlockRecord:
        """See `BlockScheduler`."""
        # A replay cannot measure a block again, so it must keep the blocks that the run kept.
        logged = next(self._unreviewed)
        if record.verdict == "rejected":
            return record
        return replace(record, verdict=logged.verdict, cause=logged.cause)

    def report_record(self, record: BlockRecord, /) -> None:
        """See `BlockScheduler`."""
