"""Trials that kill `solopix acquire` and measure the data loss.

The child process runs a simulated rig on the system clock. Its detector reports every chunk that it
delivers on stdout, so the loss is measured independently of the run's own files.
"""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from ...acquisition.storage.writer import RunWriter
from ...common.errors import SolopixError
from ...drivers.clock import SystemClock
from ...sim_hardware.detector import SimDetector
from ...sim_hardware.displays import SimDmd, SimProjector
from ..measurement.replay import replay
from ..rigs import connection
from ..runs.run import Run, open_run

_CHILD_SCRIPT = (
    f"import runpy, {__name__} as trials; trials.instrument_simulated_devices(); "
    "runpy.run_module('solopix', run_name='__main__')"
)


class MonitoredAcquisition:
    """A `solopix acquire` subprocess whose simulated devices report their activity.

    Parameters
    ----------
    arguments : str
        Further command-line arguments, separated by spaces.
    directory : Path
        The new run directory.
    """

    def __init__(self, arguments: str, directory: Path) -> None:
        self.sample_count = 0
        self.sample_rate_hz = 1.0
        self.is_displaying = False
        command = ["acquire", "--warm-up-s", "0", "--out", str(directory), *arguments.split()]
        self.process = subprocess.Popen(
            [sys.executable, "-c", _CHILD_SCRIPT, *command],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self._reader_thread = threading.Thread(target=self._read_reports)
        self._reader_thread.start()

    def wait_for_exit(self) -> tuple[int, str]:
        """Wait for the process, and return its exit status and stderr."""
        assert self.process.stderr
        with self.process:
            self._reader_thread.join()
            return self.process.wait(), self.process.stderr.read()

    def compute_lost_time_s(self, run: Run) -> float:
        """Return the duration of the samples that the detector delivered but `run` lacks."""
        return max(0, self.sample_count - run.sample_count) / self.sample_rate_hz

    def _read_reports(self) -> None:
        assert self.process.stdout
        for line in self.process.stdout:
            match line.split():
                case ["connected", sample_rate_hz]:
                    self.sample_rate_hz = float(sample_rate_hz)
                case ["created"]:
                    # A projector's timing is measured before the run exists, with samples that no run stores.
                    self.sample_count = 0
                case ["samples", count]:
                    self.sample_count += int(count)
                case ["display", state]:
                    self.is_displaying = state == "playing"


@dataclass(frozen=True)
class CrashTrialResult:
    """The state of a run after its process was killed."""

    status: str
    is_intact: bool
    lost_time_s: float = 0.0
    error: str = ""
    """Why the run cannot be opened or replayed."""


def run_crash_trial(arguments: str, delay_s: float) -> CrashTrialResult:
    """Start an acquisition with `arguments`, and kill it `delay_s` after its directory appears."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory) / "run"
        acquisition = MonitoredAcquisition(arguments, directory)
        while not directory.exists() and acquisition.process.poll() is None:
            time.sleep(0.0005)
        time.sleep(delay_s)
        acquisition.process.kill()
        acquisition.wait_for_exit()
        try:
            run = open_run(directory)
            is_intact = is_run_intact(run, directory.with_name("replay"))
            return CrashTrialResult(run.status, is_intact, acquisition.compute_lost_time_s(run))
        except SolopixError as error:
            return CrashTrialResult("does not open", is_intact=False, error=str(error))


def is_run_intact(run: Run, replay_directory: Path) -> bool:
    """Return whether a killed run is undamaged, has a correct status, and replays to the same buckets."""
    is_complete = run.bucket_count == run.header.pattern_count * run.header.plan.frames
    if run.verify() or not (run.status == "interrupted" or (run.status == "completed" and is_complete)):
        return False
    if not run.bucket_count:
        return True
    return np.array_equal(replay(run, replay_directory).buckets, run.buckets, equal_nan=True)


def instrument_simulated_devices() -> None:
    """Patch this process's simulated devices to use the system clock and to report on stdout."""
    patch.object(connection, "SimulatedClock", lambda speed: SystemClock()).start()
    _report_calls(RunWriter, "__init__", lambda *_: "created")
    _report_calls(SimDetector, "__init__", lambda detector, _: f"connected {detector.info.sample_rate_hz}")
    _report_calls(SimDetector, "read", lambda _, chunk: f"samples {len(chunk.counts) if chunk else 0}")
    for display_type in (SimDmd, SimProjector):
        _report_calls(display_type, "play", lambda *_: "display playing")
        _report_calls(display_type, "ensure_stopped", lambda *_: "display stopped")


def _report_calls(owner_type: type, method_name: str, format_report: Callable[[Any, Any], str]) -> None:
    method = getattr(owner_type, method_name)

    def call_and_report(instance: object, *arguments: object) -> object:
        result = method(instance, *arguments)
        # Unbuffered, so that a kill loses no report.
        os.write(1, f"{format_report(instance, result)}\n".encode())
        return result

    setattr(owner_type, method_name, call_and_report)
