"""Live panes: incremental updates against solving from scratch, and replayed video against real time.

Every timed update includes its error estimate.
"""

import multiprocessing
import tempfile
import time
from pathlib import Path

import numpy as np
from peers_common import (
    build_operator,
    build_reconstructor,
    format_case,
    format_milliseconds,
    format_ratio,
    load_camera_image,
    print_header,
    print_row,
    time_call_s,
)
from threadpoolctl import threadpool_limits

import solopix
from solopix.app.imaging.live_messages import LiveRequest, LiveSource
from solopix.app.imaging.live_worker import compute_result, serve_requests
from solopix.reconstruction.metrics import compute_psnr_db
from solopix.reconstruction.reconstructor import Reconstructor

CASES = (
    ("random-binary", 32, 0.4),
    ("random-binary", 32, 0.8),
    ("random-binary", 64, 0.25),
    ("hadamard", 128, 0.1),
    ("hadamard", 256, 0.1),
)
# The block size of a projector rig.
BLOCK_SIZE = 16
WARM_UP_BLOCK_COUNT = 12
TIMED_BLOCK_COUNT = 5
NOISE_FRACTION = 0.02
DMD_RATE_HZ = 22_000
FRAME_COUNT = 100
CHANNELS = ("total", "polarization")


def benchmark_incremental_update() -> None:
    """Time the last blocks of a run on one thread, as in a pane, against a new solver in a warm process."""
    print_header("Case", "Incremental", "From scratch", "Speed-up", "PSNR", "From scratch")
    for case in CASES:
        ground_truth = load_camera_image(case[1])
        operator = build_operator(*case)
        noise = np.full(1, NOISE_FRACTION * ground_truth.std() * case[1])
        buckets = operator.forward(ground_truth) + np.random.default_rng(0).normal(0, noise, operator.count)
        live_reconstructor = build_reconstructor("tv", operator)
        live_results = []
        restart_results = []
        for remaining_block_count in reversed(range(WARM_UP_BLOCK_COUNT + TIMED_BLOCK_COUNT)):
            is_measured = np.arange(operator.count) < operator.count - BLOCK_SIZE * remaining_block_count
            partial_buckets = np.where(is_measured, buckets, np.nan)[:, None]
            live_result = _time_update(live_reconstructor, partial_buckets, noise, ground_truth)
            if remaining_block_count < TIMED_BLOCK_COUNT:
                live_results.append(live_result)
                new_reconstructor = build_reconstructor("tv", operator)
                restart_results.append(_time_update(new_reconstructor, partial_buckets, noise, ground_truth))
        live_s, live_db = np.median(live_results, axis=0)
        restart_s, restart_db = np.median(restart_results, axis=0)
        print_row(
            format_case(*case),
            format_milliseconds(live_s),
            format_milliseconds(restart_s),
            format_ratio(restart_s / live_s),
            f"{live_db:.2f} dB",
            f"{restart_db:.2f} dB",
        )


def _time_update(
    reconstructor: Reconstructor, buckets: np.ndarray, noise: np.ndarray, ground_truth: np.ndarray
) -> tuple[float, float]:
    """Return the duration in seconds and the PSNR in dB of one single-threaded update."""
    with threadpool_limits(1):
        start_s = time.perf_counter()
        result = compute_result(reconstructor, buckets, noise)
        duration_s = time.perf_counter() - start_s
    return duration_s, compute_psnr_db(result.image, ground_truth)


def benchmark_video() -> None:
    """Time a replay through the engine, and then the reconstruction of every frame by two workers.

    The two durations are added, although in the window they overlap.
    """
    plan = solopix.Plan(
        size=256, ratio=0.02, pairs=False, exposure_s=1 / DMD_RATE_HZ, frames=FRAME_COUNT, warm_up_s=0
    )
    rig = solopix.load_rig("sim-dmd")
    fast_response = {"time_constant_s": 2e-6}
    rig = rig.changed(
        bench=rig.bench.changed(**fast_response),
        sync=rig.sync.changed(**fast_response),
        detector=rig.detector | {"sample_rate_hz": 133_333},
    )
    print_header("Scene", "Replay, a frame", "Both panes", "Frames a second", "Real time", "Speed-up")
    for scene in ("moving", "chart"):
        with tempfile.TemporaryDirectory() as directory:
            run = solopix.acquire(plan, rig.with_bench(scene=scene), Path(directory) / "run", fast=True)
            start_s = time.perf_counter()
            replayed_run = solopix.replay(run, Path(directory) / "replay")
            frames = replayed_run.image_buckets
            replay_s = (time.perf_counter() - start_s) / FRAME_COUNT
            assert np.array_equal(frames, run.image_buckets)
            assert len(frames) == FRAME_COUNT
            panes_s = (
                _time_panes_s(LiveSource.from_header(replayed_run.header, None), frames, replayed_run.noise)
                / FRAME_COUNT
            )
        rate_hz = 1 / (replay_s + panes_s)
        real_time_hz = DMD_RATE_HZ / frames.shape[1]
        print_row(
            scene,
            format_milliseconds(replay_s),
            format_milliseconds(panes_s),
            f"{rate_hz:.0f}",
            f"{real_time_hz:.1f}",
            format_ratio(rate_hz / real_time_hz),
        )


def _time_panes_s(source: LiveSource, frames: np.ndarray, noise: np.ndarray | None) -> float:
    context = multiprocessing.get_context("spawn")
    pipes = []
    processes = []
    for channel in CHANNELS:
        pipe, child_pipe = context.Pipe()
        pipes.append(pipe)
        processes.append(context.Process(target=serve_requests, args=(child_pipe,), daemon=True))
        processes[-1].start()
        child_pipe.close()
        pipe.send(LiveRequest(source, "tv", channel, None))

    def reconstruct_frames() -> None:
        for frame in frames:
            for pipe in pipes:
                pipe.send((frame, noise))
            assert all(pipe.recv().buckets == len(frame) for pipe in pipes)

    try:
        assert all(pipe.recv().ready for pipe in pipes)
        return time_call_s(reconstruct_frames)
    finally:
        for process in processes:
            process.kill()
