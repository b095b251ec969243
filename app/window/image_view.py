"""A widget that displays one image."""

import numpy as np
import pyqtgraph as pg


class ImageView(pg.GraphicsView):
    """An image with square, uninterpolated pixels and its origin at the top left.

    Parameters
    ----------
    view_box : pyqtgraph.ViewBox, optional
        A view box with custom mouse handling, in place of the default one.
    """

    def __init__(self, view_box: pg.ViewBox | None = None) -> None:
        super().__init__()
        self.image_item = pg.ImageItem()
        self.view_box = view_box or pg.ViewBox(enableMenu=False, defaultPadding=0)
        self.view_box.setAspectLocked(True)
        self.view_box.invertY(True)
        self.view_box.addItem(self.image_item)
        self.setCentralItem(self.view_box)
        self.setMinimumSize(64, 64)
        self._image_shape: tuple[int, ...] = ()

    def show_image(self, image: np.ndarray | None, levels: tuple[float, float] = (0, 255)) -> None:
        """Display an (H, W) `image` between `levels`, or clear the view. A new shape resets the zoom."""
        if image is None:
            self.image_item.clear()
            return
        self.image_item.setImage(image, autoLevels=False, levels=levels)
        if image.shape != self._image_shape:
            self._image_shape = image.shape
            self.view_box.enableAutoRange()
