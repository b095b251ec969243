"""Arrival time estimation and rate monitoring for a serial sample stream."""

import math

from .line_parser import SerialStreamError

_NO_DATA_TIMEOUT_S = 1.0
_WINDOW_S = 1.0
_MEASURED_RATE_TOLERANCE = 0.005
# USB adapters buffer data for up to 16 ms.
_JITTER_S = 0.025


class RateMonitor:
    """Compare the cumulative sample count with the clock.

    This detects a board that slows down while its counter stays continuous, and lost bursts in a stream
    without a counter.
    """

    def __init__(self, rate_hz: float, now_s: float, sample_count: int) -> None:
        self._rate_hz = rate_hz
        self._sample_count = sample_count
        self._last_data_s = self._window_start_s = now_s
        # lag = arrival time - sample_count / rate_hz. Its minimum over a window excludes transport delays.
        self._lag_s = self._previous_min_lag_s = now_s - sample_count / rate_hz
        self._min_lag_s = math.inf

    def estimate_arrival_s(self, sample_count: int) -> float:
        """Return the estimated rig clock time at which `sample_count` samples had arrived."""
        return self._lag_s + sample_count / self._rate_hz

    def record_sample_count(self, now_s: float, sample_count: int) -> None:
        """Record the count at `now_s`. Raise `SerialStreamError` if the stream has stalled or drifted."""
        if sample_count == self._sample_count:
            if now_s - self._last_data_s > _NO_DATA_TIMEOUT_S:
                raise SerialStreamError(f"it sent nothing for {_NO_DATA_TIMEOUT_S:g} s")
            return
        self._sample_count = sample_count
        self._last_data_s = now_s
        self._lag_s = now_s - sample_count / self._rate_hz
        self._min_lag_s = min(self._min_lag_s, self._lag_s)
        window_s = now_s - self._window_start_s
        if window_s < _WINDOW_S:
            return
        drift_s = self._min_lag_s - self._previous_min_lag_s
        if abs(drift_s) > _JITTER_S + 2 * _MEASURED_RATE_TOLERANCE * window_s + 1 / self._rate_hz:
            raise SerialStreamError(
                f"its lines ran {abs(drift_s):.2f} s {'behind' if drift_s > 0 else 'ahead of'} their rate"
            )
        self._previous_min_lag_s = self._min_lag_s
        self._min_lag_s = self._lag_s
        self._window_start_s = now_s
