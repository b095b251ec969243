"""Driver for a projector, or any DMD or SLM that the operating system treats as a screen.

pyglet runs in a separate process, because it needs a main thread and its flips must not be delayed by this
process. Flip times record when the host sent an image. The projector's latency, and any frames that it drops
or repeats, are observable only in the detector signal.
"""

import time
from collections import deque
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

import numpy as np

from ...common.datasets.glyphs import draw_text
from ...common.errors import DeviceError
from ..base import Sequence, Shown, WaitCallback
from ..clock import Clock
from ..field import FieldSettings
from ..table import Found
from .client import REPLY_TIMEOUT_S, ScreenInfo, WindowClient
from .composer import BitPlaneComposer, GreyComposer, get_bounding_box
from .messages import FrameSequence
from .settings import ScreenSettings

__all__ = [
    "Screen",
    "ScreenSettings",
    "list_attached_devices",
    "resolve_screen_number",
    "show_screen_numbers",
]

# Screen numbers are paced by a timer, so that they appear even where vsync is broken.
_IDENTIFY_TIMER_HZ = 10.0


class Screen:
    """A `Display` on a full-screen window.

    `clock` is unused: flips are timed on the system clock, which is the clock of any rig with a real device.
    """

    def __init__(self, settings: ScreenSettings, clock: Clock) -> None:
        self._pending: deque[Sequence] = deque()
        self._client = WindowClient(settings.x_display)
        with ExitStack() as on_failure:
            on_failure.callback(self._client.close)
            screens = self._client.list_screens()
            number = resolve_screen_number(settings.screen, screens)
            composer_type = BitPlaneComposer if settings.lightcrafter else GreyComposer
            self._composer = composer_type(settings, *self._client.open_window(number, settings.timer_hz))
            self._client.enter_idle(self._composer.idle_frames)
            on_failure.pop_all()
        mode_hz = screens[number - 1].mode_hz
        self.info = replace(self._composer.info, mode_refresh_s=1 / mode_hz if mode_hz else None)

    def upload_estimate_s(self, sequence: Sequence, /) -> float:
        """Return 0, because a sequence is transferred while the previous one plays."""
        return 0.0

    def play(self, sequence: Sequence, on_wait: WaitCallback, /) -> None:
        """Queue `sequence` in the window's process."""
        self._client.enqueue_frames(self._composer.compose_frames(sequence), on_wait)
        self._pending.append(sequence)

    def wait(self, on_wait: WaitCallback, /) -> Shown:
        """Block until the oldest pending sequence has ended, and return its timing."""
        sequence = self._pending[0]
        count = len(sequence.exposures)
        duration_s = sequence.rest_s + count * max(sequence.exposure_s, self.info.min_exposure_s)
        # Allow twice the duration, in case every flip is one refresh late.
        flips_s = self._client.wait_for_reply("shown", 2 * duration_s + REPLY_TIMEOUT_S, on_wait)["flips_s"]
        self._pending.popleft()
        return Shown(self._composer.compute_exposure_times_s(np.array(flips_s), count))

    def show_static_image(self, image: np.ndarray) -> None:
        """Show the (height, width) uint8 `image` as the idle frame."""
        self._client.enter_idle(
            self._composer.compose_frames(Sequence(image[None], self.info.min_exposure_s))
        )

    def ensure_stopped(self) -> None:
        """Discard pending sequences and show the default idle frame."""
        self._pending.clear()
        # A failed window has already exited. The next `play` raises the cause.
        with suppress(DeviceError):
            self._client.enter_idle(self._composer.idle_frames)

    def close(self) -> None:
        """Close the window and stop its process. Idempotent."""
        self._client.close()


def resolve_screen_number(number: int | None, screens: list[ScreenInfo]) -> int:
    """Validate `number`, or return the number of the only secondary screen if it is None.

    The main screen is never selected implicitly, because the window would cover the user interface.

    Raises
    ------
    DeviceError
        If there is no such screen, or no unique default.
    """
    attached = "; ".join(map(str, screens))
    if number is not None:
        if number > len(screens):
            raise DeviceError(f"There is no screen {number}. Check its cable. Attached: {attached}.")
        return number
    secondary_numbers = [screen.number for screen in screens if not screen.main]
    if not secondary_numbers:
        raise DeviceError(
            f"The only desktop is on {attached}. Attach the projector and extend the desktop to it, "
            "or set screen = 1 to cover this one."
        )
    if len(secondary_numbers) > 1:
        raise DeviceError(f"Set screen to the projector's number. Attached: {attached}.")
    return secondary_numbers[0]


def list_attached_devices() -> list[Found]:
    """List the screens. The main screen has no `screen` setting, so that it must be chosen explicitly."""
    return [
        Found(str(screen).replace("screen", "Screen", 1), {} if screen.main else {"screen": screen.number})
        for screen in _list_screens()
    ]


def show_screen_numbers(duration_s: float = 3.0) -> None:
    """Show each screen's number for `duration_s`, in the same type of window as patterns."""
    with ExitStack() as windows:
        for screen in _list_screens():
            client = windows.enter_context(closing(WindowClient()))
            client.list_screens()
            screen_shape, _ = client.open_window(screen.number, _IDENTIFY_TIMER_HZ)
            numeral = np.asarray(draw_text(str(screen.number), min(screen_shape)))
            client.enter_idle(
                FrameSequence(
                    numeral[None],
                    get_bounding_box(FieldSettings().compute_placement(numeral.shape, screen_shape)),
                )
            )
        time.sleep(duration_s)


def _list_screens() -> list[ScreenInfo]:
    with closing(WindowClient()) as client:
        return client.list_screens()
