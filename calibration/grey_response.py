"""Measurement of the display's grey response."""

from dataclasses import dataclass

import numpy as np

from .guide import Plot
from .photometer import Photometer

_TABLE_ENTRIES = 33


def estimate_relative_noise(photometer: Photometer) -> float:
    """Return the noise of a grey measurement on the best channel, as a fraction of white."""
    steps = photometer.step_recording
    return float(2 / np.max(np.abs(steps.contrast_v) / steps.level_noise_v))


@dataclass(frozen=True, eq=False)
class GreyResponse:
    """Requested light, display input and measured light at each level, from 0 for black to 1 for white."""

    requested: np.ndarray
    inputs: np.ndarray
    measured: np.ndarray

    @classmethod
    def measure_levels(
        cls, photometer: Photometer, drive_levels: np.ndarray, count: int, boost: float
    ) -> GreyResponse:
        """Measure up to `count` grey levels, evenly spaced in display input.

        `drive_levels` maps each requested level to a display input. `boost` is the display's automatic
        brightness gain from `measure_boost`, which is removed from the result.
        """
        levels = np.unique(np.searchsorted(drive_levels, np.linspace(0, 255, count + 2)[1:-1]).clip(1, 254))
        images = levels.astype(np.uint8)[:, None, None] * np.ones_like(photometer.step_recording.white_image)
        light = photometer.measure_brightest_channel_fractions(images)
        light = light / (1 + 2 * boost * (1 - light))
        return cls(np.r_[0, levels / 255, 1], np.r_[0, drive_levels[levels] / 255, 1], np.r_[0, light, 1])

    @property
    def max_error(self) -> float:
        """The largest deviation from the requested light, as a fraction of white."""
        return float(np.abs(self.measured - self.requested).max())

    @property
    def gamma(self) -> float:
        """The least-squares exponent of a power law from input to light."""
        candidates = np.arange(0.3, 5, 0.002)
        return float(
            candidates[np.sum((self.inputs ** candidates[:, None] - self.measured) ** 2, axis=1).argmin()]
        )

    def build_gamma_table(self) -> np.ndarray:
        """Return the monotonic light at evenly spaced inputs: the power law plus its residual."""
        inputs = np.linspace(0, 1, _TABLE_ENTRIES)
        residual = np.interp(inputs, self.inputs, self.measured - self.inputs**self.gamma)
        return np.maximum.accumulate((inputs**self.gamma + residual).clip(0, 1))

    def create_plot(self) -> Plot:
        """Plot the measured against the requested light."""
        curves = {"measured": self.measured, "linear": self.requested}
        return Plot("Grey response", "Requested intensity", "Measured intensity", self.requested, curves)
