"""Object stage on a second modulator that the operating system treats as a screen.

The modulator must multiply the pattern: an LCD without its backlight, e-paper, or a DMD. An emissive screen
only adds an offset.
"""

import numpy as np

from ...common.errors import UsageError
from ...common.settings import setting
from ..base import WaitCallback
from ..clock import Clock, sleep_until_cancellable
from .driver import Screen, ScreenSettings, list_attached_devices

__all__ = ["ObjectScreen", "ObjectScreenSettings", "list_attached_devices"]


class ObjectScreenSettings(ScreenSettings):
    """Settings of a screen that shows objects."""

    timer_hz: float | None = setting(
        10.0, "Redraw rate; vsync is not required.", unit="Hz", limits=(1, 500), label="Timer rate"
    )
    settle_s: float = setting(
        0.3,
        "Time for a new image to settle; about 2 s for e-paper.",
        unit="s",
        limits=(0, 60),
        label="Settling time",
    )

    def check(self) -> None:
        """Also reject `patch` and `lightcrafter`, which apply only to a pattern display."""
        super().check()
        if self.patch or self.lightcrafter:
            raise UsageError("A screen that shows objects takes neither patch nor lightcrafter.")


class ObjectScreen:
    """An `ObjectStage` on a screen."""

    def __init__(self, settings: ObjectScreenSettings, clock: Clock) -> None:
        self._screen = Screen(settings, clock)
        self._clock = clock
        self.change_s = settings.settle_s

    def present(self, image: np.ndarray, on_wait: WaitCallback, /) -> None:
        """Show (height, width) `image` in [0, 1], and wait for `settle_s`."""
        self._screen.show_static_image(np.rint(255 * image).astype(np.uint8))
        sleep_until_cancellable(self._clock, self._clock.now() + self.change_s, on_wait)

    def close(self) -> None:
        """Close the window."""
        self._screen.close()
