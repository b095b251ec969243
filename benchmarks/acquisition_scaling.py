"""CPU time and memory of acquisition and storage, at a typical size and at ten times that.

python benchmarks/acquisition_scaling.py

Memory is the peak that the job itself allocates; for the last row it is the whole process's peak.
"""

import multiprocessing
import shutil
import tempfile
import threading
import time
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil
from stream import THREE_CHANNELS, create_rig

import solopix
from solopix import Plan
from solopix.acquisition.blocks import Block, BlockRecord
from solopix.acquisition.storage.writer import RunWriter
from solopix.app.runs.run import read_run_info
from solopix.drivers.alp.row_packing import RowFormat
from solopix.drivers.dlpc900 import image_encoding
from solopix.drivers.field import FieldSettings

DMD_SHAPE = (1080, 1920)
Job = Callable[[], object]


def draw_random_cells(count: int, side: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2, size=(count, side, side), dtype=np.uint8) * np.uint8(255)


def prepare_dlpc900_encoding(side: int, directory: Path) -> Job:
    cells = draw_random_cells(240, side)
    placement = FieldSettings().compute_placement((side, side), DMD_SHAPE)
    return lambda: [
        image_encoding.encode_controller_images(part, placement, DMD_SHAPE, 1) for part in np.split(cells, 10)
    ]


def prepare_alp_packing(side: int, directory: Path) -> Job:
    cells = draw_random_cells(1000, side)
    placement = FieldSettings().compute_placement((side, side), DMD_SHAPE)
    rows = RowFormat.from_dmd_type(3, DMD_SHAPE, None)
    return lambda: [rows.encode_images(part, placement).nbytes for part in np.split(cells, 50)]


def prepare_simulation(side: int, frames: int, directory: Path) -> Job:
    """A frame is a second of signal."""
    plan = Plan(size=side, count=490, frames=frames, warm_up_s=0)
    rig = create_rig("sim-dmd", THREE_CHANNELS)
    return lambda: solopix.acquire(plan, rig, Path(tempfile.mkdtemp(dir=directory)) / "run", fast=True)


def write_long_run(minutes: int, directory: Path) -> Path:
    """Write a run that repeats one simulated frame of two seconds."""
    seed = solopix.acquire(Plan(keep_samples=False), out=directory / "seed", fast=True)
    writer = RunWriter.create(directory / "run", seed.header, {}, seed.grouping)
    blocks = list(seed.readings())
    for frame in range(minutes * 30):
        for record, readings in blocks:
            block = Block(**vars(record.block) | {"frame": frame})
            writer.add_block(BlockRecord(**vars(record) | {"block": block}), readings)
    writer.finish("completed")
    return writer.directory


def prepare_open(minutes: int, directory: Path) -> Job:
    run_directory = write_long_run(minutes, directory)
    return lambda: solopix.open_run(run_directory).summary()


def prepare_correction(minutes: int, directory: Path) -> Job:
    run_directory = write_long_run(minutes, directory)
    return lambda: solopix.open_run(run_directory).buckets


def prepare_listing(run_count: int, directory: Path) -> Job:
    run_directory = write_long_run(6, directory)
    return lambda: [read_run_info(run_directory) for _ in range(run_count)]


JOBS: dict[str, tuple[Callable[[int, Path], Job], int, int]] = {
    "DLPC900 encoding of 240 random patterns: 64², 202²": (prepare_dlpc900_encoding, 64, 202),
    "ViALUX packing of 1,000 patterns for 1080p: 64², 202²": (prepare_alp_packing, 64, 202),
    "A simulated run at 400 kS/s, 32²: 5 s, 50 s": (
        lambda n, directory: prepare_simulation(32, n, directory),
        5,
        50,
    ),
    "5 s of a simulated run at 400 kS/s: 32², 128²": (
        lambda n, directory: prepare_simulation(n, 5, directory),
        32,
        128,
    ),
    "Opening and describing a run: 3 min, 30 min": (prepare_open, 3, 30),
    "All its corrected buckets: 3 min, 30 min": (prepare_correction, 3, 30),
    "Listing runs of 6 min: 200, 2,000": (prepare_listing, 200, 2000),
}


def measure_job(prepare: Callable[[int, Path], Job], size: int) -> str:
    with tempfile.TemporaryDirectory() as directory:
        job = prepare(size, Path(directory))
        tracemalloc.start()
        job()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        start_s = time.process_time()
        job()
        return f"{time.process_time() - start_s:.2g} s, {peak / 1e6:.0f} MB"


def measure_largest_hadamard(pattern_count: int) -> str:
    """The whole plan is set up, and its first `pattern_count` patterns are measured."""
    peak = 0
    done = threading.Event()
    process = psutil.Process()

    def track_peak_memory() -> None:
        nonlocal peak
        while not done.wait(0.002):
            peak = max(peak, process.memory_info().rss)

    threading.Thread(target=track_peak_memory, daemon=True).start()
    directory = Path(tempfile.mkdtemp())
    start_s = time.process_time()
    run = solopix.acquire(
        Plan(size=512),
        out=directory / "run",
        fast=True,
        stop_rule=lambda live: live.progress.measured >= pattern_count,
    )
    assert run.buckets.shape == (1, 512**2, 2)
    done.set()
    shutil.rmtree(directory)
    return f"{time.process_time() - start_s:.2g} s, {peak / 1e6:.0f} MB"


def main() -> None:
    print("| Job | Typical | Ten times or more |\n|---|---|---|")
    for name, (prepare, *sizes) in JOBS.items():
        print(f"| {name} | {' | '.join(measure_job(prepare, size) for size in sizes)} |", flush=True)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        costs = " | ".join(pool.map(measure_largest_hadamard, (500, 5000)))
    print(f"| Simulated 512² Hadamard, its first 500 and 5,000 patterns | {costs} |")


if __name__ == "__main__":
    main()
