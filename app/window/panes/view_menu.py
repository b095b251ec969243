"""A pane's display options: the colour map and a reference image to subtract."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtGui import QAction, QActionGroup
from PySide6.QtWidgets import QFileDialog, QMenu

from ....common.images import FULL_AREA, read_image, resample_by_area
from ....reconstruction.gain_offset import match_gain_and_offset
from ...imaging.statistics import subtract_angles
from ..background_task import BackgroundTask
from .colour_maps import COLOUR_MAPS

_SCENE_NAME = "the simulated scene"


@dataclass(frozen=True, eq=False)
class Reference:
    """A (height, width) image to subtract from a pane's image."""

    name: str
    image: np.ndarray
    same_units: bool
    """If False, it is fitted in gain and offset before subtraction."""

    def subtract_from(self, image: np.ndarray, channel: str = "total") -> np.ndarray:
        """Return `image` minus the reference, which is resampled if needed. Angles are never fitted."""
        if channel == "aop":
            return subtract_angles(image, self.image)
        if self.image.shape != image.shape:
            return image - match_gain_and_offset(resample_by_area(self.image, image.shape, FULL_AREA), image)
        return image - (self.image if self.same_units else match_gain_and_offset(self.image, image))


class ViewMenu(QMenu):
    """The View menu of a pane.

    Parameters
    ----------
    get_image, get_scene : callable
        Return the pane's current image and the simulated scene, or None.
    """

    changed = Signal()
    failed = Signal(str)

    def __init__(
        self, get_image: Callable[[], np.ndarray | None], get_scene: Callable[[], np.ndarray | None]
    ) -> None:
        super().__init__()
        self.colour_map: str | None = None
        self.reference: Reference | None = None
        self._get_image = get_image
        self._get_scene = get_scene
        self._task = BackgroundTask()
        self._task.failed.connect(self.failed)
        self.actions_by_text: dict[str, QAction] = {}
        group = QActionGroup(self)
        for name in (None, *COLOUR_MAPS):
            action = self._add_action(
                f"Colour map: {name or 'automatic'}", partial(self._set_colour_map, name)
            )
            action.setCheckable(True)
            action.setChecked(name is None)
            group.addAction(action)
        self.addSeparator()
        self._snapshot_action = self._add_action("Subtract the current image", self._use_snapshot)
        self._scene_action = self._add_action("Subtract the simulated scene", self._use_scene)
        self._add_action("Subtract an image file…", self._browse_for_reference)
        self._clear_action = self._add_action("No subtraction", lambda: self.set_reference(None))
        self.aboutToShow.connect(self._update_enabled_actions)

    def set_reference(self, reference: Reference | None) -> None:
        """Set or clear the reference, and emit `changed`."""
        self.reference = reference
        self.changed.emit()

    def update_scene_reference(self) -> None:
        """If the reference is a simulated scene, replace it with that of the current run."""
        if self.reference and self.reference.name == _SCENE_NAME:
            self._use_scene()

    def _add_action(self, text: str, callback: Callable[[], None]) -> QAction:
        action = self.actions_by_text[text] = self.addAction(text)
        action.triggered.connect(lambda: callback())
        return action

    def _update_enabled_actions(self) -> None:
        self._snapshot_action.setEnabled(self._get_image() is not None)
        self._scene_action.setEnabled(self._get_scene() is not None)
        self._clear_action.setEnabled(self.reference is not None)

    def _set_colour_map(self, name: str | None) -> None:
        self.colour_map = name
        self.changed.emit()

    def _use_snapshot(self) -> None:
        if (image := self._get_image()) is not None:
            self.set_reference(Reference("the snapshot", image, same_units=True))

    def _use_scene(self) -> None:
        image = self._get_scene()
        self.set_reference(None if image is None else Reference(_SCENE_NAME, image, same_units=False))

    def _browse_for_reference(self) -> None:
        if path := QFileDialog.getOpenFileName(self.parentWidget(), "Reference image")[0]:
            self._task.start(lambda: Reference(Path(path).name, read_image(path), False), self.set_reference)
