"""The worker process of a `LiveReconstructor`. Only here is a pane's method, and so torch, imported."""

import os
from multiprocessing.connection import Connection
from typing import Any, NoReturn

import numpy as np
from threadpoolctl import threadpool_limits

from ...common.errors import SolopixError, describe_memory_error
from ...patterns.build import build_patterns
from ...reconstruction.methods import find_method
from ...reconstruction.model import load_model
from ...reconstruction.reconstructor import Reconstructor
from .default_lrcs_model import train_default_lrcs
from .live_messages import LiveRequest, LiveResult
from .reconstructor_factory import create_reconstructor

# Enough buckets for an error estimate.
_WARM_UP_BUCKET_COUNT = 16


def serve_requests(pipe: Connection[Any, Any]) -> NoReturn:
    """Reply to each `LiveRequest` and each (buckets, noise) tuple with `LiveResult`s, until `pipe` closes."""
    # Several panes and the acquisition engine share the machine.
    thread_count = max(1, (os.cpu_count() or 1) // 4)
    os.environ["OMP_NUM_THREADS"] = str(thread_count)
    threadpool_limits(thread_count)
    try:
        while True:
            try:
                _handle_messages(pipe)
            except SolopixError as error:
                pipe.send(LiveResult(message=str(error), failed=True))
            except MemoryError as error:
                pipe.send(LiveResult(message=describe_memory_error(error), failed=True))
    except EOFError, OSError:
        os._exit(0)  # The parent has closed the pipe.


def compute_result(
    reconstructor: Reconstructor, buckets: np.ndarray, noise: np.ndarray | None, note: str = ""
) -> LiveResult:
    """Return the image and the error estimate of one frame, with `note` as the message."""
    bucket_count = reconstructor.count_measured_buckets(buckets)
    if not bucket_count:
        return LiveResult(ready=True)
    image = reconstructor.reconstruct_frame(buckets, noise)
    estimate = reconstructor.estimate_error(buckets, noise)
    return LiveResult(ready=True, message=note, image=image, buckets=bucket_count, trust=estimate)


def _handle_messages(pipe: Connection[Any, Any]) -> NoReturn:
    reconstructor, note = _prepare_reconstructor(pipe.recv(), pipe)
    while True:
        if isinstance(message := pipe.recv(), LiveRequest):
            reconstructor, note = _prepare_reconstructor(message, pipe)
        else:
            buckets, noise = message
            pipe.send(compute_result(reconstructor, buckets, noise, note))


def _prepare_reconstructor(request: LiveRequest, pipe: Connection[Any, Any]) -> tuple[Reconstructor, str]:
    source = request.source
    patterns = build_patterns(source.plan, source.stack) if source.checksum else None
    model = load_model(request.model) if request.model else None
    note = ""
    if request.method == "lrcs" and model is None and patterns is not None:
        model, note = train_default_lrcs(
            source.plan,
            patterns,
            source.simulated_rig,
            lambda done, total: pipe.send(LiveResult(message=f"Calibrating: card {done} of {total}")),
        )
    reconstructor = create_reconstructor(
        request.method, request.channel, model, source, patterns, source.corrections
    )
    # Warm up, so that imports and compilation are finished before the first buckets arrive.
    if not find_method(request.method).coherent:
        buckets = np.full((source.pattern_count, source.column_count), np.nan)
        leading = buckets[:_WARM_UP_BUCKET_COUNT]
        leading[:] = np.random.default_rng(0).random(leading.shape)
        compute_result(reconstructor, buckets, np.full(source.column_count, 0.01))
    pipe.send(LiveResult(ready=True, message=note))
    return reconstructor, note
