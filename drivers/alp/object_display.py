"""Object stage on a second ViALUX DMD, which loops one image with no dark phase."""

import numpy as np
from PIL import Image

from ..base import Sequence, WaitCallback
from ..clock import Clock, sleep_until_cancellable
from .driver import Alp, AlpSettings, list_attached_devices

__all__ = ["ObjectAlp", "ObjectAlpSettings", "list_attached_devices"]

_LOOP_PERIOD_S = 0.1


class ObjectAlpSettings(AlpSettings):
    """Settings of a ViALUX DMD that shows objects."""


class ObjectAlp:
    """An `ObjectStage` on a ViALUX DMD."""

    change_s = 0.1

    def __init__(self, settings: ObjectAlpSettings, clock: Clock) -> None:
        self._dmd = Alp(settings, clock, looping=True)
        self._clock = clock

    def present(self, image: np.ndarray, on_wait: WaitCallback, /) -> None:
        """Show (height, width) `image` in [0, 1], dithered over the mirrors of each pixel."""
        cell_size = max(1, int(np.floor_divide(self._dmd.info.pixels, image.shape).min()))
        enlarged = Image.fromarray(
            np.rint(255 * image).astype(np.uint8).repeat(cell_size, 0).repeat(cell_size, 1)
        )
        self._dmd.ensure_stopped()
        self._dmd.play(
            Sequence(np.asarray(enlarged.convert("1").convert("L"))[None], _LOOP_PERIOD_S), on_wait
        )
        sleep_until_cancellable(self._clock, self._clock.now() + self.change_s, on_wait)

    def close(self) -> None:
        """Stop and release the DMD."""
        self._dmd.close()
