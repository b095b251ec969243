"""The rig editor: device discovery, device tests, and saving the rig file."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, get_args

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLineEdit, QTabWidget, QWidget

from ....acquisition.timing import SyncSettings
from ....common.errors import SolopixError
from ....drivers.table import Kind
from ....sim_hardware.registry import BUILT_IN_RIGS
from ....sim_hardware.settings import BenchSettings
from ...rigs.config import DEFAULT_RIG, Rig, load_rig, make_rig_path, save_rig
from ...rigs.discovery import DiscoveryResult, discover_devices, identify_screens, list_drivers
from ...rigs.self_test import run_self_test
from ..background_task import Job, ResultHandler, describe_error
from ..labels import format_identifier
from ..theme import SUCCESS_STYLE, WARNING_STYLE
from ..widgets import (
    STRETCH,
    Banner,
    create_button,
    create_column,
    create_container,
    create_fixed_height_label,
    create_row,
    create_scroll_area,
)
from .base import Dialog
from .device_page import DevicePage, create_table_form, read_table_form

# The tab title and settings class of each table in a rig file that is not a device.
_SETTINGS_TABLES = {"sync": ("Sync", SyncSettings), "bench": ("Simulated bench", BenchSettings)}


class RigEditor(Dialog):
    """One tab for each table of a rig file.

    Parameters
    ----------
    parent : QWidget
        The main window.
    source : str or None
        The path or built-in name of the rig to edit, or None for a new rig. A built-in rig is saved as
        a copy under another name.
    """

    saved = Signal(str)
    """Emitted with the path of the rig file."""

    def __init__(self, parent: QWidget, source: str | None) -> None:
        rig = load_rig(source or DEFAULT_RIG)
        self._path = Path(source) if source and source not in BUILT_IN_RIGS else None
        self._original_rig = rig if source else rig.changed(calibration=None, wave_plate=None)
        super().__init__(parent, f"Edit {rig.name}" if self._path else "New rig", (800, 640))
        self.name_edit = QLineEdit(rig.name if self._path else "", placeholderText="such as bench-1")
        self.find_button = create_button(
            "Find devices", "Search for attached displays, DAQ cards and mounts.", self._find_devices
        )
        self.identify_button = create_button(
            "Identify screens", "Show each screen's number on it.", self._identify_screens
        )
        self.save_button = create_button("Save", on_click=self._save_rig)
        self.cancel_button = create_button("Cancel", on_click=self.reject)
        self.tabs = QTabWidget(documentMode=True)
        self.banner = Banner()
        help_label = create_fixed_height_label(2)

        drivers = list_drivers()
        self.pages = {
            kind: DevicePage(kind, drivers, getattr(self._original_rig, kind)) for kind in get_args(Kind)
        }
        for kind, page in self.pages.items():
            self.tabs.addTab(page, format_identifier(kind))
            page.test_button.clicked.connect(partial(self._test_device, page))
            page.help_requested.connect(help_label.setText)
        self.forms = {}
        for name, (title, settings_class) in _SETTINGS_TABLES.items():
            form = create_table_form(settings_class, dict(getattr(rig, name)))
            form.help_requested.connect(help_label.setText)
            self.tabs.addTab(
                create_scroll_area(create_container(create_column(form, STRETCH), margin_px=8)), title
            )
            self.forms[name] = form
        self.setLayout(
            create_column(
                create_row(
                    "Name", self.name_edit, self.find_button, self.identify_button, expand=self.name_edit
                ),
                self.tabs,
                help_label,
                self.banner,
                create_row(STRETCH, self.save_button, self.cancel_button),
                expand=self.tabs,
            )
        )

        self.tabs.currentChanged.connect(help_label.clear)
        self._on_failure: Callable[[str], None] = self.banner.set_message
        self.task.failed.connect(lambda message: self._on_failure(message))
        self.task.ended.connect(lambda: self._set_running(False))

    def build_rig(self) -> Rig:
        """Return the edited rig. If a device's settings are invalid, show its tab and raise."""
        values: dict[str, Any] = {"name": self.name_edit.text().strip()}
        for kind, page in self.pages.items():
            try:
                values[kind] = page.read_table()
            except SolopixError:
                self.tabs.setCurrentWidget(page)
                raise
        for name, (_, settings_class) in _SETTINGS_TABLES.items():
            original_table = getattr(self._original_rig, name).model_dump(exclude_defaults=True)
            values[name] = settings_class(**read_table_form(settings_class, self.forms[name], original_table))
        if not any(page.simulated for page in self.pages.values()):
            values["bench"] = self._original_rig.bench if self._path else BenchSettings()
        return self._original_rig.changed(**values)

    def _find_devices(self) -> None:
        def show_devices(searches: list[DiscoveryResult]) -> None:
            for page in self.pages.values():
                page.show_discovered_devices(searches)

        tables = []
        for page in self.pages.values():
            # An incomplete page must not prevent the search that completes it.
            with suppress(SolopixError):
                tables.append(page.read_table())
        self._start_job(lambda: list(discover_devices(tables)), show_devices, self.banner.set_message)

    def _identify_screens(self) -> None:
        self._start_job(identify_screens, lambda _: None, self.banner.set_message)

    def _test_device(self, page: DevicePage) -> None:
        show_failure = partial(page.show_status, style=WARNING_STYLE)
        try:
            table = page.read_table()
        except SolopixError as error:
            show_failure(str(error))
            return
        page.show_status("Testing…")
        suffix = " (Simulated.)" if page.simulated else ""
        self._start_job(
            partial(run_self_test, page.kind, table or {}, self.task.check_cancelled),
            lambda summary: page.show_status(f"{summary}{suffix}", SUCCESS_STYLE),
            show_failure,
        )

    def _start_job(self, job: Job, on_result: ResultHandler, on_failure: Callable[[str], None]) -> None:
        self._on_failure = on_failure
        self.banner.set_message("")
        self._set_running(True)
        self.task.start(job, on_result)

    def _set_running(self, running: bool) -> None:
        test_buttons = [page.test_button for page in self.pages.values()]
        for control in (self.find_button, self.identify_button, self.save_button, *test_buttons):
            control.setEnabled(not running)

    def _save_rig(self) -> None:
        try:
            rig = self.build_rig()
            path = self._path or make_rig_path(rig.name)
            save_rig(rig, path)
        except (SolopixError, OSError) as error:
            self.banner.set_message(describe_error(error))
            return
        self.outcome_reported.emit(f"Saved the rig {rig.name} in {path}")
        self.saved.emit(str(path))
        self.accept()
