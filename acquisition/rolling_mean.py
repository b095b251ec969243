"""Averaging of buckets over consecutive frames, for live and stored runs."""

import numpy as np

MAX_AVERAGED_FRAMES = 100

BucketsAndNoise = tuple[np.ndarray, np.ndarray | None]
"""Buckets of shape (patterns, columns), NaN where unmeasured, and each detector's noise if it is known."""


class RollingMean:
    """The mean of each bucket over its latest frames, updated in a time independent of their number.

    Parameters
    ----------
    latest_buckets : numpy.ndarray
        The first frame, shape (patterns, columns), NaN where unmeasured.
    frame_count : int
        The number of frames to average.
    """

    def __init__(self, latest_buckets: np.ndarray, frame_count: int) -> None:
        self.frame_count = frame_count
        self._added_counts = (~np.isnan(latest_buckets)).astype(np.int64)
        self._sums = np.nan_to_num(latest_buckets)
        # The pages of a zero array are not allocated until they are written.
        self._ring_buffer = np.zeros((frame_count, *latest_buckets.shape), latest_buckets.dtype)
        self._ring_buffer[0] = self._sums

    def add_buckets(self, patterns: slice, columns: slice, buckets: np.ndarray) -> None:
        """Add a new measurement of the given rows and columns, replacing their oldest one."""
        ring_buffer = self._ring_buffer[:, patterns, columns]
        added_counts = self._added_counts[patterns, columns]
        slots = (added_counts % self.frame_count)[None]
        self._sums[patterns, columns] -= np.take_along_axis(ring_buffer, slots, 0)[0]
        self._sums[patterns, columns] += buckets
        np.put_along_axis(ring_buffer, slots, buckets[None], 0)
        added_counts += 1

    def compute_mean(self, noise: np.ndarray | None) -> BucketsAndNoise:
        """Return the mean buckets and their noise, given the `noise` of a single frame."""
        counts = np.minimum(self._added_counts, self.frame_count)
        return _compute_mean(self._sums, counts, self.frame_count, noise)


def average_frames(frames: np.ndarray, noise: np.ndarray | None) -> BucketsAndNoise:
    """Return the mean of (frames, patterns, columns) buckets and its noise, ignoring NaN values."""
    return _compute_mean(np.nansum(frames, axis=0), (~np.isnan(frames)).sum(axis=0), len(frames), noise)


def _compute_mean(
    sums: np.ndarray, counts: np.ndarray, frame_count: int, noise: np.ndarray | None
) -> BucketsAndNoise:
    """Divide `sums` by `counts`. The noise is that of the bucket with the fewest measurements."""
    mean = np.where(counts, sums / np.maximum(counts, 1), np.nan)
    if noise is None:
        return mean, None
    return mean, noise / np.sqrt(counts[counts > 0].min(initial=frame_count))
