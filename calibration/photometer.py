"""Measurement of the light from static images, on a rig with a known delay and settling time."""

from dataclasses import dataclass

import numpy as np

from ..acquisition.sync.signal import estimate_robust_std
from ..acquisition.timing import Timing
from .step_response import StepRecording, StepResponse
from .unsynchronized_recorder import UnsynchronizedRecorder

_AVERAGE_S = 0.1
_MIN_SAMPLES = 20
# A projector's light may be this many refreshes early or late without the computer detecting it.
_GUARD_REFRESHES = 2.5
_GUARD_S = 0.02
_NOISE_READING_COUNT = 24


@dataclass(frozen=True)
class Photometer:
    """Measures light levels without sync, relative to the white and black of `step_recording`."""

    recorder: UnsynchronizedRecorder
    step_recording: StepRecording
    step_response: StepResponse

    def measure_contrast_v(self) -> np.ndarray:
        """Return the (photodiodes,) white minus black, positive for either amplifier polarity."""
        white, black = self._measure_levels_v(
            np.array([self.step_recording.white_image, 0 * self.step_recording.white_image])
        )
        return (white - black) * np.sign(
            self.step_recording.contrast_v[np.abs(self.step_recording.contrast_v).argmax()]
        )

    def measure_brightest_channel_fractions(self, images: np.ndarray) -> np.ndarray:
        """Return the (count,) column of `measure_fractions` for the detector with the most light."""
        return self.measure_fractions(images)[:, np.abs(self.step_recording.contrast_v).argmax()]

    def measure_fractions(self, images: np.ndarray) -> np.ndarray:
        """Return the (count, photodiodes) light above black as a fraction of white's, free of drift."""
        white = self.step_recording.white_image
        levels = self._measure_levels_v(np.array([0 * white, white, *(images & white), white, 0 * white]))
        above_black = levels[1:-1] - np.linspace(levels[0], levels[-1], len(levels))[1:-1]
        white_v = np.linspace(above_black[0], above_black[-1], len(above_black))
        return np.divide(above_black, white_v, out=np.zeros_like(white_v), where=white_v != 0)[1:-1]

    def create_complementary_pairs(self, count: int) -> np.ndarray:
        """Return (count, 2, h, w) random half-lit images, each with its inverse."""
        lit = np.random.default_rng(1).random((count, *self.step_recording.white_image.shape)) < 0.5
        return np.stack([lit, ~lit], axis=1) * np.uint8(255)

    def measure_reading_noise_v(self, timing: Timing) -> np.ndarray:
        """Return the (photodiodes,) standard deviation of a reading of a half-lit pattern."""
        display = self.recorder.display.info
        start_s, guard_s = self._compute_margins_s()
        # With the measured refresh period, each reading covers the same phase of the colour sequence.
        period_s = timing.exposure_s * (self.step_response.refresh_s or 1) / (display.refresh_s or 1)
        count = max(3, min(int(4 / period_s), max(_NOISE_READING_COUNT, int(0.2 / period_s))))
        images = self.create_complementary_pairs(1)[0, :1] & self.step_recording.white_image
        recording = self.recorder.record_images(images, min(10, start_s + count * period_s + guard_s))
        rate_hz = recording.sample_rate_hz
        start = recording.flip_samples[0] + start_s * rate_hz
        readings = recording.trace.compute_readings(start, period_s * rate_hz, count, timing.window)
        return estimate_robust_std(np.diff(readings[:, : recording.photodiode_count], axis=0)) / np.sqrt(2)

    def _compute_margins_s(self) -> tuple[float, float]:
        """Return the time from a flip to a settled level, and the guard interval included in it."""
        guard_s = max(_GUARD_S, _GUARD_REFRESHES * (self.recorder.display.info.refresh_s or 0))
        return self.step_response.delay_s + guard_s + self.step_response.settle_s, guard_s

    def _measure_levels_v(self, images: np.ndarray) -> np.ndarray:
        start_s, guard_s = self._compute_margins_s()
        stop_s = start_s + max(_AVERAGE_S, _MIN_SAMPLES / self.recorder.detector.info.sample_rate_hz)
        delay_s = self.step_response.delay_s
        return self.recorder.record_images(
            images, stop_s + guard_s - delay_s, max(0, delay_s)
        ).compute_levels_v(start_s, stop_s)
