"""End a run as soon as its estimated error reaches a target."""

from concurrent.futures import Future, ThreadPoolExecutor

from ...acquisition.live import LiveData
from ...acquisition.plan import Plan
from ...patterns.operators import Operator
from ...reconstruction.error_estimate import ErrorEstimate
from ...reconstruction.reconstructor import Reconstructor

# An estimate has a relative uncertainty of about 25 %, so a single low one does not end the run.
_REQUIRED_CONSECUTIVE_PASSES = 2


class ErrorThresholdStopRule:
    """A stop rule that is met when the estimated error of a TV image is at most `plan.stop_at_error`.

    Parameters
    ----------
    plan
        Supplies `stop_at_error` and `stop_channel`.
    operator
        The measurement operator.
    detector_count
        The number of detectors.
    blocking
        Wait for each estimate, which is computed on a worker thread. This is safe only if the rig's clock
        stops meanwhile, as a fast simulated one does.
    """

    def __init__(self, plan: Plan, operator: Operator, detector_count: int, blocking: bool) -> None:
        self._target_error = plan.stop_at_error or 0.0
        self._blocking = blocking
        self._consecutive_passes = 0
        self._reconstructor = Reconstructor(
            "tv", plan.stop_channel, operator, None, pattern_count=operator.count, column_count=detector_count
        )
        self._executor = ThreadPoolExecutor(1)
        self._pending: Future[ErrorEstimate] | None = None

    def __call__(self, live: LiveData) -> bool:
        """Return whether the run should end."""
        if self._pending is None:
            self._pending = self._executor.submit(
                self._reconstructor.estimate_error, live.buckets(), live.noise
            )
        if self._blocking or self._pending.done():
            estimate = self._pending.result()
            self._pending = None
            if estimate.error is not None and estimate.error <= self._target_error and not estimate.doubt:
                self._consecutive_passes += 1
            else:
                self._consecutive_passes = 0
        return self._consecutive_passes >= _REQUIRED_CONSECUTIVE_PASSES
