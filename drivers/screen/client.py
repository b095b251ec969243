"""Client that starts and controls the pattern window's process."""

import logging
import os
import queue
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any, NoReturn

from ...common.errors import DeviceError
from ...common.images import Shape
from ..base import WaitCallback
from .messages import FrameSequence, Message

logger = logging.getLogger(__name__)

REPLY_TIMEOUT_S = 10.0
# The first start after a reboot has to load Python and the graphics driver from disk.
_START_TIMEOUT_S = 45.0
_EXIT_TIMEOUT_S = 2.0
_CALLBACK_INTERVAL_S = 0.1


@dataclass(frozen=True)
class ScreenInfo:
    """An attached screen. `number` starts at 1; `width` and `height` are in pixels."""

    number: int
    name: str
    width: int
    height: int
    main: bool
    mode_hz: float | None = None
    """The refresh rate of its video mode, if the system reports one."""

    def __str__(self) -> str:
        role = ", the main screen" if self.main else ""
        return f"screen {self.number} ({self.name}, {self.width} by {self.height}{role})"


class WindowClient:
    """Connection to a new pattern window process, on the X display `x_display` if one is given.

    Pipe I/O runs on threads, because pipes have no timeouts on Windows.
    """

    def __init__(self, x_display: str | None = None) -> None:
        self._failure: str | None = None
        self._requests: queue.Queue[Message | None] = queue.Queue()
        self._replies: queue.Queue[Message | None] = queue.Queue()
        self._pending_replies: defaultdict[str, deque[Message]] = defaultdict(deque)
        self._stderr_file = tempfile.TemporaryFile()  # noqa: SIM115 - closed by `close`
        try:
            # multiprocessing would re-run the user's script. -P keeps the working directory off sys.path.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "solopix.drivers.screen.process"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._stderr_file,
                env=os.environ | ({"DISPLAY": x_display} if x_display else {}),
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            self._stderr_file.close()
            raise DeviceError(f"Cannot start the pattern window's process: {error}.") from None
        for target, pipe in (
            (self._write_requests, self._process.stdin),
            (self._read_replies, self._process.stdout),
        ):
            threading.Thread(target=target, args=(pipe,), name="screen pipe", daemon=True).start()

    def list_screens(self) -> list[ScreenInfo]:
        """Return the attached screens. Call this exactly once, before any other method."""
        return [
            ScreenInfo(**screen) for screen in self.wait_for_reply("screens", _START_TIMEOUT_S)["screens"]
        ]

    def open_window(self, number: int, timer_hz: float | None) -> tuple[Shape, float]:
        """Open a full-screen window on screen `number`. `enter_idle` must be called next.

        `timer_hz` is the flip rate, or None to use vsync.

        Returns
        -------
        shape : Shape
            (height, width) of the framebuffer in pixels.
        refresh_s : float
            The flip period.
        """
        self._requests.put(Message("open", {"screen": number, "timer_hz": timer_hz}))
        reply = self.wait_for_reply("opened", _START_TIMEOUT_S)
        return tuple(reply["pixels"]), reply["refresh_s"]

    def enter_idle(self, idle_frames: FrameSequence) -> None:
        """Discard queued sequences, and show `idle_frames` whenever no sequence is playing."""
        self._requests.put(idle_frames.to_message("idle"))
        self.wait_for_reply("idle", REPLY_TIMEOUT_S)
        self._pending_replies.clear()

    def enqueue_frames(self, frames: FrameSequence, on_wait: WaitCallback) -> None:
        """Send `frames` to the window, and block until they are queued."""
        self._requests.put(frames.to_message("play"))
        self.wait_for_reply("queued", REPLY_TIMEOUT_S, on_wait)

    def wait_for_reply(
        self, kind: str, timeout_s: float, on_wait: WaitCallback | None = None
    ) -> dict[str, Any]:
        """Return the values of the oldest reply of `kind`.

        Raises
        ------
        DeviceError
            If `timeout_s` elapses or the process fails. Every later call raises the same error.
        """
        if self._failure:
            raise DeviceError(self._failure)
        deadline_s = time.monotonic() + timeout_s
        while not self._pending_replies[kind]:
            if on_wait:
                on_wait(None)
            try:
                message = self._replies.get(timeout=_CALLBACK_INTERVAL_S)
            except queue.Empty:
                if time.monotonic() > deadline_s:
                    self._raise_failure(
                        f"The pattern window has not answered for {timeout_s:.0f} s. Connect again."
                    )
                continue
            if message is None:
                self._raise_failure(
                    f"The pattern window's process died ({self._describe_exit()}). Connect again."
                )
            if message.kind == "failed":
                self._raise_failure(message.values["cause"])
            self._pending_replies[message.kind].append(message)
        return self._pending_replies[kind].popleft().values

    def close(self) -> None:
        """Stop the process. Idempotent."""
        self._failure = self._failure or "The screen has been disconnected. Connect again."
        self._stop_process()
        self._stderr_file.close()

    def _raise_failure(self, cause: str) -> NoReturn:
        self._failure = cause
        self.close()
        raise DeviceError(cause)

    def _stop_process(self) -> None:
        self._requests.put(None)
        try:
            self._process.wait(_EXIT_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_TIMEOUT_S)

    def _describe_exit(self) -> str:
        self._stop_process()
        self._stderr_file.seek(0)
        stderr = self._stderr_file.read().decode(errors="replace").strip()
        logger.error(
            "The pattern window's process exited with status %s: %s", self._process.returncode, stderr
        )
        lines = stderr.splitlines()
        return ": ".join([f"exit status {self._process.returncode}", *(line.strip() for line in lines[-1:])])

    def _write_requests(self, pipe: IO[bytes]) -> None:
        # A broken pipe means that the process has exited, which the reader thread reports.
        with suppress(OSError), pipe:
            while request := self._requests.get():
                request.write(pipe)

    def _read_replies(self, pipe: IO[bytes]) -> None:
        try:
            with pipe:
                while message := Message.read(pipe):
                    self._replies.put(message)
        finally:
            self._replies.put(None)
