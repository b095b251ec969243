"""The interface between the engine and a synchroniser, which matches samples to exposures."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ...drivers.base import DetectorInfo, DisplayInfo
from ...patterns.pattern_set import ExposureGrouping
from ..blocks import Block, BlockRecord, Layout
from ..timing import Timing
from .signal import Trace

# Samples are timestamped on arrival, so light can appear to precede its reported flip by up to this time.
EARLY_MARGIN_S = 0.05


@dataclass(frozen=True)
class SyncContext:
    """The devices, timing and pattern grouping of one run."""

    display: DisplayInfo
    detector: DetectorInfo
    timing: Timing
    grouping: ExposureGrouping
    is_binary: bool
    """The patterns have no greys, which no display renders exactly."""

    @property
    def samples_per_exposure(self) -> float:
        """The nominal number of samples in one exposure."""
        return self.timing.exposure_s * self.detector.sample_rate_hz

    @property
    def samples_per_slip(self) -> float:
        """The smallest step by which the light can slip: a refresh on a screen, or else an exposure."""
        return (self.display.refresh_s or self.timing.exposure_s) * self.detector.sample_rate_hz

    @property
    def min_noise_v(self) -> np.ndarray:
        """The (detectors,) quantisation error, which averaging need not reduce."""
        step_v = np.abs(self.detector.volts_per_count[: self.detector.photodiodes])
        return 0.3 * step_v if np.dtype(self.detector.sample_type).kind in "iu" else 1e-6 * step_v

    def get_sample_span(self, flips: tuple[int, ...], before_s: float, after_s: float) -> tuple[int, int]:
        """Return the sample indices `before_s` before the first flip and `after_s` after the last."""
        rate_hz = self.detector.sample_rate_hz
        return max(0, flips[0] - round(before_s * rate_hz)), flips[-1] + round(after_s * rate_hz)


class Synchroniser(Protocol):
    """Locates each block in the samples, and checks that it is in sync."""

    @property
    def layout(self) -> Layout:
        """The arrangement of markers and patterns that this synchroniser needs."""
        ...

    @property
    def needs_probe(self) -> bool:
        """Whether a probe block must be shown before the next block of patterns."""
        ...

    def get_gap_s(self, exposure_count: int, /) -> float:
        """Return the gap after a block of this length that keeps it distinct from the next block."""
        ...

    def get_sample_span(self, block: Block, flips: tuple[int, ...], /) -> tuple[int, int]:
        """Return the range of sample indices in which to search for `block`."""
        ...

    def read_block(
        self, block: Block, flips: tuple[int, ...], trace: Trace, /
    ) -> tuple[BlockRecord, np.ndarray | None]:
        """Return the block's record and, unless rejected, its (exposures, detectors) readings as shown."""
        ...
