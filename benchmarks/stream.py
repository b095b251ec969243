"""Samples to corrected buckets to disk at 400 kS/s, as a multiple of real time, and in how much memory.

python benchmarks/stream.py [SECONDS_OF_SIGNAL]

The simulator is not in the figures: it measures three frames beforehand, and stub devices then repeat the
second from memory. They include all that a live run does above its drivers: the detector's thread, each
block's sequence, finding and verifying blocks, averaging, the fault monitors, marker and calibration
corrections, the live data, checksums, and writing and syncing samples, readings and log to the temporary
directory's disk.
"""

import itertools
import math
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

import solopix
from solopix import Plan
from solopix.acquisition.blocks import Block, BlockRecord
from solopix.acquisition.engine import Engine
from solopix.acquisition.recorder import Recorder
from solopix.acquisition.scheduler import ReplayScheduler
from solopix.acquisition.sequencer import Sequencer
from solopix.acquisition.storage.writer import RunWriter
from solopix.calibration.corrector import CalibratedCorrector
from solopix.calibration.monitors import LightMonitor
from solopix.drivers.base import Chunk, Sequence, Shown, WaitCallback
from solopix.drivers.clock import sleep_until_cancellable
from solopix.sim_hardware.clock import SimulatedClock

THREE_CHANNELS = {"sample_rate_hz": 133_333, "sync": True}
TWO_CHANNELS = {"sample_rate_hz": 200_000, "sync": False}
CASES = {
    "DMD, 1 ms, sync line": ("sim-dmd", THREE_CHANNELS, Plan(size=32)),
    "DMD, 44 µs, sync line": ("sim-dmd", THREE_CHANNELS, Plan(size=64, exposure_s=44e-6)),
    "DMD, 1 ms, photodiodes alone": ("sim-dmd", TWO_CHANNELS, Plan(size=32)),
    "Projector, corner patch": ("sim-projector", THREE_CHANNELS, Plan(size=8, count=38)),
    "Projector, photodiodes alone": ("sim-projector", TWO_CHANNELS, Plan(size=8, count=38)),
}
_UNMIXING = np.array([[1.0, -0.007], [-0.007, 1.04]])


def create_rig(name: str, detector: dict[str, float]) -> solopix.Rig:
    """Return the named rig with these detector settings."""
    rig = solopix.load_rig(name)
    return rig.changed(detector=rig.detector | detector)


class Loop:
    """A stored run's first frame, followed by endless repeats of its second."""

    def __init__(self, run: solopix.Run) -> None:
        self.header = run.header
        self.clock = SimulatedClock(math.inf)
        self._records = [record for record in run.records if record.block.frame < 2]
        first, stop = (next(r.flips[0] for r in run.records if r.block.frame == frame) for frame in (1, 2))
        self._period = stop - first
        # The repeats are spliced in the gap before a frame's first block.
        self._splice_sample = stop + round(run.records[-1].start - run.records[-1].flips[0]) - 40
        counts = run.counts(0, self._splice_sample)
        self._counts = np.concatenate([counts, counts[-self._period :]])

    def iterate_records(self) -> Iterator[BlockRecord]:
        yield from (record for record in self._records if record.block.frame == 0)
        repeated = [record for record in self._records if record.block.frame == 1]
        for cycle, record in ((cycle, record) for cycle in itertools.count() for record in repeated):
            block = Block(**vars(record.block) | {"frame": 1 + cycle})
            yield BlockRecord(block, "verified", flips=tuple(np.add(record.flips, cycle * self._period)))

    def get_counts(self, first: int, count: int) -> np.ndarray:
        first -= max(0, first - self._splice_sample + self._period) // self._period * self._period
        return self._counts[first : first + count].copy()


class LoopDisplay:
    def __init__(self, loop: Loop) -> None:
        self.info = loop.header.display
        self._loop = loop
        self._records = loop.iterate_records()

    def play(self, sequence: Sequence, tick: WaitCallback) -> None:
        pass

    def wait(self, tick: WaitCallback) -> Shown:
        times_s = np.array(next(self._records).flips) / self._loop.header.detector.sample_rate_hz
        sleep_until_cancellable(self._loop.clock, times_s[-1], tick)
        return Shown(times_s)

    def ensure_stopped(self) -> None:
        pass


class LoopDetector:
    def __init__(self, loop: Loop) -> None:
        self.info = loop.header.detector
        self._loop = loop
        self.sample_count = 0

    def start(self) -> None:
        pass

    def read(self) -> Chunk | None:
        count = round(self.info.chunk_s * self.info.sample_rate_hz)
        due_s = (self.sample_count + count) / self.info.sample_rate_hz
        if not self._loop.clock.await_time(due_s, 0.02):
            return None
        self.sample_count += count
        return Chunk(self._loop.get_counts(self.sample_count - count, count), due_s)

    def ensure_stopped(self) -> None:
        pass


@dataclass(frozen=True)
class Result:
    wall_speedup: float
    cpu_speedup: float
    growth_mb: float
    """Of the process, from its peak in the first tenth of the signal to its peak in the last."""
    kept_fraction: float


def measure_case(case: str, signal_s: float) -> Result:
    name, detector, plan = CASES[case]
    with tempfile.TemporaryDirectory() as directory:
        rig = create_rig(name, detector)
        run = solopix.acquire(plan.changed(frames=3, warm_up_s=0), rig, Path(directory) / "seed", fast=True)
        loop = Loop(run)
        header = run.header.model_copy(update={"plan": run.header.plan.changed(frames=0)})
        process = psutil.Process()
        peak_bytes = np.zeros(11)

        def track_memory_until_done(live: object) -> bool:
            tenth = min(10, int(10 * loop.clock.now() / signal_s))
            peak_bytes[tenth] = max(peak_bytes[tenth], process.memory_info().rss)
            return tenth == 10

        sequencer = Sequencer(run.patterns, header.display, header.detector, header.timing, header.sync)
        wall_start_s = time.perf_counter()
        cpu_start_s = time.process_time()
        writer = RunWriter.create(Path(directory) / "run", header, {}, run.grouping)
        recorder = Recorder(
            writer, CalibratedCorrector(_UNMIXING), [LightMonitor(header.detector)], [track_memory_until_done]
        )
        devices = LoopDisplay(loop), LoopDetector(loop), loop.clock
        recorder.run_and_log_outcome(
            Engine(*devices, sequencer, ReplayScheduler(loop.iterate_records()), recorder).run
        )
        wall_s = time.perf_counter() - wall_start_s
        cpu_s = time.process_time() - cpu_start_s
        stored = solopix.open_run(writer.directory)
        stored_s = stored.sample_count / header.detector.sample_rate_hz
        kept = np.mean([record.verdict != "rejected" for record in stored.records])
        return Result(stored_s / wall_s, stored_s / cpu_s, (peak_bytes[9] - peak_bytes[0]) / 1e6, float(kept))


def main(signal_s: float = 300) -> None:
    print(f"| {signal_s:g} s of signal | Times real time | By CPU time | Memory growth | Blocks kept |")
    print("|---|---|---|---|---|")
    for case in CASES:
        result = measure_case(case, signal_s)
        print(
            f"| {case} | {result.wall_speedup:.0f} | {result.cpu_speedup:.0f} | {result.growth_mb:.1f} MB | "
            f"{result.kept_fraction:.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
