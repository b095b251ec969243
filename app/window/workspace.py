"""The main window's panels, and how they track the current run."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QMainWindow, QSplitter, QTabWidget

from ...common.errors import SolopixError
from ...sim_hardware.registry import BUILT_IN_RIGS
from ..imaging.live_messages import LiveSource
from ..measurement.presets import DEMO_PRESET_NAME, PRESETS
from ..measurement.session import Session
from ..runs.run import Run
from ..runs.summary import list_warnings
from .background_task import describe_error
from .browser.panel import RunBrowser
from .menus import SETUP_TAB_TITLES, build_menus
from .runner import LoadedRun, Runner
from .setup.plan_panel import PlanPanel
from .setup.queue_panel import QueuePanel
from .setup.rig_panel import RigPanel
from .toolbar import AcquisitionToolbar
from .viewer import Viewer
from .warning_banner import WarningBanner
from .welcome import WelcomeBanner
from .widgets import create_column, create_container, create_label, create_scroll_area, resize_within_screen


class Workspace(QMainWindow):
    """The panels, their layout, and the operations that involve several of them.

    The command handlers, the dialog manager and the saved state act on a workspace, which knows nothing
    of them. `MainWindow` combines them all.
    """

    def __init__(self) -> None:
        super().__init__()
        self.setWindowTitle("solopix")
        self.commands = build_menus(self)
        self.runner = Runner()
        self.rig_panel = RigPanel()
        self.browser = RunBrowser()
        self.viewer = Viewer()
        self.banner = WarningBanner(self.viewer.log.append_message)
        self.plan_panel = PlanPanel(self.rig_panel.get_rig, self.runner.connection)
        self.queue_panel = QueuePanel(self.plan_panel.get_plan, self.rig_panel.get_rig)
        self.toolbar = AcquisitionToolbar(self.commands, self.rig_panel.badges)
        self.welcome_banner = WelcomeBanner(self.commands)
        self.readout = create_label()
        self._demo_pending = False
        self._live_run_directory: Path | None = None
        self._build_layout()
        self._connect_panels()

    @property
    def run(self) -> Run | None:
        """The stored run that is displayed, if any."""
        return self.runner.loaded_run.run if self.runner.loaded_run else None

    @property
    def idle(self) -> bool:
        """Whether a new operation may start."""
        return self.runner.idle and not self._demo_pending

    def start_demo(self) -> None:
        """Apply the demo preset, and start it once every pane's method has loaded."""
        from ..imaging.demo import create_demo_source

        def prepare_panes(source: LiveSource) -> None:
            self.viewer.pane_area.set_run(source, None)
            self._demo_pending = True

        self.rig_panel.select_rig(PRESETS[DEMO_PRESET_NAME].rig)
        self.apply_preset(DEMO_PRESET_NAME)
        self.runner.start_job(
            "Preparing the panes…", partial(create_demo_source, self.rig_panel.get_rig()), prepare_panes
        )

    def start_run(self) -> None:
        """Start acquiring the current plan on the current rig."""
        self.runner.start_run(self.plan_panel.get_plan(), self.rig_panel.get_rig())

    def stop(self) -> None:
        """Stop the current operation."""
        if self._demo_pending:
            self.toolbar.set_status("Stopped.")
            if self.runner.loaded_run:
                self._show_run(self.runner.loaded_run)
        self._demo_pending = False
        self.runner.stop()

    def open_run(self, run_directory: str | Path) -> None:
        """Display a stored run, unless an operation is in progress."""
        if self.idle:
            self.runner.load_run(run_directory)
        else:
            self.viewer.log.append_message(
                f"{run_directory} can be opened from the Runs tab when the current operation has ended."
            )

    def apply_preset(self, name: str) -> None:
        """Set the plan and panes of the built-in preset `name`; on a built-in rig, also the rig and scene."""
        preset = PRESETS[name]
        plan = preset.plan
        if self.rig_panel.source in BUILT_IN_RIGS and not self.rig_panel.locked:
            self.rig_panel.select_rig(preset.rig)
            self.rig_panel.scene_form.set_values({"scene": preset.scene, "materials": preset.materials})
        else:
            # The preset's exposure suits only the preset's rig.
            plan = plan.changed(exposure_s=None)
        self.plan_panel.show_plan(plan)
        self.plan_panel.preset_combo.setCurrentText(name)
        self.plan_panel.help_label.setText(preset.help)
        self.viewer.pane_area.set_panes(preset.panes)

    def reset_layout(self) -> None:
        """Dock every pane, and restore the default splitter positions."""
        pane_area = self.viewer.pane_area
        pane_area.set_panes(
            [pane.selector.get_requested_selection() for pane in pane_area.panes]
            or PRESETS[DEMO_PRESET_NAME].panes
        )
        self._reset_splitters()

    def show_error(self, message: str) -> None:
        """Show `message` in the banner until the next operation starts."""
        self.banner.set_error(message)

    def call_reporting_errors(self, function: Callable[[], object]) -> None:
        """Call `function`, and show a `SolopixError` or `OSError` that it raises in the banner."""
        try:
            function()
        except (SolopixError, OSError) as error:
            self.show_error(describe_error(error))

    def refresh_panels(self) -> None:
        """Advance the current operation, and redraw the live data and the panes."""
        if self._demo_pending and all(pane.is_initialized for pane in self.viewer.pane_area.panes):
            self._demo_pending = False
            self.call_reporting_errors(self.start_run)
        if session := self.runner.session:
            self.viewer.draw_live_data(session)
            self.banner.set_run_warnings(session.progress.warnings)
            self.toolbar.show_progress(session.progress, self._describe_activity(session))
        self.runner.poll_acquisition()
        self.viewer.pane_area.draw_new_results()

    def _build_layout(self) -> None:
        self.tabs = QTabWidget(documentMode=True)
        self.tabs.tabBar().setDrawBase(False)
        pages = (create_scroll_area(self.rig_panel), self.plan_panel, self.queue_panel, self.browser)
        for page, title in zip(pages, SETUP_TAB_TITLES, strict=True):
            self.tabs.addTab(page, title)
        self.tabs.setCurrentWidget(self.plan_panel)
        viewer_column = create_column(
            self.toolbar,
            self.welcome_banner,
            self.rig_panel.roi_banner,
            self.banner,
            self.viewer,
            expand=self.viewer,
        )
        self.splitter = QSplitter()
        self.splitter.addWidget(self.tabs)
        self.splitter.addWidget(create_container(viewer_column))
        self.splitter.setCollapsible(1, False)
        self.splitter.setStretchFactor(1, 1)
        self.setCentralWidget(create_container(create_column(self.splitter), margin_px=5))
        self.statusBar().addWidget(self.toolbar.progress_bar)
        self.statusBar().addWidget(self.toolbar.status_label, 1)
        self.statusBar().addPermanentWidget(self.readout)
        resize_within_screen(self, 1500, 900)
        self._reset_splitters()

    def _reset_splitters(self) -> None:
        sidebar_width = 22 * self.fontMetrics().lineSpacing()
        self.splitter.setSizes([sidebar_width, max(self.width() - sidebar_width, 1)])
        self.viewer.splitter.setSizes([320, 680])

    def _connect_panels(self) -> None:
        for sender in (self.rig_panel, self.plan_panel, self.browser, self.runner):
            sender.failed.connect(self.show_error)
        for sender in (self.browser, self.queue_panel):
            sender.open_requested.connect(self.open_run)
        self.rig_panel.rig_loaded.connect(lambda: self.show_error(""))
        self.rig_panel.changed.connect(self.plan_panel.preview.schedule_refresh)
        # An exposure that suits one rig rarely suits another.
        self.rig_panel.rig_combo.currentIndexChanged.connect(
            lambda: self.plan_panel.form.set_values({"exposure_s": None})
        )
        self.plan_panel.preset_selected.connect(self.apply_preset)
        self.viewer.pane_area.readout_changed.connect(self.readout.setText)
        self.runner.status_changed.connect(self._show_status)
        self.runner.message_logged.connect(self.viewer.log.append_message)
        self.runner.session_started.connect(self._show_session)
        self.runner.run_loaded.connect(self._show_run)
        self.runner.queue_entry_finished.connect(self.queue_panel.record_outcome)
        self.runner.queue_entry_finished.connect(lambda outcome: self.viewer.log.append_message(str(outcome)))
        self.runner.queue_entry_finished.connect(lambda: self.browser.refresh_list())
        self.runner.queue_finished.connect(self.queue_panel.unlock_entries)

    def _describe_activity(self, session: Session) -> str:
        activity = "Paused" if session.paused else _get_session_verb(session)
        if queue := self.runner.queue:
            entry_number = len(queue.outcomes)
            if session.running:
                entry_number += 1
            activity += f" {entry_number} of {len(queue.entries)} in the queue"
        return activity

    def _show_status(self, status: str) -> None:
        self.welcome_banner.hide()
        self.show_error("")
        self.toolbar.set_status(status)

    def _show_session(self, session: Session) -> None:
        # A replay is identified by the original run, not by its temporary directory.
        run_directory = self.run.folder if session.header.replay_of and self.run else session.folder
        self._live_run_directory = run_directory
        self.viewer.attach_session(session)
        self.viewer.log.append_message(f"{_get_session_verb(session)} {run_directory}")
        self._show_title(run_directory, session.header.simulated)

    def _show_run(self, loaded_run: LoadedRun) -> None:
        run = loaded_run.run
        self.viewer.show_run(loaded_run, keep_live_images=run.folder == self._live_run_directory)
        self._live_run_directory = None
        self.viewer.log.append_message(run.format_headline())
        self.banner.set_run_warnings(list_warnings(run))
        self.toolbar.show_run(run)
        self._show_title(run.folder, run.header.simulated)
        self.browser.refresh_list()
        self.plan_panel.preview.schedule_refresh()

    def _show_title(self, run_directory: Path, simulated: bool) -> None:
        suffix = " (simulated)" if simulated else ""
        self.setWindowTitle(f"{run_directory.name}{suffix} – solopix")
        self.rig_panel.update_run_badge(simulated)


def _get_session_verb(session: Session) -> str:
    return "Replaying" if session.header.replay_of else "Measuring"
