"""Diagnosis of the display, light source and amplifiers. Each fault has evidence and a remedy."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ..acquisition.storage.schema import Fault
from ..acquisition.timing import Timing
from .amplifier import find_coupling_fault, find_linearity_fault, measure_boost
from .display_timing import DisplayTiming
from .grey_response import GreyResponse, estimate_relative_noise
from .guide import Guide
from .monitors import create_unmodulated_fault, detect_clipping, detect_dead_channel
from .photometer import Photometer
from .stability import (
    DRIFT_LIMIT_PER_MINUTE,
    create_drift_fault,
    estimate_drift_per_minute,
    estimate_mains_flicker,
)
from .step_response import DIMMED_FRACTIONS, StepRecording, StepResponse
from .unsynchronized_recorder import UnsynchronizedRecorder

# The limits are fractions of white.
_LAG_LIMIT = 0.005
_MAINS_LIMIT = 0.005
_GREY_LIMIT = 0.04
_MAX_LINEAR_BOOST = 0.015
_GREY_LEVEL_COUNT = 7


@dataclass
class CheckResults:
    """The accumulated results of a rig check."""

    faults: list[Fault] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    """Each skipped test, with the reason."""
    snr_db: float | None = None
    """Signal-to-noise ratio of one reading of a half-lit pattern, at the plan's exposure."""


def check_light(
    recorder: UnsynchronizedRecorder,
    timing: Timing,
    display_timing: DisplayTiming,
    drive_levels: np.ndarray | None,
    guide: Guide,
    results: CheckResults,
) -> Photometer | None:
    """Run all tests that do not involve polarization.

    Parameters
    ----------
    recorder
        The display, detector and clock to use.
    timing
        The plan's exposure and averaging window.
    display_timing
        The result of the pulse test.
    drive_levels
        The display input for each grey level. None for a binary display.
    guide
        Receives prompts, progress messages and plots.
    results
        Receives the faults, the skipped tests and the signal-to-noise ratio.

    Returns
    -------
    Photometer or None
        A photometer for further tests, or None if a fault prevents them.
    """
    results.faults += filter(None, [display_timing.find_refresh_fault(), display_timing.find_delay_fault()])
    guide.tell("Showing black and white.")
    initial_steps = StepRecording.record_steps(recorder)
    guide.plot(initial_steps.create_plot())
    results.faults += filter(None, [detect_clipping(initial_steps.volts, initial_steps.detector)])
    steps = StepRecording.record_unclipped_steps(recorder, initial_steps)
    if coupling_fault := find_coupling_fault(steps, display_timing.response.coupling_time_s):
        results.faults.append(coupling_fault)
        results.unchecked.append("everything else, since levels cannot be measured through AC coupling")
        return None
    if steps.clipped_fraction.any() or not steps.is_modulated:
        if not steps.clipped_fraction.any():
            is_illuminated = _detect_beam(recorder, steps, guide)
            results.faults.append(
                create_unmodulated_fault(steps.contrast_v, steps.black_v, steps.detector, is_illuminated)
            )
        results.unchecked.append("everything else, since the patterns are not detected")
        return None

    guide.tell("Measuring response time, stability and linearity.")
    photometer = Photometer(recorder, steps, StepResponse.measure_edges(recorder, steps))
    boost = measure_boost(photometer)
    if linearity_fault := find_linearity_fault(photometer, boost):
        results.faults.append(linearity_fault)
    if linearity_fault and linearity_fault.name == "amplifier-saturation":
        results.unchecked.append("auto-brightness, which saturation conceals")
        # A dimmed white may be too weak to tell a dead channel from a dim one.
        results.faults += filter(None, [detect_dead_channel(steps.contrast_v, 2 * steps.level_noise_v)])
        photometer = _dim_until_linear(photometer)
        if photometer is None:
            results.unchecked.append("everything else, since even a dimmed white saturates the amplifier")
            return None
        steps = photometer.step_recording
        boost = np.zeros_like(boost)
    guide.plot(photometer.step_response.plot)
    results.faults += _find_temporal_faults(photometer, timing, guide)
    if drive_levels is not None:
        results.faults += _find_grey_faults(photometer, drive_levels, boost, guide)
    half_lit_v = np.abs(steps.contrast_v).sum() / 2 / steps.lit_fraction
    noise_v = max(float(np.linalg.norm(photometer.measure_reading_noise_v(timing))), 1e-9)
    results.snr_db = float(20 * np.log10(half_lit_v / noise_v))
    return photometer


def find_amplifier_fault(recorder: UnsynchronizedRecorder, display_timing: DisplayTiming) -> Fault | None:
    """Return the fault that the pulse test suspects, if confirmed: AC coupling or a nonlinearity."""
    if not display_timing.response.amplifier_suspect:
        return None
    steps = StepRecording.record_steps(recorder)
    fault = find_coupling_fault(steps, display_timing.response.coupling_time_s)
    if fault or steps.clipped_fraction.any() or not steps.is_modulated:
        return fault
    photometer = Photometer(recorder, steps, StepResponse.measure_edges(recorder, steps))
    return find_linearity_fault(photometer, measure_boost(photometer))


def _dim_until_linear(photometer: Photometer) -> Photometer | None:
    """Return a photometer whose white is in the amplifier's linear range, or None if there is none."""
    recorder = photometer.recorder
    for lit_fraction in DIMMED_FRACTIONS:
        steps = StepRecording.record_steps(recorder, lit_fraction * photometer.step_recording.lit_fraction)
        if not steps.is_modulated:
            break
        dimmed = Photometer(recorder, steps, StepResponse.measure_edges(recorder, steps))
        if np.abs(measure_boost(dimmed)).max() <= _MAX_LINEAR_BOOST:
            return dimmed
    return None


def _detect_beam(recorder: UnsynchronizedRecorder, steps: StepRecording, guide: Guide) -> bool | None:
    """Return whether blocking the display's beam changes the signal, or None if that was skipped."""
    if not guide.request_action("block-beam"):
        return None
    blocked_v = recorder.record_images(0 * steps.white_image[None], steps.hold_s).compute_levels_v(
        *steps.window_s
    )[0]
    guide.request_action("uncover")
    return bool((np.abs(blocked_v - steps.black_v) > 20 * steps.level_noise_v).any())


def _find_temporal_faults(photometer: Photometer, timing: Timing, guide: Guide) -> Iterator[Fault]:
    steps = photometer.step_recording
    response = photometer.step_response
    start_s, stop_s = np.multiply(timing.window, timing.exposure_s)
    lag_s = max(abs(response.time_constant_s - timing.lag_s), 1e-12)
    carryover = lag_s * (np.exp(-start_s / lag_s) - np.exp(-stop_s / lag_s)) / (stop_s - start_s)
    if carryover > _LAG_LIMIT:
        yield Fault(
            "slow-detector",
            f"the time constant is {response.time_constant_s * 1e3:.3g} ms, so at an exposure of "
            f"{timing.exposure_s * 1e3:.3g} ms a reading includes {carryover:.1%} of the previous one",
            "Lower the amplifier's gain or load resistor, or calibrate to find a safe exposure.",
        )
    frequency_hz, amplitude_v, plot = estimate_mains_flicker(steps)
    guide.plot(plot)
    relative_amplitude = amplitude_v / np.abs(steps.contrast_v).max() * steps.lit_fraction
    if relative_amplitude > _MAINS_LIMIT:
        yield Fault(
            "mains-flicker",
            f"the signal oscillates at {frequency_hz:g} Hz by {relative_amplitude:.1%} of white, "
            "even while the display is black",
            "Turn the room's lights off or shield the detectors. At 50 or 60 Hz, look for a ground loop.",
        )
    if abs(drift := estimate_drift_per_minute(steps)) > DRIFT_LIMIT_PER_MINUTE:
        yield create_drift_fault(drift)


def _find_grey_faults(
    photometer: Photometer, drive_levels: np.ndarray, boost: np.ndarray, guide: Guide
) -> Iterator[Fault]:
    channel = np.abs(photometer.step_recording.contrast_v).argmax()
    grey_response = GreyResponse.measure_levels(
        photometer, drive_levels, _GREY_LEVEL_COUNT, float(boost[channel])
    )
    guide.plot(grey_response.create_plot())
    if grey_response.max_error > _GREY_LIMIT + 3 * estimate_relative_noise(photometer):
        yield Fault(
            "nonlinear-display",
            f"grey levels deviate by up to {grey_response.max_error:.0%} of white; "
            f"the display's gamma is {grey_response.gamma:.2f}",
            "Calibrate, or use binary patterns.",
        )
