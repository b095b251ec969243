"""Settings of the screen driver."""

from ...common.errors import UsageError
from ...common.settings import setting
from ..gamma import GreyDisplaySettings

CORNERS = ("top-left", "top-right", "bottom-left", "bottom-right")


class ScreenSettings(GreyDisplaySettings):
    """Settings of a display that the operating system treats as a screen."""

    screen: int | None = setting(
        None, "The screen's number; the only secondary screen if not set.", limits=(1, 64)
    )
    latency_s: float = setting(
        0.4, "Maximum delay from a buffer flip to the light output.", unit="s", limits=(0, 2)
    )
    patch: str | None = setting(
        None, "The corner for a sync patch; none if not set.", choices=CORNERS, label="Sync patch"
    )
    patch_px: int = setting(
        64, "Side of the sync patch.", unit="px", limits=(4, 1024), label="Sync patch size"
    )
    lightcrafter: bool = setting(
        False,
        "Pack 24 binary patterns into each refresh, for a LightCrafter 4500.",
        label="LightCrafter mode",
    )
    timer_hz: float | None = setting(
        None,
        "Pace flips by a timer at this rate, for a screen with no vsync.",
        unit="Hz",
        limits=(1, 500),
        label="Timer rate",
    )
    x_display: str | None = setting(None, "On Linux, the X display, such as ':1'; DISPLAY if not set.")

    def check(self) -> None:
        """Also reject `patch` combined with `lightcrafter`."""
        super().check()
        if self.lightcrafter and self.patch:
            raise UsageError(
                "A sync patch cannot be used with lightcrafter, which syncs by code. Unset patch."
            )
