"""The commands for rig diagnostics: check, calibrate and align."""

import json
import sys
import time
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from ...acquisition.plan import Plan
from ...common.channels import DETECTOR_NAMES
from ...common.filesystem import check_path_unused
from .console import create_terminal_guide, print_result, print_status
from .flag_names import format_flags_recursively
from .flags import add_setting_flags
from .options import (
    FastOption,
    FaultsOption,
    JsonOption,
    MaterialsOption,
    NoCalibrationOption,
    PlanOption,
    RigOption,
    SceneOption,
    load_rig_from_flags,
)


@add_setting_flags(
    Plan, only=("patterns", "order", "size", "count", "ratio", "pairs", "exposure_s", "frames")
)
def check_rig(
    rig: RigOption = "sim-dmd",
    plan: PlanOption = None,
    report: Annotated[Path | None, Option(help="A new HTML file. Default: one in Documents/solopix.")] = None,
    no_calibration: NoCalibrationOption = False,
    scene: SceneOption = None,
    materials: MaterialsOption = None,
    faults: FaultsOption = None,
    fast: FastOption = False,
    as_json: JsonOption = False,
    **values: Any,
) -> None:
    """Diagnose a rig's faults, with evidence and remedies.

    The exit status is 1 if there is a fault.
    """
    from ..diagnostics.check import check
    from ..diagnostics.html_report import write_report

    if report:
        check_path_unused(report)
    loaded_rig = load_rig_from_flags(rig, scene, materials, faults, no_calibration)
    diagnosis = check(
        loaded_rig,
        Plan.from_file_and_overrides(plan, values),
        create_terminal_guide(loaded_rig.is_simulated("detector")),
        fast=fast,
    )
    if as_json:
        print(json.dumps(format_flags_recursively(diagnosis.to_dict()), indent=2))
    else:
        fault_lines = [f"  {fault}" for fault in diagnosis.faults]
        print_result("\n".join([diagnosis.format_verdict(), *fault_lines, *diagnosis.format_notes()]))
    print_status(f"Report: {write_report(diagnosis, report)}")
    if diagnosis.faults:
        raise Exit(1)


def calibrate_rig(
    rig: RigOption = "sim-dmd",
    aim: Annotated[bool, Option("--aim", help="Also move the display's field onto the object.")] = False,
    fast: FastOption = False,
) -> None:
    """Calibrate a rig.

    The calibration is saved in the rig's file, and applies to later runs.
    """
    from ..diagnostics.calibrate import calibrate
    from ..rigs.config import load_rig

    calibrate(
        rig,
        replace(create_terminal_guide(load_rig(rig).is_simulated("detector")), tell=print_result),
        aim=aim,
        fast=fast,
    )


def align_rig(
    rig: RigOption = "sim-dmd",
    pattern: Annotated[
        str, Option("--picture", help="The test pattern: white, black, crosshair or checkerboard.")
    ] = "white",
    seconds: Annotated[float, Option(help="Duration. By default, run until Ctrl+C.")] = float("inf"),
) -> None:
    """Print live detector readings for aligning the optics."""
    from ..diagnostics.align import align

    deadline_s = None
    overwrite_line = sys.stdout.isatty()
    with suppress(KeyboardInterrupt), closing(align(rig, pattern)) as readouts:
        for readout in readouts:
            detector_names = DETECTOR_NAMES[len(readout.volts)]
            columns = [
                f"{name} {volts:7.4f} V" for name, volts in zip(detector_names, readout.volts, strict=True)
            ]
            if readout.balance is not None:
                columns.append(f"balance {readout.balance:+.3f}")
            # The padding erases the previous line's indicator.
            columns.append(f"{'CLIPPING' if readout.clipping else '':8}")
            print(*columns, sep="   ", end="\r" if overwrite_line else "\n", flush=True)
            deadline_s = deadline_s or time.monotonic() + seconds
            if time.monotonic() >= deadline_s:
                break
    if overwrite_line:
        print()
