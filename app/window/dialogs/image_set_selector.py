"""A selector for a set of images."""

from PySide6.QtWidgets import QComboBox, QFileDialog, QWidget

from ....common.datasets.download import DATASETS
from ....common.datasets.load import GENERATORS
from ..widgets import create_button, create_row, set_layout


class ImageSetSelector(QWidget):
    """An editable list of the named image sets, with a button to select a directory instead."""

    def __init__(self) -> None:
        super().__init__()
        self.combo_box = QComboBox(editable=True, minimumContentsLength=14)
        self.combo_box.addItems([*GENERATORS, *DATASETS])
        self.combo_box.setToolTip("The name of an image set, a directory of images, or FILE[:KEY].")
        directory_button = create_button("Directory…", on_click=self._browse_for_directory)
        set_layout(self, create_row(self.combo_box, directory_button, expand=self.combo_box))

    def get_source(self) -> str:
        """Return the selected name, directory or FILE[:KEY]."""
        return self.combo_box.currentText().strip()

    def _browse_for_directory(self) -> None:
        if directory := QFileDialog.getExistingDirectory(self, "Select a directory of images"):
            self.combo_box.setCurrentText(directory)
