"""Stability of the light: lamp drift and mains flicker."""

from collections.abc import Callable

import numpy as np

from ..acquisition.storage.schema import Fault
from ..drivers.base import DetectorInfo
from .guide import Plot
from .step_response import StepRecording
from .unsynchronized_recorder import UnsynchronizedRecorder, compute_tapered_mean

# Relative change per minute. The markers correct slower drift.
DRIFT_LIMIT_PER_MINUTE = 0.05
_SIGNIFICANCE = 4
_SEGMENT_COUNT = 12
_INITIAL_WINDOW_S = 0.3
_EXTENDED_WINDOW_S = 2.0
_MAINS_HZ = (50, 60, 100, 120)


def create_drift_fault(drift_per_minute: float) -> Fault:
    """Return the fault `drift` for the relative change `drift_per_minute`."""
    return Fault(
        "drift",
        f"the light changes by {drift_per_minute:+.0%} a minute",
        "Let the lamp warm up, turn off eco modes, and shut out daylight.",
    )


def estimate_drift_per_minute(steps: StepRecording) -> float:
    """Return the relative drift per minute of the white levels in `steps`; 0 if it is not significant."""
    channel = np.abs(steps.contrast_v).argmax()
    relative_contrasts = steps.contrasts_v[:, channel] / steps.contrast_v[channel]
    noise = 1.5 * steps.level_noise_v[channel] / abs(steps.contrast_v[channel])
    return _fit_slope_per_minute(relative_contrasts, 2 * steps.hold_s, noise)


def estimate_white_drift(volts: np.ndarray, detector: DetectorInfo) -> float:
    """Return the relative drift per minute of (samples, photodiodes) of white; 0 if it is not significant."""
    signal = volts[:, np.abs(volts.mean(0)).argmax()]
    means = np.array([compute_tapered_mean(segment) for segment in np.array_split(signal, _SEGMENT_COUNT)])
    low_v, high_v = detector.limits_v
    if abs(means.mean()) <= 0.002 * (high_v - low_v):
        return 0.0
    noise = np.diff(means, 2).std() / np.sqrt(6)
    step_s = len(signal) / detector.sample_rate_hz / _SEGMENT_COUNT
    return _fit_slope_per_minute(means / means.mean(), step_s, noise / abs(means.mean()))


def wait_for_stable_light(
    recorder: UnsynchronizedRecorder, timeout_s: float, on_drift: Callable[[float], None]
) -> Fault | None:
    """Wait until the drift is within `DRIFT_LIMIT_PER_MINUTE`.

    `on_drift` receives the relative drift per minute after each measurement that exceeds the limit.
    Return None on success, or the fault `drift` after `timeout_s`.
    """
    wait_start_s = recorder.clock.now()
    latency_s = recorder.display.info.latency_s
    window_s = _INITIAL_WINDOW_S
    white = np.full((1, 8, 8), 255, np.uint8)
    while True:
        # The window avoids both ends of the exposure, and its middle, where a DMD's sync pulse ends.
        start_s = latency_s if recorder.display.info.refresh_s else latency_s + window_s + 0.05
        volts = recorder.record_images(white, start_s + window_s + 0.02).get_samples_v(
            0, start_s, start_s + window_s
        )
        drift = estimate_white_drift(volts, recorder.detector.info)
        if abs(drift) <= DRIFT_LIMIT_PER_MINUTE:
            return None
        if window_s == _EXTENDED_WINDOW_S:
            if recorder.clock.now() - wait_start_s >= timeout_s:
                return create_drift_fault(drift)
            on_drift(drift)
        window_s = _EXTENDED_WINDOW_S


def estimate_mains_flicker(steps: StepRecording) -> tuple[float, float, Plot]:
    """Return the dominant mains frequency during black, its amplitude in volts above noise, and a plot."""
    rate_hz = steps.recording.sample_rate_hz
    channel = np.abs(steps.contrast_v).argmax()
    black_holds_v = [
        steps.recording.get_samples_v(index, *steps.window_s)[:, channel]
        for index in range(2, len(steps.levels_v), 2)
    ]
    length = min(map(len, black_holds_v))
    taper = np.hanning(length)
    tapered = [(volts[:length] - volts.mean()) * taper * 2 / taper.sum() for volts in black_holds_v]
    fft_length = max(length, round(rate_hz))
    amplitude_v = np.sqrt(np.mean(np.abs(np.fft.rfft(tapered, fft_length)) ** 2, axis=0))
    frequency_hz = np.fft.rfftfreq(fft_length, 1 / rate_hz)
    in_band = frequency_hz <= 500
    mains_amplitudes_v = np.interp(_MAINS_HZ, frequency_hz, amplitude_v, right=0)
    excess_v = max(0.0, float(mains_amplitudes_v.max() - 2.5 * np.median(amplitude_v[in_band])))
    curves = {"black screen": amplitude_v[in_band] * 1e3}
    plot = Plot("Flicker", "Frequency (Hz)", "Amplitude (mV)", frequency_hz[in_band], curves)
    return _MAINS_HZ[mains_amplitudes_v.argmax()], excess_v, plot


def _fit_slope_per_minute(values: np.ndarray, step_s: float, noise: float) -> float:
    times_s = (np.arange(len(values)) - (len(values) - 1) / 2) * step_s
    slope = float(times_s @ values / (times_s @ times_s))
    return 60 * slope if abs(slope) > _SIGNIFICANCE * noise / np.linalg.norm(times_s) else 0.0
