"""Calibrate a rig."""

import logging
from contextlib import ExitStack
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...acquisition.plan import Plan
from ...calibration.field_maps import UnusableScanError
from ...calibration.guide import Guide
from ...calibration.procedure import CalibrationProcedure
from ...calibration.result import Calibration
from ...calibration.unsynchronized_recorder import UnsynchronizedRecorder
from ...common.errors import DeviceError, SolopixError
from ...drivers.field import FIELD_SETTING_NAMES, FieldSettings, compute_enclosing_field
from ...patterns.custom import build_custom_patterns
from ..measurement.job import MeasurementJob
from ..measurement.session import Session
from ..rigs.config import DEFAULT_RIG, Rig, load_rig, save_calibration
from ..rigs.connection import Devices, RigSource, ensure_connected

_logger = logging.getLogger(__name__)
# A field that fits this shape also fits the other common sizes with whole display pixels.
_AIMED_SHAPE = (64, 64)


def calibrate(
    rig: RigSource = DEFAULT_RIG, guide: Guide | None = None, *, aim: bool = False, fast: bool = False
) -> Rig:
    """Measure a rig's calibration.

    Parameters
    ----------
    rig
        The rig. If it is given as a name or a file, the calibration is also saved there.
    guide
        Prompts the operator, and receives messages and plots.
    aim
        Also move the display's field onto the object.
    fast
        Run a simulated rig's clock as fast as possible.

    Returns
    -------
    Rig
        The rig with its new calibration.
    """
    if isinstance(rig, Devices):
        original_rig = rig.rig
        source = rig
    else:
        original_rig = load_rig(rig)
        source = original_rig.changed(calibration=None)
        if aim:
            # Search the whole display for the object, wherever the field was before.
            source = source.changed(
                display={
                    name: value for name, value in source.display.items() if name not in FIELD_SETTING_NAMES
                }
            )
    with ensure_connected(source, fast) as devices:
        guide = devices.wrap_guide(guide)
        results = _create_procedure(devices, guide).run()
    calibration = Calibration(
        date=datetime.now().astimezone().isoformat(timespec="seconds"),
        made_for=devices.rig.get_device_settings(),
        **{name: _round_values(value) for name, value in results.items() if value is not None},
    )
    _logger.info("Calibrated %s", original_rig.name)
    # `devices.rig` has the input range that the procedure selected.
    calibrated_rig = devices.rig.changed(calibration=calibration, display=original_rig.display)
    if aim and calibration.object_area:
        field = compute_enclosing_field(calibration.object_area, _AIMED_SHAPE, devices.display.info)
        field_settings = dict(zip(FIELD_SETTING_NAMES, field, strict=True))
        calibrated_rig = calibrated_rig.changed(display=calibrated_rig.display | field_settings)
        guide.tell("The field is now aimed at the object.")
    if isinstance(rig, str | Path):
        guide.tell(f"Saved in {save_calibration(calibrated_rig, rig)}")
    return calibrated_rig


def _create_procedure(devices: Devices, guide: Guide) -> CalibrationProcedure:
    def set_input_range(range_v: float) -> UnsynchronizedRecorder:
        devices.reconfigure_detector(range_v=range_v)
        return devices.create_unsynchronized_recorder(guide.tick)

    display_settings = devices.rig.resolve_device("display")[1]
    has_input_ranges = hasattr(devices.rig.resolve_device("detector")[1], "range_v")
    devices.rotate_wave_plate(None)
    display_timing = devices.measure_display_timing(guide.tick)
    return CalibrationProcedure(
        devices.create_unsynchronized_recorder(guide.tick),
        devices.wave_plate,
        display_settings if isinstance(display_settings, FieldSettings) else FieldSettings(),
        guide,
        set_input_range if has_input_ranges else None,
        lambda exposure_s: partial(_scan_field, devices, guide, exposure_s),
        display_timing,
    )


def _scan_field(devices: Devices, guide: Guide, exposure_s: float | None, signs: np.ndarray) -> np.ndarray:
    """Return the (patterns, detectors) buckets of `signs`, a (patterns, height, width) array of ±1."""
    try:
        plan = Plan(
            patterns="field-scan",
            size=signs.shape[1:],
            exposure_s=exposure_s,
            keep_samples=False,
            warm_up_s=0,
        )
        devices.prepare_screen()
        job = MeasurementJob(devices, plan, build_custom_patterns(signs, plan.pairs))
        with job.open_temporary_recorder() as recorder:
            session = Session(partial(job.measure_blocks, recorder), recorder, devices.clock, {}, ExitStack())
            session.join(lambda progress: guide.tick())
    except DeviceError:
        raise
    except SolopixError as error:
        raise UnusableScanError(f"its scan failed ({error})") from None
    if session.progress.warnings:
        raise UnusableScanError(f"its scan is unreliable ({session.progress.warnings[0]})")
    return session.live.buckets()


def _round_values(value: Any) -> Any:
    """Round a number or nested sequence to five significant figures, to keep the rig file readable."""
    return tuple(map(_round_values, value)) if np.ndim(value) else float(f"{value:.5g}")
