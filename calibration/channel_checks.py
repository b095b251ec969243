"""Diagnosis of the two detector channels and the source's polarization."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ..acquisition.storage.schema import Fault
from .guide import Guide
from .light_checks import CheckResults
from .monitors import detect_dead_channel
from .photometer import Photometer
from .polarization import WavePlateScan, measure_prompted_contrasts
from .step_response import StepRecording

_CROSSTALK_LIMIT = 0.03
# Metal preserves nearly all of the source's degree of linear polarization.
_MIN_DOLP = 0.5
_ANGLE_LIMIT_DEG = 10.0
_ALIGNED_S1_THRESHOLD = 0.85
_MIN_SIGNAL_TO_NOISE = 4


def check_channels(
    photometer: Photometer,
    turn_wave_plate: Callable[[float], object] | None,
    unmixing: np.ndarray,
    guide: Guide,
    results: CheckResults,
) -> None:
    """Test for dead, swapped or coupled channels and for polarizer faults.

    Parameters
    ----------
    photometer
        The result of `check_light`.
    turn_wave_plate
        Rotates the wave plate to an angle in degrees from its zero. None if the rig has none.
    unmixing
        The calibration's (2, 2) gain and crosstalk correction.
    guide
        Receives prompts, progress messages and plots.
    results
        Faults and skipped tests are appended to it.
    """
    guide.tell("Testing each detector.")
    steps = photometer.step_recording
    isolated_v = measure_prompted_contrasts(photometer, guide, ("cover-parallel", "cover-perpendicular"))
    guide.request_action("uncover")
    # Measuring each detector alone keeps crosstalk from masking a dead channel.
    signal_v = steps.contrast_v if isolated_v is None else np.abs(isolated_v).max(1)[::-1]
    is_dead = any(fault.name == "dead-channel" for fault in results.faults)
    if not is_dead and (dead_channel_fault := detect_dead_channel(signal_v, 2 * steps.level_noise_v)):
        results.faults.append(dead_channel_fault)
        is_dead = True
    if is_dead:
        results.unchecked.append("polarization, which needs both detectors")
        return
    if isolated_v is not None and signal_v.min() < _MIN_SIGNAL_TO_NOISE * steps.level_noise_v.max():
        results.unchecked.append(
            "dead-channel and polarization, since one detector's signal is within the noise"
        )
        return
    is_swapped = (
        isolated_v is not None and isolated_v[0, 0] * isolated_v[1, 1] > isolated_v[0, 1] * isolated_v[1, 0]
    )
    if isolated_v is None:
        results.unchecked.append("channel-crosstalk, for which each detector must be covered in turn")
    else:
        results.faults += _find_wiring_faults(isolated_v[::-1], is_swapped, unmixing, steps)
        unmixing = np.linalg.inv((isolated_v / np.abs(isolated_v).max(1, keepdims=True))[::-1].T)
    if not guide.request_action("metal"):
        results.unchecked.append("the source's polarization, which needs a metal target")
        return
    guide.tell("Measuring the polarization.")
    initial_steps = StepRecording.record_steps(photometer.recorder, steps.lit_fraction)
    metal_photometer = replace(
        photometer, step_recording=StepRecording.record_unclipped_steps(photometer.recorder, initial_steps)
    )
    if (
        metal_photometer.step_recording.is_modulated
        and not metal_photometer.step_recording.clipped_fraction.any()
    ):
        polarization = _measure_polarization(metal_photometer, turn_wave_plate, unmixing, guide)
        reported_names = {fault.name for fault in results.faults}
        results.faults += (
            fault for fault in _find_source_faults(polarization) if fault.name not in reported_names
        )
    else:
        results.unchecked.append("the source's polarization, since the metal was too dark or too bright")
    guide.request_action("specimen")


def _find_wiring_faults(
    isolated_v: np.ndarray, is_swapped: bool, unmixing: np.ndarray, steps: StepRecording
) -> Iterator[Fault]:
    """Yield the faults shown by `isolated_v`, the (uncovered detector, channel) contrasts."""
    if is_swapped:
        yield Fault(
            "swapped-channels",
            "covering the parallel detector darkens the perpendicular channel",
            "Swap the two cables, or their order in the rig's channels.",
        )
    # Crosstalk that the calibration corrects is not a fault.
    corrected_v = (
        np.abs(isolated_v) if is_swapped else np.minimum(np.abs(isolated_v), np.abs(isolated_v @ unmixing.T))
    )
    crosstalk = float(
        np.max((corrected_v.min(1) - 6 * steps.level_noise_v.max()) / np.abs(isolated_v).max(1))
    )
    if crosstalk > _CROSSTALK_LIMIT:
        yield Fault(
            "channel-crosstalk",
            f"a covered detector's channel carries {crosstalk:.0%} of the other channel's signal",
            "Buffer each photodiode with an amplifier, for a source impedance under 1 kΩ, "
            "or lower the sample rate.",
        )


def _measure_polarization(
    photometer: Photometer,
    turn_wave_plate: Callable[[float], object] | None,
    unmixing: np.ndarray,
    guide: Guide,
) -> complex:
    """Return (S1 + i S2) / S0."""
    if turn_wave_plate:
        scan = WavePlateScan.scan_angles(photometer, turn_wave_plate, 4)
        guide.plot(scan.create_plot())
        return replace(scan, volts=scan.volts @ unmixing.T).complex_polarization

    def measure_normalized_s1() -> float:
        parallel, perpendicular = unmixing @ photometer.measure_contrast_v()
        return float((parallel - perpendicular) / (parallel + perpendicular))

    s1 = measure_normalized_s1()
    if abs(s1) < _ALIGNED_S1_THRESHOLD and guide.request_action("polarizer-45"):
        return complex(s1, -measure_normalized_s1())
    return complex(s1, 0)


def _find_source_faults(polarization: complex) -> Iterator[Fault]:
    angle_deg = float(np.degrees(np.angle(polarization)) / 2)
    if abs(polarization) < _MIN_DOLP:
        yield Fault(
            "unpolarized-source",
            f"light from the metal is only {abs(polarization):.0%} polarized",
            "Put a polarizer after the display, along the splitter's axis.",
        )
    elif abs(angle_deg) > 90 - _ANGLE_LIMIT_DEG:
        yield Fault(
            "swapped-channels",
            "the perpendicular channel receives nearly all of the light from the metal",
            "Swap the two cables, or turn the polarizer by 90°.",
        )
    elif abs(angle_deg) > _ANGLE_LIMIT_DEG:
        yield Fault(
            "polarizer-misaligned",
            f"light from the metal is polarized {abs(angle_deg):.0f}° from the splitter's axis",
            "Turn the polarizer until the perpendicular channel is darkest, "
            "or calibrate the wave plate's zero.",
        )
