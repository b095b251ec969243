"""The Runs tab: searching, annotating and selecting stored runs."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QEvent, QItemSelectionModel, QObject, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QFileDialog, QFormLayout, QLineEdit, QListView, QWidget

from ....common.directories import get_runs_directory
from ....common.errors import SolopixError
from ...runs.catalog import CatalogEntry, RunCatalog
from ...runs.run import annotate
from ..background_task import BackgroundTask, describe_error
from ..forms import NotesEdit
from ..widgets import ElidedLabel, create_button, create_column, create_row, format_tooltip
from .list_model import THUMBNAIL_SIZE, RunListModel

_MAX_COMPARED_RUNS = 4


class RunBrowser(QWidget):
    """The runs below a root directory, with editors for the selected run's specimen and notes."""

    failed = Signal(str)
    open_requested = Signal(Path)
    """Emitted with the directory of the run to display."""

    def __init__(self) -> None:
        super().__init__()
        self.root_directory = get_runs_directory()
        self._idle = True
        self._catalog = RunCatalog()
        self._scan_task = BackgroundTask(daemon=True)
        self._all_listings: list[CatalogEntry] = []
        self._edited_directory: Path | None = None
        self._saved_annotations = ("", "")

        self.search_edit = QLineEdit(placeholderText="Search names, notes, dates…", clearButtonEnabled=True)
        self.model = RunListModel()
        self.list_view = QListView(uniformItemSizes=True)
        self.list_view.setIconSize(THUMBNAIL_SIZE)
        self.list_view.setModel(self.model)
        self.list_view.setSelectionMode(QListView.SelectionMode.ExtendedSelection)
        self.list_view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.count_label = ElidedLabel()
        directory_button = create_button(
            "Directory…", "List the runs in another directory.", self._browse_for_root
        )
        self.specimen_edit = QLineEdit()
        self.notes_edit = NotesEdit()
        annotation_form = QFormLayout(verticalSpacing=3)
        for label, editor in (("Specimen", self.specimen_edit), ("Notes", self.notes_edit)):
            editor.setToolTip("Saved with the selected run when you leave this field.")
            editor.installEventFilter(self)
            annotation_form.addRow(label, editor)
        self.open_button = create_button(
            "Open", "Display the run in the panes (Enter).", self._open_selected_run
        )
        self.copy_plan_button = create_button("Copy plan", "Copy the run's plan into the Plan tab.")
        self.details_button = create_button("Details…", "Show the run's metadata and warnings.")
        self.compare_button = create_button(
            "Compare…", f"Select 2 to {_MAX_COMPARED_RUNS} runs, with Ctrl, to view them side by side."
        )
        self.export_button = create_button("Export…", "Export the run for other programs.")
        self.batch_button = create_button("Reconstruct…", "Reconstruct the selected runs to image files.")
        self.setLayout(
            create_column(
                self.search_edit,
                self.list_view,
                create_row(self.count_label, directory_button, expand=self.count_label),
                annotation_form,
                create_row(self.open_button, self.copy_plan_button, self.details_button),
                create_row(self.compare_button, self.export_button, self.batch_button),
                expand=self.list_view,
            )
        )

        self.search_edit.textChanged.connect(self._apply_filter)
        self.specimen_edit.returnPressed.connect(self._save_annotations)
        self.list_view.activated.connect(self._open_selected_run)
        self.list_view.selectionModel().selectionChanged.connect(self._show_selection)
        self.model.dataChanged.connect(self.list_view.viewport().update)
        self._scan_task.failed.connect(self.failed)
        self._show_selection()

    def get_selected_listings(self) -> list[CatalogEntry]:
        """Return the selected runs in list order."""
        row_indices = sorted(index.row() for index in self.list_view.selectionModel().selectedIndexes())
        return [self.model.listings[row_index] for row_index in row_indices]

    def get_selected_directories(self) -> list[Path]:
        """Return the directories of the selected runs in list order."""
        return [listing.directory for listing in self.get_selected_listings()]

    def refresh_list(self) -> None:
        """Rescan the root directory in the background, if the tab is visible."""
        if self.isVisible():
            self.count_label.setText(self.count_label.text() or "Scanning…")
            self._scan_task.start(
                partial(self._catalog.scan_directory, self.root_directory), self._set_listings
            )

    def set_idle(self, idle: bool) -> None:
        """Allow opening runs and generating thumbnails only while the window is `idle`."""
        if idle != self._idle:
            self._idle = idle
            self.model.thumbnails_paused = not idle
            self._update_enabled_states()

    def shut_down(self) -> None:
        """Save pending edits, and stop the background jobs."""
        self._save_annotations()
        self._scan_task.shut_down()
        self.model.shut_down()

    def showEvent(self, event: QShowEvent, /) -> None:
        """Rescan when the tab becomes visible."""
        self.refresh_list()

    def eventFilter(self, watched: QObject, event: QEvent, /) -> bool:
        """Save the specimen and notes when their editor loses focus."""
        if event.type() == QEvent.Type.FocusOut:
            self._save_annotations()
        return False

    def _save_annotations(self) -> None:
        specimen = self.specimen_edit.text().strip()
        notes = self.notes_edit.text().strip()
        if self._edited_directory is None or (specimen, notes) == self._saved_annotations:
            return
        try:
            annotate(self._edited_directory, specimen=specimen, notes=notes)
        except (SolopixError, OSError) as error:
            self.failed.emit(
                f"The notes were not saved. {describe_error(error)} Unsaved text: {specimen} {notes}"
            )
        self._saved_annotations = specimen, notes
        self.refresh_list()

    def _browse_for_root(self) -> None:
        if directory := QFileDialog.getExistingDirectory(
            self, "Select a directory of runs", str(self.root_directory)
        ):
            self.root_directory = Path(directory)
            self.refresh_list()

    def _set_listings(self, listings: list[CatalogEntry]) -> None:
        self._all_listings = listings
        self._apply_filter()

    def _apply_filter(self) -> None:
        # Resetting the model clears the selection and the scroll position.
        selected_directories = set(self.get_selected_directories())
        scroll_position = self.list_view.verticalScrollBar().value()
        search_terms = self.search_edit.text().casefold().split()
        matches = [listing for listing in self._all_listings if listing.matches_terms(search_terms)]
        self.model.set_listings(matches)
        selection_model = self.list_view.selectionModel()
        with QSignalBlocker(selection_model):
            for row_index, listing in enumerate(matches):
                if listing.directory in selected_directories:
                    selection_model.setCurrentIndex(
                        self.model.index(row_index), QItemSelectionModel.SelectionFlag.Select
                    )
        self.list_view.verticalScrollBar().setValue(scroll_position)
        if not self._all_listings:
            self.count_label.setText("No runs yet")
        elif search_terms:
            self.count_label.setText(f"{len(matches)} of {len(self._all_listings)} runs")
        else:
            self.count_label.setText(f"{len(self._all_listings)} runs")
        self.count_label.setToolTip(format_tooltip(str(self.root_directory)))
        self._show_selection()

    def _show_selection(self) -> None:
        listings = self.get_selected_listings()
        metadata = listings[0].info if len(listings) == 1 else None
        directory = listings[0].directory if metadata else None
        # Reload the editors only for a different run, so that a refresh does not discard unsaved text.
        if directory != self._edited_directory:
            self._save_annotations()
            self._edited_directory = directory
            specimen = metadata.specimen if metadata else ""
            notes = metadata.notes if metadata else ""
            self._saved_annotations = specimen, notes
            self.specimen_edit.setText(specimen)
            self.notes_edit.setText(notes)
        self._update_enabled_states()

    def _update_enabled_states(self) -> None:
        for control in (
            self.specimen_edit,
            self.notes_edit,
            self.copy_plan_button,
            self.details_button,
            self.export_button,
        ):
            control.setEnabled(self._edited_directory is not None)
        selected_count = len(self.get_selected_listings())
        self.open_button.setEnabled(selected_count == 1 and self._idle)
        self.compare_button.setEnabled(2 <= selected_count <= _MAX_COMPARED_RUNS)
        self.batch_button.setEnabled(selected_count > 0)

    def _open_selected_run(self) -> None:
        if self.open_button.isEnabled():
            self.open_requested.emit(self.get_selected_directories()[0])
