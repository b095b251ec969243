"""Recomputation of a stored run's readings with a different averaging window."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...common.errors import SolopixError, UsageError
from ..blocks import BlockRecord
from ..sync.signal import Trace
from .reader import StoredRun


def reaverage_readings(
    run: StoredRun, window: tuple[float, float]
) -> Iterator[tuple[BlockRecord, np.ndarray]]:
    """Average a run's stored samples over another part of each exposure.

    Parameters
    ----------
    run
        A run that kept its samples.
    window
        Start and end of the averaged interval, as fractions of an exposure.

    Yields
    ------
    record : BlockRecord
        The block's record, with its noise scaled to the new window length.
    readings : numpy.ndarray
        Volts, shape (exposures, detectors).

    Raises
    ------
    SolopixError
        If `window` is invalid or the samples are missing.
    """
    if not 0 <= window[0] < window[1] <= 1:
        raise UsageError(
            f"`window` is {window[0]:g} to {window[1]:g}, but must increase within 0 to 1, as in 0.3 0.9."
        )
    detector = run.header.detector
    timing = run.header.timing
    if not run.sample_count or detector is None or timing is None:
        raise SolopixError(f"{run.folder} contains no samples, so `window` cannot be applied.")
    noise_gain = np.sqrt((timing.window[1] - timing.window[0]) / (window[1] - window[0]))
    for segment in run.segments:
        for record in (record for record in segment.records if record.has_readings):
            assert record.start is not None
            assert record.period is not None
            assert record.noise_v is not None
            exposure_count = len(record.block.get_slots(run.grouping.steps))
            start = segment.first_sample + record.start
            first_sample = max(0, int(start) - 2)
            stop_sample = int(start + exposure_count * record.period) + 2
            if stop_sample > segment.stop_sample:
                raise SolopixError(f"The samples of the last blocks of {run.folder} are missing.")
            volts = run.counts(first_sample, stop_sample) * np.array(detector.volts_per_count)
            trace = Trace(volts, first_sample).remove_lag(timing.lag_s * detector.sample_rate_hz)
            readings = trace.compute_readings(start, record.period, exposure_count, window)[
                :, : detector.photodiodes
            ]
            yield replace(record, noise_v=tuple(noise_gain * np.array(record.noise_v))), readings
