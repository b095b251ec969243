"""Emulator of a projector or LightCrafter 4500 on a private X server, whose pixels illuminate the bench.

The framebuffer is its only link to the driver. The scene fills the screen's central square, and the sync
photodiode reads the top left corner.
"""

import importlib.util
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...common.images import Shape
from ..bench import Bench
from ..projector_panel import ProjectorPanel
from . import xvfb

REAL_TIME = True

# A small screen keeps software rendering fast.
_PROJECTOR_PIXELS = (128, 192)
_PATCH_PX = 16
_LIGHTCRAFTER_PIXELS = (1140, 912)
_BIT_PLANE_COUNT = 24
# The framebuffer is sampled at this many points on each axis.
_SAMPLE_GRID_SIZE = 64
_POLLS_PER_REFRESH = 10
# The image is latched at this fraction of a refresh, which gives a loaded machine time to draw and poll.
_LATCH_PHASE = 0.9
# A LightCrafter repeats its video frame. This many refreshes are scheduled at a time.
_SCHEDULED_REFRESH_COUNT = 8
_EXIT_TIMEOUT_S = 5.0


@dataclass(frozen=True, eq=False)
class EmulatedScreen:
    """An emulated screen's `[display]` rig table and its X server."""

    settings: dict[str, Any]
    server: xvfb.XServer


def get_unavailable_reason() -> str | None:
    """Return why this emulator cannot run here, or None if it can."""
    return xvfb.get_unavailable_reason() or (
        None if importlib.util.find_spec("pyglet") else "pyglet is not installed"
    )


@contextmanager
def plugged_in(
    bench: Bench,
    refresh_hz: float = 25.0,
    patch: bool = False,
    lightcrafter: bool = False,
    flip_hz: float | None = None,
) -> Iterator[EmulatedScreen]:
    """Run an emulated screen for the duration of the context.

    Parameters
    ----------
    bench
        The bench that the screen illuminates.
    refresh_hz
        The device's refresh rate.
    patch
        Whether the driver draws a sync patch.
    lightcrafter
        Whether to emulate a LightCrafter 4500 in pattern mode instead of a projector.
    flip_hz
        The rate of the driver's flip timer, since Xvfb has no vsync. The default is `refresh_hz`.
    """
    with xvfb.run_x_server(_LIGHTCRAFTER_PIXELS if lightcrafter else _PROJECTOR_PIXELS) as server:
        settings = {
            "driver": "screen",
            "screen": 1,
            "x_display": server.display,
            "timer_hz": flip_hz or refresh_hz,
        }
        if patch:
            settings |= {"patch": "top-left", "patch_px": _PATCH_PX}
        if lightcrafter:
            settings["lightcrafter"] = True
        device = (_LightCrafter if lightcrafter else _Projector)(bench, server.rgb, 1 / refresh_hz)
        with _run_periodically(device.poll_framebuffer, 1 / (refresh_hz * _POLLS_PER_REFRESH)):
            yield EmulatedScreen(settings, server)


class _Projector:
    def __init__(self, bench: Bench, rgb: np.ndarray, refresh_s: float) -> None:
        self._bench = bench
        self._green = rgb[..., 1]
        self._sample_indices = _compute_sample_indices(_PROJECTOR_PIXELS, rows_per_column=1)
        self._previous_state: tuple[bytes, float] | None = None
        # Phase-locked to the video like a real panel; a free-running one would drop and repeat refreshes.
        delay_s = bench.settings.delay_s
        origin_s = ((bench.origin_s - delay_s) // refresh_s - 1 + _LATCH_PHASE) * refresh_s + delay_s
        bench.panel = ProjectorPanel(bench.settings.changed(panel_hz=1 / refresh_s), origin_s)

    def poll_framebuffer(self) -> None:
        image = self._green[self._sample_indices]
        sync = float(self._green[_PATCH_PX // 2, _PATCH_PX // 2]) / 255
        if (state := (image.tobytes(), sync)) != self._previous_state:
            self._previous_state = state
            self._bench.show_static_image(image, sync)


class _LightCrafter:
    """Pattern mode: each refresh displays the 24 bit planes of the previous video frame."""

    def __init__(self, bench: Bench, rgb: np.ndarray, refresh_s: float) -> None:
        self._bench = bench
        self._rgb = rgb
        self._refresh_s = refresh_s
        self._sample_indices = _compute_sample_indices(_LIGHTCRAFTER_PIXELS, rows_per_column=2)
        self._previous_state = b""
        self._first_scheduled_refresh = 0

    def poll_framebuffer(self) -> None:
        image = self._rgb[self._sample_indices]
        refresh_index = math.ceil(self._bench.clock.now() / self._refresh_s)
        if (
            image.tobytes() == self._previous_state
            and refresh_index < self._first_scheduled_refresh + _SCHEDULED_REFRESH_COUNT // 2
        ):
            return
        self._previous_state = image.tobytes()
        self._first_scheduled_refresh = refresh_index
        green_red_blue = image[..., [1, 0, 2]].transpose(2, 0, 1)
        planes = 255 * np.unpackbits(green_red_blue, axis=0, bitorder="little")
        times_s = (
            refresh_index + np.arange(_SCHEDULED_REFRESH_COUNT * _BIT_PLANE_COUNT + 1) / _BIT_PLANE_COUNT
        ) * self._refresh_s
        self._bench.show_sequence(np.tile(planes, (_SCHEDULED_REFRESH_COUNT, 1, 1)), times_s, "pulses")


def _compute_sample_indices(pixels: Shape, rows_per_column: int) -> tuple[np.ndarray, ...]:
    """Return the indices of a uniform grid over the central square of a landscape screen."""
    height, width = pixels
    fractions = (np.arange(_SAMPLE_GRID_SIZE) + 0.5) / _SAMPLE_GRID_SIZE
    columns = width / 2 + (fractions - 0.5) * height / rows_per_column
    return np.ix_((fractions * height).astype(int), columns.astype(int))


@contextmanager
def _run_periodically(action: Callable[[], None], interval_s: float) -> Iterator[None]:
    stop_event = threading.Event()

    def run_loop() -> None:
        while not stop_event.wait(interval_s):
            action()

    thread = threading.Thread(target=run_loop, name="emulated screen", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join(_EXIT_TIMEOUT_S)
