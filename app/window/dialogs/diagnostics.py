"""Dialogs that check and calibrate a rig."""

from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QWidget

from ....acquisition.plan import Plan
from ....calibration.guide import Guide
from ...diagnostics.calibrate import calibrate
from ...diagnostics.check import DiagnosticReport, check
from ...diagnostics.html_report import write_report
from ...rigs.config import Rig, save_calibration
from ..widgets import CheckBox, create_button
from .guided import GuidedDialog


class CheckDialog(GuidedDialog):
    """Diagnoses the faults of `rig` for `plan`, and writes a report."""

    def __init__(self, parent: QWidget, rig: Rig, plan: Plan) -> None:
        description = (
            "Diagnoses faults in under a minute. Leave the object in position. With two detectors, "
            "you need a cover and a piece of bare metal."
        )
        super().__init__(parent, f"Check {rig.name}", description, rig.is_simulated("detector"))
        self._rig = rig
        self._plan = plan
        self.report_path: Path | None = None
        self._report_button = create_button("Open report", on_click=self._open_report)
        self._report_button.setEnabled(False)
        self.extra_controls.addWidget(self._report_button)

    def run_procedure(self, guide: Guide) -> tuple[DiagnosticReport, Path]:
        """Check the rig. Return the report and the path of its file."""
        report = check(self._rig, self._plan, guide, fast=self._rig.simulated)
        return report, write_report(report)

    def handle_result(self, result: tuple[DiagnosticReport, Path]) -> None:
        """List the faults and notes, and enable the report button."""
        report, self.report_path = result
        self.show_outcome(report.format_verdict(), success=not report.faults)
        lines = [*map(str, report.faults), *report.format_notes(), f"Report: {self.report_path}"]
        self.log.set_message("\n".join(lines))
        self._report_button.setEnabled(True)

    def _open_report(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(self.report_path)))


class CalibrateDialog(GuidedDialog):
    """Calibrates `rig`, and saves the result for `source`, its path or built-in name."""

    def __init__(self, parent: QWidget, rig: Rig, source: str) -> None:
        description = (
            "Characterizes the rig, and saves the result in its file for later runs. You need a white card, "
            "a cover and, with two detectors, a mirror. Any step can be skipped."
        )
        super().__init__(parent, f"Calibrate {rig.name}", description, rig.is_simulated("detector"))
        self._rig = rig
        self._source = source
        self._aim_at_object = False
        self.aim_check_box = CheckBox("Aim the patterns at the object")
        self.extra_controls.addWidget(self.aim_check_box)

    def read_options(self) -> None:
        """Read whether to aim the patterns."""
        self._aim_at_object = self.aim_check_box.isChecked()

    def run_procedure(self, guide: Guide) -> Path:
        """Calibrate the rig, and return the path of the file that stores the result."""
        rig = calibrate(self._rig, guide, aim=self._aim_at_object, fast=self._rig.simulated)
        # A cancellation during the last step must not save the result.
        guide.tick()
        return save_calibration(rig, self._source)

    def handle_result(self, result: Path) -> None:
        """Show where the calibration was saved."""
        self.show_outcome(f"Calibration saved in {result}", success=True)
