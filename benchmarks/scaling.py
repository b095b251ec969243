"""Time and memory at a typical size and at about ten times that, each in a separate process.

Run: python benchmarks/scaling.py [JOB...]

A small job loads the libraries first. Memory is the peak of the whole process, including any simulation.
"""

import multiprocessing
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from peers_common import (
    format_milliseconds,
    format_ratio,
    load_camera_image,
    print_header,
    print_row,
    time_call_s,
)

import solopix
from solopix import Plan

Job = Callable[[], object]


def prepare_rendering(plan: Plan, directory: Path) -> Job:
    """Return a job that renders all exposures of `plan`."""

    def render_exposures() -> None:
        patterns = solopix.build_patterns(plan)
        for first in range(0, patterns.grouping.group_count, 64):
            patterns.exposures(range(first, first + 64))

    return render_exposures


def prepare_reconstruction(method: str, plan: Plan, directory: Path) -> Job:
    """Return a job that reconstructs a stored run, including the error estimate."""
    fast_plan = plan.changed(exposure_s=1e-3, keep_samples=False, warm_up_s=0)
    return partial(
        solopix.reconstruct,
        solopix.acquire(fast_plan, out=directory, fast=True).folder,
        method,
        channel="polarization",
    )


def prepare_imported_reconstruction(method: str, plan: Plan, directory: Path) -> Job:
    """Return a job that reconstructs an import, for which the method must also estimate the noise."""
    buckets = solopix.build_patterns(plan).operator.forward(load_camera_image(plan.shape[0]))
    buckets += np.random.default_rng(0).normal(0, 0.01 * plan.shape[0], len(buckets))
    run = solopix.import_run(buckets, patterns=plan.patterns, order="zigzag", size=plan.size, out=directory)
    return partial(solopix.reconstruct, run.folder, method)


def prepare_training(method: str, image_count: int, steps: int | None, plan: Plan, directory: Path) -> Job:
    """Return a job that trains `method` on generated glyphs."""
    images = solopix.load_images(f"glyphs:{image_count}", plan.shape)
    return partial(solopix.train, method, images, like=plan, settings=solopix.TrainingSettings(steps=steps))


def create_random_plan(size: int, count: int, **settings: int) -> Plan:
    """Return a plan of random binary patterns."""
    return Plan(patterns="random-binary", size=size, count=count, **settings)


# For each job, its label, its set-up function, and the typical and the large plan.
JOBS: dict[str, list[tuple[str, Callable[[Plan, Path], Job], Plan, Plan]]] = {
    "patterns": [
        (
            "Hadamard exposures of 128², 1,638 to 16,384",
            prepare_rendering,
            Plan(size=128, ratio=0.1),
            Plan(size=128),
        ),
        (
            "Fourier exposures, the same",
            prepare_rendering,
            Plan(patterns="fourier", size=128, ratio=0.1),
            Plan(patterns="fourier", size=128),
        ),
        (
            "Random exposures of 64², 1,000 to 10,000",
            prepare_rendering,
            create_random_plan(64, 1000),
            create_random_plan(64, 10000),
        ),
    ],
    "reconstruct": [
        (
            "`tv`, 10 % Hadamard, 128² to 512²",
            partial(prepare_reconstruction, "tv"),
            Plan(size=128, ratio=0.1),
            Plan(size=512, ratio=0.1),
        ),
        (
            "`tv`, random 64², 200 to 2,000 patterns",
            partial(prepare_reconstruction, "tv"),
            create_random_plan(64, 200),
            create_random_plan(64, 2000),
        ),
        (
            "`tv`, 400 random 32², 20 to 200 frames",
            partial(prepare_reconstruction, "tv"),
            create_random_plan(32, 400, frames=20),
            create_random_plan(32, 400, frames=200),
        ),
        (
            "`iunet`, the same",
            partial(prepare_reconstruction, "iunet"),
            create_random_plan(32, 400, frames=20),
            create_random_plan(32, 400, frames=200),
        ),
        (
            "`iunet`, 10 % Hadamard, 128² to 512²",
            partial(prepare_reconstruction, "iunet"),
            Plan(size=128, ratio=0.1),
            Plan(size=512, ratio=0.1),
        ),
    ],
    "full": [
        (
            f"`{method}`, an import of all Hadamard, 128² to 512²",
            partial(prepare_imported_reconstruction, method),
            Plan(size=128),
            Plan(size=512),
        )
        for method in ("inverse", "tv", "iunet")
    ],
    "train": [
        (
            "`lrcs`, 200 examples of 64², 400 to 4,000 patterns",
            partial(prepare_training, "lrcs", 200, None),
            create_random_plan(64, 400),
            create_random_plan(64, 4000),
        ),
        (
            "`iunet`, 10 steps, 32² to 100²",
            partial(prepare_training, "iunet", 200, 10),
            create_random_plan(32, 100),
            create_random_plan(100, 100),
        ),
    ],
}


def measure_job(prepare: Callable[[Plan, Path], Job], plan: Plan) -> tuple[float, int]:
    """Return the duration in seconds and the peak resident memory in bytes."""
    warnings.simplefilter("ignore")
    process = psutil.Process()
    rss_bytes = []

    def sample_memory() -> None:
        while True:
            rss_bytes.append(process.memory_info().rss)
            time.sleep(0.005)

    threading.Thread(target=sample_memory, daemon=True).start()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        prepare(plan.changed(size=16, count=256, ratio=None, frames=1), Path(directory) / "small")()
        return time_call_s(prepare(plan, Path(directory) / "run")), int(np.max(rss_bytes))


if __name__ == "__main__":
    print_header("Job", "Typical", "Large", "Growth", "Memory, typical", "Large")
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for name, prepare, *plans in (case for job in sys.argv[1:] or JOBS for case in JOBS[job]):
            (typical_s, large_s), rss_bytes = zip(
                *pool.map(partial(measure_job, prepare), plans), strict=True
            )
            print_row(
                name,
                format_milliseconds(typical_s),
                format_milliseconds(large_s),
                format_ratio(large_s / typical_s),
                *(f"{size / 1e6:,.0f} MB" for size in rss_bytes),
            )
