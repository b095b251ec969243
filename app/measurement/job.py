"""A plan bound to connected devices."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from ...acquisition.blocks import Block, get_display_indices
from ...acquisition.engine import Engine
from ...acquisition.plan import Plan
from ...acquisition.recorder import Recorder, StopRule
from ...acquisition.scheduler import LiveScheduler, iter_planned_blocks
from ...acquisition.sequencer import Sequencer
from ...acquisition.storage import schema
from ...acquisition.storage.schema import Fault, Header
from ...acquisition.storage.writer import RunWriter, get_provenance
from ...acquisition.timing import SyncSettings, Timing
from ...acquisition.wave_plate import WavePlateSequencer
from ...calibration.light_checks import find_amplifier_fault
from ...calibration.monitors import LightMonitor
from ...calibration.run_corrections import RunCorrections
from ...calibration.stability import wait_for_stable_light
from ...common.channels import check_channel
from ...common.directories import make_timestamped_path
from ...common.errors import DeviceError, SolopixError, UsageError
from ...drivers.base import WaitCallback
from ...patterns.pattern_set import PatternSet
from ...sim_hardware.bench import Bench
from ..rigs.connection import Devices
from .object_presenter import ObjectPresenter

# An object is changed only after the last block of the previous one has been read.
_BLOCK_READ_S = 0.05


class MeasurementJob:
    """A plan bound to connected devices.

    Construction raises `UsageError` if the rig cannot measure the plan, before any file is written.

    Parameters
    ----------
    devices
        The connected rig.
    plan
        The plan, with its recipe resolved.
    patterns
        The plan's patterns.
    presenter
        Presents one known object in each frame of a training run.
    timing, sync, corrections
        Those of a run that is being resumed. By default they come from `devices`.
    """

    def __init__(
        self,
        devices: Devices,
        plan: Plan,
        patterns: PatternSet,
        presenter: ObjectPresenter | None = None,
        *,
        timing: Timing | None = None,
        sync: SyncSettings | None = None,
        corrections: RunCorrections | None = None,
    ) -> None:
        detector_count = devices.detector.info.photodiodes
        self._devices = devices
        self._plan = plan
        self._patterns = patterns
        self._presenter = presenter
        self._timing = timing or devices.compute_timing(plan)
        self._sync = sync or devices.rig.sync
        self._corrections = corrections or RunCorrections(detector_count, devices.rig.calibration)
        self._sequencer = Sequencer(
            patterns, devices.display.info, devices.detector.info, self._timing, self._sync
        )
        if plan.stokes and (presenter or devices.wave_plate is None or detector_count < 2):
            raise UsageError(
                "`stokes` needs two detectors and a wave plate, and cannot be used to collect training data."
            )
        if plan.stop_at_error:
            check_channel(plan.stop_channel, detector_count)
        self._wave_plate = WavePlateSequencer(plan, devices.rotate_wave_plate)
        self.expected_s = self._sequencer.estimate_duration_s(devices.display, plan.frames)
        """The estimated duration of the run; 0 for a continuous run."""
        if presenter:
            change_s = presenter.change_time_s + devices.display.info.latency_s + _BLOCK_READ_S
            self.expected_s += plan.frames * change_s

    def _create_header(self, pattern_checksum: str | None) -> Header:
        """Return the header of a new run. This is the only place where a run's rig is serialized."""
        devices = self._devices
        rig = devices.rig
        excluded_tables = {"calibration"} if devices.bench else {"calibration", "bench"}
        return Header(
            **get_provenance(),
            plan=self._plan,
            pattern_count=self._patterns.count,
            pattern_checksum=pattern_checksum,
            detectors=devices.detector.info.photodiodes,
            rig=rig.model_dump(mode="json", exclude=excluded_tables),
            calibration=rig.serialize_calibration(),
            simulated=rig.is_simulated("detector"),
            display=devices.display.info,
            detector=devices.detector.info,
            sync=self._sync,
            timing=self._timing,
        )

    def collect_arrays(self, pattern_stack: np.ndarray | None) -> dict[str, np.ndarray | None]:
        """Return the arrays to store with a new run: its patterns, ground truth and known objects.

        Parameters
        ----------
        pattern_stack
            Shape (patterns, height, width), or None if the plan alone determines the patterns.
        """
        bench = self._devices.bench if self._devices.rig.is_simulated("detector") else None
        scene = None
        if bench and self._presenter is None and not bench.optics.scene.is_moving:
            scene = bench.optics.compute_ground_truth(self._patterns.shape, self._plan.stokes)
        return {
            schema.PATTERNS: pattern_stack,
            schema.SCENE: scene,
            schema.OBJECTS: self._presenter.images if self._presenter else None,
        }

    def create_run(
        self,
        directory: str | Path | None,
        arrays: Mapping[str, np.ndarray | None],
        exit_stack: ExitStack,
        stop_rule: StopRule | None = None,
    ) -> Recorder:
        """Create a run's directory, and return its recorder. `exit_stack` closes the files."""
        header = self._create_header(self._patterns.compute_checksum())
        if directory is None:
            # Named as late as possible: another program may have started a run while the devices connected.
            directory = make_timestamped_path("training" if self._presenter else "run")
        writer = RunWriter.create(Path(directory), header, arrays, self._patterns.grouping)
        exit_stack.callback(writer.close)
        return self.create_recorder(writer, stop_rule)

    @contextmanager
    def open_temporary_recorder(self) -> Iterator[Recorder]:
        """Yield a recorder for a measurement that is used only through `recorder.live`, and not stored."""
        header = self._create_header(pattern_checksum=None)
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory,
            closing(RunWriter.create(Path(directory) / "run", header, {}, self._patterns.grouping)) as writer,
        ):
            yield self.create_recorder(writer)

    def create_recorder(self, writer: RunWriter, stop_rule: StopRule | None = None) -> Recorder:
        """Return a recorder that ends the run when `stop_rule` or the plan's `stop_at_error` is met."""
        detector = self._devices.detector.info
        stop_rules = [stop_rule] if stop_rule else []
        if self._plan.stop_at_error:
            # Deferred, because it loads the solvers.
            from .stop_rules import ErrorThresholdStopRule

            stop_rules.append(
                ErrorThresholdStopRule(
                    self._plan, self._patterns.operator, detector.photodiodes, self._devices.fast
                )
            )
        recorder = Recorder(
            writer, self._corrections.create_corrector(), [LightMonitor(detector)], stop_rules
        )
        recorder.live.update_progress(expected_s=self.expected_s or None)
        return recorder

    def iterate_blocks(self, completed: Iterable[Block] = ()) -> Iterator[Block]:
        """Yield the plan's blocks, omitting the patterns in `completed`."""
        return iter_planned_blocks(
            self._sequencer.sync,
            self._patterns.grouping.group_count,
            self._sequencer.groups_per_block,
            self._plan.frames,
            completed,
        )

    def measure_blocks(
        self, recorder: Recorder, blocks: Iterable[Block] | None = None, warm_up: bool = True
    ) -> None:
        """Measure on the calling thread.

        Parameters
        ----------
        recorder
            Receives the samples and blocks.
        blocks
            The blocks to measure; by default all of the plan's.
        warm_up
            Whether to wait for stable light first, for at most the plan's `warm_up_s`.
        """
        devices = self._devices
        sequencer = self._sequencer
        self._wave_plate.log_initial_angle(recorder.writer)
        waits_for_light = warm_up and self._plan.warm_up_s > 0
        amplifier_fault = self._test_amplifier(recorder, waits_for_light)
        # The droop caused by AC coupling would be mistaken for drift.
        if waits_for_light and not (amplifier_fault and amplifier_fault.name == "ac-coupling"):
            self._wait_for_stable_light(recorder)

        if blocks is None:
            blocks = self.iterate_blocks()
        if devices.bench:
            blocks = self._schedule_disturbances(blocks, devices.bench)
        frames_per_image = 2 if self._plan.stokes else 1
        is_video = not self._presenter and self._plan.frames != frames_per_image
        scheduler = LiveScheduler(sequencer.context, sequencer.sync, blocks, self._sync.attempts, is_video)
        stage_frame = None
        if self._presenter or self._plan.stokes:
            stage_frame = partial(self._stage_frame, recorder.writer)
        engine = Engine(
            devices.display, devices.detector, devices.clock, sequencer, scheduler, recorder, stage_frame
        )
        try:
            engine.run()
        except SolopixError as error:
            fault = amplifier_fault or (
                devices.display_timing and devices.display_timing.find_refresh_fault()
            )
            if fault is None or isinstance(error, DeviceError):
                raise
            raise SolopixError(f"{error} The likely cause is {fault}") from error

    def _stage_frame(self, writer: RunWriter, frame: int, on_wait: WaitCallback) -> None:
        if self._presenter:
            self._presenter.present_object(frame, on_wait)
            writer.log_event("stage", frame=frame, object=frame, by_hand=self._presenter.by_hand)
        else:
            self._wave_plate.stage_stokes_frame(writer, frame)

    def _test_amplifier(self, recorder: Recorder, include_dmd: bool) -> Fault | None:
        """Record and return any amplifier fault. For a screen, `prepare_screen` has run the pulse test."""
        devices = self._devices
        if devices.display.info.refresh_s is None:
            if not include_dmd:
                return None
            devices.measure_display_timing(recorder.controls.check_cancelled, quick=True)
        assert devices.display_timing is not None
        test_recorder = devices.create_unsynchronized_recorder(recorder.controls.check_cancelled)
        fault = find_amplifier_fault(test_recorder, devices.display_timing)
        if fault:
            recorder.add_fault(fault)
        return fault

    def _schedule_disturbances(self, blocks: Iterable[Block], bench: Bench) -> Iterator[Block]:
        """Yield `blocks`, and tell the bench which exposure lies at its `disturbance_at`.

        Repeated blocks do not come from `blocks`, so they are not disturbed again.
        """
        grouping = self._patterns.grouping
        total_groups = grouping.group_count * max(self._plan.frames, 1)
        index = min(int(bench.settings.disturbance_at * total_groups), total_groups - 1)
        frame, group = divmod(index, grouping.group_count)
        for block in blocks:
            if block.frame == frame and group in block.groups:
                exposure_indices = get_display_indices(block.get_slots(grouping.steps))
                bench.schedule_disturbances(int(exposure_indices[(group - block.first) * grouping.steps]))
            yield block

    def _wait_for_stable_light(self, recorder: Recorder) -> None:
        display_timing = self._devices.display_timing
        if display_timing and display_timing.response.is_light_stable:
            return

        def on_drift(drift_per_minute: float) -> None:
            recorder.live.update_progress(
                waiting=f"Waiting for stable light: it changes by {drift_per_minute:+.0%} a minute."
            )

        test_recorder = self._devices.create_unsynchronized_recorder(recorder.controls.check_cancelled)
        if fault := wait_for_stable_light(test_recorder, self._plan.warm_up_s, on_drift):
            recorder.add_fault(fault)
        recorder.live.update_progress(waiting="")
