"""The file names, limits and header schema of a run directory."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, field_validator

from ...common.errors import UsageError
from ...drivers.base import DetectorInfo, DisplayInfo
from ..plan import Plan, migrate_plan_values
from ..timing import SyncSettings, Timing
from .rig_info import RigInfo

# Version 2 added the corrected readings of an import, which a reader of version 1 would ignore.
FORMAT_VERSION = 2
MAX_PATTERNS = 2**22
# Over all frames: a day of the fastest DMD, and 16 GB in memory with two detectors.
MAX_BUCKETS = 2**30

HEADER = "header.json"
EVENTS = "events.jsonl"
SAMPLES = "samples.bin"
READINGS = "readings.bin"
NOTES = "notes.jsonl"
UNFINISHED = "unfinished"
LOCK = "writing.lock"
# Optional arrays, each stored as NAME.npy.
PATTERNS = "patterns"
SCENE = "scene"
OBJECTS = "objects"
CORRECTED = "corrected"

FinalStatus = Literal["completed", "stopped", "failed"]
Status = FinalStatus | Literal["interrupted", "running"]


@dataclass(frozen=True)
class Fault:
    """A diagnosed fault of the rig, with its evidence and remedy."""

    name: str
    evidence: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.name}: {self.evidence}. {self.remedy}"

    def to_dict(self) -> dict[str, Any]:
        """Return the fields of a `fault` event. The keys are part of the file format."""
        return {"name": self.name, "evidence": self.evidence, "remedy": self.remedy}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Fault:
        """Deserialize the result of `to_dict`."""
        return cls(name=stored["name"], evidence=stored["evidence"], remedy=stored["remedy"])


@dataclass(frozen=True)
class Damage:
    """Corruption found in one of a run's files."""

    file: str
    finding: str
    """The kind of damage and its location in the file."""

    def __str__(self) -> str:
        return f"{self.file} {self.finding}"


class Imported(BaseModel, frozen=True, defer_build=True):
    """The header's record of how a run was imported."""

    source: str
    steps: int
    """Readings per group: 1 if they are the buckets themselves, 2 for pairs, 3 for three phase steps."""
    restored_edges: int = 0
    """The number of missing sync edges that were inserted into a trace."""
    adjustments: list[str] = []
    """One line for each setting or correction that the import inferred from the data."""
    warnings: list[str] = []
    """The problems that validation could not resolve."""
    is_validated: bool = False
    """False for an import from before validation existed, which is validated when it is opened."""


class Header(BaseModel, frozen=True, defer_build=True):
    """The schema of `header.json`. Its field names, and those of the nested types, are the stored keys."""

    format_version: int = FORMAT_VERSION
    software: str
    created: str
    plan: Plan
    pattern_count: int
    pattern_checksum: str | None
    """None for a blind run."""
    detectors: int
    reading_type: Literal["<f8", "<c16"] = "<f8"
    rig: dict[str, Any] | None = None
    simulated: bool = False
    calibration: dict[str, Any] | None = None
    display: DisplayInfo | None = None
    detector: DetectorInfo | None = None
    sync: SyncSettings | None = None
    timing: Timing | None = None
    imported: Imported | None = None
    replay_of: str | None = None

    @field_validator("plan", mode="before")
    @classmethod
    def _migrate_plan(cls, plan: Any) -> Any:
        return migrate_plan_values(plan) if isinstance(plan, dict) else plan

    @property
    def rig_info(self) -> RigInfo | None:
        """A typed view of `rig`, or None for an import."""
        return None if self.rig is None else RigInfo(self.rig)

    @property
    def calibration_date(self) -> str | None:
        """The date of the stored calibration, or None if there is none."""
        return self.calibration.get("date") if self.calibration else None

    @property
    def source(self) -> str:
        """The rig's name, or the file that was imported."""
        if self.imported:
            return self.imported.source
        return self.rig_info.name if self.rig_info else ""

    @property
    def row_bytes(self) -> int:
        """The stored size of one exposure's readings."""
        return np.dtype(self.reading_type).itemsize * self.detectors

    @property
    def scan_dtype(self) -> np.dtype:
        """The dtype of one scan, which is one sample from each channel."""
        assert self.detector
        return np.dtype((self.detector.sample_type, (self.detector.channels,)))

    @property
    def column_count(self) -> int:
        """The number of bucket columns of one image: one per detector and wave-plate angle."""
        return 2 * self.detectors if self.plan.stokes else self.detectors

    def get_frame_columns(self, frame: int) -> slice:
        """Return the bucket columns of its image that `frame` fills."""
        first = frame * self.detectors % self.column_count
        return slice(first, first + self.detectors)


def check_run_size(frame_count: int, pattern_count: int) -> None:
    """Raise `UsageError` if a run would exceed `MAX_PATTERNS` or `MAX_BUCKETS`."""
    if pattern_count > MAX_PATTERNS:
        raise UsageError(
            f"A frame of {pattern_count:,} patterns is over the limit of {MAX_PATTERNS:,}. "
            "Lower `count` or `size`."
        )
    if frame_count * pattern_count > MAX_BUCKETS:
        raise UsageError(
            f"{frame_count:,} frames of {pattern_count:,} patterns are over a run's limit of "
            f"{MAX_BUCKETS:,} buckets. Use {MAX_BUCKETS // pattern_count:,} frames or fewer."
        )
