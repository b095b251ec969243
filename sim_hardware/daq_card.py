"""Model of the photodiodes, amplifiers and a multiplexed 16-bit DAQ card, from light to samples."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from .amplifier import Amplifier
from .bench import Bench
from .step_signals import StepSignal

InputSignal = Literal["parallel", "perpendicular", "total", "sync", "ground"]

# About 5 % of the codes lie beyond the nominal range.
OVER_RANGE_FACTOR = 1.05
_SYNC_V = 3.3
_SYNC_NOISE_V = 0.005
_CONVERSION_S = 12.5e-6
# Shot noise as a fraction of the variance at a quarter of white: one detector under a half-lit pattern.
SHOT_NOISE_FRACTION = 0.15
_SIGNAL_WEIGHTS = {"parallel": (1, 0, 0), "perpendicular": (0, 1, 0), "total": (1, 1, 0), "sync": (0, 0, 1)}


class DaqCard:
    """Multiplexed sampling of `signals` at `rate_hz` per channel, starting at construction."""

    def __init__(
        self, bench: Bench, signals: Sequence[InputSignal], rate_hz: float, ranges_v: Sequence[float]
    ) -> None:
        settings = bench.settings
        self._bench = bench
        self._start_s = bench.clock.now()
        self._interval_s = 1 / (rate_hz * (1 + settings.clock_ppm * 1e-6))
        self._skew_s = compute_conversion_spacing_s(rate_hz, len(signals))
        self.volts_per_count = np.array(ranges_v) * OVER_RANGE_FACTOR / 2**15
        self.sample_count = 0
        self._rng = np.random.default_rng([settings.seed, 3, round((self._start_s - bench.origin_s) * 1e3)])
        self._sample_noise_v = settings.noise_v_per_root_hz * np.sqrt(rate_hz)

        if settings.swapped:
            swapped_signals: dict[InputSignal, InputSignal] = {
                "parallel": "perpendicular",
                "perpendicular": "parallel",
            }
            signals = [swapped_signals.get(signal, signal) for signal in signals]
        self._signals = signals
        gains = {"parallel": 1, "total": 1, "perpendicular": settings.gain_ratio}
        self._gains = [gains.get(signal, 0) for signal in signals]
        volts = [
            _SYNC_V if signal == "sync" else settings.white_v * gains.get(signal, 0) for signal in signals
        ]
        self._wiring = np.array([_SIGNAL_WEIGHTS.get(signal, (0, 0, 0)) for signal in signals]).T * volts
        self._filter_state_v = np.zeros(len(signals))
        self._previous_v = 0.0
        self._amplifiers = [Amplifier(settings, self._interval_s) for _ in signals]

    def get_sample_time_s(self, sample_index: int) -> float:
        """Return the bench time of `sample_index`, including the card's clock error."""
        return self._start_s + sample_index * self._interval_s

    def read_samples(self, count: int) -> np.ndarray:
        """Return the next (count, signals) int16 samples.

        The bench's clock must have reached `get_sample_time_s(sample_count + count)`.
        """
        settings = self._bench.settings
        start_s = self.get_sample_time_s(self.sample_count)
        duration_s = count * self._interval_s
        light = self._bench.compute_detector_light(start_s, start_s + duration_s)
        steps = StepSignal(np.clip(light.times_s - start_s, 0, duration_s), light.levels @ self._wiring)
        # Rounding of the delay can put the first step just after the first sample.
        steps.times_s[0] = 0
        scan_times_s = np.arange(count) * self._interval_s
        volts = self._rng.standard_normal((len(self._signals), count), np.float32)
        angular_frequency = 4 * np.pi * settings.mains_hz
        phase = (
            angular_frequency * scan_times_s
            + angular_frequency * (start_s - self._bench.origin_s) % (2 * np.pi)
        ).astype(np.float32)
        ambient_v = settings.mains_v * (1 + np.sin(phase))
        step_outputs_v = self._compute_step_outputs(steps, duration_s)
        for channel, signal in enumerate(self._signals):
            times_s = scan_times_s + channel * self._skew_s
            step_indices = np.searchsorted(steps.times_s, times_s, "right") - 1
            level_v = steps.levels[:, channel][step_indices]
            if signal in ("sync", "ground"):
                noise_v = _SYNC_NOISE_V if signal == "sync" else 0.0
                volts[channel] = volts[channel] * noise_v + level_v
                continue
            level_v += (step_outputs_v[:, channel][step_indices] - level_v) * self._compute_decay(
                times_s - steps.times_s[step_indices]
            )
            relative_shot_variance = np.abs(level_v) / (settings.white_v / 4 or 1)
            level_v += (
                self._gains[channel]
                * self._bench.detector_transmission[1 if signal == "perpendicular" else 0]
                * ambient_v
            )
            level_v = self._amplifiers[channel].amplify_samples(level_v)
            level_v += (
                volts[channel]
                * self._sample_noise_v
                * np.sqrt(1 - SHOT_NOISE_FRACTION + SHOT_NOISE_FRACTION * relative_shot_variance)
            )
            dark_v = settings.dark_v * (-0.6 if signal == "perpendicular" else 1)
            volts[channel] = dark_v + (-level_v if settings.inverted else level_v)
        interleaved_v = volts.T.ravel()
        preceding_v = np.concatenate([[np.float32(self._previous_v)], interleaved_v[:-1]])
        self._previous_v = interleaved_v[-1]
        self.sample_count += count
        ghosted_v = (interleaved_v + settings.ghosting * (preceding_v - interleaved_v)).reshape(count, -1)
        return np.clip(np.rint(ghosted_v / self.volts_per_count), -(2**15), 2**15 - 1).astype(np.int16)

    def _compute_decay(self, elapsed_s: np.ndarray) -> np.ndarray:
        return np.exp(np.maximum(elapsed_s / -max(self._bench.settings.time_constant_s, 1e-12), -40))

    def _compute_step_outputs(self, steps: StepSignal, duration_s: float) -> np.ndarray:
        """Return each detector's low-pass output at each step, exact at any sample rate."""
        decay = np.r_[0, self._compute_decay(np.diff(steps.times_s, append=duration_s))][:, None]
        outputs = np.vstack([self._filter_state_v, steps.levels * (1 - decay[1:])])
        # Parallel prefix scan of the recurrence outputs[k] += decay[k] * outputs[k - 1].
        stride = 1
        while stride < len(outputs) and decay.max() > 1e-9:
            outputs[stride:] += decay[stride:] * outputs[:-stride]
            decay[stride:] = decay[stride:] * decay[:-stride]
            stride *= 2
        self._filter_state_v = outputs[-1]
        return outputs[:-1]


def compute_conversion_spacing_s(rate_hz: float, channel_count: int) -> float:
    """Return the interval between the conversions of consecutive channels."""
    return min(_CONVERSION_S, 1 / (rate_hz * channel_count))
