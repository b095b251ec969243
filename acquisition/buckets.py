"""Conversion of readings to buckets, shared by live and stored runs."""

from typing import Protocol

import numpy as np

from ..patterns.pattern_set import ExposureGrouping
from .blocks import BlockRecord, group_exposures


class Corrector(Protocol):
    """Corrects readings for the rig, such as its dark level, drift and channel crosstalk."""

    def correct_readings(self, record: BlockRecord, slots: np.ndarray, readings: np.ndarray, /) -> np.ndarray:
        """Return the corrected (exposures, detectors) `readings`. Blocks must be passed in log order."""
        ...

    def propagate_variance(self, variance: np.ndarray, /) -> np.ndarray:
        """Return the (detectors,) variance of a corrected reading, given that of a raw one."""
        ...


def compute_buckets(
    record: BlockRecord, readings: np.ndarray, grouping: ExposureGrouping, corrector: Corrector
) -> tuple[slice, np.ndarray]:
    """Return the slice of patterns that a block measured, and their (patterns, detectors) buckets."""
    block = record.block
    slots = block.get_slots(grouping.steps)
    groups = group_exposures(corrector.correct_readings(record, slots, readings), slots, grouping.steps)
    patterns = grouping.get_pattern_slice(block.groups)
    pattern_readings = groups.take(grouping.group[patterns] - block.first, 0)
    return patterns, np.einsum("ps,psd->pd", grouping.weights[patterns], pattern_readings)


class PooledNoiseEstimate:
    """A bucket's standard deviation for each detector, pooled over blocks."""

    def __init__(self, grouping: ExposureGrouping, corrector: Corrector) -> None:
        self._corrector = corrector
        self._gain = float(np.linalg.norm(grouping.weights[0]))
        self._variance_sum = np.zeros(1)
        self._group_count = 0

    def add_block(self, record: BlockRecord) -> None:
        """Include a block's noise, weighted by its number of groups."""
        if record.noise_v is not None:
            self._variance_sum = self._variance_sum + len(record.block.groups) * np.square(record.noise_v)
            self._group_count += len(record.block.groups)

    @property
    def value(self) -> np.ndarray | None:
        """The (detectors,) estimate in volts, or None before the first block."""
        if not self._group_count:
            return None
        variance = self._corrector.propagate_variance(self._variance_sum / self._group_count)
        return self._gain * np.sqrt(variance)
