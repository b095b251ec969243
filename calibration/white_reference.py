"""Periodic white-card references among training objects, which reveal lamp drift and rig movement."""

from dataclasses import dataclass

import numpy as np

from ..acquisition.live import LiveData
from ..common.errors import SolopixError

REFERENCE_INTERVAL = 25
WHITE_CARD_NAME = "the white card"
# The rig has moved if the card's buckets change by this fraction of their spread, beyond the noise.
_MOVEMENT_THRESHOLD = 0.2
_NOISE_LIMIT = 2.5


def insert_white_references(objects: np.ndarray) -> np.ndarray:
    """Return (count, h, w) `objects` with a white card first, last and after every `REFERENCE_INTERVAL`."""
    white = np.ones_like(objects[:1])
    groups = (
        objects[start : start + REFERENCE_INTERVAL] for start in range(0, len(objects), REFERENCE_INTERVAL)
    )
    return np.concatenate([white, *(cards for group in groups for cards in (group, white))])


def list_card_names(objects: np.ndarray) -> list[str]:
    """Return the name of each of (count, h, w) `objects`, as printed on the card sheet."""
    white = is_white(objects)
    return [
        WHITE_CARD_NAME if is_reference else f"card {card_number}"
        for is_reference, card_number in zip(white, np.cumsum(~white), strict=True)
    ]


def is_white(objects: np.ndarray) -> np.ndarray:
    """Return the (count,) mask of the white cards among (count, h, w) `objects`."""
    return objects.min(axis=(1, 2)) == 1


@dataclass(frozen=True)
class WhiteReferenceComparison:
    """The change in gain between two measurements of a white card, and whether the rig has moved."""

    gain: float
    has_moved: bool

    @classmethod
    def from_buckets(
        cls, reference: np.ndarray, current: np.ndarray, noise: np.ndarray | None
    ) -> WhiteReferenceComparison:
        """Compare two (patterns, detectors) arrays. `noise` is each detector's standard deviation."""
        gain = float(np.sum(reference * current) / (np.sum(reference**2) or np.inf))
        noise_v = 0.0 if noise is None else float(np.linalg.norm(noise)) * np.sqrt(2)
        change, variation = (
            np.linalg.norm(values - values.mean(0)) / np.sqrt(len(values))
            for values in (current - gain * reference, reference)
        )
        has_moved = change > _NOISE_LIMIT * noise_v + _MOVEMENT_THRESHOLD * variation
        # A gain within the noise is not applied.
        return cls(gain if abs(gain - 1) * np.linalg.norm(reference) > 2 * noise_v else 1.0, bool(has_moved))


class WhiteReferenceStopRule:
    """A stop rule that aborts a collection as soon as its white cards show that the data is unusable."""

    def __init__(self, objects: np.ndarray, pattern_count: int) -> None:
        self._is_white = is_white(objects)
        self._pattern_count = pattern_count
        self._first_dark_index = int(np.argmax(objects.mean((1, 2)) < 0.9))
        self._reference_buckets: np.ndarray | None = None

    def __call__(self, live: LiveData) -> bool:
        """Return False. Raise `SolopixError` if the rig has moved or the objects have no effect."""
        frame_count, remainder = divmod(live.progress.measured, self._pattern_count)
        if remainder or live.noise is None:
            return False
        buckets = live.buckets()
        noise = np.linalg.norm(live.noise) * np.sqrt(self._pattern_count)
        if self._reference_buckets is None:
            self._reference_buckets = buckets if self._is_white[frame_count - 1] else None
        elif (
            self._is_white[frame_count - 1]
            and WhiteReferenceComparison.from_buckets(self._reference_buckets, buckets, live.noise).has_moved
        ):
            raise SolopixError(
                "The white card's buckets differ from its first measurement: the diffuser or the rig "
                "has moved. Fix them in place, and collect again."
            )
        elif frame_count - 1 == self._first_dark_index and (
            np.linalg.norm(buckets - self._reference_buckets)
            < 2 * noise + 0.02 * np.linalg.norm(self._reference_buckets)
        ):
            raise SolopixError(
                "An object gives the same buckets as the white card, so it does not multiply the patterns. "
                "Check that it is in the beam; a glowing screen only adds its own light."
            )
        return False


def correct_drift(objects: np.ndarray, buckets: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
    """Normalize (frames, patterns, detectors) `buckets` to the first white card's light level.

    If the rig moved, the frames after the last valid white card are dropped.
    """
    white_indices = np.flatnonzero(is_white(objects))
    comparisons = [
        WhiteReferenceComparison.from_buckets(buckets[white_indices[0]], buckets[frame], noise)
        for frame in white_indices
    ]
    valid_count = next(
        (index for index, comparison in enumerate(comparisons) if comparison.has_moved), len(white_indices)
    )
    if not valid_count:
        return buckets
    valid_buckets = (
        buckets if valid_count == len(white_indices) else buckets[: white_indices[valid_count - 1] + 1]
    )
    gains = np.interp(
        np.arange(len(valid_buckets)),
        white_indices[:valid_count],
        [comparison.gain for comparison in comparisons[:valid_count]],
    )
    return valid_buckets / gains[:, None, None]
