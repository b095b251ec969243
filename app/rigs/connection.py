"""Connect to a rig's devices."""

import logging
import math
import pkgutil
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from ...acquisition.plan import Plan
from ...acquisition.timing import Timing, plan_timing
from ...calibration.display_timing import DisplayTiming
from ...calibration.guide import Guide, Prompt
from ...calibration.pulse_test import measure_normal_pulse_response, measure_pulse_response
from ...calibration.unsynchronized_recorder import UnsynchronizedRecorder
from ...common.errors import DeviceError, SolopixError, UsageError
from ...drivers.base import Detector, Display, WavePlate
from ...drivers.clock import Clock, SystemClock
from ...drivers.retimed_display import RetimedDisplay
from ...drivers.table import Kind
from ...sim_hardware.bench import Bench
from ...sim_hardware.clock import SimulatedClock
from ...sim_hardware.mirrored_display import MirroredDisplay
from ...sim_hardware.simulated_operator import SimulatedOperator
from .config import Rig, load_rig

_logger = logging.getLogger(__name__)


class Devices:
    """A connected rig, which can serve consecutive runs. Close it, or use it as a context manager.

    Parameters
    ----------
    rig
        The rig to connect.
    fast
        Run a simulated rig's clock as fast as possible.
    bench
        The simulated bench that device emulators share, if the rig's drivers talk to emulators.

    Raises
    ------
    DeviceError
        If any device cannot be connected. The message lists every failure.
    """

    def __init__(self, rig: Rig, fast: bool = False, bench: Bench | None = None) -> None:
        if fast and not rig.simulated:
            raise SolopixError(f"Only a simulated clock can run fast, but {rig.name} has real devices.")
        rig.check_calibration()
        self.rig = rig
        self.fast = fast
        self._is_emulated = bench is not None
        if bench is None and any(map(rig.is_simulated, rig.iterate_device_kinds())):
            clock = SimulatedClock(math.inf if fast else 1.0) if rig.simulated else SystemClock()
            bench = Bench(rig.bench, clock)
        self.bench = bench
        self.clock: Clock = bench.clock if bench else SystemClock()
        devices: dict[str, Any] = {}
        failures = []
        with ExitStack() as exit_stack:
            for kind in rig.iterate_device_kinds():
                try:
                    devices[kind] = self.open_device(kind, exit_stack)
                except DeviceError as error:
                    _logger.info("Cannot connect the %s of %s", kind, rig.name, exc_info=True)
                    failures.append(str(error))
            if failures:
                raise DeviceError(" Also: ".join(failures))
            self._exit_stack = exit_stack.pop_all()
        self.display: Display = devices["display"]
        has_real_display = not (rig.is_simulated("display") or self._is_emulated)
        if bench and rig.is_simulated("detector") and has_real_display:
            self.display = MirroredDisplay(self.display, bench)
        self._uncorrected_display: Display | None = None
        self.display_timing: DisplayTiming | None = None
        """The latest result of `measure_display_timing`."""
        self.detector: Detector = devices["detector"]
        self.wave_plate: WavePlate | None = devices.get("wave_plate")

    def reconfigure_detector(self, **settings: Any) -> None:
        """Reconnect the detector with changed `settings`, and update `rig` to match."""
        self.detector.close()
        self.rig = self.rig.changed(detector=self.rig.detector | settings)
        self.detector = self.open_device("detector", self._exit_stack)

    def rotate_wave_plate(self, angle_deg: float | None) -> float | None:
        """Rotate the wave plate, and return the angle reached; None if the rig has no wave plate.

        Angles are relative to the calibrated zero. None selects 0, where the detectors measure the
        parallel and perpendicular components. Any other angle without a wave plate raises `UsageError`.
        """
        zero_deg = self.rig.plate_zero_deg
        if self.wave_plate is not None:
            return round(self.wave_plate.turn_to(zero_deg + (angle_deg or 0.0)) - zero_deg, 3) % 360
        if angle_deg is not None:
            raise UsageError(
                f"The plan sets `wave_plate_deg`, but the rig {self.rig.name} has no wave plate."
            )
        return None

    def measure_display_timing(
        self, check_cancelled: Callable[[], None], quick: bool = False
    ) -> DisplayTiming:
        """Measure the light's delay and refresh period, and correct `display` for them where necessary.

        With `quick`, the full pulse test runs only if a shorter one finds anything unusual.
        """
        self.display = self._uncorrected_display or self.display
        self._uncorrected_display = None
        self.display_timing = None
        info = self.display.info
        recorder = self.create_unsynchronized_recorder(check_cancelled)
        response = measure_normal_pulse_response(recorder) if quick else None
        timing = DisplayTiming.from_response(info, response or measure_pulse_response(recorder))
        refresh_s = timing.panel_period_s if info.exposures_per_refresh == 1 else None
        if refresh_s or timing.delay_offset_s:
            _logger.info(
                "Retiming the display: refresh_s=%s, delay offset %s s", refresh_s, timing.delay_offset_s
            )
            self._uncorrected_display = self.display
            self.display = RetimedDisplay(self.display, refresh_s, timing.delay_offset_s)
        self.display_timing = timing
        return timing

    def prepare_screen(self) -> None:
        """Measure a screen's timing, on which a run's exposure depends. Other displays need nothing.

        Raises
        ------
        SolopixError
            If each refresh holds several exposures and the flips do not coincide with the refreshes.
        """
        if self.display.info.refresh_s is None:
            return
        fault = self.measure_display_timing(lambda: None, quick=True).find_refresh_fault()
        if fault and self.display.info.exposures_per_refresh > 1:
            raise SolopixError(str(fault))

    def compute_timing(self, plan: Plan) -> Timing:
        """Return the timing of `plan` on this rig. The calibration supplies any unset value."""
        sync = self.rig.sync
        exposure_s = plan.exposure_s
        if calibration := self.rig.calibration:
            sync = calibration.fill_sync_settings(sync, plan.exposure_s)
            exposure_s = exposure_s or calibration.exposure_s
        flip_period_s = None
        if self.display_timing and self.display_timing.panel_period_s:
            flip_period_s = self.display_timing.response.flip_period_s
        return plan_timing(exposure_s, self.display.info, self.detector.info, sync, flip_period_s)

    def create_unsynchronized_recorder(self, check_cancelled: Callable[[], None]) -> UnsynchronizedRecorder:
        """Return a recorder for test patterns, which calls `check_cancelled` while it waits."""
        return UnsynchronizedRecorder(self.display, self.detector, self.clock, check_cancelled)

    def wrap_guide(self, guide: Guide | None) -> Guide:
        """Return `guide`, extended on a simulated bench to perform each prompt that is not skipped."""
        guide = guide or Guide()
        if self.bench is None or not (self._is_emulated or self.rig.is_simulated("detector")):
            return guide
        operator = SimulatedOperator(self.bench)
        ask = guide.ask or (lambda prompt: True)

        def perform_if_confirmed(prompt: Prompt) -> bool:
            if confirmed := ask(prompt):
                operator.perform_action(prompt.name)
            return confirmed

        return replace(guide, ask=perform_if_confirmed)

    def open_device(self, kind: Kind, exit_stack: ExitStack) -> Any:
        """Connect and return the rig's device of this kind. `exit_stack` closes it."""
        driver, settings = self.rig.resolve_device(kind)
        is_simulated = self.rig.is_simulated(kind)
        device = pkgutil.resolve_name(driver.device)(settings, self.bench if is_simulated else self.clock)
        exit_stack.callback(device.close)
        # The window connects a simulated rig for every duration estimate.
        level = logging.DEBUG if is_simulated else logging.INFO
        _logger.log(level, "Connected the %s of %s: %r", kind, self.rig.name, settings)
        return device

    def close(self) -> None:
        """Disconnect all devices. Further calls have no effect."""
        self._exit_stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


RigSource = str | Path | Rig | Devices


def ensure_connected(rig: RigSource, fast: bool = False) -> AbstractContextManager[Devices]:
    """Return a context manager that connects `rig`. Connected `Devices` are reused, and stay open."""
    return nullcontext(rig) if isinstance(rig, Devices) else Devices(load_rig(rig), fast)
