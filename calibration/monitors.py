"""Inexpensive fault checks that run on every block of every acquisition."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..acquisition.blocks import BlockRecord, find_marker_indices
from ..acquisition.storage.schema import Fault
from ..common.channels import DETECTOR_NAMES
from ..drivers.base import DetectorInfo

# In standard deviations of a reading.
_MIN_CONTRAST = 5
# Relative to the stronger channel. Even steel reflects 0.0125 to the perpendicular detector.
_DEAD_FRACTION = 0.003
_DEAD_FRACTION_UPPER_BOUND = 0.008
# As a fraction of the input range. An amplifier's offset is rarely larger.
_MAX_DARK_FRACTION = 0.012


@dataclass(frozen=True)
class LightMonitor:
    """Detects clipping, missing modulation and a dead channel from a block's markers and samples."""

    detector: DetectorInfo

    def __call__(
        self, record: BlockRecord, slots: np.ndarray, readings: np.ndarray, volts: np.ndarray, /
    ) -> Iterator[Fault]:
        """Yield at most one fault for the block."""
        white, black = readings[find_marker_indices(slots)].mean(0)
        noise = np.array(record.noise_v)
        fault = detect_clipping(volts, self.detector)
        if not fault and (np.abs(white - black) <= _MIN_CONTRAST * noise).all():
            fault = create_unmodulated_fault(white - black, black, self.detector)
        if fault := fault or detect_dead_channel(white - black, noise):
            yield fault


def compute_clipped_fraction(volts: np.ndarray, detector: DetectorInfo) -> np.ndarray:
    """Return the (channels,) fraction of (samples, channels) `volts` at the limits of the input range."""
    clipped = (volts <= detector.limits_v[0]) | (volts >= detector.limits_v[1])
    return clipped.mean(0) if clipped.any() else np.zeros(volts.shape[1])


def detect_clipping(volts: np.ndarray, detector: DetectorInfo) -> Fault | None:
    """Return the fault `clipping` if any of the (samples, photodiodes) `volts` reaches a limit."""
    clipped = compute_clipped_fraction(volts, detector)
    low_v, high_v = detector.limits_v
    if not clipped.any():
        return None
    name = DETECTOR_NAMES[detector.photodiodes][clipped.argmax()]
    return Fault(
        "clipping",
        f"{clipped.max():.1%} of the {name} detector's samples were outside {low_v:g} to {high_v:g} V",
        "Choose a wider input range, or dim the light.",
    )


def create_unmodulated_fault(
    contrast_v: np.ndarray, level_v: np.ndarray, detector: DetectorInfo, is_illuminated: bool | None = None
) -> Fault:
    """Return the fault `no-modulation` if the display's light reaches the detectors, else `no-light`.

    `contrast_v` is each detector's white minus black. If `is_illuminated` is None, it is inferred from
    `level_v`, each detector's black level.
    """
    evidence = (
        f"white and black differ by only {np.abs(contrast_v).max() * 1e3:.2g} mV, which is within the noise, "
        f"and the detectors read {np.abs(level_v).max():.2g} V"
    )
    if is_illuminated is None:
        is_illuminated = bool(np.abs(level_v).max() > _MAX_DARK_FRACTION * detector.limits_v[1])
    if is_illuminated:
        remedy = "The light is not modulated. Check that the patterns are sent to the correct screen or DMD."
        return Fault("no-modulation", evidence, remedy)
    remedy = "Check that the lamp is on, that nothing blocks the beam, and the detectors' power and cables."
    return Fault("no-light", evidence, remedy)


def detect_dead_channel(contrast_v: np.ndarray, noise_v: np.ndarray) -> Fault | None:
    """Return the fault `dead-channel` if one detector's white minus black, `contrast_v`, is negligible."""
    contrast = np.abs(contrast_v)
    weak_v = contrast.min()
    strong_v = contrast.max()
    uncertainty_v = 2 * noise_v[contrast.argmin()]
    if weak_v >= _DEAD_FRACTION * strong_v or weak_v + uncertainty_v >= _DEAD_FRACTION_UPPER_BOUND * strong_v:
        return None
    name = DETECTOR_NAMES[len(contrast)][contrast.argmin()]
    return Fault(
        "dead-channel",
        f"the {name} detector's signal is {weak_v / strong_v:.2%} of the other's",
        "Check its cable, its power and its alignment.",
    )
