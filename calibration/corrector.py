"""All corrections to readings: first by each block's markers, then by the rig's calibration."""

import numpy as np

from ..acquisition.blocks import BlockRecord
from .markers import MarkerCorrector


class CalibratedCorrector:
    """A `Corrector` that applies the marker correction, then the (detectors, detectors) `unmixing`."""

    def __init__(self, unmixing: np.ndarray) -> None:
        self._markers = MarkerCorrector()
        self._unmixing = unmixing

    def correct_readings(self, record: BlockRecord, slots: np.ndarray, readings: np.ndarray, /) -> np.ndarray:
        """Return the corrected (exposures, detectors) `readings` of one block."""
        return self._markers.correct_readings(record, slots, readings) @ self._unmixing.T

    def propagate_variance(self, variance: np.ndarray, /) -> np.ndarray:
        """Return the (detectors,) variance after unmixing, assuming independent channels."""
        return self._unmixing**2 @ variance
