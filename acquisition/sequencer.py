"""Renders each block of a pattern set as a sequence for the display, and selects the synchroniser."""

import math

import numpy as np

from ..common.errors import UsageError
from ..common.images import format_shape
from ..drivers.base import DetectorInfo, Display, DisplayInfo, Sequence
from ..patterns.dither import dither_exposures, get_dither_factor
from ..patterns.pattern_set import PatternSet
from .blocks import WHITE, Block, get_display_indices
from .scheduler import compute_groups_per_block
from .sync.base import SyncContext, Synchroniser
from .sync.markers import CodeSync
from .sync.trigger import LineSync
from .timing import SyncSettings, Timing

_MAX_CACHE_BYTES = 2**27
# Small enough to stay in the CPU cache.
_BATCH_BYTES = 2**20


class Sequencer:
    """A pattern set adapted to one display and detector.

    Attributes
    ----------
    context
        The devices, timing and grouping.
    sync
        The synchroniser for the rig's sync mode.
    groups_per_block
        The largest number of exposure groups in a block.

    Raises
    ------
    UsageError
        If the patterns are larger than the display's field, or the rig does not support the sync mode.
    """

    def __init__(
        self,
        patterns: PatternSet,
        display: DisplayInfo,
        detector: DetectorInfo,
        timing: Timing,
        sync: SyncSettings,
    ) -> None:
        if any(np.greater(patterns.shape, display.pixels)):
            raise UsageError(
                f"Patterns of {format_shape(patterns.shape)} do not fit the display's field of "
                f"{format_shape(display.pixels)} pixels. Reduce `size`."
            )
        self._patterns = patterns
        self._is_dithered = display.binary and not patterns.binary
        self._dither_factor = get_dither_factor(patterns, display.pixels) if self._is_dithered else 1
        self.context = SyncContext(display, detector, timing, patterns.grouping, patterns.binary)
        mode = sync.resolve_mode(display, detector)
        self.sync: Synchroniser = (
            CodeSync(self.context) if mode == "code" else LineSync(self.context, patch=mode == "patch")
        )
        exposure_bytes = math.prod(patterns.shape) * self._dither_factor**2
        self.groups_per_block = compute_groups_per_block(self.context, exposure_bytes)
        # Later frames show the same blocks again.
        self._cache: dict[tuple[int, int], np.ndarray] = {}
        self._cached_bytes = 0
        self._next_gap_s = self.sync.get_gap_s(0)

    def build_sequence(self, block: Block) -> Sequence:
        """Return the sequence of `block`. Call in display order: a gap depends on the previous block."""
        exposures = self.render_exposures(block)
        gap_s = self._next_gap_s
        self._next_gap_s = self.sync.get_gap_s(len(exposures))
        return Sequence(exposures, self.context.timing.exposure_s, gap_s)

    def render_exposures(self, block: Block) -> np.ndarray:
        """Return the block's (exposures, height, width) uint8 images in display order, markers included."""
        if (block.first, block.stop) in self._cache:
            return self._cache[block.first, block.stop]
        steps = self.context.grouping.steps
        slots = block.get_slots(steps)
        shape = (side * self._dither_factor for side in self._patterns.shape)
        exposures = np.empty((len(slots), *shape), np.uint8)
        exposures[slots < 0] = np.where(slots[slots < 0] == WHITE, 255, 0)[:, None, None]
        indices = get_display_indices(slots).reshape(-1, steps)
        batch_size = max(1, _BATCH_BYTES // (steps * exposures[0].size))
        for first in range(0, len(indices), batch_size):
            batch = slice(first, first + batch_size)
            images = self._patterns.exposures(block.groups[batch])
            if self._is_dithered:
                images = dither_exposures(images, self._dither_factor)
            exposures[indices[batch].ravel()] = images
        if block.attempt == 1 and self._cached_bytes + exposures.nbytes <= _MAX_CACHE_BYTES:
            self._cache[block.first, block.stop] = exposures
            self._cached_bytes += exposures.nbytes
        return exposures

    def estimate_duration_s(self, display: Display, frame_count: int) -> float:
        """Return the run's duration with markers, gaps and uploads, if no block is repeated."""
        group_count = self.context.grouping.group_count
        exposure_s = self.context.timing.exposure_s
        block_count = math.ceil(group_count / self.groups_per_block)
        first_group = group_count - math.ceil(group_count / block_count)
        exposures = self.render_exposures(Block(0, first_group, group_count, self.sync.layout))
        block_s = len(exposures) * exposure_s + self.sync.get_gap_s(len(exposures))
        fits_in_memory = block_count * len(exposures) <= display.info.kept_exposures
        upload_count = min(frame_count, 1) if fits_in_memory else frame_count
        upload_s = display.upload_estimate_s(Sequence(exposures, exposure_s))
        return block_count * (frame_count * block_s + upload_count * upload_s)
