"""The wave plate's angle in each frame of a run."""

from collections.abc import Callable

from ..common.channels import STOKES_ROTATION_DEG
from .plan import Plan
from .storage.writer import RunWriter


class WavePlateSequencer:
    """Rotate the wave plate as a plan requires, and log each angle that it reaches.

    Construction rotates it to the plan's first angle, so that a failure precedes the run's directory.

    Parameters
    ----------
    plan
        Supplies `wave_plate_deg` and `stokes`.
    rotate
        Rotates to an angle in degrees (None for the default) and returns the angle reached, or None if
        the rig has no wave plate.
    """

    def __init__(self, plan: Plan, rotate: Callable[[float | None], float | None]) -> None:
        self._base_angle_deg = plan.wave_plate_deg or 0
        self._rotate = rotate
        self._initial_angle_deg = rotate(plan.wave_plate_deg)

    def log_initial_angle(self, writer: RunWriter) -> None:
        """Log the angle that was reached on construction."""
        writer.log_event("stage", frame=0, wave_plate_deg=self._initial_angle_deg)

    def stage_stokes_frame(self, writer: RunWriter, frame: int) -> None:
        """Rotate to the plan's angle for an even `frame`, or 22.5° further for an odd one, and log it."""
        angle_deg = self._base_angle_deg + STOKES_ROTATION_DEG * (frame % 2)
        writer.log_event("stage", frame=frame, wave_plate_deg=self._rotate(angle_deg))
