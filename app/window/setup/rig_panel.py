"""The Rig tab: rig selection, the simulated scene, diagnostics and training."""

from contextlib import suppress
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFileDialog, QFormLayout, QGroupBox, QWidget

from ....common.directories import get_rigs_directory
from ....common.errors import SolopixError
from ....common.images import Area, Shape
from ....sim_hardware.registry import BUILT_IN_RIGS
from ....sim_hardware.settings import FAULTS, BenchSettings
from ...rigs.config import Rig, list_saved_rigs, load_rig
from ..forms import SettingsForm
from ..labels import format_identifier
from ..theme import REAL_STYLE, SIMULATED_STYLE, WARNING_STYLE
from ..widgets import (
    STRETCH,
    CheckBox,
    create_button,
    create_column,
    create_combo_box,
    create_container,
    create_label,
    create_row,
)

_SCENE_SUGGESTIONS = {
    "scene": ("glyph:3", "glyph:R", "chart", "polarizers", "moving", "white"),
    "materials": ("steel,stone", "steel,wood", "stone,wood"),
}
_BADGE_NAME_WIDTH_PX = 160


class RigPanel(QWidget):
    """Selects the rig, and overrides its scene, fault, calibration and field.

    The panel also updates `badges` and `roi_banner`, which the window shows outside the tab so that they
    are always visible.
    """

    failed = Signal(str)
    changed = Signal()
    """Emitted when the rig or any override changes."""
    rig_loaded = Signal()
    """Emitted when a rig has been selected and read."""

    def __init__(self) -> None:
        super().__init__()
        self.locked = False
        self._rig_simulated = True
        self._run_simulated: bool | None = None
        self._roi_field: tuple[Area, Shape] | None = None

        self.rig_combo = create_combo_box("A built-in simulated bench, or one of your own rigs.", 12)
        for source in (*BUILT_IN_RIGS, *list_saved_rigs()):
            self.rig_combo.addItem(Path(source).stem, str(source))
        self.new_button = create_button("New…", "Find and test your devices, and save them as a rig.")
        self.edit_button = create_button("Edit…", "Change this rig's devices and their settings.")
        self._open_button = create_button("Open…", "Load a rig file.", self._browse_for_rig)
        self._device_form = QFormLayout()
        self.connect_button = create_button(
            "Connect", "Real devices stay connected between runs, until you disconnect them."
        )

        self.scene_form = SettingsForm(
            BenchSettings, _SCENE_SUGGESTIONS.keys(), _SCENE_SUGGESTIONS, {"materials": "none"}
        )
        self.fault_combo = create_combo_box("A fault to inject into the simulated bench.")
        self.fault_combo.addItems(["none", *FAULTS])
        self.scene_form.add_row("Fault", self.fault_combo)
        self._bench_group = QGroupBox("Simulated bench")
        self._bench_group.setLayout(create_column(self.scene_form))

        self.align_button = create_button("Align…", "Show large live readings, for adjusting the optics.")
        self.check_button = create_button("Check…", "Diagnose the rig's faults.")
        self.calibrate_button = create_button(
            "Calibrate…", "Characterize the rig, so that later runs are corrected."
        )
        self.calibration_check_box = CheckBox()
        diagnostics_group = QGroupBox("Diagnostics")
        diagnostics_group.setLayout(
            create_column(
                create_row(self.align_button, self.check_button, self.calibrate_button),
                self.calibration_check_box,
            )
        )

        self.collect_button = create_button(
            "Collect training data…", "Acquire known objects, for blind imaging."
        )
        self.train_button = create_button("Train…", "Train a model.")
        training_group = QGroupBox("Training")
        training_group.setLayout(create_row(self.collect_button, self.train_button))

        self.rig_badge = create_label()
        self._run_badge = create_label()
        self.badges = create_container(create_row(self._run_badge, self.rig_badge))
        self._roi_label = create_label(word_wrap=True)
        self._roi_label.setStyleSheet(SIMULATED_STYLE)
        self.full_field_button = create_button(
            "Full field", "Project the patterns on the full field again.", lambda: self.set_roi_field(None)
        )
        self.roi_banner = create_container(
            create_row(self._roi_label, self.full_field_button, expand=self._roi_label)
        )
        self.roi_banner.hide()

        self.setLayout(
            create_column(
                self.rig_combo,
                create_row(self.new_button, self.edit_button, self._open_button),
                self._device_form,
                self.connect_button,
                self._bench_group,
                diagnostics_group,
                training_group,
                STRETCH,
            )
        )
        self.rig_combo.currentIndexChanged.connect(self._load_selected_rig)
        for signal in (
            self.scene_form.changed,
            self.fault_combo.currentIndexChanged,
            self.calibration_check_box.toggled,
        ):
            signal.connect(self.changed)
        self._load_selected_rig()

    @property
    def source(self) -> str:
        """The selected rig's built-in name or file path."""
        return self.rig_combo.currentData()

    def get_rig(self) -> Rig:
        """Return the selected rig with all overrides, including the ROI field."""
        rig = self.get_full_field_rig()
        if self._roi_field is None:
            return rig
        from ...rigs.roi import apply_field

        return apply_field(rig, *self._roi_field)

    def get_full_field_rig(self) -> Rig:
        """Return the selected rig without the ROI field. Its file is reread, so edits need no restart."""
        rig = load_rig(self.source)
        if self.calibration_check_box.isEnabled() and not self.calibration_check_box.isChecked():
            rig = rig.changed(calibration=None)
        if not rig.is_simulated("detector"):
            return rig
        rig = rig.changed(bench=rig.bench.changed(**self.scene_form.get_values()))
        faults = [self.fault_combo.currentText()] if self.fault_combo.currentIndex() > 0 else []
        return rig.with_bench(faults=faults)

    def select_rig(self, source: str) -> None:
        """Select a rig by built-in name or file path. Raise `SolopixError` while the panel is locked."""
        if self.locked:
            raise SolopixError("The rig cannot be changed while it is in use. Press Stop first.")
        if self.rig_combo.findData(source) < 0:
            self.rig_combo.addItem(Path(source).stem, source)
        if source == self.source:
            # The index does not change, so no signal would reload the rig.
            self._load_selected_rig()
        self.rig_combo.setCurrentIndex(self.rig_combo.findData(source))

    def set_locked(self, locked: bool) -> None:
        """Prevent or allow changing and disconnecting the rig."""
        self.locked = locked
        for control in (self.rig_combo, self._open_button, self.connect_button):
            control.setEnabled(not locked)

    def update_run_badge(self, simulated: bool | None) -> None:
        """Show a second badge if the displayed run is `simulated` and the rig is real, or the reverse.

        None means that no run is displayed.
        """
        self._run_simulated = simulated
        self._run_badge.setText("Displayed run: SIMULATED" if simulated else "Displayed run: real data")
        self._run_badge.setStyleSheet(SIMULATED_STYLE if simulated else REAL_STYLE)
        self._run_badge.setVisible(simulated not in (None, self._rig_simulated))

    def set_roi_field(self, roi_field: tuple[Area, Shape] | None) -> None:
        """Restrict the patterns to a part of the display.

        Parameters
        ----------
        roi_field : tuple or None
            The area (top, left, height, width) in display pixels, and the pattern shape for which it was
            computed. None restores the full field.
        """
        self._roi_field = roi_field
        self.roi_banner.setVisible(roi_field is not None)
        if roi_field:
            (top, left, height, width), _ = roi_field
            self._roi_label.setText(
                f"Acquiring an ROI only: {height}×{width} display pixels, from row {top}, column {left}."
            )
        self.changed.emit()

    def refresh_calibration(self) -> None:
        """Show the date of the rig's calibration, and switch a new calibration on."""
        with suppress(SolopixError):
            calibration = load_rig(self.source).calibration
            timestamp = calibration.date[:16].replace("T", " ") if calibration else ""
            label = f"Use the calibration of {timestamp}" if timestamp else "Not calibrated"
            if label != self.calibration_check_box.text():
                self.calibration_check_box.setChecked(bool(timestamp))
            self.calibration_check_box.setText(label)
            self.calibration_check_box.setEnabled(bool(timestamp))

    def _browse_for_rig(self) -> None:
        path, _ = QFileDialog.getOpenFileName(
            self, "Open rig", str(get_rigs_directory()), "Rig files (*.toml)"
        )
        if path:
            self.select_rig(path)

    def _load_selected_rig(self) -> None:
        while self._device_form.rowCount():
            self._device_form.removeRow(0)
        try:
            rig = load_rig(self.source)
        except SolopixError as error:
            self.rig_badge.setText("The rig cannot be read")
            self.rig_badge.setStyleSheet(WARNING_STYLE)
            self.failed.emit(str(error))
            return
        self._list_devices(rig)
        self._update_rig_badge(rig)
        self._rig_simulated = rig.is_simulated("detector")
        self.update_run_badge(self._run_simulated)
        self.connect_button.setVisible(not rig.simulated)
        self._bench_group.setVisible(self._rig_simulated)
        self.scene_form.set_values(rig.bench)
        self.fault_combo.setCurrentIndex(0)
        self.refresh_calibration()
        self.rig_loaded.emit()
        self.set_roi_field(None)

    def _list_devices(self, rig: Rig) -> None:
        kinds = list(rig.iterate_device_kinds())
        if rig.objects:
            kinds.append("objects")
        for kind in kinds:
            simulated = rig.is_simulated(kind)
            driver_name = getattr(rig, kind)["driver"]
            label = create_label(f"{driver_name}, {'simulated' if simulated else 'real'}")
            label.setStyleSheet(SIMULATED_STYLE if simulated else REAL_STYLE)
            self._device_form.addRow(format_identifier(kind), label)

    def _update_rig_badge(self, rig: Rig) -> None:
        simulated_kinds = [
            kind.replace("_", " ") for kind in rig.iterate_device_kinds() if rig.is_simulated(kind)
        ]
        if rig.simulated:
            description = "SIMULATED"
        elif simulated_kinds:
            description = f"SIMULATED {', '.join(simulated_kinds)}"
        else:
            description = "real devices"
        name = self.fontMetrics().elidedText(rig.name, Qt.TextElideMode.ElideRight, _BADGE_NAME_WIDTH_PX)
        self.rig_badge.setText(f"{name}: {description}")
        self.rig_badge.setStyleSheet(SIMULATED_STYLE if simulated_kinds else REAL_STYLE)
