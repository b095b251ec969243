"""Measure a plan on a rig."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

from ...acquisition.plan import Plan
from ...acquisition.recorder import StopRule
from ...acquisition.storage.schema import check_run_size
from ...common.filesystem import check_path_unused
from ...patterns.build import build_patterns, resolve_recipe
from ..rigs.config import DEFAULT_RIG
from ..rigs.connection import RigSource, ensure_connected
from ..runs.run import Run
from .job import MeasurementJob
from .session import ProgressCallback, Session


def acquire(
    plan: Plan | None = None,
    rig: RigSource = DEFAULT_RIG,
    out: str | Path | None = None,
    *,
    fast: bool = False,
    stop_rule: StopRule | None = None,
    on_progress: ProgressCallback | None = None,
) -> Run:
    """Measure `plan`, and return the run when it has ended.

    Parameters
    ----------
    plan, rig, out, fast, stop_rule
        See `start`.
    on_progress
        Called with the run's progress about ten times a second.
    """
    return start(plan, rig, out, fast=fast, stop_rule=stop_rule).wait(on_progress)


def start(
    plan: Plan | None = None,
    rig: RigSource = DEFAULT_RIG,
    out: str | Path | None = None,
    *,
    fast: bool = False,
    stop_rule: StopRule | None = None,
) -> Session:
    """Start measuring `plan` on a background thread.

    Parameters
    ----------
    plan
        What to measure; by default `Plan()`.
    rig
        A rig, its name or its file, which is connected for this run only; or connected `Devices`.
    out
        The run's directory, which must not exist. By default, a new one in the runs directory.
    fast
        Run a simulated rig's clock as fast as possible.
    stop_rule
        Called after each block; True completes the run. It applies in addition to `plan.stop_at_error`.

    Returns
    -------
    Session
        The run in progress.
    """
    if out is not None:
        check_path_unused(Path(out))
    plan = plan or Plan()
    plan, pattern_stack = resolve_recipe(plan.changed(frames=plan.acquired_frame_count))
    patterns = build_patterns(plan, pattern_stack)
    check_run_size(plan.frames, patterns.count)
    with ExitStack() as exit_stack:
        devices = exit_stack.enter_context(ensure_connected(rig, fast))
        devices.prepare_screen()
        job = MeasurementJob(devices, plan, patterns)
        arrays = job.collect_arrays(pattern_stack)
        recorder = job.create_run(out, arrays, exit_stack, stop_rule)
        return Session(
            partial(job.measure_blocks, recorder), recorder, devices.clock, arrays, exit_stack.pop_all()
        )
