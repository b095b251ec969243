"""Reconstruct live data in a worker process, so that no method can stall a run or the window."""

import threading
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...common.errors import SolopixError
from ...reconstruction.metrics import score
from ..execution.worker import WorkerDiedError, WorkerProcess
from .live_messages import LiveRequest, LiveResult

_CANCELLATION_INTERVAL_S = 0.1


class LiveReconstructor:
    """Reconstructs the latest submitted buckets; those superseded while it was busy are skipped.

    Attributes
    ----------
    request : LiveRequest
        The current request.
    result : LiveResult
        The latest result, replaced by a background thread.
    """

    def __init__(self, request: LiveRequest) -> None:
        self.request = request
        self.result = LiveResult()
        self._pending_input: tuple[np.ndarray, np.ndarray | None, np.ndarray | None] | None = None
        self._condition = threading.Condition()
        self._closed = False
        # Incremented by `clear`, to discard a result that was in progress.
        self._generation = 0
        self._solving = False
        self._prepared_request: LiveRequest | None = None
        self._worker = WorkerProcess(f"{__package__}.live_worker:serve_requests", low_priority=True)
        self._thread = threading.Thread(target=self._exchange_messages, name="live image", daemon=True)
        self._thread.start()

    def submit_buckets(
        self, buckets: np.ndarray, noise: np.ndarray | None, ground_truth: np.ndarray | None
    ) -> None:
        """Submit one frame without waiting for its image.

        Parameters
        ----------
        buckets
            (patterns, columns), NaN where unmeasured.
        noise
            (detectors,) standard deviation of a bucket, if measured.
        ground_truth
            (height, width) image to score against. It is never sent to the worker.
        """
        with self._condition:
            self._pending_input = buckets, noise, ground_truth
            self._condition.notify_all()

    def solve(
        self, buckets: np.ndarray, noise: np.ndarray | None, check_cancelled: Callable[[], None]
    ) -> LiveResult:
        """Submit one frame and wait for its result. `check_cancelled` raises to cancel.

        Raises
        ------
        SolopixError
            If the method fails or the worker dies.
        """
        self.submit_buckets(buckets, noise, None)
        with self._condition:
            while not self._condition.wait_for(lambda: not self.is_stale, _CANCELLATION_INTERVAL_S):
                check_cancelled()
        check_cancelled()
        if self.result.failed:
            raise SolopixError(self.result.message)
        return self.result

    @property
    def is_stale(self) -> bool:
        """Whether `result` predates the latest submitted buckets."""
        return (self._pending_input is not None or self._solving) and not self.result.failed

    def clear(self) -> None:
        """Discard the previous run's image, including one that is still being computed."""
        with self._condition:
            self._pending_input = None
            self._generation += 1
            self.result = replace(self.result, image=None, buckets=0, trust=None, score=None)

    def close(self) -> None:
        """Stop the worker without waiting for it."""
        with self._condition:
            self._closed = True
            self._condition.notify_all()

    def change_request(self, request: LiveRequest) -> bool:
        """Reuse the worker for `request`. Return False, changing nothing, if a new one would be faster."""
        with self._condition:
            # The same method imports the same libraries, but lrcs may be training its default model.
            is_worth_waiting = request.method == self.request.method and request.method != "lrcs"
            is_idle = self.result.ready and not self._solving
            if self.result.failed or not (is_worth_waiting or is_idle):
                return False
            self.clear()
            self.request = request
            self.result = LiveResult()
            self._condition.notify_all()
            return True

    def _exchange_messages(self) -> None:
        try:
            self._worker.start()
            while not self.result.failed:
                if self._prepared_request is self.request:
                    self._solve_pending_input()
                else:
                    self._prepare_request()
        except (WorkerDiedError, _ClosedError) as error:
            self.result = LiveResult(message=str(error), failed=True)
        finally:
            self._worker.stop()

    def _prepare_request(self) -> None:
        self._prepared_request = request = self.request
        self._worker.send_message(request)
        result = LiveResult()
        while not (result.ready or result.failed):
            result = self._worker.receive_message(self._check_open)
            with self._condition:
                if request is self.request:
                    self.result = result

    def _solve_pending_input(self) -> None:
        with self._condition:
            self._condition.wait_for(
                lambda: self._pending_input or self._closed or self._prepared_request is not self.request
            )
            self._check_open()
            if self._pending_input is None or self._prepared_request is not self.request:
                return
            self._solving = True
            buckets, noise, ground_truth = self._pending_input
            self._pending_input = None
            generation = self._generation
            channel = self.request.channel
        self._worker.send_message((buckets, noise))
        result = self._worker.receive_message(self._check_open)
        if ground_truth is not None and result.image is not None:
            result = replace(result, score=score(result.image, ground_truth, channel))
        with self._condition:
            if generation == self._generation or (result.failed and self._prepared_request is self.request):
                self.result = result
            self._solving = False
            self._condition.notify_all()

    def _check_open(self) -> None:
        if self._closed:
            raise _ClosedError("The live reconstruction was closed.")


class _ClosedError(Exception):
    """Ends the background thread after `close`."""
