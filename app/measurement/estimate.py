"""Estimate the duration and disk usage of a plan before it is started."""

import math
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...acquisition.plan import Plan
from ...acquisition.sequencer import Sequencer
from ...patterns.pattern_set import PatternSet
from ..rigs.connection import Devices

_LOG_BYTES_PER_BLOCK = 600
_BYTES_PER_READING = 8


@dataclass(frozen=True)
class RunEstimate:
    """The estimated duration and size of a run."""

    duration_s: float
    disk_bytes: float
    continuous: bool
    """Whether the run continues until stopped. The other fields then describe one frame."""

    def __str__(self) -> str:
        if self.continuous:
            size_per_minute = format_size(60 * self.disk_bytes / self.duration_s)
            return f"{1 / self.duration_s:.3g} frames/s and {size_per_minute} a minute, until stopped"
        return f"About {format_duration(self.duration_s)} and {format_size(self.disk_bytes)}"

    def describe_disk_shortage(self, directory: Path) -> str:
        """Return a warning if the run will not fit in `directory`, or else an empty string."""
        existing_path = next(path for path in (directory, *directory.parents) if path.exists())
        free_bytes = shutil.disk_usage(existing_path).free
        if self.disk_bytes < free_bytes:
            return ""
        return (
            f"Only {format_size(free_bytes)} is free in {directory}. "
            "Free some space, or do not keep the samples."
        )


def estimate_run(plan: Plan, patterns: PatternSet, devices: Devices) -> RunEstimate:
    """Estimate a run's duration and size, assuming that no block is repeated.

    `devices` may be closed. A plan that the rig cannot measure raises the same error as starting it.
    """
    detector = devices.detector.info
    grouping = patterns.grouping
    frame_count = plan.acquired_frame_count or 1
    sequencer = Sequencer(
        patterns, devices.display.info, detector, devices.compute_timing(plan), devices.rig.sync
    )
    duration_s = sequencer.estimate_duration_s(devices.display, frame_count)
    reading_bytes = grouping.group_count * grouping.steps * detector.photodiodes * _BYTES_PER_READING
    log_bytes = math.ceil(grouping.group_count / sequencer.groups_per_block) * _LOG_BYTES_PER_BLOCK
    disk_bytes = frame_count * (reading_bytes + log_bytes)
    if plan.keep_samples:
        sample_count = duration_s * detector.sample_rate_hz * detector.channels
        disk_bytes += sample_count * np.dtype(detector.sample_type).itemsize
    return RunEstimate(duration_s, disk_bytes, continuous=not plan.frames)


def format_duration(seconds: float) -> str:
    """Format a duration in seconds, minutes or hours, to about two significant figures."""
    if seconds < 10:
        return f"{seconds:.2g} s"
    if seconds < 100:
        return f"{seconds:.0f} s"
    if seconds < 6000:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def format_size(byte_count: float) -> str:
    """Format a size with a decimal unit, such as 1.5 MB."""
    from rich.filesize import decimal

    return decimal(round(byte_count), separator="\N{NO-BREAK SPACE}")
