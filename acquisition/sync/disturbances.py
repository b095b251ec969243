"""Deciding whether a block that is in sync was disturbed, and how long to keep measuring it again."""

from dataclasses import dataclass, replace

import numpy as np

from ..blocks import PROBE_HOLD_EXPOSURES, BlockRecord, find_marker_indices
from .base import SyncContext
from .block_checks import BlockChecker, get_sigma_limit
from .markers import UNSTEADY_SUMS
from .signal import Trace
from .trigger import DELAYED_LIGHT

DISTURBED_BLOCK = "the light changed within a block, as with a spike, a blocked beam or a room light"
CHANGED_LEVEL = "the light level differed from that of the blocks before"
NO_LIGHT = "no light from the patterns reached the detectors"
DISTURBANCE_CAUSES = (DISTURBED_BLOCK, CHANGED_LEVEL, NO_LIGHT)
_UNSTEADY = "the scene or the light changed during the run, so a disturbance cannot be excluded"

# Seconds of rejected blocks after which they are kept as unverified. A video must not stall for long.
NO_LIGHT_TIMEOUT_S = 30.0
_VIDEO_NO_LIGHT_TIMEOUT_S = 3.0
_INITIAL_NO_LIGHT_TIMEOUT_S = 1.0
_TIMEOUT_S = 10.0
_VIDEO_TIMEOUT_S = 0.5
_MIN_REJECTION_COUNT = 5
# After a timeout, this many undisturbed blocks in a row turn rejection on again.
_RECOVERY_BLOCK_COUNT = 8
# The gain correction absorbs smaller changes of level. The rate covers a lamp that is warming up.
_LEVEL_TOLERANCE = 0.03
_DRIFT_TOLERANCE_PER_S = 0.005
_DARK_FRACTION = 0.1
_VISIBLE_SIGMA = 5.0
_PROBE_OUTLIER_SIGMA = 10.0


@dataclass(frozen=True, eq=False)
class _Level:
    contrast_v: np.ndarray
    """(detectors,) white minus black."""
    is_confirmed: bool
    """It comes from a block that was kept, not from a probe or a rejected block."""


class DisturbanceDetector:
    """Reviews the blocks of one scene in the order shown.

    Parameters
    ----------
    context
        The rig and the grouping of exposures.
    is_video
        Whether the scene is expected to change from frame to frame.
    """

    def __init__(self, context: SyncContext, is_video: bool) -> None:
        self._context = context
        self._is_video = is_video
        self._checker = BlockChecker(context, is_video)
        self._reference: _Level | None = None
        self._last_sample: int | None = None
        self._previous_verdict = "verified"
        self._dark_s = 0.0
        self._rejected_s = 0.0
        self._rejection_count = 0
        self._blocks_until_recovery = 0
        self._probe_repeated = False

    def review_block(self, record: BlockRecord, readings: np.ndarray | None, trace: Trace) -> BlockRecord:
        """Return the synchroniser's `record`, with a worse verdict if the block was disturbed."""
        previous_sample = record.flips[0] if self._last_sample is None else self._last_sample
        elapsed_s = (record.flips[-1] - previous_sample) / self._context.detector.sample_rate_hz
        self._last_sample = record.flips[-1]
        if record.verdict == "rejected":
            return record
        if readings is None:
            return self._review_probe(record, trace)

        white, black = readings[find_marker_indices(record.block.get_slots(self._context.grouping.steps)).T]
        contrasts = white - black
        noise = np.array(record.noise_v)
        # Delayed markers can read as dark, although the synchroniser has found their light.
        if record.cause != DELAYED_LIGHT and self._is_dark(contrasts, noise):
            return self._review_dark_block(record, elapsed_s)
        self._dark_s = 0.0
        # The synchroniser has named a lasting cause, such as a slow detector, which no repeat can remove.
        is_lasting_fault = record.verdict == self._previous_verdict == "unverified"
        self._previous_verdict = record.verdict
        if is_lasting_fault and self._context.grouping.balanced:
            self._reference = _Level(contrasts.mean(0), is_confirmed=True)
            return record
        is_undisturbed = self._passes_block_checks(record, readings, trace)
        if self._reference is None:
            # A disturbance that began within this block has spared its first marker.
            contrast_v = contrasts.mean(0) if is_undisturbed else contrasts[0]
            self._reference = _Level(contrast_v, is_confirmed=False)

        cause = None
        if not is_undisturbed:
            cause = DISTURBED_BLOCK
        elif not self._matches_reference(contrasts, noise, elapsed_s):
            cause = CHANGED_LEVEL
        if cause and self._count_rejection(elapsed_s):
            return _reject(record, cause)

        # If no block has been kept yet, a new level that lasts is simply the level of this run.
        is_first_level = cause == CHANGED_LEVEL and not self._reference.is_confirmed
        self._reference = _Level(contrasts.mean(0), is_confirmed=True)
        if cause and not is_first_level:
            self._blocks_until_recovery = _RECOVERY_BLOCK_COUNT
            return _mark_unverified(record)
        self._blocks_until_recovery = max(0, self._blocks_until_recovery - 1)
        self._rejection_count = max(0, self._rejection_count - 1)
        self._rejected_s = max(0.0, self._rejected_s - elapsed_s)
        return record

    def _review_probe(self, record: BlockRecord, trace: Trace) -> BlockRecord:
        """An outlier in a probe would inflate the noise estimate, and with it every later limit."""
        assert record.start is not None
        assert record.period is not None
        readings = trace.compute_readings(
            record.start, record.period, 2 * PROBE_HOLD_EXPOSURES, self._context.timing.window
        )
        levels = readings[:, : self._context.detector.photodiodes].reshape(2, PROBE_HOLD_EXPOSURES, -1)[
            :, 2:-2
        ]
        white, black = np.median(levels, axis=1)
        jumps = np.abs(np.diff(levels, axis=1))
        noise = np.maximum(np.median(jumps, axis=1).max(0), self._context.min_noise_v)
        if (jumps > _PROBE_OUTLIER_SIGMA * noise).any() and not self._probe_repeated:
            self._probe_repeated = True
            return _reject(record, DISTURBED_BLOCK)
        self._probe_repeated = False
        if self._reference is None:
            self._reference = _Level(white - black, is_confirmed=False)
        return record

    def _is_dark(self, contrasts: np.ndarray, noise: np.ndarray) -> bool:
        if self._reference is None:
            return bool((np.abs(contrasts) < _VISIBLE_SIGMA * noise).all())
        reference = np.abs(self._reference.contrast_v).sum()
        if reference < 2 * _VISIBLE_SIGMA * noise.sum():
            return False
        return bool(np.abs(contrasts).sum(1).max() < _DARK_FRACTION * reference)

    def _review_dark_block(self, record: BlockRecord, elapsed_s: float) -> BlockRecord:
        timeout_s = _VIDEO_NO_LIGHT_TIMEOUT_S if self._is_video else NO_LIGHT_TIMEOUT_S
        if self._reference is None:
            timeout_s = _INITIAL_NO_LIGHT_TIMEOUT_S
        is_waiting = self._dark_s < timeout_s
        self._dark_s += elapsed_s
        if is_waiting and not self._blocks_until_recovery:
            return _reject(record, NO_LIGHT)
        # If there never was light, the run's monitor reports that as a fault.
        return record if self._reference is None else _mark_unverified(record)

    def _passes_block_checks(self, record: BlockRecord, readings: np.ndarray, trace: Trace) -> bool:
        # The two ends of one long disturbance can look like a moving scene, so that gets one more repeat.
        if record.cause == UNSTEADY_SUMS:
            return self._is_video
        return self._checker.is_undisturbed(record, readings, trace)

    def _matches_reference(self, contrasts: np.ndarray, noise: np.ndarray, elapsed_s: float) -> bool:
        """Whether the markers' (markers, detectors) `contrasts` continue the level of the last kept block."""
        assert self._reference is not None
        reference = self._reference.contrast_v
        fraction = _LEVEL_TOLERANCE + _DRIFT_TOLERANCE_PER_S * elapsed_s
        tolerance = fraction * np.maximum(np.abs(reference), np.abs(reference).mean())
        # The markers' own spread shows hum that `noise` lacks, and how fast a video's scene is changing.
        tolerance = tolerance + (3 if self._is_video else 1) * np.ptp(contrasts, axis=0)
        # An unconfirmed reference may rest on one marker.
        variance_ratio = 2 if self._reference.is_confirmed else 3
        limit = np.maximum(get_sigma_limit(len(noise)) * np.sqrt(variance_ratio) * noise, tolerance)
        return bool((np.abs(contrasts.mean(0) - reference) <= limit).all())

    def _count_rejection(self, elapsed_s: float) -> bool:
        """Return whether to measure a disturbed block again. False once that has taken too long."""
        if self._blocks_until_recovery:
            return False
        timeout_s = _VIDEO_TIMEOUT_S if self._is_video else _TIMEOUT_S
        if self._rejection_count >= _MIN_REJECTION_COUNT and self._rejected_s >= timeout_s:
            self._rejection_count = 0
            self._rejected_s = 0.0
            return False
        self._rejection_count += 1
        self._rejected_s += elapsed_s
        return True


def _reject(record: BlockRecord, cause: str) -> BlockRecord:
    return replace(record, verdict="rejected", cause=cause)


def _mark_unverified(record: BlockRecord) -> BlockRecord:
    if record.cause == DELAYED_LIGHT:
        return record
    return replace(record, verdict="unverified", cause=_UNSTEADY)
