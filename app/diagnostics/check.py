"""Check a rig for faults."""

import logging
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from ...acquisition.plan import Plan
from ...acquisition.sequencer import Sequencer
from ...acquisition.storage.schema import Fault
from ...calibration.channel_checks import check_channels
from ...calibration.guide import Guide, Plot
from ...calibration.light_checks import CheckResults, check_light
from ...calibration.run_corrections import RunCorrections
from ...drivers.gamma import GreyDisplaySettings
from ...patterns.build import build_patterns
from ..rigs.config import DEFAULT_RIG
from ..rigs.connection import RigSource, ensure_connected

_logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class DiagnosticReport:
    """The result of `check`."""

    rig: str
    simulated: bool
    date: str
    faults: list[Fault]
    unchecked: list[str]
    """The checks that could not be performed."""
    snr_db: float | None
    """The signal-to-noise ratio of one reading of a half-lit pattern."""
    exposure_s: float
    expected_s: float
    """The estimated duration of the plan, or of one frame of a continuous plan."""
    rig_time_s: float
    """The duration of the check, on the rig's clock."""
    plots: list[Plot]

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON output of a rig check."""
        return {
            "rig": self.rig,
            "simulated": self.simulated,
            "date": self.date,
            "faults": [fault.to_dict() for fault in self.faults],
            "unchecked": self.unchecked,
            "snr_db": self.snr_db,
            "exposure_s": self.exposure_s,
            "expected_s": self.expected_s,
            "rig_time_s": self.rig_time_s,
        }

    def format_verdict(self) -> str:
        """Return one line with the names of the rig and its faults."""
        if self.faults:
            verdict = ", ".join(fault.name for fault in self.faults)
        elif self.unchecked:
            verdict = "no fault found in what could be checked"
        else:
            verdict = "no fault found"
        return f"{self.rig}{' (simulated)' if self.simulated else ''}: {verdict}"

    def format_notes(self) -> list[str]:
        """Return lines with the signal-to-noise ratio, the plan's duration and the omitted checks."""
        exposure = f"{self.exposure_s * 1e3:.3g} ms"
        notes = []
        if self.snr_db is not None:
            notes.append(f"Signal-to-noise ratio: {self.snr_db:.0f} dB in {exposure}.")
        notes.append(f"The plan takes about {self.expected_s:.1f} s, at {exposure} an exposure.")
        notes.extend(f"Not checked: {description}." for description in self.unchecked)
        return notes


def check(
    rig: RigSource = DEFAULT_RIG, plan: Plan | None = None, guide: Guide | None = None, *, fast: bool = False
) -> DiagnosticReport:
    """Test a rig for faults.

    Parameters
    ----------
    rig
        A rig, its name or its file; or connected `Devices`.
    plan
        The plan whose timing is tested; by default `Plan()`.
    guide
        Prompts the operator. Without one, checks that need an operator are skipped on a real rig.
    fast
        Run a simulated rig's clock as fast as possible.
    """
    plan = plan or Plan()
    patterns = build_patterns(plan)
    results = CheckResults()
    plots = []
    with ensure_connected(rig, fast) as devices:
        rig = devices.rig
        start_s = devices.clock.now()
        operator_guide = devices.wrap_guide(guide)

        def record_plot(plot: Plot) -> None:
            plots.append(plot)
            operator_guide.plot(plot)

        guide = replace(operator_guide, plot=record_plot)
        devices.rotate_wave_plate(None)
        guide.tell("Measuring the display's delay and refresh rate.")
        display_timing = devices.measure_display_timing(guide.tick)
        timing = devices.compute_timing(plan)
        sequencer = Sequencer(patterns, devices.display.info, devices.detector.info, timing, rig.sync)
        expected_s = sequencer.estimate_duration_s(devices.display, plan.frames or 1)
        display_settings = rig.resolve_device("display")[1]
        drive_levels = None
        if isinstance(display_settings, GreyDisplaySettings) and not devices.display.info.binary:
            drive_levels = display_settings.compute_drive_levels()

        recorder = devices.create_unsynchronized_recorder(guide.tick)
        photometer = check_light(recorder, timing, display_timing, drive_levels, guide, results)
        if photometer and devices.detector.info.photodiodes == 2:
            rotate_wave_plate = devices.rotate_wave_plate if devices.wave_plate else None
            unmixing = RunCorrections(2, rig.calibration).unmixing
            check_channels(photometer, rotate_wave_plate, unmixing, guide, results)
        report = DiagnosticReport(
            rig=rig.name,
            simulated=rig.is_simulated("detector"),
            date=datetime.now().astimezone().isoformat(timespec="seconds"),
            faults=results.faults,
            unchecked=results.unchecked,
            snr_db=results.snr_db,
            exposure_s=timing.exposure_s,
            expected_s=expected_s,
            rig_time_s=devices.clock.now() - start_s,
            plots=plots,
        )
    _logger.info("Checked %s", report.format_verdict())
    return report
