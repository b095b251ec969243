"""Selection of the image to show at each refresh. It runs in the window's process."""

import math
from collections import deque
from collections.abc import Callable

from .frame_pacing import Pacer
from .messages import FrameSequence, Message


class FramePlayer:
    """Play queued frame sequences and report their flip times.

    Parameters
    ----------
    draw : callable
        Draws the image of a sequence at an index into the back buffer.
    pacer : Pacer
        Schedules the flips.
    send : callable
        Sends a reply to the driver.
    idle_frames : FrameSequence
        Its first image is shown when no sequence is playing.
    """

    def __init__(
        self,
        draw: Callable[[FrameSequence, int], None],
        pacer: Pacer,
        send: Callable[[Message], None],
        idle_frames: FrameSequence,
    ) -> None:
        self._draw = draw
        self._pacer = pacer
        self._send = send
        self._queue: deque[FrameSequence] = deque()
        self.enter_idle(idle_frames)

    def enter_idle(self, idle_frames: FrameSequence) -> None:
        """Discard all sequences, show `idle_frames`, and reply "idle"."""
        self._idle_frames = idle_frames
        self._queue.clear()
        self._playing: FrameSequence | None = None
        self._flips_s: list[float] = []
        self._draw(idle_frames, 0)
        self._ended_s = self._pacer.flip(self._pacer.predict_next_flip_s())
        self._send(Message("idle"))

    def enqueue_frames(self, frames: FrameSequence) -> None:
        """Queue `frames` and reply "queued"."""
        self._queue.append(frames)
        self._send(Message("queued"))

    def present_frame(self) -> None:
        """Draw and flip once. Idle frames are flipped too, which keeps the pacer in phase."""
        due_s = self._pacer.predict_next_flip_s()
        advancing = due_s >= self._compute_image_end_s()
        ended_flips_s = None
        if advancing and self._playing and len(self._flips_s) == len(self._playing.images):
            ended_flips_s = self._flips_s
            self._playing = None
            self._ended_s = due_s
        if not self._playing and self._queue and self._has_rest_elapsed(self._queue[0], due_s):
            self._playing = self._queue.popleft()
            self._flips_s = []
            advancing = True

        if self._playing:
            index = len(self._flips_s) if advancing else len(self._flips_s) - 1
            self._draw(self._playing, index)
        else:
            self._draw(self._idle_frames, 0)
        flip_s = self._pacer.flip(due_s)

        if self._playing and advancing:
            self._flips_s.append(flip_s)
        if ended_flips_s:
            self._ended_s = flip_s
            self._send(Message("shown", {"flips_s": [*ended_flips_s, flip_s]}))

    def _compute_image_end_s(self) -> float:
        """Use elapsed time, not a flip count, so that a missed refresh does not lengthen an exposure."""
        if not self._playing:
            return math.inf
        return self._flips_s[-1] + (self._playing.refreshes_per_image - 0.5) * self._pacer.refresh_s

    def _has_rest_elapsed(self, frames: FrameSequence, due_s: float) -> bool:
        return due_s >= self._ended_s + frames.rest_s
