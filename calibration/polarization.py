"""The two channels' response to known states of polarization."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..common.channels import DETECTOR_NAMES
from .guide import Guide, Plot
from .photometer import Photometer


@dataclass(frozen=True, eq=False)
class WavePlateScan:
    """Both detectors' signals as a function of the half-wave plate's angle.

    Each is mean + amplitude · cos 4(angle − zero), and the two amplitudes have opposite signs.
    """

    angles_deg: np.ndarray
    volts: np.ndarray
    """(angles, 2) white minus black, corrected for drift."""

    @classmethod
    def scan_angles(
        cls, photometer: Photometer, turn_wave_plate: Callable[[float], object], count: int
    ) -> WavePlateScan:
        """Measure `count` angles over one 90° period, then the first again to correct for drift."""
        angles_deg = np.arange(count) * 90 / count
        volts = []
        for angle_deg in (*angles_deg, 0.0):
            turn_wave_plate(float(angle_deg))
            volts.append(photometer.measure_contrast_v())
        lamp_gain = np.linspace(1, volts[-1].sum() / volts[0].sum(), count + 1)
        return cls(angles_deg, (np.array(volts) / lamp_gain[:, None])[:-1])

    @property
    def complex_polarization(self) -> complex:
        """The degree of linear polarization as magnitude, and four times `zero_deg` as phase."""
        parallel, perpendicular = self._compute_amplitudes() / self.volts.mean(0)
        return complex(parallel - perpendicular) / 2

    @property
    def zero_deg(self) -> float:
        """The wave plate's angle at which the parallel signal is largest."""
        return float(np.degrees(np.angle(self.complex_polarization)) / 4)

    def compute_pure_states(self) -> np.ndarray:
        """Return the (2 states, 2 detectors) signals with the plate at its zero and 45° from it."""
        amplitudes_v = (self._compute_amplitudes() * np.exp(-1j * np.angle(self.complex_polarization))).real
        return self.volts.mean(0) + np.array([amplitudes_v, -amplitudes_v])

    def create_plot(self) -> Plot:
        """Plot both detectors' signals against the angle."""
        curves = dict(zip(DETECTOR_NAMES[2], self.volts.T, strict=True))
        return Plot("Wave plate scan", "Angle (°)", "Signal (V)", self.angles_deg, curves)

    def _compute_amplitudes(self) -> np.ndarray:
        return 2 * np.exp(4j * np.radians(self.angles_deg)) @ self.volts / len(self.volts)


def measure_prompted_contrasts(
    photometer: Photometer, guide: Guide, prompts: tuple[str, ...]
) -> np.ndarray | None:
    """Return the (prompts, detectors) white minus black after each prompt, or None if one is skipped."""
    contrasts = []
    for prompt in prompts:
        if not guide.request_action(prompt):
            return None
        contrasts.append(photometer.measure_contrast_v())
    return np.array(contrasts)


def compute_gain_and_crosstalk(pure_states: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the perpendicular-to-parallel gain ratio and each detector's crosstalk fraction.

    `pure_states` is (2 states, 2 detectors), for parallel and then perpendicular polarization.
    """
    gains = pure_states.sum(0)
    return float(gains[1] / gains[0]), pure_states[::-1].diagonal() / gains
