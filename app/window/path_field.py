"""Editors for file and directory paths."""

from pathlib import Path
from typing import Literal

from PySide6.QtWidgets import QComboBox, QFileDialog, QLineEdit, QWidget

from ...common.directories import find_unused_path
from ...common.errors import UsageError
from .widgets import create_button, create_row, set_layout


class PathField(QWidget):
    """A line edit for a path, with a Browse button.

    Parameters
    ----------
    mode : {"open", "save", "directory"}
        The kind of file dialog that the button opens.
    get_path : Path or str
        The initial path.
    name_filter : str
        The file dialog's filter, in Qt's syntax.
    tooltip : str
        The field's tooltip.
    """

    def __init__(
        self,
        mode: Literal["open", "save", "directory"],
        path: Path | str = "",
        name_filter: str = "",
        tooltip: str = "",
    ) -> None:
        super().__init__()
        self._mode = mode
        self._name_filter = name_filter
        self.line_edit = QLineEdit(str(path))
        self.setToolTip(tooltip)
        set_layout(
            self,
            create_row(
                self.line_edit,
                create_button("Browse…", on_click=self._browse_for_path),
                expand=self.line_edit,
            ),
        )

    def get_text(self) -> str:
        """Return the text, without the quotes that Windows' "Copy as path" adds."""
        return self.line_edit.text().strip().strip('"')

    def get_path(self) -> Path:
        """Return the path with `~` expanded. Raise `UsageError` if the field is empty."""
        if not self.get_text():
            raise UsageError("“Save as” is empty. Enter an output path.")
        return Path(self.get_text()).expanduser()

    def _browse_for_path(self) -> None:
        if self._mode == "directory":
            path = QFileDialog.getExistingDirectory(self, "Select a directory", self.get_text())
        elif self._mode == "open":
            path, _ = QFileDialog.getOpenFileName(self, "Select a file", self.get_text(), self._name_filter)
        else:
            # Outputs never overwrite a file, so the dialog must not offer to.
            options = QFileDialog.Option.DontConfirmOverwrite
            path, _ = QFileDialog.getSaveFileName(
                self, "Save as", self.get_text(), self._name_filter, options=options
            )
        if path:
            self.line_edit.setText(path)


class FormatComboBox(QComboBox):
    """A list of file formats that keeps the suffix in its `path_field` up to date.

    Parameters
    ----------
    formats : dict of str to str
        The description of each format, by file suffix.
    base_path : Path
        The suggested output path, without a suffix.
    """

    def __init__(self, formats: dict[str, str], base_path: Path) -> None:
        super().__init__()
        self.path_field = PathField("save")
        self._base_path = base_path
        self._suggested_path = ""
        self.currentIndexChanged.connect(self._update_path)
        for suffix, description in formats.items():
            self.addItem(f"{description} ({suffix})", suffix)

    def _update_path(self) -> None:
        entered_path = self.path_field.get_text()
        if Path(entered_path).name and entered_path != self._suggested_path:
            self._base_path = Path(entered_path).with_suffix("")
        self._suggested_path = str(
            find_unused_path(self._base_path.parent, self._base_path.name, self.currentData())
        )
        self.path_field.line_edit.setText(self._suggested_path)
