"""The full-screen pyglet window. Only the window's own process may import this."""

import ctypes
import sys
from typing import Any

import numpy as np

from ...common.errors import DeviceError
from ..vendor import import_vendor_module
from .messages import Box, FrameSequence

_GREY_TO_RGB = np.uint32(0x010101)


class Desktop:
    """The window system's screens, accessed through pyglet."""

    def __init__(self) -> None:
        self._pyglet = pyglet = import_vendor_module("pyglet", "pyglet")
        # Set options before pyglet's window and GL modules load. PYGLET_VSYNC would override the window's
        # vsync argument.
        pyglet.options.debug_gl = pyglet.options.shadow_window = False
        pyglet.options.vsync = None
        no_display_error = (
            import_vendor_module("pyglet.display.xlib", "pyglet").NoSuchDisplayException
            if sys.platform == "linux"
            else ()
        )
        try:
            self._display = pyglet.display.get_display()
        except no_display_error:
            raise DeviceError(
                "There is no X display to show patterns on. Run on a desktop, or check DISPLAY and x_display."
            ) from None
        self._screens = list(self._display.get_screens())

    def list_screens(self) -> list[dict[str, Any]]:
        """Return the fields of `ScreenInfo` for each screen."""
        main = self._display.get_default_screen()
        return [
            {
                "number": number,
                "name": screen.get_monitor_name(),
                "width": screen.width,
                "height": screen.height,
                # A screen that mirrors the main one shows the desktop too.
                "main": (screen.x, screen.y) == (main.x, main.y),
                "mode_hz": _get_mode_rate_hz(screen),
            }
            for number, screen in enumerate(self._screens, 1)
        ]

    def open_window(self, number: int, vsync: bool) -> PatternWindow:
        """Open a full-screen window on screen `number`, counted from 1."""
        pyglet = self._pyglet
        gl = pyglet.gl
        screen = self._screens[number - 1]
        try:
            config = gl.Config(double_buffer=True, red_size=8, green_size=8, blue_size=8)
            # True full screen: on Windows, pyglet turns vsync off for any other window.
            window = pyglet.window.Window(
                caption="solopix patterns", fullscreen=True, screen=screen, vsync=vsync, config=config
            )
        except (pyglet.window.WindowException, gl.ContextException, gl.ConfigException) as error:
            raise DeviceError(
                f"Screen {number} cannot open an OpenGL 3.3 window ({error!r}). Install its graphics driver."
            ) from None
        return PatternWindow(window, gl)


def _get_mode_rate_hz(screen: Any) -> float | None:
    mode = screen.get_mode()
    # A virtual screen reports 0, and Windows reports 0 or 1 for the hardware's default rate.
    return float(mode.rate) if mode and mode.rate > 1 else None


class PatternWindow:
    """A window that blits images with no shader or filtering, so that pixel values are exact."""

    def __init__(self, window: Any, gl: Any) -> None:
        self._window = window
        self._gl = gl
        self._loaded: tuple[FrameSequence, int] | None = None
        window.set_mouse_visible(False)
        window.switch_to()
        gl.glDisable(gl.GL_DITHER)
        self._texture = gl.GLuint()
        framebuffer = gl.GLuint()
        gl.glGenTextures(1, ctypes.byref(self._texture))
        gl.glBindTexture(gl.GL_TEXTURE_2D, self._texture)
        gl.glGenFramebuffers(1, ctypes.byref(framebuffer))
        gl.glBindFramebuffer(gl.GL_READ_FRAMEBUFFER, framebuffer)
        self._clear_buffer(0)

    def get_framebuffer_shape(self) -> tuple[int, int]:
        """Return (height, width) in pixels, which exceeds the window's logical size on a HiDPI screen."""
        width, height = self._window.get_framebuffer_size()
        return int(height), int(width)

    def draw_frame(self, frames: FrameSequence, index: int) -> None:
        """Draw image `index` of `frames`, and its sync patch, into the back buffer."""
        gl = self._gl
        if self._loaded != (frames, index):
            self._upload_texture(frames.images[index])
            self._loaded = frames, index
        height, width = frames.images.shape[1:]
        x, y, box_width, box_height = self._convert_to_gl_box(frames.box)
        # Images are stored top row first and OpenGL's origin is bottom left, so the blit flips y.
        target = x, y + box_height, x + box_width, y
        gl.glBlitFramebuffer(0, 0, width, height, *target, gl.GL_COLOR_BUFFER_BIT, gl.GL_NEAREST)
        if frames.patch and index % 2 == 0:
            gl.glEnable(gl.GL_SCISSOR_TEST)
            gl.glScissor(*self._convert_to_gl_box(frames.patch))
            self._clear_buffer(1)
            gl.glDisable(gl.GL_SCISSOR_TEST)
        gl.glFinish()
        if code := gl.glGetError():
            raise DeviceError(
                f"OpenGL could not draw a pattern (error {code:#x}). Turn off forced antialiasing in the "
                "graphics driver."
            )

    def flip(self) -> None:
        """Swap buffers, block until the swap completes, and clear the new back buffer to black."""
        self._window.dispatch_events()
        if self._window.has_exit:
            raise DeviceError("The pattern window was closed, or Escape was pressed in it. Connect again.")
        self._window.flip()
        # A swap is asynchronous. Clearing the new back buffer cannot finish until the swap has completed.
        self._clear_buffer(0)
        self._gl.glFinish()

    def _upload_texture(self, image: np.ndarray) -> None:
        gl = self._gl
        rgb = np.ascontiguousarray(image * _GREY_TO_RGB if image.itemsize == 1 else image)
        height, width = rgb.shape
        layout = gl.GL_RGBA, gl.GL_UNSIGNED_INT_8_8_8_8_REV
        gl.glTexImage2D(gl.GL_TEXTURE_2D, 0, gl.GL_RGB8, width, height, 0, *layout, rgb.ctypes.data)
        gl.glFramebufferTexture2D(
            gl.GL_READ_FRAMEBUFFER, gl.GL_COLOR_ATTACHMENT0, gl.GL_TEXTURE_2D, self._texture, 0
        )

    def _clear_buffer(self, level: float) -> None:
        self._gl.glClearColor(level, level, level, 1)
        self._gl.glClear(self._gl.GL_COLOR_BUFFER_BIT)

    def _convert_to_gl_box(self, box: Box) -> tuple[int, int, int, int]:
        return box.left, self.get_framebuffer_shape()[0] - box.top - box.height, box.width, box.height
