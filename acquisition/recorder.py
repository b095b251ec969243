"""Passes each block that has been read to the writer, the fault monitors and the live data."""

import logging
import traceback
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

import numpy as np

from ..common.errors import SolopixError
from .blocks import BlockRecord
from .buckets import Corrector, PooledNoiseEstimate, compute_buckets
from .live import LiveData, RunControls, StopRequested
from .storage.reader import StoredRun, format_unverified_warning
from .storage.schema import Fault, FinalStatus
from .storage.writer import RunWriter
from .sync.disturbances import NO_LIGHT
from .sync.trigger import DELAYED_LIGHT

_logger = logging.getLogger(__name__)

# Monitors infer these from the markers' readings, which a delay invalidates.
_MARKER_FAULTS = ("no-light", "no-modulation")

StopRule = Callable[[LiveData], bool]
"""Called after each block. True ends the run as completed."""


class BlockMonitor(Protocol):
    """Looks for faults in each block that is kept."""

    def __call__(
        self, record: BlockRecord, slots: np.ndarray, readings: np.ndarray, volts: np.ndarray, /
    ) -> Iterable[Fault]:
        """Return the faults in (exposures, detectors) `readings` and (samples, detectors) `volts`."""
        ...


class _StopRuleMet(Exception):
    """Unwinds the engine when a stop rule returns True."""


class Recorder:
    """The destination of a run's samples and blocks.

    Parameters
    ----------
    writer
        Stores the run.
    corrector
        Applied to the live buckets. The stored readings are uncorrected.
    monitors, stop_rules
        Called after each block that is kept.
    """

    def __init__(
        self,
        writer: RunWriter,
        corrector: Corrector,
        monitors: Sequence[BlockMonitor] = (),
        stop_rules: Sequence[StopRule] = (),
    ) -> None:
        self.writer = writer
        self.controls = RunControls()
        header = writer.header
        total = header.pattern_count * header.plan.frames or None
        self.live = LiveData(header.pattern_count, header.column_count, total, header.reading_type)
        self._grouping = writer.grouping
        self._corrector = corrector
        self._monitors = monitors
        self._stop_rules = stop_rules
        self._noise = PooledNoiseEstimate(writer.grouping, corrector)
        self._fault_names: set[str] = set()

    def run_and_log_outcome(self, work: Callable[[], None]) -> None:
        """Call `work`, and store the run's final status on every exit path. A failure is re-raised."""
        status: FinalStatus = "failed"
        cause = details = ""
        _logger.info("Run %s started", self.writer.directory)
        try:
            work()
            status = "completed"
        except _StopRuleMet:
            status, cause = "completed", "The stop rule was met."
        except StopRequested:
            status = "stopped"
        except KeyboardInterrupt:
            status = "stopped"
            raise
        except Exception as error:
            cause = str(error) if isinstance(error, SolopixError | OSError) else repr(error)
            details = traceback.format_exc()
            raise
        finally:
            self.live.current_sequence = None
            _logger.info("Run %s %s. %s", self.writer.directory, status, details or cause)
            self.writer.finish(status, cause, details)

    def add_counts(self, counts: np.ndarray) -> None:
        """Publish a chunk of (samples, channels) raw counts, and write a checkpoint if one is due."""
        self.writer.checkpoint_if_due()
        self.live.add_counts(counts)

    def add_block(
        self, record: BlockRecord, readings: np.ndarray | None, volts: np.ndarray | None = None
    ) -> None:
        """Store and publish a block, then apply the stop rules.

        Parameters
        ----------
        record
            The block's final record.
        readings
            (exposures, detectors), or None for a probe or a rejected block.
        volts
            The block's (samples, detectors) signal. The monitors are skipped without it.
        """
        self.writer.add_block(record, readings)
        self.live.update_progress(
            waiting="Waiting for light: is the beam blocked?" if record.cause == NO_LIGHT else ""
        )
        if record.verdict == "rejected":
            _logger.info("Rejected %s: %s", record.block, record.cause)
            self.live.update_progress(repeats=self.live.progress.repeats + 1)
        if readings is None:
            return
        if volts is not None:
            self._run_monitors(record, readings, volts)
        self._publish_block(record, readings)
        if any(rule(self.live) for rule in self._stop_rules):
            raise _StopRuleMet

    def load_stored_blocks(self, run: StoredRun) -> None:
        """Publish the faults and blocks of a run that is being resumed."""
        for fault in run.faults:
            self._fault_names.add(fault.name)
            self._add_warning(str(fault))
        for record, readings in run.readings():
            self._publish_block(record, readings)
        self.live.update_progress(inherited=self.live.progress.measured)

    def add_fault(self, fault: Fault) -> None:
        """Store and publish `fault`, unless the run already has one of that name."""
        if fault.name not in self._fault_names:
            self._fault_names.add(fault.name)
            _logger.info("Fault %s", fault)
            self.writer.log_event("fault", **fault.to_dict())
            self._add_warning(str(fault))

    def _run_monitors(self, record: BlockRecord, readings: np.ndarray, volts: np.ndarray) -> None:
        slots = record.block.get_slots(self._grouping.steps)
        for monitor in self._monitors:
            for fault in monitor(record, slots, readings, volts):
                if record.cause != DELAYED_LIGHT or fault.name not in _MARKER_FAULTS:
                    self.add_fault(fault)

    def _publish_block(self, record: BlockRecord, readings: np.ndarray) -> None:
        self._add_warning(format_unverified_warning(record))
        progress = self.live.progress
        patterns, buckets = compute_buckets(record, readings, self._grouping, self._corrector)
        self._noise.add_block(record)
        self.live.noise = self._noise.value
        self.live.add_buckets(patterns, self.writer.header.get_frame_columns(record.block.frame), buckets)
        self.live.update_progress(
            measured=progress.measured + len(buckets), frame=max(progress.frame, record.block.frame)
        )

    def _add_warning(self, warning: str | None) -> None:
        if warning and warning not in self.live.progress.warnings:
            self.live.update_progress(warnings=(*self.live.progress.warnings, warning))
