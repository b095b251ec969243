"""The steps of a rig calibration. A step that needs the operator is omitted if its prompt is skipped."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..common.errors import SolopixError
from ..drivers.base import WavePlate
from ..drivers.field import FieldSettings
from ..drivers.gamma import GreyDisplaySettings
from .amplifier import BOOST_LIMIT, find_coupling_fault, measure_boost
from .display_timing import DisplayTiming
from .field_maps import ScanFunction, UnusableScanError, locate_object, measure_flat_field
from .grey_response import GreyResponse
from .guide import Guide, Plot
from .monitors import create_unmodulated_fault, detect_clipping
from .photometer import Photometer
from .polarization import WavePlateScan, compute_gain_and_crosstalk, measure_prompted_contrasts
from .step_response import StepRecording, StepResponse
from .unsynchronized_recorder import UnsynchronizedRecorder

_RANGES_V = (0.2, 1.0, 5.0, 10.0)
# A range is narrowed only if it leaves this headroom, since metal can be brighter than a white card.
_HEADROOM = 2.0
_GREY_LEVEL_COUNT = 23
_PLATE_ANGLE_COUNT = 12
_MAX_CROSSTALK = 0.2


@dataclass
class CalibrationProcedure:
    """One calibration of a connected rig."""

    recorder: UnsynchronizedRecorder
    wave_plate: WavePlate | None
    field: FieldSettings
    guide: Guide
    reconnect_with_range: Callable[[float], UnsynchronizedRecorder] | None
    """Reconnects the detector with another input range in volts. None if its range is fixed."""
    create_scan_function: Callable[[float | None], ScanFunction]
    """Returns a scan function for an exposure time in seconds, or for the default if None."""
    display_timing: DisplayTiming
    """The correction that `recorder`'s display applies."""

    def run(self) -> dict[str, Any]:
        """Run all steps and return the measured fields of a `Calibration`, by name.

        Raises
        ------
        SolopixError
            If the signal clips, is AC-coupled or is not modulated.
        """
        guide = self.guide
        has_white_card = guide.request_action("white-card")
        steps = self._select_input_range(may_narrow=has_white_card)
        response = StepResponse.measure_edges(self.recorder, steps)
        photometer = Photometer(self.recorder, steps, response)
        values = (
            {"peak_v": np.abs(steps.volts).max()}
            | self._report_timing(response)
            | self._measure_dark_levels()
        )
        values |= self._measure_grey_response(photometer)
        scan = self.create_scan_function(values["exposure_s"] and 2 * values["exposure_s"])
        if has_white_card:
            values |= self._measure_flat_field(scan)
        else:
            guide.tell("Flat field: skipped, as it needs a white card.")
        if steps.detector.photodiodes == 2:
            values |= self._measure_channel_response(response)
        guide.request_action("specimen")
        return values | self._locate_object(scan)

    def _select_input_range(self, may_narrow: bool) -> StepRecording:
        steps = StepRecording.record_steps(self.recorder)
        current_range_v = self.recorder.detector.info.limits_v[1]
        if self.reconnect_with_range:
            required_range_v = _HEADROOM * np.abs(steps.volts).max()
            best_range_v = next(
                (range_v for range_v in _RANGES_V if range_v >= required_range_v), _RANGES_V[-1]
            )
            while steps.clipped_fraction.any() and current_range_v < _RANGES_V[-1]:
                current_range_v = next(range_v for range_v in _RANGES_V if range_v > 1.01 * current_range_v)
                self.recorder = self.reconnect_with_range(current_range_v)
                steps = StepRecording.record_steps(self.recorder)
                best_range_v = current_range_v
            if may_narrow and steps.is_modulated and best_range_v < 0.99 * current_range_v:
                self.recorder = self.reconnect_with_range(best_range_v)
                steps = StepRecording.record_steps(self.recorder)
        self.guide.plot(steps.create_plot())
        fault = detect_clipping(steps.volts, steps.detector)
        fault = fault or find_coupling_fault(steps, self.display_timing.response.coupling_time_s)
        if not fault and not steps.is_modulated:
            fault = create_unmodulated_fault(steps.contrast_v, steps.black_v, steps.detector)
        if fault:
            raise SolopixError(f"The rig cannot be calibrated. {fault}")
        self.guide.tell(
            f"Input range: ±{steps.detector.limits_v[1]:g} V, "
            f"of which white uses {np.abs(steps.volts).max():.2f} V."
        )
        return steps

    def _report_timing(self, response: StepResponse) -> dict[str, Any]:
        exposure_s = response.compute_min_exposure_s(self.recorder.display.info, self.recorder.detector.info)
        response = replace(response, delay_s=response.delay_s + self.display_timing.delay_offset_s)
        self.guide.plot(response.plot)
        refresh_text = f", refresh {1 / response.refresh_s:.2f} Hz" if response.refresh_s else ""
        exposure_text = f" Shortest safe exposure: {exposure_s * 1e3:.3g} ms." if exposure_s else ""
        self.guide.tell(
            f"Delay {response.delay_s * 1e3:.1f} ms{refresh_text}, "
            f"settling {response.settle_s * 1e3:.3g} ms.{exposure_text}"
        )
        return {
            "delay_s": response.delay_s,
            "refresh_s": response.refresh_s,
            "time_constant_s": response.time_constant_s,
            "settle_s": response.settle_s,
            "exposure_s": exposure_s,
        }

    def _measure_dark_levels(self) -> dict[str, Any]:
        if not self.guide.request_action("cover-all"):
            self.guide.tell("Dark offset and noise: skipped.")
            return {}
        volts = self.recorder.record_images(np.zeros((1, 8, 8), np.uint8), 1.0).get_samples_v(0, 0.6, 0.95)
        self.guide.request_action("uncover")
        offsets, noises = (
            " and ".join(f"{value_v * 1e3:.2f}" for value_v in row) for row in (volts.mean(0), volts.std(0))
        )
        self.guide.tell(f"Dark offset {offsets} mV; noise per sample {noises} mV.")
        return {"dark_v": volts.mean(0), "noise_v": volts.std(0)}

    def _measure_grey_response(self, photometer: Photometer) -> dict[str, Any]:
        if self.recorder.display.info.binary or not isinstance(self.field, GreyDisplaySettings):
            return {}
        if np.abs(measure_boost(photometer)).max() > BOOST_LIMIT:
            self.guide.tell(
                "Grey response: skipped, as complementary patterns do not sum to white. Run a rig check."
            )
            return {}
        grey_response = GreyResponse.measure_levels(
            photometer, self.field.compute_drive_levels(), _GREY_LEVEL_COUNT, boost=0
        )
        self.guide.plot(grey_response.create_plot())
        self.guide.tell(f"Grey response: gamma {grey_response.gamma:.2f}.")
        return {"gamma": grey_response.gamma, "gamma_table": grey_response.build_gamma_table()}

    def _measure_flat_field(self, scan: ScanFunction) -> dict[str, Any]:
        try:
            flat, area = measure_flat_field(scan, self.recorder.display.info, self.field)
        except UnusableScanError as reason:
            self.guide.tell(f"Flat field: skipped, as {reason}.")
            return {}
        self.guide.plot(Plot("Flat field", image=flat))
        self.guide.tell(f"Flat field: the minimum is {flat.min() / flat.max():.0%} of the maximum.")
        return {"flat": flat, "flat_area": area}

    def _measure_channel_response(self, response: StepResponse) -> dict[str, Any]:
        values: dict[str, Any] = {}
        states = None
        if self.guide.request_action("mirror"):
            photometer = Photometer(self.recorder, self._record_steps_with_headroom(), response)
            if self.wave_plate:
                plate_scan = WavePlateScan.scan_angles(
                    photometer, self.wave_plate.turn_to, _PLATE_ANGLE_COUNT
                )
                self.guide.plot(plate_scan.create_plot())
                states = plate_scan.compute_pure_states()
                values["plate_zero_deg"] = plate_scan.zero_deg
            else:
                prompts = ("polarizer-parallel", "polarizer-perpendicular", "polarizer-parallel")
                states = measure_prompted_contrasts(photometer, self.guide, prompts)
                # Averaging the first and last measurements cancels linear drift.
                states = None if states is None else np.array([states[::2].mean(0), states[1]])
        if states is None:
            self.guide.tell("Gain and crosstalk: skipped.")
            return {}
        gain_ratio, crosstalk = compute_gain_and_crosstalk(states)
        if not (0.05 < gain_ratio < 20 and crosstalk.min() > -0.02 and crosstalk.max() < _MAX_CROSSTALK):
            self.guide.tell(
                "Gain and crosstalk: skipped, as the detectors do not separate the polarizations. "
                "Run a rig check."
            )
            return {}
        zero_text = f" The wave plate's zero is at {values['plate_zero_deg']:.2f}°." if values else ""
        self.guide.tell(
            f"Gain ratio {gain_ratio:.3f}; crosstalk {crosstalk[0]:.1%} and {crosstalk[1]:.1%}.{zero_text}"
        )
        return values | {"gain_ratio": gain_ratio, "crosstalk": crosstalk}

    def _record_steps_with_headroom(self) -> StepRecording:
        """Record with white dimmed so that neither detector clips if it receives all the light."""
        steps = StepRecording.record_unclipped_steps(self.recorder)
        headroom = 0.8 * steps.detector.limits_v[1] / np.abs(steps.volts).sum(1).max()
        steps = (
            steps
            if headroom >= 1
            else StepRecording.record_steps(self.recorder, headroom * steps.lit_fraction)
        )
        if fault := detect_clipping(steps.volts, steps.detector):
            raise SolopixError(f"The mirror is too bright. {fault}")
        return steps

    def _locate_object(self, scan: ScanFunction) -> dict[str, Any]:
        try:
            contrast, area = locate_object(scan, self.recorder.display.info, self.field)
        except UnusableScanError as reason:
            self.guide.tell(f"Object: not located, as {reason}.")
            return {}
        self.guide.plot(Plot("Object location", image=contrast))
        if area is None:
            self.guide.tell("Object: no significant contrast with the background.")
        else:
            self.guide.tell("Object: top {}, left {}, height {} and width {} pixels.".format(*area))
        return {"object_area": area}
