"""The handlers of the main window's commands and buttons, and when each is enabled."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QFileDialog

from ...acquisition.storage import schema
from ...reconstruction.model import load_model
from ..execution.log_file import get_log_path
from ..measurement.presets import get_presets_directory
from ..runs.run import read_run_info
from .dialog_manager import DialogManager
from .drag_and_drop import FileKind, identify_file
from .menus import SETUP_TAB_TITLES
from .panes.area import MAX_PANES
from .theme import apply_theme
from .workspace import Workspace

_IDLE_COMMANDS = ("start", "demo", "open", "new_rig", "edit_rig", "align", "check", "calibrate", "collect")
_STORED_RUN_COMMANDS = ("export", "batch", "details", "save_video", "save_figure")

_Handler = Callable[[], object]


class CommandController:
    """Connects the menu actions and buttons of `workspace` to their handlers."""

    def __init__(self, workspace: Workspace, dialog_manager: DialogManager) -> None:
        self._workspace = workspace
        self._dialog_manager = dialog_manager
        self._commands = workspace.commands
        self._runner = workspace.runner
        rig_panel = workspace.rig_panel
        self._command_buttons = {
            "new_rig": rig_panel.new_button,
            "edit_rig": rig_panel.edit_button,
            "align": rig_panel.align_button,
            "check": rig_panel.check_button,
            "calibrate": rig_panel.calibrate_button,
            "collect": rig_panel.collect_button,
            "train": rig_panel.train_button,
            "start_queue": workspace.queue_panel.start_button,
        }
        self._connect_commands()
        self._connect_buttons()

    def execute_command(self, handler: _Handler) -> None:
        """Call `handler`, show any expected error, and update the enabled states at once."""
        self._workspace.call_reporting_errors(handler)
        self.update_enabled_states()

    def update_enabled_states(self) -> None:
        """Enable the commands and buttons that apply in the current state, and disable the others."""
        workspace = self._workspace
        viewer = workspace.viewer
        idle = workspace.idle
        run = workspace.run
        session = self._runner.session
        has_stored_run = run is not None and session is None
        enabled_states = {
            **dict.fromkeys(_IDLE_COMMANDS, idle),
            **dict.fromkeys(_STORED_RUN_COMMANDS, has_stored_run),
            "pause": session is not None,
            "stop": not idle,
            "replay": idle and has_stored_run,
            "resume": idle and run is not None and run.status not in ("completed", "running"),
            "start_queue": idle and bool(workspace.queue_panel.pending_entries),
            "add_pane": len(viewer.pane_area.panes) < MAX_PANES,
        }
        for name, enabled in enabled_states.items():
            self._commands[name].setEnabled(enabled)
        for name, button in self._command_buttons.items():
            button.setEnabled(self._commands[name].isEnabled())
        self._commands["pause"].setChecked(session is not None and session.paused)
        workspace.rig_panel.set_locked(not idle)
        connect_label = "Disconnect" if self._runner.connection.connected else "Connect"
        workspace.rig_panel.connect_button.setText(connect_label)
        viewer.quality_panel.compute_button.setEnabled(has_stored_run)
        has_roi = "region" in viewer.pane_area.rois.endpoints
        viewer.roi_panel.acquire_button.setEnabled(idle and has_stored_run and has_roi)
        workspace.browser.set_idle(idle)

    def open_paths(self, paths: list[Path]) -> None:
        """Open the first of `paths` as a run, model, rig or plan; otherwise import them all as data."""
        workspace = self._workspace
        path = paths[0]
        if path.name == schema.HEADER:
            path = path.parent
        match identify_file(path):
            case FileKind.RUN:
                workspace.open_run(path)
            case FileKind.MODEL:
                model = load_model(path)
                workspace.viewer.pane_area.use_model(str(path), model.method, model.channel)
            case FileKind.RIG:
                workspace.rig_panel.select_rig(str(path))
                workspace.tabs.setCurrentIndex(SETUP_TAB_TITLES.index("Rig"))
            case FileKind.PLAN:
                workspace.plan_panel.load_plan(path)
                workspace.tabs.setCurrentWidget(workspace.plan_panel)
            case FileKind.DATA:
                self._dialog_manager.open_import_dialog(*paths)

    def _create_slot(self, handler: _Handler) -> Callable[[], None]:
        return lambda: self.execute_command(handler)

    def _connect_commands(self) -> None:
        workspace = self._workspace
        dialogs = self._dialog_manager
        pane_area = workspace.viewer.pane_area
        handlers: dict[str, _Handler] = {
            "open": self._browse_for_run,
            "find_run": self._focus_search,
            "import": dialogs.open_import_dialog,
            "open_plan": self._browse_for_plan,
            "export": lambda: workspace.run and dialogs.open_export_dialog(workspace.run.folder),
            "save_figure": dialogs.open_figure_dialog,
            "save_video": dialogs.open_video_dialog,
            "batch": lambda: workspace.run and dialogs.open_batch_dialog([workspace.run.folder]),
            "details": lambda: workspace.run and dialogs.open_details_dialog(workspace.run.folder),
            "quit": workspace.close,
            "start": workspace.start_run,
            "pause": self._toggle_pause,
            "stop": workspace.stop,
            "enqueue": self._enqueue_plan,
            "start_queue": lambda: self._runner.start_queue(workspace.queue_panel.lock_entries()),
            "resume": self._resume_run,
            "replay": self._replay_run,
            "demo": workspace.start_demo,
            "new_rig": partial(dialogs.open_rig_editor, create_new=True),
            "edit_rig": partial(dialogs.open_rig_editor, create_new=False),
            "align": dialogs.open_align_dialog,
            "check": dialogs.open_check_dialog,
            "calibrate": dialogs.open_calibrate_dialog,
            "collect": dialogs.open_collect_dialog,
            "train": dialogs.open_train_dialog,
            "patterns": dialogs.open_patterns_dialog,
            "encode": dialogs.open_encode_dialog,
            "reproduce": dialogs.open_reproduce_dialog,
            "add_pane": pane_area.add_pane,
            "zoom_to_fit": pane_area.fit_images,
            "light_theme": self._apply_selected_theme,
            "reset_layout": workspace.reset_layout,
            "show_log_file": self._show_log_file,
        }
        tab_handlers = [
            partial(tabs.setCurrentIndex, page_index)
            for tabs in (workspace.tabs, workspace.viewer.tabs)
            for page_index in range(tabs.count())
        ]
        handlers |= {f"tab{index}": handler for index, handler in enumerate(tab_handlers)}
        for name, handler in handlers.items():
            self._commands[name].triggered.connect(self._create_slot(handler))
        self._commands["link_zoom"].toggled.connect(self._set_zoom_linked)

    def _connect_buttons(self) -> None:
        workspace = self._workspace
        browser = workspace.browser
        dialogs = self._dialog_manager
        get_directories = browser.get_selected_directories
        for name, button in self._command_buttons.items():
            button.clicked.connect(self._commands[name].trigger)
        for button, handler in (
            (workspace.rig_panel.connect_button, self._toggle_connection),
            (workspace.viewer.roi_panel.acquire_button, self._acquire_roi),
            (browser.copy_plan_button, self._copy_selected_plan),
            (browser.details_button, lambda: dialogs.open_details_dialog(get_directories()[0])),
            (browser.compare_button, lambda: dialogs.open_compare_dialog(get_directories())),
            (browser.export_button, lambda: dialogs.open_export_dialog(get_directories()[0])),
            (browser.batch_button, lambda: dialogs.open_batch_dialog(get_directories())),
        ):
            button.clicked.connect(self._create_slot(handler))

    def _browse_for_run(self) -> None:
        workspace = self._workspace
        if directory := QFileDialog.getExistingDirectory(
            workspace, "Open run", str(workspace.browser.root_directory)
        ):
            workspace.open_run(directory)

    def _browse_for_plan(self) -> None:
        path, _ = QFileDialog.getOpenFileName(
            self._workspace, "Open plan", str(get_presets_directory()), "*.toml"
        )
        if path:
            self.open_paths([Path(path)])

    def _show_log_file(self) -> None:
        log_path = get_log_path()
        # The path is also listed, since a minimal desktop has no file manager.
        viewer = self._workspace.viewer
        viewer.log.append_message(f"Log file: {log_path}")
        viewer.tabs.setCurrentWidget(viewer.log)
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(log_path.parent)))

    def _focus_search(self) -> None:
        self._workspace.tabs.setCurrentWidget(self._workspace.browser)
        self._workspace.browser.search_edit.setFocus()

    def _enqueue_plan(self) -> None:
        self._workspace.tabs.setCurrentWidget(self._workspace.queue_panel)
        self._workspace.queue_panel.add_plan_button.click()

    def _apply_selected_theme(self) -> None:
        apply_theme("light" if self._commands["light_theme"].isChecked() else "dark")

    def _set_zoom_linked(self, linked: bool) -> None:
        self._workspace.viewer.pane_area.zoom_linked = linked

    def _toggle_pause(self) -> None:
        session = self._runner.session
        if session is None:
            return
        if session.paused:
            session.resume()
        else:
            session.pause()

    def _resume_run(self) -> None:
        run = self._workspace.run
        if run is None:
            return
        is_training_data = run.load_array(schema.OBJECTS) is not None
        if is_training_data:
            self._dialog_manager.open_collect_dialog(run)
        else:
            self._runner.resume_run(run)

    def _replay_run(self) -> None:
        if run := self._workspace.run:
            self._runner.replay_run(run, self._workspace.toolbar.speed_combo.currentData())

    def _toggle_connection(self) -> None:
        workspace = self._workspace
        connection = self._runner.connection

        def show_connection_state(_: object) -> None:
            workspace.toolbar.set_status("Connected." if connection.connected else "Disconnected.")
            workspace.plan_panel.preview.schedule_refresh()

        if connection.connected:
            self._runner.start_job("Disconnecting…", connection.disconnect, show_connection_state)
        else:
            connect_devices = partial(connection.connect, workspace.rig_panel.get_rig())
            self._runner.start_job("Connecting…", connect_devices, show_connection_state)

    def _acquire_roi(self) -> None:
        """Repeat the displayed run's plan, with the pattern field restricted to the drawn ROI."""
        from ..rigs.roi import convert_region_to_field

        workspace = self._workspace
        pane_area = workspace.viewer.pane_area
        run = workspace.run
        roi = pane_area.rois.get_rectangle("region")
        if not (run and roi):
            return
        field = convert_region_to_field(run.header, roi, workspace.rig_panel.get_full_field_rig())
        plan = run.header.plan.changed(specimen=read_run_info(run.folder).specimen, notes="")
        workspace.plan_panel.show_plan(plan)
        workspace.rig_panel.set_roi_field((field, plan.shape))
        pane_area.rois.clear()
        pane_area.fit_images()
        workspace.start_run()

    def _copy_selected_plan(self) -> None:
        workspace = self._workspace
        if metadata := workspace.browser.get_selected_listings()[0].info:
            workspace.plan_panel.show_plan(metadata.plan.changed(specimen=metadata.specimen, notes=""))
            workspace.tabs.setCurrentWidget(workspace.plan_panel)
