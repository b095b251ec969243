"""Opening and tracking dialogs. Each dialog's module is imported at first use, to keep start-up fast."""

from collections.abc import Callable
from pathlib import Path

from ...common.errors import SolopixError
from ..rigs.config import load_rig_from_header
from ..runs.run import Run
from .dialogs.base import Dialog
from .workspace import Workspace


class DialogManager:
    """Opens each dialog with the current rig, plan or run of `workspace`, and lists the open `dialogs`."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._rig_panel = workspace.rig_panel
        self._plan_panel = workspace.plan_panel
        self._viewer = workspace.viewer
        self.dialogs: list[Dialog] = []

    @property
    def busy(self) -> bool:
        """Whether any open dialog is running a job."""
        return any(dialog.task.running for dialog in self.dialogs)

    def shut_down(self) -> None:
        """Cancel every dialog's job, and close the dialog."""
        for dialog in self.dialogs.copy():
            dialog.task.shut_down()
            dialog.reject()

    def open_rig_editor(self, create_new: bool) -> None:
        """Open the rig editor on a new rig or on the current one."""
        from .dialogs.rig_editor import RigEditor

        def create_dialog() -> Dialog:
            editor = RigEditor(self._workspace, None if create_new else self._rig_panel.source)
            editor.saved.connect(self._rig_panel.select_rig)
            return editor

        self._open_device_dialog(create_dialog)

    def open_align_dialog(self) -> None:
        """Open the live alignment readout for the current rig."""
        from .dialogs.align import AlignDialog

        self._open_device_dialog(lambda: AlignDialog(self._workspace, self._rig_panel.get_rig()))

    def open_check_dialog(self) -> None:
        """Open the diagnostic check of the current rig."""
        from .dialogs.diagnostics import CheckDialog

        self._open_device_dialog(
            lambda: CheckDialog(self._workspace, self._rig_panel.get_rig(), self._plan_panel.get_plan())
        )

    def open_calibrate_dialog(self) -> None:
        """Open the calibration of the current rig, over its full field."""
        from .dialogs.diagnostics import CalibrateDialog

        self._open_device_dialog(
            lambda: CalibrateDialog(
                self._workspace, self._rig_panel.get_full_field_rig(), self._rig_panel.source
            )
        )

    def open_collect_dialog(self, resumed_run: Run | None = None) -> None:
        """Open the collection of training data, optionally to continue `resumed_run`."""
        from .dialogs.collect import CollectDialog

        def create_dialog() -> Dialog:
            if resumed_run:
                rig = load_rig_from_header(resumed_run.header)
                plan = resumed_run.header.plan
            else:
                rig = self._rig_panel.get_rig()
                plan = self._plan_panel.get_plan()
            dialog = CollectDialog(self._workspace, rig, plan, resumed_run)
            dialog.trained.connect(self._viewer.pane_area.use_model)
            return dialog

        self._open_device_dialog(create_dialog)

    def open_train_dialog(self) -> None:
        """Open model training for the current plan."""
        from .dialogs.train import TrainDialog

        def create_dialog() -> Dialog:
            dialog = TrainDialog(self._workspace, self._plan_panel.get_plan())
            dialog.trained.connect(self._viewer.pane_area.use_model)
            return dialog

        self._open_dialog(create_dialog)

    def open_import_dialog(self, *paths: Path) -> None:
        """Open the import of external data, with `paths` preselected."""
        from .dialogs.import_run import ImportDialog

        def create_dialog() -> Dialog:
            dialog = ImportDialog(self._workspace, paths)
            dialog.imported.connect(self._workspace.open_run)
            return dialog

        self._open_dialog(create_dialog)

    def open_compare_dialog(self, run_directories: list[Path]) -> None:
        """Open a side-by-side comparison of runs."""
        from .dialogs.compare import CompareDialog

        channel = self._get_last_pane_channel() or "total"
        self._open_dialog(lambda: CompareDialog(self._workspace, run_directories, channel))

    def open_details_dialog(self, run_directory: Path) -> None:
        """Open a run's full description."""
        from .dialogs.details import DetailsDialog

        self._open_dialog(lambda: DetailsDialog(self._workspace, run_directory))

    def open_export_dialog(self, run_directory: Path) -> None:
        """Open the export of a run."""
        from .dialogs.run_export import ExportDialog

        channel = self._get_default_channel([run_directory])
        self._open_dialog(lambda: ExportDialog(self._workspace, run_directory, channel))

    def open_batch_dialog(self, run_directories: list[Path]) -> None:
        """Open the reconstruction of runs to image files."""
        from .dialogs.run_export import BatchDialog

        channel = self._get_default_channel(run_directories)
        self._open_dialog(lambda: BatchDialog(self._workspace, run_directories, channel))

    def open_figure_dialog(self) -> None:
        """Open the export of the panes as a figure."""
        from .dialogs.pane_export import FigureDialog

        if loaded_run := self._workspace.runner.loaded_run:
            frame_label = loaded_run.cursor.describe_position(self._viewer.timeline.get_position())
            panes = self._viewer.pane_area.panes
            self._open_dialog(lambda: FigureDialog(self._workspace, panes, loaded_run.run, frame_label))

    def open_video_dialog(self) -> None:
        """Open the export of a pane's frames as a video."""
        from .dialogs.pane_export import VideoDialog

        if loaded_run := self._workspace.runner.loaded_run:
            frame_count = self._viewer.timeline.averaged_frame_count
            panes = self._viewer.pane_area.panes
            self._open_dialog(lambda: VideoDialog(self._workspace, panes, loaded_run.cursor, frame_count))

    def open_patterns_dialog(self) -> None:
        """Open the export of the current plan's patterns."""
        from .dialogs.standalone_jobs import PatternsDialog

        self._open_dialog(lambda: PatternsDialog(self._workspace, self._plan_panel.get_plan()))

    def open_encode_dialog(self) -> None:
        """Open the simulation of random-phase encoding."""
        from .dialogs.standalone_jobs import EncodeDialog

        self._open_dialog(lambda: EncodeDialog(self._workspace))

    def open_reproduce_dialog(self) -> None:
        """Open the reproduction of a published study."""
        from .dialogs.standalone_jobs import ReproduceDialog

        self._open_dialog(lambda: ReproduceDialog(self._workspace))

    def _get_last_pane_channel(self) -> str | None:
        if not self._viewer.pane_area.panes:
            return None
        _, channel, _ = self._viewer.pane_area.panes[-1].selector.get_selection()
        return channel

    def _get_default_channel(self, run_directories: list[Path]) -> str | None:
        """Return the last pane's channel if `run_directories` is just the displayed run."""
        run = self._workspace.run
        return self._get_last_pane_channel() if run and run_directories == [run.folder] else None

    def _open_device_dialog(self, create_dialog: Callable[[], Dialog]) -> None:
        """Release the devices and open a modal dialog, which then has exclusive use of them."""
        runner = self._workspace.runner
        if runner.connection.connected:
            runner.start_job(
                self._workspace.toolbar.status_label.text(),
                runner.connection.disconnect,
                lambda _: self._open_dialog(create_dialog, modal=True),
            )
        else:
            self._open_dialog(create_dialog, modal=True)

    def _open_dialog(self, create_dialog: Callable[[], Dialog], modal: bool = False) -> None:
        try:
            dialog = create_dialog()
        except SolopixError as error:
            self._workspace.show_error(str(error))
            return
        self.dialogs.append(dialog)
        dialog.outcome_reported.connect(self._viewer.log.append_message)
        dialog.finished.connect(lambda: self._dispose_dialog(dialog))
        dialog.setModal(modal)
        dialog.show()

    def _dispose_dialog(self, dialog: Dialog) -> None:
        if dialog in self.dialogs:
            self.dialogs.remove(dialog)
            dialog.deleteLater()
        # The dialog may have saved a calibration or created a run.
        self._rig_panel.refresh_calibration()
        self._workspace.browser.refresh_list()
