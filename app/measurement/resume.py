"""Resume a run that was stopped, failed or was interrupted."""

import itertools
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ...acquisition.storage import schema
from ...acquisition.storage.writer import RunWriter, get_provenance
from ...calibration.guide import Guide
from ...calibration.resume_check import require_same_scene
from ...calibration.white_reference import WhiteReferenceStopRule, is_white
from ...common.errors import SolopixError
from ...sim_hardware.fault_rules import clear_connection_faults
from ..rigs.config import Rig, load_rig, load_rig_from_header
from ..rigs.connection import Devices, RigSource, ensure_connected
from ..runs.run import Run, open_run
from .job import MeasurementJob
from .object_presenter import ObjectPresenter
from .session import ProgressCallback, Session

# Taken from each end of a frame: the first patterns of an ordered set have the most signal, and the last
# ones are the most sensitive to displacement.
_REFERENCE_BLOCK_COUNT = 2
# Relative. A measured sample rate varies slightly between connections.
_SAMPLE_RATE_TOLERANCE = 0.002


def resume(
    run: str | Path | Run,
    rig: RigSource | None = None,
    *,
    fast: bool = False,
    guide: Guide | None = None,
    on_progress: ProgressCallback | None = None,
) -> Run:
    """Measure the missing buckets of `run`, and return it when it has ended. See `start_resume`."""
    return start_resume(run, rig, fast=fast, guide=guide).wait(on_progress)


def start_resume(
    run: str | Path | Run, rig: RigSource | None = None, *, fast: bool = False, guide: Guide | None = None
) -> Session:
    """Verify that the scene and the light are unchanged, then start measuring the missing buckets.

    Parameters
    ----------
    run
        The unfinished run. New data is appended to its directory.
    rig
        By default, the rig stored with the run. The run's own calibration applies in either case.
    fast
        Run a simulated rig's clock as fast as possible.
    guide
        Prompts for each printed card of a training run.

    Raises
    ------
    SolopixError
        If the run cannot be resumed, or the reference measurement differs. The run is then unmodified.
    """
    run = Run(open_run(run).folder)
    header = run.header
    if run.status in ("completed", "running"):
        raise SolopixError(f"{run.folder} is {run.status}, so there is nothing to resume.")
    if header.replay_of or not (run.patterns and header.timing and header.sync):
        raise SolopixError(f"{run.folder} is a replay or an import, so it cannot be resumed.")
    arrays = {name: run.load_array(name) for name in (schema.PATTERNS, schema.SCENE, schema.OBJECTS)}
    with ExitStack() as exit_stack:
        devices = exit_stack.enter_context(ensure_connected(_resolve_rig(run, rig), fast))
        _require_same_detector(run, devices)
        devices.prepare_screen()

        presenter = None
        stop_rule = None
        reference_frame = run.frame_count - 1
        if (images := arrays[schema.OBJECTS]) is not None:
            by_hand = any(event.get("by_hand") for event in run.events)
            presenter = ObjectPresenter(images, devices, guide or Guide(), by_hand, exit_stack)
            stop_rule = WhiteReferenceStopRule(images, run.patterns.count)
            # Unlike an object, a white card gives the same buckets whatever its placement error.
            white_frames = np.flatnonzero(is_white(images[: run.frame_count]))
            reference_frame = int(max(white_frames, default=reference_frame))

        create_job = partial(
            MeasurementJob,
            devices,
            patterns=run.patterns,
            presenter=presenter,
            timing=header.timing,
            sync=header.sync,
            corrections=run.corrections,
        )
        comparison = {}
        if run.bucket_count:
            reference_job = create_job(header.plan.changed(stop_at_error=None, keep_samples=False))
            comparison = _measure_reference(run, reference_frame, reference_job)
        job = create_job(header.plan)
        writer = RunWriter.reopen(run)
        exit_stack.callback(writer.close)
        recorder = job.create_recorder(writer, stop_rule)

        def measure_missing_blocks() -> None:
            writer.begin_segment(**get_provenance(), **comparison)
            recorder.load_stored_blocks(run)
            completed = (record.block for record in run.records if record.has_readings)
            job.measure_blocks(recorder, job.iterate_blocks(completed), warm_up=not comparison)

        return Session(measure_missing_blocks, recorder, devices.clock, arrays, exit_stack.pop_all())


def _resolve_rig(run: Run, source: RigSource | None) -> Rig | Devices:
    """Return the rig to connect. It has the run's calibration, so that all buckets are consistent."""
    if isinstance(source, Devices):
        return source
    stored_rig = load_rig_from_header(run.header)
    if source is not None:
        return load_rig(source).changed(calibration=stored_rig.calibration)
    return stored_rig.changed(bench=clear_connection_faults(stored_rig.bench))


def _require_same_detector(run: Run, devices: Devices) -> None:
    """Raise `SolopixError` unless new samples would have the scale and layout of the stored ones."""
    stored = run.header.detector
    current = devices.detector.info
    assert stored is not None
    if (
        abs(current.sample_rate_hz / stored.sample_rate_hz - 1) >= _SAMPLE_RATE_TOLERANCE
        or current.photodiodes != stored.photodiodes
        or current.volts_per_count != stored.volts_per_count
        or current.sample_type != stored.sample_type
    ):
        raise SolopixError(f"The detector's channels, range or rate are not those of {run.folder}.")
    if run.header.simulated != devices.rig.is_simulated("detector"):
        raise SolopixError("Simulated and real data cannot be mixed in one run.")


def _measure_reference(run: Run, frame: int, job: MeasurementJob) -> dict[str, float]:
    """Repeat some blocks of `frame`, and return their comparison with the stored buckets."""
    blocks = [record.block for record in run.records if record.has_readings and record.block.frame == frame]
    reference_blocks = dict.fromkeys(
        itertools.chain(blocks[:_REFERENCE_BLOCK_COUNT], blocks[-_REFERENCE_BLOCK_COUNT:])
    )
    with job.open_temporary_recorder() as recorder:
        recorder.run_and_log_outcome(
            partial(job.measure_blocks, recorder, (replace(block, attempt=1) for block in reference_blocks))
        )
    buckets = recorder.live.buckets()[:, run.header.get_frame_columns(frame)]
    noise = recorder.live.noise
    if noise is None:
        raise SolopixError(f"No reference was measured, so {run.folder} was not resumed.")
    assert run.noise is not None
    is_measured = ~np.isnan(buckets[:, 0])
    comparison = require_same_scene(
        run.buckets[frame, is_measured], buckets[is_measured], np.maximum(noise, run.noise)
    )
    return comparison.to_dict()
