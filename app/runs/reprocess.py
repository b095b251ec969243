"""Recomputation of a run's buckets with a newer calibration or another averaging window."""

import warnings
from pathlib import Path

import numpy as np

from ...calibration.result import Calibration
from ...common.errors import SolopixError
from ...drivers.gamma import GreyDisplaySettings
from ..rigs.config import Rig, load_rig, load_rig_from_header
from .run import Run, RunWarning, open_run

# Smaller differences are within the repeatability of a calibration. Grey levels range from 0 to 255.
_GREY_LEVEL_TOLERANCE = 2
_WAVE_PLATE_TOLERANCE_DEG = 1.5


def reprocess(
    run: str | Path | Run, rig: str | Path | Rig | None = None, window: tuple[float, float] | None = None
) -> Run:
    """Open a run with another calibration or averaging window. Its files are not changed.

    Parameters
    ----------
    run : str, Path or Run
        The run or its directory.
    rig : str, Path or Rig, optional
        The rig whose calibration replaces the run's.
    window : tuple of float, optional
        Start and end of the averaging window, as fractions of an exposure.

    Raises
    ------
    SolopixError
        If `rig` has no calibration, or was calibrated with other device settings than the run's.
    """
    run = open_run(run)
    return Run(run.folder, None if rig is None else _get_compatible_calibration(run, load_rig(rig)), window)


def _get_compatible_calibration(run: Run, rig: Rig) -> Calibration:
    calibration = rig.calibration
    if calibration is None:
        raise SolopixError(f"The rig {rig.name} has no calibration. Make one with 'solopix calibrate'.")
    stored_rig = load_rig_from_header(run.header)
    if change := next(calibration.list_changed_settings(stored_rig.get_device_settings()), None):
        raise SolopixError(
            f"The calibration of {rig.name} is for other settings than {run.folder} had: {change}."
        )
    stored_display = stored_rig.resolve_device("display")[1]
    calibrated_display = stored_rig.changed(calibration=calibration).resolve_device("display")[1]
    if (
        run.patterns
        and not run.patterns.binary
        and isinstance(stored_display, GreyDisplaySettings)
        and isinstance(calibrated_display, GreyDisplaySettings)
    ):
        errors = stored_display.compute_drive_levels().astype(int) - calibrated_display.compute_drive_levels()
        if np.median(np.abs(errors)) > _GREY_LEVEL_TOLERANCE:
            _warn_uncorrectable(run, "its grey levels were displayed with another gamma")
    zero_error_deg = abs(stored_rig.plate_zero_deg - rig.plate_zero_deg)
    if zero_error_deg > _WAVE_PLATE_TOLERANCE_DEG:
        _warn_uncorrectable(run, f"its wave plate was {zero_error_deg:.1f}° from the calibrated zero")
    return calibration


def _warn_uncorrectable(run: Run, problem: str) -> None:
    warnings.warn(f"{run.folder}: {problem}, which only a new run can correct.", RunWarning, stacklevel=4)
