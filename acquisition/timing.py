"""The duration of exposures, and the window of each that is averaged."""

from dataclasses import dataclass

from ..common.errors import UsageError
from ..common.settings import Settings, setting
from ..drivers.base import DetectorInfo, DisplayInfo

_MIN_SAMPLES = 5.5
# Where the lag is removed, the window starts at least this many samples into the exposure.
_LAG_REMOVAL_START_SAMPLES = 2.2
_MAX_EXTRA_REFRESHES = 20
# A slip of one refresh makes a block of about this many exposures repeat.
_EXPOSURES_PER_SLIP = 40
# Time constants until a step is within 0.01 % of its final value.
SETTLING_TIME_CONSTANTS = 9.2


class SyncSettings(Settings):
    """A rig's `[sync]` table."""

    mode: str | None = setting(
        None,
        "A DMD's pulses, a screen's corner patch, or a code in the light itself. If not set: code, "
        "unless a sync channel is wired.",
        choices=("pulses", "patch", "code"),
    )
    settle_s: float | None = setting(
        None,
        "Excluded at the start of each exposure. If not set: a safe fraction of it.",
        unit="s",
        limits=(0, 5),
        label="Settling time",
    )
    time_constant_s: float | None = setting(
        None, "The detectors' time constant, to remove their lag on a fast DMD.", unit="s", limits=(0, 1)
    )
    attempts: int = setting(
        12, "Attempts at a block before the run fails.", limits=(1, 100), label="Attempts per block"
    )

    def resolve_mode(self, display: DisplayInfo, detector: DetectorInfo) -> str:
        """Return `mode`, or the default for the wiring. Raise `UsageError` if the rig does not support it."""
        if display.refresh_s is None:
            wired_mode = "pulses"
        elif display.exposures_per_refresh == 1:
            wired_mode = "patch"
        else:
            wired_mode = "code"
        if self.mode is None:
            return wired_mode if detector.has_sync else "code"
        if self.mode == "code":
            return self.mode
        if not detector.has_sync:
            raise UsageError(
                f"Sync by {self.mode} needs a sync channel on the detector. Wire one, or use 'code'."
            )
        if self.mode != wired_mode:
            raise UsageError(f"This display cannot sync by {self.mode}. Use '{wired_mode}'.")
        return self.mode


@dataclass(frozen=True)
class Timing:
    """A run's exposure time and averaging window."""

    exposure_s: float
    window: tuple[float, float]
    """The settled part of an exposure, as fractions of it."""
    lag_s: float = 0.0
    """The detectors' time constant, if the window starts before they have settled."""


def plan_timing(
    exposure_s: float | None,
    display: DisplayInfo,
    detector: DetectorInfo,
    sync: SyncSettings,
    flip_period_s: float | None = None,
) -> Timing:
    """Fit the requested exposure to the devices, and choose its averaging window.

    `flip_period_s` is the period of the computer's flips, if it differs from `display.refresh_s`.

    Raises
    ------
    UsageError
        If the display cannot show `exposure_s`, or it leaves too few samples to average.
    """
    requested_s = exposure_s or display.default_exposure_s
    if requested_s < 0.9 * display.min_exposure_s:
        raise UsageError(
            f"exposure_s is {requested_s:g}, but this display's shortest is {display.min_exposure_s:.4g} s."
        )
    exposure_s = max(requested_s, display.min_exposure_s)
    refresh_count = 0
    if display.refresh_s and display.exposures_per_refresh > 1:
        exposure_s = display.refresh_s / display.exposures_per_refresh
        if requested_s > 1.1 * exposure_s:
            raise UsageError(
                f"exposure_s is {requested_s:g}, but with {display.exposures_per_refresh} patterns in each "
                f"refresh it is fixed at {exposure_s:.4g} s. Leave it unset."
            )
    elif display.refresh_s:
        refresh_count = max(1, round(requested_s / display.refresh_s))
        if flip_period_s:
            refresh_count = _choose_refresh_count(refresh_count, flip_period_s / display.refresh_s)
        exposure_s = refresh_count * display.refresh_s
    sample_count = exposure_s * detector.sample_rate_hz
    if sample_count < _MIN_SAMPLES:
        raise UsageError(
            f"exposure_s={exposure_s:g} holds only {sample_count:.1f} samples at "
            f"{detector.sample_rate_hz:g} S/s, and 6 are needed. Increase `exposure_s` or sample_rate_hz."
        )
    start, end = _choose_window(exposure_s, refresh_count, display, detector, sync)
    window_samples = (end - start) * sample_count
    if window_samples < 1:
        raise UsageError(
            f"exposure_s={exposure_s:g} leaves under one sample after a settling time of "
            f"{start * exposure_s:.3g} s. Increase `exposure_s`."
        )
    lag_s = sync.time_constant_s or 0.0
    removes_lag = (
        sync.resolve_mode(display, detector) == "pulses"
        and SETTLING_TIME_CONSTANTS * lag_s > start * exposure_s
        # Removing a lag of many samples would add more noise than the window averages out.
        and (lag_s * detector.sample_rate_hz) ** 2 < window_samples
    )
    if not removes_lag:
        return Timing(exposure_s, (start, end))
    # Each corrected sample represents the whole interval before it.
    return Timing(exposure_s, (max(start, _LAG_REMOVAL_START_SAMPLES / sample_count), end), lag_s)


def _choose_window(
    exposure_s: float, refresh_count: int, display: DisplayInfo, detector: DetectorInfo, sync: SyncSettings
) -> tuple[float, float]:
    """Return the window as fractions of an exposure. `refresh_count` is 0 unless that is whole refreshes."""
    settle_fraction = (sync.settle_s or 0) / exposure_s
    if refresh_count > 1:
        # Whole refreshes, over which the colour sequence averages out, ending a quarter of one early.
        skipped_count = 1 + int(max(0.0, settle_fraction * refresh_count + 0.25 - 1e-9))
        return (skipped_count - 0.25) / refresh_count, 1 - 0.25 / refresh_count
    # A single refresh includes the settling time. Excluding the same part of each only changes the gain.
    sample_count = exposure_s * detector.sample_rate_hz
    dark_fraction = display.dark_s / exposure_s
    start_margin, end_margin = (0.05, 0.02) if refresh_count else (0.2, 0.1)
    if sync.settle_s is not None:
        start_margin = max(settle_fraction + 1 / sample_count, 0.05)
    start = max(start_margin, 2 / sample_count)
    if sync.resolve_mode(display, detector) == "code":
        start += dark_fraction
    return start, 1 - dark_fraction - max(end_margin, 1.2 / sample_count)


def _choose_refresh_count(minimum: int, refreshes_per_flip: float) -> int:
    """Return the count of refreshes, at least `minimum`, that gives the shortest run.

    An exposure lasts whole flips. Any remainder accumulates until the light slips by one refresh and the
    block is repeated, so the best count is close to a whole number of flips: 5 at 60 Hz is 12 at 144 Hz.
    """

    def estimate_cost(count: int) -> float:
        flip_count = max(1, round(count / refreshes_per_flip))
        slips = _EXPOSURES_PER_SLIP * abs(flip_count * refreshes_per_flip - count)
        return count * (1 + slips + slips**2)

    return min(range(minimum, minimum + _MAX_EXTRA_REFRESHES + 1), key=estimate_cost)
