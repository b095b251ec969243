"""A dialog that collects training data and trains an LRCS model on it."""

from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDoubleSpinBox, QFileDialog, QSpinBox, QWidget

from ....acquisition.live import Progress
from ....acquisition.plan import Plan
from ....calibration.guide import Guide
from ....common.directories import find_unused_path
from ....patterns.build import resolve_recipe
from ...io.cards import print_cards
from ...measurement.resume import start_resume
from ...rigs.config import Rig
from ...runs.run import Run
from ...training.collect import DEFAULT_OBJECT_COUNT, start_collecting, wait_for_collection
from ...training.train import train
from ..widgets import CheckBox, create_button, create_row, set_layout
from .guided import GuidedDialog
from .image_set_selector import ImageSetSelector


class CollectDialog(GuidedDialog):
    """Acquires `plan` on `rig` once for each known object, or continues `resumed_run`."""

    trained = Signal(str, str, str)
    """Emitted with the model's path, method and channel."""

    def __init__(self, parent: QWidget, rig: Rig, plan: Plan, resumed_run: Run | None = None) -> None:
        if resumed_run:
            description = f"Resumes {resumed_run.folder}."
        else:
            description = (
                "Acquires the plan for each known object, and trains an LRCS model for the panes. "
                "You can stop once the held-out error has converged."
            )
        title = f"Collect training data on {rig.name}"
        super().__init__(parent, title, description, rig.is_simulated("detector"))
        self._rig = rig
        self._plan = plan
        self._resumed_run = resumed_run
        self._image_source = ""
        self._object_count = 0
        self._use_printed_cards = False

        # Both end the collection early and keep its data.
        self.cancel_button.setText("Stop")
        self.skip_button.setText("Stop")
        self.skip_button.setToolTip("")
        self.image_selector = ImageSetSelector()
        self.count_spin_box = QSpinBox(
            minimum=1, maximum=100_000, value=DEFAULT_OBJECT_COUNT, suffix=" objects"
        )
        self.cards_check_box = CheckBox("Printed cards")
        self.cards_check_box.setChecked(not (rig.objects or rig.is_simulated("detector")))
        self.width_spin_box = QDoubleSpinBox(minimum=5, maximum=170, value=40, decimals=1, suffix=" mm wide")
        self.save_cards_button = create_button(
            "Save cards…", "Save the objects as a PDF to print.", self._save_cards
        )
        options_row = create_row(
            "Images",
            self.image_selector,
            self.count_spin_box,
            self.cards_check_box,
            self.width_spin_box,
            self.save_cards_button,
        )
        set_layout(self.options_panel, options_row)
        self.options_panel.setVisible(resumed_run is None)

    def read_options(self) -> None:
        """Read the image set, the number of objects and how they are presented."""
        self._image_source = self.image_selector.get_source()
        self._object_count = self.count_spin_box.value()
        self._use_printed_cards = self.cards_check_box.isChecked()

    def run_procedure(self, guide: Guide) -> tuple[Run, Path, str]:
        """Collect and train. Return the run, and the model's path and channel."""
        if self._resumed_run:
            session = start_resume(self._resumed_run, guide=guide, fast=self._rig.simulated)
        else:
            session = start_collecting(
                self._image_source,
                self._plan,
                self._rig,
                objects=self._object_count,
                by_hand=self._use_printed_cards,
                guide=guide,
                fast=self._rig.simulated,
            )
        guide.tell(f"Saving in {session.folder}")
        run = wait_for_collection(session, guide, self._report_collection_progress)
        for warning in run.warnings:
            guide.tell(f"Warning: {warning}")
        model_path = find_unused_path(run.folder.parent, f"{run.folder.name}-lrcs", ".safetensors")
        model = train("lrcs", run=run, out=model_path)
        return run, model_path, model.channel

    def handle_result(self, result: tuple[Run, Path, str]) -> None:
        """Pass the model to the panes, and offer to resume an incomplete run."""
        run, model_path, channel = result
        self._resumed_run = None if run.status == "completed" else run
        self.start_button.setText("Resume" if self._resumed_run else "Start")
        self.options_panel.setVisible(self._resumed_run is None)
        self.show_outcome(f"The LRCS panes now use {model_path}", success=not run.warnings)
        self.trained.emit(str(model_path), "lrcs", channel)

    def _report_collection_progress(self, progress: Progress) -> None:
        self.report_progress(progress.measured, progress.total or 0)

    def _save_cards(self) -> None:
        path, _ = QFileDialog.getSaveFileName(self, "Save cards", "cards.pdf", "PDF (*.pdf)")
        if not path:
            return
        image_source = self.image_selector.get_source()
        object_count = self.count_spin_box.value()
        width_mm = self.width_spin_box.value()

        def write_pdf() -> str:
            shape = resolve_recipe(self._plan)[0].shape
            page_count = print_cards(path, image_source, shape, objects=object_count, width_mm=width_mm)
            return f"{page_count} page(s) saved in {path}"

        self.start_auxiliary_job(write_pdf)
