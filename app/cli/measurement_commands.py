"""The commands that acquire a run: acquire, queue, resume and replay."""

import math
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ...acquisition.plan import Plan
from ...common.errors import SolopixError
from .console import (
    create_terminal_guide,
    interrupt_on_signals,
    print_result,
    print_status,
    show_progress_bar,
    wait_with_progress,
)
from .flags import add_setting_flags
from .options import (
    FastOption,
    FaultsOption,
    MaterialsOption,
    NoCalibrationOption,
    PlanOption,
    RigOption,
    RunDirectoryArgument,
    RunOutputOption,
    SceneOption,
    load_rig_from_flags,
)

if TYPE_CHECKING:
    from ..runs.run import Run


@add_setting_flags(Plan)
def acquire_run(
    rig: RigOption = "sim-dmd",
    plan: PlanOption = None,
    out: RunOutputOption = None,
    no_calibration: NoCalibrationOption = False,
    scene: SceneOption = None,
    materials: MaterialsOption = None,
    faults: FaultsOption = None,
    fast: FastOption = False,
    **values: Any,
) -> None:
    """Acquire a plan on a rig.

    The run is saved during acquisition, so Ctrl+C keeps the data. The exit status is 1 if it has a fault.
    """
    from ..measurement.acquire import start

    loaded_plan = Plan.from_file_and_overrides(plan, values)
    loaded_rig = load_rig_from_flags(rig, scene, materials, faults, no_calibration)
    run = wait_with_progress(start(loaded_plan, loaded_rig, out, fast=fast), "Acquiring")
    print(run.format_headline())
    if run.header.simulated and loaded_rig.bench.materials and run.header.detectors == 2:
        print_status(
            "The materials are equally bright, so reconstruct with --channel polarization to see the object."
        )
    check_measured_run(run)


def resume_run(
    run: RunDirectoryArgument,
    rig: Annotated[
        str | None, Option(help="Use this rig instead of the stored one, as when a port has changed.")
    ] = None,
    fast: FastOption = False,
) -> None:
    """Resume an unfinished run.

    A reference measurement must show that the scene and the illumination are unchanged.
    """
    from ...acquisition.storage import schema
    from ..measurement.resume import start_resume
    from ..runs.run import Run

    stored_run = Run(run)
    guide = create_terminal_guide(stored_run.header.simulated)
    session = start_resume(stored_run, rig, fast=fast, guide=guide)
    is_training_data = stored_run.load_array(schema.OBJECTS) is not None
    resumed_run = wait_with_progress(session, "Acquiring", guide if is_training_data else None)
    print(resumed_run.format_headline())
    check_measured_run(resumed_run)


def replay_run(
    run: RunDirectoryArgument,
    speed: Annotated[float, Option(help="Multiple of real time; inf is as fast as possible.")] = math.inf,
    out: Annotated[Path | None, Option(help="A new directory in which to keep the replayed run.")] = None,
) -> None:
    """Replay a run, and verify that its buckets are reproduced."""
    from ..measurement.replay import compare_replay, start_replay
    from ..runs.run import Run

    original_run = Run(run)
    with tempfile.TemporaryDirectory() as temporary_directory:
        session = start_replay(
            original_run,
            out or Path(temporary_directory) / "replay",
            speed=speed,
            keep_samples=out is not None,
        )
        print(compare_replay(original_run, wait_with_progress(session, "Replaying")))


@add_setting_flags(Plan)
def acquire_queue(
    plans: Annotated[
        list[Path] | None, Argument(metavar="[PLAN]...", help="Plan TOML files. Flags override them all.")
    ] = None,
    sweeps: Annotated[
        list[str] | None,
        Option(
            "--sweep",
            metavar="NAME=VALUES",
            help="Repeat each plan over a setting's values, as ratio=0.1,0.2 or wave_plate_deg=0:90:15 or "
            "detector.range_v=1,5. Several sweeps give every combination.",
        ),
    ] = None,
    rig: RigOption = "sim-dmd",
    out: Annotated[
        Path | None, Option(help="A new directory for the runs. Default: one in Documents/solopix.")
    ] = None,
    no_calibration: NoCalibrationOption = False,
    scene: SceneOption = None,
    materials: MaterialsOption = None,
    faults: FaultsOption = None,
    fast: FastOption = False,
    **values: Any,
) -> None:
    """Acquire several plans or a sweep, unattended.

    The queue continues after a failed run. The exit status is 1 if any run failed or has a fault.
    """
    from ..measurement.queue import QueueResult, RunQueue, run_queue
    from ..measurement.sweep import parse_sweeps, sweep

    loaded_rig = load_rig_from_flags(rig, scene, materials, faults, no_calibration)
    sweep_values = parse_sweeps(sweeps or ())
    entries = []
    for path in plans or [None]:
        for entry in sweep(Plan.from_file_and_overrides(path, values), loaded_rig, sweep_values):
            entries.append(replace(entry, label=f"{path.stem} {entry.label}".strip()) if path else entry)
    reported_results: list[QueueResult] = []

    with (
        interrupt_on_signals(),
        show_progress_bar("Runs") as update_progress_bar,
        suppress(KeyboardInterrupt),
    ):

        def print_new_results(queue: RunQueue) -> None:
            for result in queue.outcomes[len(reported_results) :]:
                reported_results.append(result)
                print_result(result)
            update_progress_bar(len(reported_results), len(entries))

        run_queue(entries, out, fast=fast, on_progress=print_new_results)
    if len(reported_results) < len(entries):
        print_status(f"{len(entries) - len(reported_results)} of {len(entries)} runs were not begun.")
    errors = []
    if failed_count := sum(result.status == "failed" for result in reported_results):
        errors.append(f"{failed_count} of {len(entries)} runs failed.")
    if faulty_count := sum(bool(result.fault_names) for result in reported_results):
        errors.append(f"{faulty_count} of {len(entries)} runs had a fault.")
    if errors:
        raise SolopixError(" ".join(errors))


def check_measured_run(run: Run) -> None:
    """Report the blocks that were measured again, and raise `SolopixError` if `run` has a fault."""
    from ...acquisition.blocks import describe_repeats

    for line in describe_repeats(run.records):
        print_status(line)
    if run.faults:
        names = ", ".join(fault.name for fault in run.faults)
        raise SolopixError(f"The run has a fault ({names}). Its data is in {run.folder}.")
