"""Correction of readings by their block's white and black markers, which needs no calibration."""

import numpy as np

from ..acquisition.blocks import BlockRecord, find_marker_indices

# White minus black, in standard deviations, above which its sign and its magnitude are reliable.
_MIN_SIGN_CONTRAST = 6
_MIN_GAIN_CONTRAST = 200
# A repeated block is late by a frame or two at most.
_MAX_REFERENCE_FRAMES = 1000


class MarkerCorrector:
    """Subtracts the black level, makes the polarity positive, and corrects lamp drift within each frame.

    Frames are not normalized to each other, because the scene's brightness may change between them.
    """

    def __init__(self) -> None:
        self._signs = np.zeros(1)
        self._reference_levels: dict[int, float] = {}

    def correct_readings(self, record: BlockRecord, slots: np.ndarray, readings: np.ndarray, /) -> np.ndarray:
        """Return the corrected (exposures, detectors) `readings` of one block."""
        marker_indices = find_marker_indices(slots)
        if not len(marker_indices) or record.noise_v is None:
            return readings
        noise = np.array(record.noise_v)
        white, black = readings[marker_indices].transpose(1, 0, 2)
        contrast = (white - black).mean(0)
        measured_signs = np.where(np.abs(contrast) > _MIN_SIGN_CONTRAST * noise, np.sign(contrast), 0)
        self._signs = np.where(self._signs, self._signs, measured_signs)
        signs = np.where(self._signs, self._signs, 1)
        corrected = (np.asfortranarray(readings) - black.mean(0)) * signs

        start_level, end_level = (white - black)[[0, -1]] @ signs
        level = (start_level + end_level) / 2
        total_noise = float(np.linalg.norm(noise))
        if min(start_level, end_level) < _MIN_GAIN_CONTRAST * total_noise:
            return corrected
        reference = self._reference_levels.setdefault(record.block.frame, level)
        self._reference_levels.pop(record.block.frame - _MAX_REFERENCE_FRAMES, None)
        # The drift within the block is shrunk toward zero according to the markers' noise.
        change = (end_level - start_level) * max(
            0.0, 1 - (4 * total_noise) ** 2 / ((end_level - start_level) ** 2 or 1e-300)
        )
        position = (np.arange(len(slots)) - marker_indices[:, 0].mean()) / np.ptp(marker_indices[:, 0])
        lamp_level = np.maximum(level + change * position, level / 2)
        return corrected * (reference / lamp_level)[:, None]
