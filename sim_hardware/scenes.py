"""Simulated scenes: images with values in [0, 1] that fill the field of view."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from ..common.datasets.glyphs import draw_text
from ..common.errors import SolopixError
from ..common.images import Area, Shape, get_pixel_centres, read_image, resample_by_area
from ..common.validation import check_name

_RENDER_SIZE_PX = 512
_ORBIT_PERIOD_S = 20.0
# The source is polarized too, so a disc at 90° would be dark.
POLARIZER_MATERIALS = "polarizer:-60,polarizer:-30,polarizer:0,polarizer:30,polarizer:60,black"


class Scene(Protocol):
    """An object on the simulated bench."""

    @property
    def is_moving(self) -> bool:
        """Whether the image depends on time."""
        ...

    def render_image(self, shape: Shape, region: Area, time_s: float, /) -> np.ndarray:
        """Return `region` of the scene at `time_s`, as an image of `shape`."""
        ...


@dataclass(frozen=True, eq=False)
class StaticScene:
    """A scene defined by a fixed (h, w) image."""

    image: np.ndarray
    is_moving = False

    def render_image(self, shape: Shape, region: Area, time_s: float, /) -> np.ndarray:
        """Return `region` of the image, resampled to `shape`."""
        return resample_by_area(self.image, shape, region)


class MovingTarget:
    """A disc that circles the field's centre."""

    is_moving = True

    def render_image(self, shape: Shape, region: Area, time_s: float, /) -> np.ndarray:
        """Return `region` of the scene at `time_s`, with the disc's edge anti-aliased."""
        angle = 2 * np.pi * time_s / _ORBIT_PERIOD_S
        y, x = get_pixel_centres(shape, region)
        distance = np.hypot(y - 0.5 - 0.28 * np.sin(angle), x - 0.5 - 0.28 * np.cos(angle))
        return np.clip((0.16 - distance) * min(shape) + 0.5, 0, 1)


def make_scene(name: str) -> Scene:
    """Return the scene for a built-in name, "glyph:TEXT" or the path of an image with values in [0, 1]."""
    if name.startswith("glyph:"):
        return StaticScene(np.asarray(draw_text(name.removeprefix("glyph:"), _RENDER_SIZE_PX)) / 255)
    if Path(name).suffix:
        image = read_image(name)
        if image.min() < -1e-6 or image.max() > 1 + 1e-6:
            raise SolopixError(
                f"The scene {name} has values from {image.min():.3g} to {image.max():.3g}, but reflectance "
                "must be between 0 and 1."
            )
        return StaticScene(image)
    generators = {
        "chart": _draw_resolution_chart,
        "polarizers": _draw_polarizer_discs,
        "white": lambda: np.ones((1, 1)),
    }
    if check_name(name, (*generators, "moving", "glyph:TEXT", "FILE.png"), "scene") == "moving":
        return MovingTarget()
    return StaticScene(generators[name]())


def _draw_polarizer_discs() -> np.ndarray:
    """Return one grey level per entry of `POLARIZER_MATERIALS`: discs in row order, then the background."""
    y, x = get_pixel_centres((_RENDER_SIZE_PX, _RENDER_SIZE_PX))
    centres = ((0.22, 0.22), (0.22, 0.78), (0.5, 0.5), (0.78, 0.22), (0.78, 0.78))
    return np.sum(
        [
            (1 - index / 5) * (np.hypot(y - centre_y, x - centre_x) < 0.17)
            for index, (centre_y, centre_x) in enumerate(centres)
        ],
        axis=0,
    )


def _draw_resolution_chart() -> np.ndarray:
    """Return groups of three vertical and three horizontal bars, 1/16 to 1/128 of the field wide."""
    chart = np.zeros((128, 128))
    for top, left, bar_width in ((6, 6, 8), (54, 6, 6), (94, 6, 4), (54, 84, 3), (82, 84, 2), (104, 84, 1)):
        bars = np.tile(np.arange(5 * bar_width) // bar_width % 2 == 0, (5 * bar_width, 1))
        chart[top : top + 5 * bar_width, left : left + 5 * bar_width] = bars
        chart[top : top + 5 * bar_width, left + 6 * bar_width : left + 11 * bar_width] = bars.T
    return chart
