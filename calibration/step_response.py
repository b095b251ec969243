"""Step response of a rig: long holds of black and white, and the timing derived from their edges."""

from dataclasses import dataclass

import numpy as np

from ..acquisition.sync.base import EARLY_MARGIN_S
from ..acquisition.timing import SETTLING_TIME_CONSTANTS
from ..common.channels import DETECTOR_NAMES
from ..drivers.base import DetectorInfo, DisplayInfo
from .guide import Plot
from .monitors import compute_clipped_fraction
from .unsynchronized_recorder import Recording, UnsynchronizedRecorder

# Fractions of the pixels that are lit, in turn, when white is too bright.
DIMMED_FRACTIONS = (0.3, 0.08)
_CYCLE_COUNT = 4
_MIN_HOLD_S = 0.4
_SIDE_PX = 128
_MIN_CONTRAST = 8
# Edge threshold as a fraction of white. It is below the dimmest colour of a projector's sequence.
_EDGE_LEVEL = 0.3
_FAST_EDGE_COUNT = 100
# Whole periods of both 50 and 60 Hz.
_MAINS_COMMON_PERIOD_S = 0.1


@dataclass(frozen=True, eq=False)
class StepRecording:
    """A recording of alternating black and white, each held longer than the display's latency."""

    recording: Recording
    white_image: np.ndarray
    """The image displayed as white."""
    hold_s: float
    detector: DetectorInfo

    @classmethod
    def record_steps(cls, recorder: UnsynchronizedRecorder, lit_fraction: float = 1.0) -> StepRecording:
        """Record the steps. A `lit_fraction` below 1 dims white by lighting a random subset of pixels."""
        side = min(_SIDE_PX, *recorder.display.info.pixels)
        white = (np.random.default_rng(0).random((side, side)) < lit_fraction) * np.uint8(255)
        hold_s = max(_MIN_HOLD_S, 1.75 * recorder.display.info.latency_s)
        images = np.array([0 * white, *[white, 0 * white] * _CYCLE_COUNT])
        return cls(recorder.record_images(images, hold_s), white, hold_s, recorder.detector.info)

    @classmethod
    def record_unclipped_steps(
        cls, recorder: UnsynchronizedRecorder, initial_steps: StepRecording | None = None
    ) -> StepRecording:
        """Dim white until no sample clips, if possible. `initial_steps` replaces the first recording."""
        steps = initial_steps or cls.record_steps(recorder)
        for lit_fraction in DIMMED_FRACTIONS:
            if steps.clipped_fraction.any() and steps.lit_fraction > 1.5 * lit_fraction:
                steps = cls.record_steps(recorder, lit_fraction)
        return steps

    @property
    def lit_fraction(self) -> float:
        """The fraction of pixels lit in `white_image`."""
        return float(self.white_image.mean() / 255)

    @property
    def window_s(self) -> tuple[float, float]:
        """Start and end of the settled part of each hold, relative to its flip."""
        return 0.7 * self.hold_s, self.hold_s - EARLY_MARGIN_S / 2

    @property
    def levels_v(self) -> np.ndarray:
        """(holds, photodiodes) settled levels. Even holds are black and odd holds are white."""
        return self.recording.compute_levels_v(*self.window_s)

    @property
    def black_v(self) -> np.ndarray:
        """(photodiodes,) mean black level."""
        return self.levels_v[0::2].mean(0)

    @property
    def contrasts_v(self) -> np.ndarray:
        """(cycles, photodiodes) white levels minus the mean of the two adjacent black levels."""
        levels = self.levels_v
        return levels[1::2] - (levels[:-1:2] + levels[2::2]) / 2

    @property
    def contrast_v(self) -> np.ndarray:
        """(photodiodes,) mean white minus black. It is negative with an inverting amplifier."""
        return self.contrasts_v.mean(0)

    @property
    def level_noise_v(self) -> np.ndarray:
        """(photodiodes,) uncertainty of a level: the largest of white noise, quantization and scatter."""
        volts = self.recording.get_samples_v(2, *self.window_s)
        white_noise = np.diff(volts, axis=0).std(0) / np.sqrt(len(volts))
        quantization_noise = 0.05 * np.abs(self.detector.volts_per_count[: self.detector.photodiodes])
        return np.maximum(
            np.maximum(white_noise, quantization_noise), np.diff(self.levels_v[0::2], axis=0).std(0) / 2
        )

    @property
    def modulated_channels(self) -> np.ndarray:
        """(photodiodes,) whether white and black differ by more than the noise."""
        return np.abs(self.contrast_v) > _MIN_CONTRAST * self.level_noise_v

    @property
    def is_modulated(self) -> bool:
        """Whether any channel distinguishes white from black."""
        return bool(self.modulated_channels.any())

    @property
    def volts(self) -> np.ndarray:
        """(samples, photodiodes) from the first settled black on, which excludes the idle level."""
        return self.recording.get_samples_v(
            0, self.window_s[0], len(self.recording.flip_samples) * self.hold_s
        )

    @property
    def clipped_fraction(self) -> np.ndarray:
        """(photodiodes,) fraction of samples at the limits of the input range."""
        return compute_clipped_fraction(self.volts, self.detector)

    def normalize_to_white(self, recording: Recording) -> np.ndarray:
        """Return the (samples,) strongest channel of `recording`, from 0 for black to 1 for white."""
        channel = np.abs(self.contrast_v).argmax()
        return (recording.trace.volts[:, channel] - self.black_v[channel]) / self.contrast_v[channel]

    def create_plot(self) -> Plot:
        """Plot the signals against time, averaged to about 240 points per second."""
        bin_size = max(1, round(self.recording.sample_rate_hz / 240))
        means = (
            self.volts[: len(self.volts) // bin_size * bin_size]
            .reshape(-1, bin_size, self.volts.shape[1])
            .mean(1)
        )
        curves = dict(zip(DETECTOR_NAMES[means.shape[1]], means.T, strict=True))
        times_s = np.arange(len(means)) * bin_size / self.recording.sample_rate_hz
        return Plot("Black and white steps", "Time (s)", "Signal (V)", times_s, curves)


@dataclass(frozen=True, eq=False)
class StepResponse:
    """The display's delay and refresh period, and the detectors' time constant."""

    delay_s: float
    """Delay from the reported flip to the light."""
    refresh_s: float | None
    time_constant_s: float
    plot: Plot

    @property
    def settle_s(self) -> float:
        """The time that the detectors need to settle after an edge."""
        return SETTLING_TIME_CONSTANTS * self.time_constant_s

    @classmethod
    def measure_edges(cls, recorder: UnsynchronizedRecorder, steps: StepRecording) -> StepResponse:
        """Analyse the edges of `steps`. A fast detector on a DMD needs one more recording."""
        display = recorder.display.info
        rate_hz = steps.recording.sample_rate_hz
        light = steps.normalize_to_white(steps.recording)
        flips = steps.recording.flip_samples
        edges = locate_edges(
            light, flips[1:-1] - EARLY_MARGIN_S * rate_hz, (EARLY_MARGIN_S + 0.7 * steps.hold_s) * rate_hz
        )
        # Subtracting a delayed window preserves the decay, and cancels offsets and mains flicker.
        length = 0.22 * steps.hold_s * rate_hz
        mains_shift = round(_MAINS_COMMON_PERIOD_S * rate_hz)
        decays = _extract_windows(light, edges[1::2], length) - _extract_windows(
            light, edges[1::2] + mains_shift, length
        )
        lag_samples = _estimate_time_constant(decays)
        delay_s = (
            float(np.median(edges[0::2] - flips[1:-1:2]) + lag_samples * np.log(1 - _EDGE_LEVEL)) / rate_hz
        )
        refresh_s = None
        if display.refresh_s:
            cycles_s = (edges[2:] - edges[:-2]) / rate_hz
            refresh_s = float(np.median(cycles_s / np.maximum(1, np.rint(cycles_s / display.refresh_s))))
        elif lag_samples < 20:
            # A decay of a few samples needs many edges, at all phases of the sample clock.
            hold_s = max(4 * display.min_exposure_s, (40 + 30 * lag_samples + 0.382) / rate_hz)
            count = min(_FAST_EDGE_COUNT, display.max_exposures // 2)
            fast_recording = recorder.record_images(
                np.array([steps.white_image, 0 * steps.white_image] * count), hold_s, display.latency_s
            )
            decays = _extract_square_wave_decays(
                steps.normalize_to_white(fast_recording), hold_s * rate_hz, decays
            )
            lag_samples = _estimate_time_constant(decays)
        plotted_decay = decays.mean(0)[: round(8 * lag_samples) + 8]
        times_ms = np.arange(len(plotted_decay)) / rate_hz * 1e3
        plot = Plot("Step response", "Time (ms)", "Fraction of white", times_ms, {"light": plotted_decay})
        return cls(delay_s, refresh_s, lag_samples / rate_hz, plot)

    def compute_min_exposure_s(self, display: DisplayInfo, detector: DetectorInfo) -> float | None:
        """Return the shortest exposure that is about half settled or more. None if it is fixed."""
        sample_s = 1 / detector.sample_rate_hz
        if display.refresh_s is None:
            required_s = max(2.5 * (self.settle_s + sample_s), 12 * sample_s) + 2 * display.dark_s
            return float(f"{max(display.min_exposure_s, required_s):.3g}")
        if display.exposures_per_refresh > 1:
            return None
        settle_refreshes = (self.settle_s + sample_s) / display.refresh_s
        refresh_count = 1 if settle_refreshes < 0.25 else 2 * int(settle_refreshes + 1.25)
        return max(refresh_count, int(np.ceil(24 * sample_s / display.refresh_s))) * display.refresh_s


def locate_edges(light: np.ndarray, earliest: np.ndarray, span: float) -> np.ndarray:
    """Return the first sample past each edge, rising and falling in turn. A running sum rejects noise."""
    edges = []
    for index, start in enumerate(earliest.clip(0).astype(int)):
        cumulative_excess = np.cumsum(light[start : start + int(span)] - _EDGE_LEVEL)
        edges.append(start + 1 + (cumulative_excess.argmax() if index % 2 else cumulative_excess.argmin()))
    return np.array(edges)


def _extract_windows(light: np.ndarray, edges: np.ndarray, length: float) -> np.ndarray:
    return light.take(edges[:, None] + np.arange(int(length)), mode="clip")


def _extract_square_wave_decays(light: np.ndarray, period: float, fallback: np.ndarray) -> np.ndarray:
    """Return a square wave's (edges, samples) decays, or `fallback` if noise obscures its edges."""
    starts = np.flatnonzero((light[:-1] >= 0.7) & (light[1:] < 0.7)) + 1
    decays = _extract_windows(light, starts, period / 3)
    clean = decays[(decays[:, 1:] < 0.7).all(1) & (light[starts - 3] > 0.9)]
    return clean - clean[:, -4:].mean() if len(clean) >= 0.9 * len(decays) > 10 else fallback


def _estimate_time_constant(decays: np.ndarray) -> float:
    """Return the time constant in samples, at least 0.2, of (edges, samples) `decays`."""
    decay = decays.mean(0)
    length = 1 + int(np.cumsum(decay - 0.15 * decay[:1].clip(0.05)).argmax())
    length = min(length, len(decay) - 1)
    noise = np.diff(decay[len(decay) // 2 :]).std()
    if decay[:length].sum() < 4 * noise * np.sqrt(length):
        return 0.2
    # With a shift of one sample, the ratio would depend on the noise of only two samples.
    shift = max(1, min(length // 2, len(decay) - length))
    decay_per_sample = max(decay[shift : length + shift].sum() / decay[:length].sum(), 0) ** (1 / shift)
    return float(-1 / np.log(np.clip(decay_per_sample, np.exp(-5), np.exp(-1 / len(decay)))))
