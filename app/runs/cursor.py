"""Access to the state of a stored run at any point of its acquisition."""

from dataclasses import dataclass

import numpy as np

from ...acquisition.rolling_mean import BucketsAndNoise, average_frames
from .run import Run


@dataclass(frozen=True)
class RunPosition:
    """A point on a run's timeline."""

    frame: int
    bucket_count: int
    """The number of this frame's buckets that had been measured."""
    averaged_frames: int = 1
    """The number of frames to average, ending with this one."""

    @property
    def first_frame(self) -> int:
        """The index of the first averaged frame."""
        return max(0, self.frame + 1 - self.averaged_frames)


class RunCursor:
    """The buckets and the exposure at each `RunPosition`. Creating one reads the whole run."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._frames = run.image_buckets
        self._patterns = run.patterns
        is_measured = ~np.isnan(self._frames)
        self.bucket_counts: np.ndarray = is_measured.any(2).sum(1)
        """The number of measured buckets, shape (frames,)."""
        value_counts = is_measured.sum((1, 2))
        self.complete_frames = np.flatnonzero(value_counts == value_counts.max(initial=0))
        """The indices of the frames with the most buckets, which excludes one truncated by a stop."""

    def get_last_position(self) -> RunPosition:
        """Return the end of the last complete frame."""
        frame = int(self.complete_frames[-1])
        return RunPosition(frame, int(self.bucket_counts[frame]))

    def describe_position(self, position: RunPosition) -> str:
        """Return a label for the frames of `position`, or "" if the run has a single frame."""
        if len(self.bucket_counts) == 1:
            return ""
        if position.first_frame == position.frame:
            return f"frame {position.frame + 1}"
        return f"mean of frames {position.first_frame + 1} to {position.frame + 1}"

    def get_exposure(self, position: RunPosition) -> np.ndarray | None:
        """Return the exposure of the latest bucket at `position`, or None for a blind run."""
        if self._patterns is None:
            return None
        group = int(self._patterns.grouping.group[position.bucket_count - 1])
        return self._patterns.exposures(range(group, group + 1))[0]

    def get_buckets(self, position: RunPosition) -> BucketsAndNoise:
        """Return the averaged buckets at `position` and their noise."""
        frames = self._frames[position.first_frame : position.frame + 1]
        rows = np.flatnonzero((~np.isnan(frames[-1])).any(1))[: position.bucket_count]
        buckets = np.full_like(frames[-1], np.nan)
        buckets[rows], noise = average_frames(frames[:, rows], self.run.noise)
        return buckets, noise
