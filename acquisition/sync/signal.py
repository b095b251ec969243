"""A contiguous range of samples, and means over fractional intervals of it."""

from functools import cached_property

import numpy as np


class Trace:
    """Consecutive samples of a run. Positions are the run's sample indices; sample n covers n ± 0.5.

    Parameters
    ----------
    volts
        (samples, channels).
    first_sample
        The index of `volts[0]` in the run.
    """

    def __init__(self, volts: np.ndarray, first_sample: int) -> None:
        self.volts = volts
        self.first_sample = first_sample

    @cached_property
    def _cumulative_sums(self) -> np.ndarray:
        """(channels, samples + 1). Contiguous channels make lookups several times faster."""
        sums = np.zeros((self.volts.shape[1], len(self.volts) + 1))
        np.cumsum(self.volts.T, axis=1, out=sums[:, 1:])
        return sums

    def compute_means(self, starts: np.ndarray, length: float) -> np.ndarray:
        """Return the (*starts.shape, channels) means over `length` samples from each of `starts`."""
        return np.moveaxis(self._sum_until(starts + length) - self._sum_until(starts), 0, -1) / length

    def compute_readings(
        self, start: np.ndarray | float, period: float, count: int, window: tuple[float, float]
    ) -> np.ndarray:
        """Return the (*start.shape, count, channels) means over `window` of `count` consecutive exposures."""
        starts = np.asarray(start)[..., None] + (np.arange(count) + window[0]) * period
        return self.compute_means(starts, (window[1] - window[0]) * period)

    def remove_lag(self, time_constant: float) -> Trace:
        """Return the trace with a first-order low-pass filter of `time_constant` samples inverted."""
        if not time_constant:
            return self
        decay = np.exp(-1 / time_constant)
        return Trace((self.volts[1:] - decay * self.volts[:-1]) / (1 - decay), self.first_sample + 1)

    def get_samples(self, start: float, stop: float) -> np.ndarray:
        """Return the (samples, channels) volts between two positions, clipped to the trace."""
        return self.volts[max(0, round(start) - self.first_sample) : max(0, round(stop) - self.first_sample)]

    def _sum_until(self, positions: np.ndarray) -> np.ndarray:
        offsets = np.clip(positions - self.first_sample + 0.5, 0, len(self.volts))
        indices = np.minimum(offsets.astype(int), len(self.volts) - 1)
        before = self._cumulative_sums.take(indices, 1)
        return before + (offsets - indices) * (self._cumulative_sums.take(indices + 1, 1) - before)


def estimate_robust_std(values: np.ndarray) -> np.ndarray:
    """Return the standard deviation about zero along the first axis, with outliers clipped at 4 sigma."""
    limit = 4 * 1.4826 * np.median(np.abs(values), axis=0)
    return np.sqrt(np.mean(np.minimum(values**2, limit**2), axis=0))
