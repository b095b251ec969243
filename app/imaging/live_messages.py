"""The messages that a `LiveReconstructor` and its worker process exchange."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from ...acquisition.plan import Plan
from ...acquisition.storage.schema import Header
from ...calibration.run_corrections import RunCorrections
from ...reconstruction.metrics import Score
from ...sim_hardware.registry import SIMULATED_DRIVERS
from ..rigs.config import Rig

# Its module imports SciPy, which would delay the window's start-up.
if TYPE_CHECKING:
    from ...reconstruction.error_estimate import ErrorEstimate


@dataclass(frozen=True)
class LiveSource:
    """What a method needs to know about a run before its buckets arrive."""

    plan: Plan
    pattern_count: int
    column_count: int
    checksum: str | None
    """Of the patterns; None for a blind run."""
    simulated_rig: Rig | None
    """None unless every device is simulated."""
    corrections: RunCorrections
    stack: np.ndarray | None = field(default=None, compare=False)
    """(patterns, height, width) patterns that the plan alone cannot reproduce."""

    @classmethod
    def from_header(cls, header: Header, stack: np.ndarray | None) -> LiveSource:
        """Describe the run with this `header` and, if it stores its patterns, this `stack`."""
        # Only a fully simulated rig can be recreated; another might need a driver that is not installed.
        simulated = header.rig_info and set(header.rig_info.driver_names) <= SIMULATED_DRIVERS.keys()
        rig = Rig(**header.rig) if header.rig and simulated else None
        # Reset the settings that no method uses, so that a change to them does not restart a pane.
        plan = header.plan.changed(keep_samples=True, frames=1, specimen="", notes="")
        return cls(
            plan,
            header.pattern_count,
            header.column_count,
            header.pattern_checksum,
            rig,
            RunCorrections.from_header(header),
            stack,
        )


@dataclass(frozen=True)
class LiveRequest:
    """The run, method, channel and model (a name or a path) of a live image."""

    source: LiveSource
    method: str
    channel: str
    model: str | None


@dataclass(frozen=True, eq=False)
class LiveResult:
    """The latest state of a live image."""

    ready: bool = False
    message: str = "Starting…"
    """Why there is no image, or how its model was trained."""
    failed: bool = False
    image: np.ndarray | None = None
    buckets: int = 0
    """The number of buckets that `image` was reconstructed from."""
    trust: ErrorEstimate | None = None
    score: Score | None = None

    @property
    def doubt(self) -> str:
        """The warning about the image, or an empty string."""
        return (self.trust and self.trust.doubt) or ""
