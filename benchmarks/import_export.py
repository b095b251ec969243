"""Measure the time and peak memory of importing and exporting long runs, on Linux.

python benchmarks/import_export.py
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import nptdms
import numpy as np
import scipy.io

import solopix
from solopix.acquisition.storage.writer import RunWriter

SAMPLE_RATE_HZ = 400_000
PERIOD_SAMPLES = 200
FRAME_COUNT = 3000
TRACE_MINUTES = 2
_COMMAND = (
    "import sys; from solopix.app.cli.main import run_command; "
    "assert run_command(sys.argv[1:]) == 0; print(open('/proc/self/status').read())"
)


def measure_command(directory: Path, command: str) -> None:
    """Run a solopix `command` in `directory`, and print its time and peak memory."""
    start_s = time.perf_counter()
    stdout = subprocess.check_output(
        [sys.executable, "-c", _COMMAND, *command.split()], cwd=directory, text=True
    )
    peak_mb = int(re.findall(r"VmHWM:\s*(\d+)", stdout)[0]) / 1e3
    print(f"{time.perf_counter() - start_s:6.1f} s {peak_mb:6.0f} MB  {command}", flush=True)


def generate_trace(frame_count: int) -> np.ndarray:
    """Return the samples of two detectors and a sync line, with 2,048 exposures per frame."""
    levels = np.random.default_rng(0).integers(9000, size=(frame_count * 2048, 1, 2), dtype=np.int16)
    samples = np.zeros((len(levels) + 4, PERIOD_SAMPLES, 3), np.int16)
    samples[2:-2, :, :2] = levels
    samples[2:-2, : PERIOD_SAMPLES // 2, 2] = 10_000
    return samples.reshape(-1, 3)


def benchmark_traces(directory: Path) -> None:
    """Import a long trace from each file format, and export a run with as many samples."""
    trace = generate_trace(TRACE_MINUTES * 60 * SAMPLE_RATE_HZ // PERIOD_SAMPLES // 2048)
    np.save(directory / "trace.npy", trace)
    scipy.io.savemat(directory / "trace.mat", {"trace": trace})
    with h5py.File(directory / "trace.h5", "w") as file:
        file["trace"] = trace
    with nptdms.TdmsWriter(directory / "trace.tdms") as writer:
        for chunk in np.array_split(trace, len(trace) // 40_000):
            writer.write_segment(
                [nptdms.ChannelObject("card", f"ai{index}", chunk[:, index]) for index in range(3)]
            )
    with (directory / "trace.csv").open("w", encoding="ascii") as file:
        frame_text = "".join(
            f"{first},{second},{sync}\n" for first, second, sync in generate_trace(1).tolist()
        )
        file.writelines([frame_text] * (len(trace) // len(generate_trace(1))))
    for suffix in ("npy", "h5", "tdms", "mat", "csv"):
        flags = "--sync-column 2 --patterns hadamard --size 32 --pairs"
        measure_command(directory, f"import --trace trace.{suffix} {flags} --out from-{suffix}")

    seed_run = solopix.acquire(fast=True, out=directory / "short")
    writer = RunWriter.create(directory / "long", seed_run.header, {}, seed_run.grouping)
    for record, readings in seed_run.readings():
        writer.add_block(record, readings)
    for chunk in np.array_split(trace, 1000):
        writer.add_samples(chunk)
    writer.finish("completed")
    measure_command(directory, "export long --out long.h5")


def benchmark_frames(directory: Path) -> None:
    """Import and export a run with many frames."""
    seed_run = solopix.acquire(fast=True, out=directory / "one")
    noise = np.random.default_rng(0).normal(size=(FRAME_COUNT, *seed_run.buckets.shape[1:])) * seed_run.noise
    np.save(directory / "buckets.npy", seed_run.buckets + noise)
    flags = "--patterns hadamard --order zigzag --size 32"
    measure_command(directory, f"import --buckets buckets.npy {flags} --out movie")
    measure_command(directory, "export movie --out movie.csv")
    measure_command(directory, f"import --buckets movie.csv {flags} --out reimported")
    measure_command(directory, "export movie --no-images --out movie.mat")
    measure_command(directory, "export movie --method orthonormal --out movie.gif")
    measure_command(directory, "export movie --out movie.h5")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark_traces(Path(temporary_directory))
        benchmark_frames(Path(temporary_directory))
