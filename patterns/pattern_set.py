"""Pattern sets, which link the displayed exposures to the operator that models their buckets."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..common.images import Shape
from .operators import DenseOperator, Operator


@dataclass(frozen=True, eq=False)
class ExposureGrouping:
    """How groups of exposures (a pattern and its inverse, or phase steps) combine into buckets."""

    group: np.ndarray
    """(patterns,) ascending: the index of the group that gives each pattern's bucket."""
    weights: np.ndarray
    """(patterns, steps): bucket = weights · the group's readings."""
    balanced: bool
    """Every group's exposures sum to the same uniform image, so the sums reveal synchronization slips."""

    @classmethod
    def from_pattern_count(cls, count: int, pairs: bool) -> "ExposureGrouping":
        """Return one group for each of `count` patterns, with the inverse as a second step if `pairs`."""
        weights = [1.0, -1.0] if pairs else [1.0]
        return cls(np.arange(count), np.broadcast_to(weights, (count, len(weights))), pairs)

    @property
    def steps(self) -> int:
        """The number of exposures in a group."""
        return self.weights.shape[1]

    @property
    def group_count(self) -> int:
        """The number of groups."""
        return int(self.group[-1]) + 1

    def get_pattern_slice(self, groups: range) -> slice:
        """Return the slice of patterns whose buckets come from `groups`."""
        return slice(*np.searchsorted(self.group, [groups.start, groups.stop]).tolist())


@dataclass(frozen=True, eq=False)
class PatternSet:
    """The exposures to display, their grouping into buckets, and the measurement operator."""

    operator: Operator
    grouping: ExposureGrouping
    render_groups: Callable[[slice], np.ndarray]
    """Renders a slice of groups as (groups, steps, height, width) bytes, linear in light; 255 is fully lit.
    """
    binary: bool
    smooth: bool = False
    """Grey levels vary slowly, so they can be dithered even with one mirror to a pixel."""

    @property
    def shape(self) -> Shape:
        """The height and width of a pattern."""
        return self.operator.shape

    @property
    def count(self) -> int:
        """The number of patterns, not counting inverses."""
        return self.operator.count

    def exposures(self, groups: range | None = None) -> np.ndarray:
        """Render `groups` (by default all) as (exposures, height, width) bytes, group by group."""
        return self.render_groups(slice(groups.start, groups.stop) if groups else slice(None)).reshape(
            -1, *self.shape
        )

    def compute_checksum(self) -> str:
        """Return a SHA-256 digest, used to verify that a run's recipe still gives the displayed patterns."""
        operator = self.operator
        defining_array = (
            operator.stack if isinstance(operator, DenseOperator) else operator.index.astype("<i8")
        )
        return hashlib.sha256(np.ascontiguousarray(defining_array).data).hexdigest()


def group_with_inverses(levels: np.ndarray, pairs: bool) -> np.ndarray:
    """Map (groups, height, width) bytes to (groups, steps, height, width), adding inverses if `pairs`."""
    return np.stack([levels, ~levels], axis=1) if pairs else levels[:, None]


def quantize_to_bytes(intensity: np.ndarray) -> np.ndarray:
    """Quantize intensities in [0, 1] to bytes."""
    return np.rint(intensity * 255).astype(np.uint8)
