"""Comparison of a display's reported timing with its light, giving a correction and any faults."""

from dataclasses import dataclass
from typing import Self

from ..acquisition.storage.schema import Fault
from ..drivers.base import DisplayInfo
from .pulse_test import PulseResponse

# 59.94 Hz and 60 Hz count as equal: they slip by one refresh in 1,000, which sync detects.
_MEASURED_TOLERANCE = 0.003
# A screen's mode may be rounded down to whole hertz.
_MODE_TOLERANCE = 0.025
# A screen's light may be this many refreshes later than its mean delay.
_JITTER_REFRESHES = 2


@dataclass(frozen=True)
class DisplayTiming:
    """How a display's light differs from what its driver reports in `info`."""

    info: DisplayInfo
    response: PulseResponse
    panel_period_s: float | None
    """The panel's refresh period, if flips do not coincide with its refreshes. Otherwise None."""
    delay_offset_s: float
    """Added to the reported times, so that the remaining delay is within `info.latency_s`."""

    @classmethod
    def from_response(cls, info: DisplayInfo, response: PulseResponse) -> Self:
        """Use the light's refresh period, or that of the screen's mode if the light gave none."""
        panel_period_s = response.panel_period_s or info.mode_refresh_s
        if panel_period_s and response.flip_period_s:
            tolerance = _MEASURED_TOLERANCE if response.panel_period_s else _MODE_TOLERANCE
            refreshes_per_flip = response.flip_period_s / panel_period_s
            if abs(round(refreshes_per_flip) / refreshes_per_flip - 1) <= tolerance:
                panel_period_s = None
        delay_offset_s = 0.0
        jitter_s = _JITTER_REFRESHES * (panel_period_s or info.refresh_s or 0)
        if response.delay_s is not None and response.delay_s + jitter_s > info.latency_s:
            delay_offset_s = max(0.0, response.delay_s - info.latency_s / 2)
        return cls(info, response, panel_period_s, delay_offset_s)

    def find_refresh_fault(self) -> Fault | None:
        """Return the fault `refresh-mismatch` if flips do not coincide with the panel's refreshes."""
        if not (self.panel_period_s and self.response.flip_period_s):
            return None
        rates = []
        if self.info.mode_refresh_s:
            rates.append(f"the screen's mode is {1 / self.info.mode_refresh_s:.4g} Hz")
        if self.response.panel_period_s:
            rates.append(f"the light refreshes at {1 / self.response.panel_period_s:.4g} Hz")
        consequence = "Until then, runs need longer exposures and repeat more blocks."
        if self.info.exposures_per_refresh > 1:
            consequence = "Several patterns in each refresh cannot be shown until then."
        return Fault(
            "refresh-mismatch",
            f"the computer flips at {1 / self.response.flip_period_s:.4g} Hz, but {' and '.join(rates)}",
            f"Set every screen to {1 / self.panel_period_s:.0f} Hz, including a laptop's own panel, or make "
            f"the projector the main screen; turn off its frame-rate conversion. {consequence}",
        )

    def find_delay_fault(self) -> Fault | None:
        """Return the fault `long-delay` if the light is later than `info.latency_s` allows."""
        delay_s = self.response.delay_s
        if delay_s is None or delay_s <= self.info.latency_s:
            return None
        remedy = "Look for buffering or filtering between the photodiodes and the computer"
        if self.info.refresh_s:
            remedy = "Use a cable and the projector's game mode, with motion smoothing and keystone off"
        return Fault(
            "long-delay",
            f"the light arrives {delay_s:.2f} s after the display's report, and `latency_s` is "
            f"{self.info.latency_s:g} s",
            f"{remedy}; or accept the delay by raising the display's `latency_s`. Runs compensate for it.",
        )
