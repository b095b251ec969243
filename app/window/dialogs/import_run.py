"""The import of external data, with a preview of its reconstruction."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PySide6.QtCore import QTimer, Signal
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QComboBox, QFileDialog, QLineEdit, QWidget

from ....acquisition.plan import Plan
from ....common.directories import find_unused_path, get_runs_directory
from ....common.errors import SolopixError, UsageError
from ....common.images import format_shape
from ....common.io.arrays import list_arrays
from ....common.io.image_writer import compute_display_range
from ....patterns.families import PATTERN_FAMILIES
from ...execution.process import run_in_process
from ...imaging.preview import RunPreview
from ...io.import_run import ImportOptions, ValidationSettings
from ..background_task import BackgroundTask, ResultHandler
from ..drag_and_drop import get_dropped_paths
from ..forms import SettingsForm
from ..image_view import ImageView
from ..labels import get_choice_label
from ..line_plot import LinePlot
from ..path_field import PathField
from ..widgets import (
    STRETCH,
    Banner,
    create_button,
    create_column,
    create_combo_box,
    create_container,
    create_fixed_height_label,
    create_label,
    create_row,
    create_scroll_area,
)
from .base import Dialog

_PREVIEW_DELAY_MS = 500
# A pattern array has at least this many values for each bucket.
_MIN_PATTERN_PIXEL_COUNT = 16
_RECIPE_FIELDS = ("order", "size", "count", "seed", "speckle_px", "fill", "design_images")
_PLAN_FIELDS = (*_RECIPE_FIELDS, "specimen", "notes")
_NO_FILE_MESSAGE = "Choose a file, or drop it here."


def _count_array_elements(paths: Sequence[Path]) -> dict[str, float]:
    """Return the element count of each FILE:KEY in `paths`, by which the arrays are ranked."""
    element_counts = {}
    for path in paths:
        if path.is_dir() or path.suffix.lower() == ".toml":
            # These can only be patterns.
            element_counts[str(path)] = np.inf
            continue
        try:
            shapes = list_arrays(path)
        except SolopixError:
            # The preview reports the cause.
            shapes = {}
        # An unlisted file ranks just above a scalar.
        for key, shape in (shapes or {"": (2,)}).items():
            element_counts[f"{path}:{key}" if key else str(path)] = float(np.prod(shape, dtype=float))
    return element_counts


class SourceSelector(QWidget):
    """An editable combo box for a FILE:KEY or one of `suggestions`, with a browse button."""

    def __init__(self, tooltip: str, suggestions: Sequence[str] = (), placeholder: str = "") -> None:
        super().__init__()
        self.combo_box = create_combo_box(tooltip)
        self.combo_box.setLineEdit(QLineEdit(placeholderText=placeholder))
        self.combo_box.addItems(["", *suggestions])
        self.browse_button = create_button("File…")
        layout = create_row(self.combo_box, self.browse_button, expand=self.combo_box)
        self.setLayout(layout)
        layout.setContentsMargins(0, 0, 0, 0)

    def get_source(self) -> str | None:
        """Return the text without the quotes of a path copied on Windows, or None if it is empty."""
        return self.combo_box.currentText().strip().strip('"') or None


class ImportDialog(Dialog):
    """Creates a run from external files, initially `paths`. The preview follows every change."""

    imported = Signal(Path)
    """Emitted with the directory of the new run."""

    def __init__(self, parent: QWidget, paths: Sequence[Path]) -> None:
        super().__init__(parent, "Import", (1040, 660))
        self.setAcceptDrops(True)
        self._create_forms()
        self._create_preview()
        self.output_field = PathField("save")
        self._help_label = create_fixed_height_label(2)
        self.start_button = create_button("Import", on_click=self._start_import)
        self.start_button.setEnabled(False)
        self.close_button = create_button("Close", on_click=self.reject)
        self._listing_task = BackgroundTask()
        self._preview_timer = QTimer(self, singleShot=True, interval=_PREVIEW_DELAY_MS)
        self._create_layout()
        self._connect_signals()
        if paths:
            self._add_paths(paths, None)

    def dragEnterEvent(self, event: QDragEnterEvent, /) -> None:
        """Accept drags of local files."""
        event.setAccepted(bool(get_dropped_paths(event.mimeData())))

    def dropEvent(self, event: QDropEvent, /) -> None:
        """Select the dropped files, as the patterns if the data is already selected."""
        selector = self.patterns_selector if self.data_selector.get_source() else None
        self._add_paths(get_dropped_paths(event.mimeData()), selector)

    def _create_forms(self) -> None:
        self.data_type_combo = QComboBox()
        self.data_type_combo.addItem("Buckets: one value per pattern", "buckets")
        self.data_type_combo.addItem("Trace: samples with sync pulses", "trace")
        self.data_selector = SourceSelector("A file, or FILE:KEY for one of its arrays.")
        self.patterns_selector = SourceSelector(
            "A family, FILE:KEY, a directory of images or a plan.toml.",
            list(PATTERN_FAMILIES),
            "unknown: a blind run",
        )
        self.plan_form = SettingsForm(
            Plan, _PLAN_FIELDS, placeholders=dict.fromkeys(_RECIPE_FIELDS, "automatic")
        )
        self.plan_form.set_values(dict.fromkeys(_PLAN_FIELDS))
        self.plan_form.add_row("Data", self.data_selector, 0)
        self.plan_form.add_row("Data type", self.data_type_combo, 1)
        self.plan_form.add_row("Patterns", self.patterns_selector, 2)
        self.options_form = SettingsForm(ImportOptions)
        self.validation_form = SettingsForm(ValidationSettings)

    def _create_preview(self) -> None:
        self.image_views = {channel: ImageView() for channel in ("total", "polarization")}
        method_label = get_choice_label("method", "tv")
        self._image_containers = {
            channel: create_container(
                create_column(f"{method_label}, {get_choice_label('channel', channel)}", view, expand=view)
            )
            for channel, view in self.image_views.items()
        }
        self._image_containers["polarization"].hide()
        self.bucket_plot = LinePlot("Pattern index", "Bucket")
        self.bucket_plot.setMaximumHeight(12 * self.fontMetrics().lineSpacing())
        self.banner = Banner()
        self.summary_label = create_label(_NO_FILE_MESSAGE, word_wrap=True)

    def _create_layout(self) -> None:
        forms = create_column(
            self.plan_form,
            self.options_form,
            create_label("Corrections, inferred from the data unless set", muted=True),
            self.validation_form,
            STRETCH,
        )
        images = create_container(create_row(*self._image_containers.values()))
        preview = create_column(self.summary_label, self.banner, images, self.bucket_plot, expand=images)
        body = create_row(create_scroll_area(create_container(forms)), preview)
        body.setStretch(0, 2)
        body.setStretch(1, 3)
        footer = create_row(
            "Save as", self.output_field, self.start_button, self.close_button, expand=self.output_field
        )
        self.setLayout(create_column(body, self._help_label, footer))

    def _connect_signals(self) -> None:
        self._preview_timer.timeout.connect(self._start_preview)
        for selector in (self.data_selector, self.patterns_selector):
            selector.combo_box.currentTextChanged.connect(self._schedule_preview)
            selector.browse_button.clicked.connect(
                lambda checked=False, selector=selector: self._browse_for_file(selector)
            )
        for form in (self.plan_form, self.options_form, self.validation_form):
            form.changed.connect(self._schedule_preview)
            form.help_requested.connect(self._help_label.setText)
        self.data_type_combo.currentIndexChanged.connect(self._schedule_preview)
        self.task.failed.connect(self._show_error)
        self._listing_task.failed.connect(self._show_error)
        self.finished.connect(self._preview_timer.stop)
        self.finished.connect(self._listing_task.shut_down)

    def _browse_for_file(self, selector: SourceSelector) -> None:
        if path := QFileDialog.getOpenFileName(self, "Choose a file")[0]:
            self._add_paths([Path(path)], selector)

    def _add_paths(self, paths: Sequence[Path], selector: SourceSelector | None) -> None:
        if not self.output_field.get_text() and selector is not self.patterns_selector:
            output_directory = find_unused_path(get_runs_directory(), paths[0].stem, "")
            self.output_field.line_edit.setText(str(output_directory))
        self._listing_task.start(
            lambda: _count_array_elements(paths),
            lambda element_counts: self._select_arrays(element_counts, selector),
        )

    def _select_arrays(self, element_counts: dict[str, float], selector: SourceSelector | None) -> None:
        """List the arrays in both selectors, and select the largest in `selector`.

        Without a `selector`, a far larger array is taken as the patterns, and the next as the data.
        """
        sources = sorted(element_counts, key=element_counts.__getitem__, reverse=True)
        counts = [element_counts[source] for source in sources]
        for combo_box in (self.data_selector.combo_box, self.patterns_selector.combo_box):
            combo_box.addItems([source for source in sources if combo_box.findText(source) < 0])
        if selector:
            selector.combo_box.setCurrentText(sources[0])
        elif len(sources) > 1 and counts[1] > 1 and counts[0] >= _MIN_PATTERN_PIXEL_COUNT * counts[1]:
            self.patterns_selector.combo_box.setCurrentText(sources[0])
            self.data_selector.combo_box.setCurrentText(sources[1])
        else:
            self.data_selector.combo_box.setCurrentText(sources[0])

    def _read_arguments(self) -> dict[str, Any]:
        """Return the arguments of `import_run` except `out`. Raise `SolopixError` if one is invalid."""
        data_source = self.data_selector.get_source()
        if not data_source:
            raise UsageError(_NO_FILE_MESSAGE)
        patterns: Any = self.patterns_selector.get_source()
        if patterns and patterns.lower().endswith(".toml"):
            patterns = Plan.from_file_and_overrides(Path(patterns), {})
        plan_values = self.plan_form.get_entered_values()
        plan = Plan(**plan_values)
        return (
            {name: getattr(plan, name) for name in plan_values}
            | ImportOptions(**self.options_form.get_values()).model_dump(exclude_defaults=True)
            | ValidationSettings(**self.validation_form.get_entered_values()).model_dump(exclude_none=True)
            | {self.data_type_combo.currentData(): data_source, "patterns": patterns}
        )

    def _schedule_preview(self) -> None:
        self.start_button.setEnabled(False)
        self._preview_timer.start()

    def _start_preview(self) -> None:
        self.summary_label.setText("Reading…")
        self._start_job(
            "solopix.app.window.process_jobs:preview_import", self._read_arguments, self._show_preview
        )

    def _start_import(self) -> None:
        self.start_button.setEnabled(False)
        self._start_job(
            "solopix.app.window.process_jobs:import_to_directory",
            lambda: self._read_arguments() | {"out": self.output_field.get_path()},
            self._finish_import,
        )

    def _finish_import(self, description: str) -> None:
        self.outcome_reported.emit(f"Imported {description}")
        self.imported.emit(self.output_field.get_path())
        self.accept()

    def _start_job(
        self, function_path: str, read_arguments: Callable[[], dict[str, Any]], on_result: ResultHandler
    ) -> None:
        try:
            arguments = read_arguments()
        except SolopixError as error:
            # Through the task, which discards the result of any earlier preview.
            self.task.start(lambda message=str(error): message, self._show_error)
            return
        self.task.start(
            lambda: run_in_process(
                function_path, arguments, {}, self.task.check_cancelled, self.outcome_reported.emit
            ),
            on_result,
        )

    def _show_preview(self, preview: RunPreview) -> None:
        summary = preview.summary
        if summary["size"]:
            patterns_text = f"The patterns are {format_shape(summary['size'])}."
        else:
            patterns_text = "The patterns are unknown, so only a trained blind method can reconstruct it."
        first_line = (
            f"{summary['count']} buckets in each of {summary['frames']} frame(s), "
            f"from {summary['detectors']} detector(s). {patterns_text}"
        )
        self.summary_label.setText("\n".join([first_line, *summary["adjustments"]]))
        self.banner.set_message("\n".join([*summary["warnings"], *preview.warnings]))
        for channel, view in self.image_views.items():
            image = preview.images.get(channel)
            view.show_image(image, (0, 1) if image is None else compute_display_range(image))
        self._image_containers["polarization"].setVisible("polarization" in preview.images)
        self.bucket_plot.reset(summary["detectors"])
        self.bucket_plot.set_data(np.arange(len(preview.buckets)), np.real(preview.buckets))
        self.start_button.setEnabled(not self._preview_timer.isActive())

    def _show_error(self, message: str) -> None:
        self.summary_label.setText("Nothing can be imported yet.")
        self.banner.set_message(message)
        self.start_button.setEnabled(bool(self.data_selector.get_source()))
        self.bucket_plot.reset(1)
        for view in self.image_views.values():
            view.show_image(None)
