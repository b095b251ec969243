"""Blocks: consecutive patterns with markers, which are shown, verified and repeated as a unit."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np

Layout = Literal["probe", "mirrored", "mirrored-closed", "bracketed", "plain"]
Verdict = Literal["verified", "unverified", "rejected"]

WHITE, BLACK = -1, -2
MARKER = (WHITE, BLACK)
PROBE_HOLD_EXPOSURES = 12
_BARKER_CODE = (1, 1, 1, 1, 1, 0, 0, 1, 1, 0, 1, 0, 1)
_MAX_LISTED_CAUSES = 3


@dataclass(frozen=True)
class Block:
    """A range of exposure groups of one frame, and how to show it."""

    frame: int
    first: int
    stop: int
    """Exclusive end of the range of groups that starts at `first`."""
    layout: Layout
    attempt: int = 1

    @property
    def groups(self) -> range:
        """The indices of its exposure groups."""
        return range(self.first, self.stop)

    def get_slots(self, steps: int) -> np.ndarray:
        """Return, in display order, each exposure's WHITE, BLACK or flat index into (groups, steps)."""
        return _get_cached_slots(self.layout, self.stop - self.first, steps)


@lru_cache(maxsize=64)
def _get_cached_slots(layout: Layout, group_count: int, steps: int) -> np.ndarray:
    slots = _build_slots(layout, group_count, steps)
    slots.flags.writeable = False
    return slots


def _build_slots(layout: Layout, group_count: int, steps: int) -> np.ndarray:
    indices = np.arange(group_count * steps).reshape(-1, steps)
    if layout == "probe":
        # The two holds give the noise, and the Barker code gives the delay.
        return np.r_[np.repeat(MARKER, PROBE_HOLD_EXPOSURES), np.where(_BARKER_CODE, WHITE, BLACK)]
    if layout in ("mirrored", "mirrored-closed"):
        # The second half is reversed, which cancels linear drift in the sums. It is also permuted within
        # runs of 7, so that slips in one half cannot cancel slips in the other.
        order = np.arange(len(indices))
        permutation = np.argsort(order - order % 7 + 5 * order % 7)
        mirrored = np.r_[MARKER, indices[:, 0], MARKER, indices[::-1][permutation, 1:].ravel()]
        return mirrored if layout == "mirrored" else np.r_[mirrored, MARKER]
    if layout == "bracketed":
        # An odd length makes a toggling patch mark the block's end too.
        return np.r_[MARKER, indices.ravel(), MARKER, np.full(1 - indices.size % 2, BLACK)]
    return indices.ravel()


@dataclass(frozen=True)
class BlockRecord:
    """One attempt at a block, as stored in the run's log. Times are sample indices."""

    block: Block
    verdict: Verdict
    cause: str = ""
    """Why it is not verified."""
    flips: tuple[int, ...] = ()
    """As the display reported them: each exposure's start and then the end, or only start and end."""
    start: float | None = None
    period: float | None = None
    """The position and period of the exposures, as measured in the samples."""
    noise_v: tuple[float, ...] | None = None
    """A reading's standard deviation, for each detector."""
    upload_s: float = 0.0

    @property
    def has_readings(self) -> bool:
        """Whether the run stores readings for it: it is neither rejected nor a probe."""
        return self.verdict != "rejected" and self.block.layout != "probe"

    def to_dict(self) -> dict[str, Any]:
        """Return the fields of a `block` event. The keys are part of the file format."""
        return {
            "frame": self.block.frame,
            "first": self.block.first,
            "stop": self.block.stop,
            "layout": self.block.layout,
            "attempt": self.block.attempt,
            "verdict": self.verdict,
            "cause": self.cause,
            "flips": self.flips,
            "start": self.start,
            "period": self.period,
            "noise_v": self.noise_v,
            "upload_s": self.upload_s,
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> BlockRecord:
        """Deserialize the result of `to_dict`."""
        return cls(
            block=Block(
                stored["frame"], stored["first"], stored["stop"], stored["layout"], stored["attempt"]
            ),
            verdict=stored["verdict"],
            cause=stored["cause"],
            flips=tuple(stored["flips"]),
            start=stored["start"],
            period=stored["period"],
            noise_v=stored["noise_v"] and tuple(stored["noise_v"]),
            upload_s=stored["upload_s"],
        )


def describe_repeats(records: Iterable[BlockRecord]) -> list[str]:
    """Return a sentence for each of the most frequent causes for which blocks were measured again."""
    counts = Counter(record.cause for record in records if record.verdict == "rejected")
    return [
        f"{count} block(s) measured again: {cause}."
        for cause, count in counts.most_common(_MAX_LISTED_CAUSES)
    ]


def find_marker_indices(slots: np.ndarray) -> np.ndarray:
    """Return the (markers, 2) display indices of each marker's white and black exposure."""
    return np.flatnonzero(slots == WHITE)[:, None] + [0, 1]


def get_display_indices(slots: np.ndarray) -> np.ndarray:
    """Return the display index of each of the (groups × steps) pattern exposures."""
    return slots.argsort(kind="stable")[np.count_nonzero(slots < 0) :]


def group_exposures(values: np.ndarray, slots: np.ndarray, steps: int) -> np.ndarray:
    """Rearrange (exposures, ...) `values` in display order to (groups, steps, ...), without markers."""
    return values.take(get_display_indices(slots), axis=0).reshape(-1, steps, *values.shape[1:])
