"""Conversion of exposures to video frames, and of flip times to exposure times."""

import numpy as np

from ...common.errors import DeviceError, UsageError
from ...common.images import Shape
from ..base import DisplayInfo, Sequence
from ..field import Placement
from .messages import Box, FrameSequence
from .settings import ScreenSettings

LIGHTCRAFTER_PIXELS = (1140, 912)
PLANES_PER_IMAGE = 24
# The LightCrafter shows bit planes in the order green, red, blue, least significant bit first.
_PLANE_BITS = (*range(8, 16), *range(8), *range(16, 24))
# Its mirror array has a diamond layout, so the row pitch is half the column pitch.
_ROWS_PER_COLUMN = 2
_DEFAULT_REFRESH_COUNT = 4
_MAX_IMAGES = 4096


class GreyComposer:
    """Composer of one gamma-corrected exposure per image, shown for a whole number of refreshes."""

    def __init__(self, settings: ScreenSettings, screen_shape: Shape, refresh_s: float) -> None:
        self._patch = _compute_patch_box(settings, screen_shape)
        self._settings = (
            _exclude_patch_from_field(self._patch, settings, screen_shape) if self._patch else settings
        )
        self._screen_shape = screen_shape
        self._refresh_s = refresh_s
        self._drive_levels = settings.compute_drive_levels()
        field = Box(*self._settings.get_field_area(screen_shape))
        self.idle_frames = FrameSequence(self._drive_levels[128].reshape(1, 1, 1), field)
        self.info = DisplayInfo(
            pixels=(field.height, field.width),
            area=self._settings.get_field_area(screen_shape),
            binary=False,
            min_exposure_s=refresh_s,
            default_exposure_s=_DEFAULT_REFRESH_COUNT * refresh_s,
            max_exposures=_MAX_IMAGES,
            latency_s=settings.latency_s,
            refresh_s=refresh_s,
        )

    def compose_frames(self, sequence: Sequence) -> FrameSequence:
        """Convert `sequence` to one greyscale image per exposure."""
        box = get_bounding_box(
            self._settings.compute_placement(sequence.exposures.shape[1:], self._screen_shape)
        )
        images = self._drive_levels[self._settings.apply_flips(sequence.exposures)]
        refresh_count = max(1, round(sequence.exposure_s / self._refresh_s))
        return FrameSequence(images, box, refresh_count, sequence.rest_s, self._patch)

    def compute_exposure_times_s(self, flips_s: np.ndarray, exposure_count: int) -> np.ndarray:
        """Return `flips_s` unchanged, because each exposure starts at a flip."""
        return flips_s


class BitPlaneComposer:
    """Composer of 24 binary exposures per RGB image, whose bit planes a LightCrafter 4500 shows in turn."""

    def __init__(self, settings: ScreenSettings, screen_shape: Shape, refresh_s: float) -> None:
        if screen_shape != LIGHTCRAFTER_PIXELS:
            raise DeviceError(
                f"This screen is {screen_shape[1]} pixels wide and {screen_shape[0]} high, but a "
                "LightCrafter 4500 needs 912 by 1140, unscaled. Check the screen's number, and set that "
                "mode."
            )
        self._settings = settings
        self._plane_s = refresh_s / PLANES_PER_IMAGE
        field = Box(*settings.get_field_area(screen_shape))
        # Light alternate rows in all planes. A grey level would flash the whole field like a sync marker.
        rows = np.where(np.arange(field.height) % 2, 0, 255).astype(np.uint8)
        self.idle_frames = FrameSequence(rows.reshape(1, -1, 1), field)
        self.info = DisplayInfo(
            pixels=(field.height // _ROWS_PER_COLUMN, field.width),
            area=settings.get_field_area(screen_shape),
            binary=True,
            min_exposure_s=self._plane_s,
            default_exposure_s=self._plane_s,
            max_exposures=PLANES_PER_IMAGE * _MAX_IMAGES,
            latency_s=settings.latency_s,
            refresh_s=refresh_s,
            exposures_per_refresh=PLANES_PER_IMAGE,
        )

    def compose_frames(self, sequence: Sequence) -> FrameSequence:
        """Pack `sequence` into 24-bit images. Unused planes of the last image are zero."""
        count, height, width = sequence.exposures.shape
        box = get_bounding_box(
            self._settings.compute_placement((height, width), LIGHTCRAFTER_PIXELS, _ROWS_PER_COLUMN)
        )
        is_on = self._settings.apply_flips(sequence.exposures) > 127
        images = np.zeros((-(-count // PLANES_PER_IMAGE), height, width), np.uint32)
        for plane, bit in enumerate(_PLANE_BITS):
            plane_exposures = is_on[plane::PLANES_PER_IMAGE]
            images[: len(plane_exposures)] |= plane_exposures * np.uint32(1 << bit)
        return FrameSequence(images, box, rest_s=sequence.rest_s)

    def compute_exposure_times_s(self, flips_s: np.ndarray, exposure_count: int) -> np.ndarray:
        """Return the (2,) start and end times, excluding the unused planes of the last image."""
        last_plane_count = (exposure_count - 1) % PLANES_PER_IMAGE + 1
        return np.array([flips_s[0], min(flips_s[-2] + last_plane_count * self._plane_s, flips_s[-1])])


def get_bounding_box(placement: Placement) -> Box:
    """Return the screen rectangle that `placement` covers."""
    return Box(placement.top, placement.left, placement.height, placement.width)


def _compute_patch_box(settings: ScreenSettings, screen_shape: Shape) -> Box | None:
    if settings.patch is None:
        return None
    size = settings.patch_px
    max_size = min(screen_shape) // 3
    if size > max_size:
        raise UsageError(f"patch_px is {size}, but this screen has room for {max_size} at most.")
    top = screen_shape[0] - size if settings.patch.startswith("bottom") else 0
    return Box(top, screen_shape[1] - size if settings.patch.endswith("right") else 0, size, size)


def _exclude_patch_from_field(patch: Box, settings: ScreenSettings, screen_shape: Shape) -> ScreenSettings:
    """Narrow a field that overlaps `patch` symmetrically. Raise if its left edge or width was set."""
    field = Box(*settings.get_field_area(screen_shape))
    if not (
        -patch.height < patch.top - field.top < field.height
        and -patch.width < patch.left - field.left < field.width
    ):
        return settings
    if settings.field_left_px is not None or settings.field_width_px is not None:
        raise UsageError(
            f"The field overlaps the {patch.width}-pixel sync patch at the {settings.patch}. "
            "Move or narrow the field, or choose another corner."
        )
    return settings.changed(field_width_px=screen_shape[1] - 2 * patch.width)
