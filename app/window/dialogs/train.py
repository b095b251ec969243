"""A dialog that trains a model."""

from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QComboBox, QWidget

from ....acquisition.plan import Plan
from ....calibration.guide import Guide
from ....common.channels import CHANNELS
from ....common.directories import make_timestamped_path
from ....common.errors import UsageError
from ....common.settings import Settings, setting
from ....reconstruction.methods import METHODS
from ....reconstruction.model import load_model
from ....reconstruction.training import Snapshot, TrainingSettings
from ...execution.process import run_in_process
from ...training.progress import format_snapshot, plot_model, plot_snapshots
from ..forms import SettingsForm
from ..labels import get_choice_label
from ..path_field import PathField
from ..widgets import STRETCH, create_column, create_combo_box, create_container, create_row
from .guided import GuidedDialog
from .image_set_selector import ImageSetSelector

# The label of each source of buckets, by the keyword of `train` that takes it.
_BUCKET_SOURCES = {
    "like": "Simulated with the plan's patterns",
    "size": "Simulated with any patterns (IU-net)",
    "buckets": "Measured, from a file",
    "run": "Measured, from a training run",
}


class _DatasetSettings(Settings):
    channel: str | None = setting(None, "The channel that the model reconstructs.", choices=CHANNELS[:4])
    fit: str | None = setting(
        None, "How images of another size are adjusted.", choices=("pad", "resize"), label="Size adjustment"
    )
    count: int | None = setting(None, "Use only the first N images.", limits=(1, 10**7))


class TrainDialog(GuidedDialog):
    """Trains a model in a subprocess, on measured buckets or on buckets simulated for `plan`."""

    trained = Signal(str, str, str)
    """Emitted with the model's path, method and channel."""

    def __init__(self, parent: QWidget, plan: Plan) -> None:
        description = "The panes of the selected method load the trained model. After Cancel, Start resumes."
        super().__init__(parent, "Train model", description, simulated=False)
        self._plan = plan
        self._arguments: dict[str, Any] = {}

        self.method_combo = create_combo_box()
        self.method_combo.view().setTextElideMode(Qt.TextElideMode.ElideRight)
        for name, method in METHODS.items():
            if method.trainer:
                self.method_combo.addItem(get_choice_label("method", name), name)
        self.method_combo.setCurrentIndex(self.method_combo.findData("iunet"))
        self.source_combo = QComboBox()
        for keyword, label in _BUCKET_SOURCES.items():
            self.source_combo.addItem(label, keyword)
        self.buckets_field = PathField("open", tooltip="FILE[:KEY]; frame k belongs to image k.")
        self.run_field = PathField("directory")
        self.image_selector = ImageSetSelector()
        self.dataset_form = SettingsForm(_DatasetSettings)
        rows = {
            "Method": self.method_combo,
            "Buckets": self.source_combo,
            "File": self.buckets_field,
            "Run": self.run_field,
            "Images": self.image_selector,
        }
        for index, (label, widget) in enumerate(rows.items()):
            self.dataset_form.add_row(label, widget, index)
        self.output_field = PathField(
            "save", make_timestamped_path("model", ".safetensors"), "Models (*.safetensors)"
        )
        self.form = SettingsForm(TrainingSettings)
        self.form.add_row("Save as", self.output_field)
        self.set_options_form(
            create_container(
                create_row(create_column(self.dataset_form, STRETCH), create_column(self.form, STRETCH))
            )
        )
        self.source_combo.currentIndexChanged.connect(self._update_row_visibility)
        self._update_row_visibility()

    def read_options(self) -> None:
        """Validate the forms, and store them as the keyword arguments of `train`."""
        keyword = self.source_combo.currentData()
        bucket_source = {
            "like": self._plan,
            "size": self._plan.shape,
            "buckets": self.buckets_field.get_text(),
            "run": self.run_field.get_text(),
        }[keyword]
        if not bucket_source:
            raise UsageError("Select the file or run that contains the measured buckets.")
        self._arguments = dict(_DatasetSettings(**self.dataset_form.get_values())) | {
            "method": self.method_combo.currentData(),
            "images": () if keyword == "run" else self.image_selector.get_source(),
            "out": self.output_field.get_path(),
            "settings": TrainingSettings(**self.form.get_values()),
            keyword: bucket_source,
        }

    def run_procedure(self, guide: Guide) -> tuple[Path, str]:
        """Train, plotting each snapshot. Return the model's path and channel."""
        snapshots = []

        def show_snapshot(snapshot: Snapshot) -> None:
            snapshots.append(snapshot)
            guide.tell(format_snapshot(snapshot))
            for plot in plot_snapshots(snapshots):
                guide.plot(plot)

        run_in_process(
            "solopix.app.window.process_jobs:train_with_callbacks",
            self._arguments,
            {"report": self.report_progress, "show": show_snapshot},
            guide.tick,
            guide.tell,
        )
        model_path = self._arguments["out"]
        model = load_model(model_path)
        for plot in plot_model(model):
            guide.plot(plot)
        return model_path, model.channel

    def handle_result(self, result: tuple[Path, str]) -> None:
        """Pass the model to the panes, and suggest a new path for the next one."""
        model_path, channel = result
        method = self._arguments["method"]
        self.show_outcome(
            f"The {get_choice_label('method', method)} panes now use {model_path}", success=True
        )
        self.output_field.line_edit.setText(str(make_timestamped_path("model", ".safetensors")))
        self.trained.emit(str(model_path), method, channel)

    def _update_row_visibility(self) -> None:
        keyword = self.source_combo.currentData()
        self.dataset_form.set_row_visible(self.buckets_field, keyword == "buckets")
        self.dataset_form.set_row_visible(self.run_field, keyword == "run")
        self.dataset_form.set_row_visible(self.image_selector, keyword != "run")
