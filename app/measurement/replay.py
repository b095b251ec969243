"""Replay a stored run through the engine, and compare the result with the original."""

import math
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from ...acquisition.engine import Engine
from ...acquisition.live import StopRequested
from ...acquisition.recorder import Recorder
from ...acquisition.scheduler import ReplayScheduler
from ...acquisition.sequencer import Sequencer
from ...acquisition.storage import schema
from ...acquisition.storage.schema import Fault
from ...acquisition.storage.writer import RunWriter, get_provenance
from ...calibration.monitors import LightMonitor
from ...calibration.run_corrections import RunCorrections
from ...common.errors import SolopixError, UsageError
from ...drivers.clock import Clock, sleep_until_cancellable
from ...sim_hardware.clock import SimulatedClock
from ...sim_hardware.replay import ReplayDetector, ReplayDisplay
from ..runs.run import Run, open_run
from .session import ProgressCallback, Session

# An imported run has no timestamps, so each of its frames is given this duration.
_IMPORTED_FRAME_S = 3.0
_PAUSE_POLL_INTERVAL_S = 0.05
# Relative to the largest bucket. Another computer or version may round differently.
_ROUNDING_TOLERANCE = 1e-6


def replay(
    run: str | Path | Run,
    out: str | Path,
    *,
    speed: float = math.inf,
    on_progress: ProgressCallback | None = None,
) -> Run:
    """Replay `run` into the new directory `out`, and return the new run. See `start_replay`."""
    return start_replay(run, out, speed=speed).wait(on_progress)


def start_replay(
    run: str | Path | Run, out: str | Path, *, speed: float = 1.0, keep_samples: bool = True
) -> Session:
    """Start replaying a run on a background thread: from its raw samples if possible, or else its readings.

    Parameters
    ----------
    run
        The run to replay.
    out
        The new run's directory, which must not exist.
    speed
        The multiple of the original speed; `math.inf` for as fast as possible.
    keep_samples
        Store the raw samples in the new run.
    """
    if not speed > 0:
        raise UsageError(f"speed is {speed:g}, but must be above 0. Use inf for as fast as possible.")
    run = open_run(run)
    clock = SimulatedClock(speed)
    # Samples can be matched to blocks only with an intact log.
    from_samples = run.sample_count > 0 and not run.log.damage
    plan = run.header.plan.changed(keep_samples=keep_samples and from_samples)
    header = run.header.model_copy(update=get_provenance() | {"plan": plan, "replay_of": str(run.folder)})
    array_names = (schema.PATTERNS, schema.SCENE, schema.OBJECTS, schema.CORRECTED)
    arrays = {name: run.load_array(name) for name in array_names}
    recorder = Recorder(
        RunWriter.create(Path(out), header, arrays, run.grouping),
        run.create_corrector() if header.imported else RunCorrections.from_header(header).create_corrector(),
        [LightMonitor(header.detector)] if header.detector else [],
    )
    recorder.live.update_progress(total=run.bucket_count or None)
    return Session(
        partial(_replay_run, run, recorder, clock, from_samples), recorder, clock, arrays, ExitStack()
    )


def _replay_run(run: Run, recorder: Recorder, clock: Clock, from_samples: bool) -> None:
    for event in run.events:
        if event["event"] in ("stage", "pause", "resume"):
            recorder.writer.log_event(**event)
    for fault in run.faults:
        recorder.add_fault(fault)
    if from_samples:
        _replay_samples(run, recorder, clock)
    else:
        if run.damage:
            recorder.add_fault(Fault("damaged", f"the original's {run.damage[0]}", "Restore it from a copy."))
        _replay_readings(run, recorder, clock)
    if run.status != "completed" or recorder.live.progress.measured < run.bucket_count:
        raise StopRequested


def _replay_samples(run: Run, recorder: Recorder, clock: Clock) -> None:
    header = run.header
    if not (run.patterns and header.display and header.detector and header.timing and header.sync):
        raise SolopixError(f"{run.folder} is damaged: it has samples, but its header describes no devices.")
    for index, segment in enumerate(run.segments):
        if index > 0:
            recorder.writer.begin_segment()
        sequencer = Sequencer(run.patterns, header.display, header.detector, header.timing, header.sync)
        display = ReplayDisplay(run, segment, clock)
        detector = ReplayDetector(run, segment, clock)
        Engine(display, detector, clock, sequencer, ReplayScheduler(segment.records), recorder).run()


def _replay_readings(run: Run, recorder: Recorder, clock: Clock) -> None:
    controls = recorder.controls

    def on_wait(uploaded: float | None) -> None:
        while controls.pause_event.is_set() and not controls.stop_event.wait(_PAUSE_POLL_INTERVAL_S):
            pass
        controls.check_cancelled()
        recorder.live.update_progress(elapsed_s=clock.now())

    for record, readings in run.readings():
        if record.flips and run.header.detector:
            due_s = record.flips[-1] / run.header.detector.sample_rate_hz
        else:
            due_s = (record.block.frame + record.block.stop / run.grouping.group_count) * _IMPORTED_FRAME_S
        sleep_until_cancellable(clock, due_s, on_wait)
        recorder.add_block(record, readings)


def compare_replay(original: Run, replayed: Run) -> str:
    """Return a one-line comparison. Raise `SolopixError` if the buckets differ by more than rounding."""
    if replayed.status == "stopped" and replayed.bucket_count < original.bucket_count:
        return f"Stopped after {replayed.bucket_count} of {original.bucket_count} buckets."
    tolerance = _ROUNDING_TOLERANCE * np.nanmax(np.abs(original.buckets), initial=0)
    if replayed.buckets.shape != original.buckets.shape or not np.allclose(
        replayed.buckets, original.buckets, rtol=0, atol=tolerance, equal_nan=True
    ):
        raise SolopixError(
            f"The samples of {original.folder} do not give its stored buckets; it may be damaged."
        )
    is_identical = np.array_equal(replayed.buckets, original.buckets, equal_nan=True)
    relation = "identical" if is_identical else "equal but for rounding"
    return f"Replayed {replayed.bucket_count} buckets, {relation} to those of {original.folder}."
