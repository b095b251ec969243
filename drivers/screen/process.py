"""Entry point of the pattern window's process (`python -m`). It exits when its standard input closes."""

import os
import queue
import signal
import sys
import threading
from collections.abc import Callable
from typing import IO

from ...common.errors import DeviceError
from ..clock import SystemClock
from .frame_pacing import TimerPacer, VsyncPacer
from .messages import FrameSequence, Message
from .player import FramePlayer
from .window import Desktop

_REQUEST_TIMEOUT_S = 60.0
# Flip timing is irregular while the window manager maps a new window.
_SETTLE_S = 0.3


def main() -> None:
    """Serve the driver's requests until its pipe closes or the window fails."""
    # Ctrl+C is delivered to every process of a terminal. Only the parent process handles it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    request_pipe, reply_pipe = _detach_standard_streams()
    requests: queue.Queue[Message] = queue.Queue()
    threading.Thread(target=_read_requests, args=(request_pipe, requests), daemon=True).start()
    try:
        _serve_requests(requests, lambda message: message.write(reply_pipe))
    except DeviceError as error:
        Message("failed", {"cause": str(error)}).write(reply_pipe)
        os._exit(1)


def _detach_standard_streams() -> tuple[IO[bytes], IO[bytes]]:
    """Move the pipes to new descriptors, because a graphics library may print to standard output."""
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(sys.stderr.fileno(), 1)
    return pipes


def _read_requests(pipe: IO[bytes], requests: queue.Queue[Message]) -> None:
    try:
        while request := Message.read(pipe):
            requests.put(request)
    finally:
        # The parent closed the pipe or died. os._exit works even if the main thread is blocked in the
        # graphics driver.
        os._exit(0)


def _serve_requests(requests: queue.Queue[Message], send: Callable[[Message], None]) -> None:
    desktop = Desktop()
    clock = SystemClock()
    send(Message("screens", {"screens": desktop.list_screens()}))

    open_request = requests.get(timeout=_REQUEST_TIMEOUT_S).values
    timer_hz = open_request["timer_hz"]
    window = desktop.open_window(open_request["screen"], vsync=timer_hz is None)
    settled_s = clock.now() + _SETTLE_S
    while clock.now() < settled_s:
        window.flip()
        clock.sleep_until(clock.now() + _SETTLE_S / 10)
    pacer = VsyncPacer(window.flip, clock) if timer_hz is None else TimerPacer(window.flip, clock, timer_hz)
    send(Message("opened", {"pixels": window.get_framebuffer_shape(), "refresh_s": pacer.refresh_s}))

    player = FramePlayer(
        window.draw_frame, pacer, send, FrameSequence.from_message(requests.get(timeout=_REQUEST_TIMEOUT_S))
    )
    handlers = {"idle": player.enter_idle, "play": player.enqueue_frames}
    while True:
        while not requests.empty():
            request = requests.get_nowait()
            handlers[request.kind](FrameSequence.from_message(request))
        player.present_frame()


if __name__ == "__main__":
    main()
