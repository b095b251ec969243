"""The rig editor's tab for one device: its driver, settings and test result."""

import pkgutil
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QComboBox, QFormLayout, QWidget

from ....common.settings import Settings
from ....drivers.table import Driver, Kind
from ....sim_hardware.registry import SIMULATED_DRIVERS
from ...rigs.discovery import DiscoveryResult
from ..forms import SettingsForm
from ..theme import REAL_STYLE, SIMULATED_STYLE
from ..widgets import (
    STRETCH,
    create_button,
    create_column,
    create_combo_box,
    create_container,
    create_label,
    create_row,
    create_scroll_area,
)

_REQUIRED_KINDS = ("display", "detector")


def create_table_form(settings_class: type[Settings], values: dict[str, Any]) -> SettingsForm:
    """Create a form for a table of a rig file, without numeric arrays such as a measured gamma table."""
    field_names = [
        field.name
        for field in settings_class.iter_fields()
        if "tuple[float" not in str(settings_class.model_fields[field.name].annotation)
    ]
    form = SettingsForm(settings_class, field_names, placeholders=dict.fromkeys(field_names, "not set"))
    form.set_values(values)
    return form


def read_table_form(
    settings_class: type[Settings], form: SettingsForm, original_table: dict[str, Any]
) -> dict[str, Any]:
    """Return the validated settings that differ from their defaults or were in `original_table`."""
    settings = settings_class(**original_table | form.get_values())
    non_default_values = settings.model_dump(mode="json", exclude_defaults=True)
    return {
        name: value
        for name, value in settings.model_dump(mode="json", exclude_none=True).items()
        if name in non_default_values or name in original_table
    }


class DevicePage(QWidget):
    """The editor for one device of a rig.

    Parameters
    ----------
    kind : Kind
        The device's role in the rig.
    drivers : dict of str to Driver
        All drivers by name. Those of other kinds are ignored.
    table : dict or None
        The device's table in the rig file, or None if the rig has no such device.
    """

    help_requested = Signal(str)
    """Emitted with the help of the field that is hovered or focused."""

    def __init__(self, kind: Kind, drivers: dict[str, Driver], table: dict[str, Any] | None) -> None:
        super().__init__()
        self.kind: Kind = kind
        self.form: SettingsForm | None = None
        self._drivers = {name: driver for name, driver in drivers.items() if driver.kind == kind}
        self._original_table = dict(table or {})

        self.driver_combo = QComboBox()
        if kind not in _REQUIRED_KINDS:
            self.driver_combo.addItem("none", None)
        for name, driver in self._drivers.items():
            self.driver_combo.addItem(f"{name}: {driver.help}", name)
        driver_index = self.driver_combo.findData(self._original_table.pop("driver", None))
        self.driver_combo.setCurrentIndex(max(0, driver_index))
        self._original_driver_name = self._driver_name
        self.device_combo = create_combo_box("The attached devices of this kind.")
        self.device_combo.setPlaceholderText("Press Find devices")
        self.device_combo.view().setTextElideMode(Qt.TextElideMode.ElideRight)
        self.badge = create_label()
        self.status_label = create_label(word_wrap=True)
        self.test_button = create_button("Test", "Connect to this device alone, and test it.")
        self._scroll_area = create_scroll_area(QWidget())
        driver_form = QFormLayout()
        driver_form.addRow("Attached", self.device_combo)
        driver_form.addRow("Driver", create_row(self.driver_combo, self.badge, expand=self.driver_combo))
        test_row = create_row(self.test_button, self.status_label, expand=self.status_label)
        self.setLayout(create_column(driver_form, self._scroll_area, test_row, expand=self._scroll_area))

        self.driver_combo.currentIndexChanged.connect(self._rebuild_form)
        self.device_combo.activated.connect(self._apply_discovered_device)
        self._rebuild_form()

    @property
    def simulated(self) -> bool:
        """Whether the selected driver is a simulated one."""
        return self._driver_name in SIMULATED_DRIVERS

    def read_table(self) -> dict[str, Any] | None:
        """Return the device's validated table for the rig file, or None if no driver is selected."""
        if self.form is None:
            return None
        settings = read_table_form(self._load_settings_class(), self.form, self._get_original_table())
        return {"driver": self._driver_name} | settings

    def show_discovered_devices(self, searches: list[DiscoveryResult]) -> None:
        """List the real devices of this kind in `searches`, or the drivers' errors if there are none."""
        searches = [
            search
            for search in searches
            if search.name in self._drivers and search.name not in SIMULATED_DRIVERS
        ]
        self.device_combo.clear()
        for search in searches:
            for device in search.devices:
                self.device_combo.addItem(
                    f"{search.name}: {device.description}", (search.name, device.settings)
                )
        if device_count := self.device_combo.count():
            self.device_combo.setPlaceholderText(f"{device_count} found; select one")
            self.show_status("")
        else:
            self.device_combo.setPlaceholderText("None found")
            errors = [f"{search.name}: {search.error}" for search in searches if search.error]
            self.show_status(" ".join(errors))
        self.device_combo.setCurrentIndex(-1)

    def show_status(self, message: str, style: str = "") -> None:
        """Show `message` beside the Test button, with the style sheet `style`."""
        self.status_label.setText(message)
        self.status_label.setStyleSheet(style)

    @property
    def _driver_name(self) -> str:
        return self.driver_combo.currentData() or ""

    def _load_settings_class(self) -> type[Settings]:
        return pkgutil.resolve_name(self._drivers[self._driver_name].settings)

    def _get_original_table(self) -> dict[str, Any]:
        """Return the rig file's settings, which apply only to the driver that the file names."""
        return self._original_table if self._driver_name == self._original_driver_name else {}

    def _rebuild_form(self) -> None:
        has_driver = bool(self._driver_name)
        if has_driver:
            self.form = create_table_form(self._load_settings_class(), self._get_original_table())
            self.form.help_requested.connect(self.help_requested)
            self.form.changed.connect(lambda: self.show_status(""))
            content = create_container(create_column(self.form, STRETCH))
        else:
            self.form = None
            content = QWidget()
        self._scroll_area.setWidget(content)
        content.setAutoFillBackground(False)
        self.badge.setText("SIMULATED" if self.simulated else "REAL")
        self.badge.setStyleSheet(SIMULATED_STYLE if self.simulated else REAL_STYLE)
        self.badge.setVisible(has_driver)
        self.test_button.setVisible(has_driver)
        self.show_status("")

    def _apply_discovered_device(self) -> None:
        driver_name, settings = self.device_combo.currentData()
        self.driver_combo.setCurrentIndex(self.driver_combo.findData(driver_name))
        if self.form:
            self.form.set_values(settings)
