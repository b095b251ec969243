"""Wire protocol between the screen driver and the pattern window's process.

Each message is a line of JSON, followed by the raw bytes of any images::

    Request                  Reply
    (none)                   screens: the attached screens
    open: screen, timer_hz   opened: pixels, refresh_s
    idle: a FrameSequence    idle, once the queue is cleared and the idle frame is shown
    play: a FrameSequence    queued; then shown: flips_s, once the sequence has ended
    (any time)               failed: cause, after which the process exits
"""

import json
import math
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple, Self

import numpy as np


class Box(NamedTuple):
    """A rectangle in screen pixels, with the origin at the top left."""

    top: int
    left: int
    height: int
    width: int


@dataclass(frozen=True, eq=False)
class Message:
    """A request or reply, with JSON-serializable `values` and an optional image array."""

    kind: str
    values: dict[str, Any] = field(default_factory=dict)
    images: np.ndarray | None = None

    def write(self, pipe: IO[bytes]) -> None:
        """Serialize the message to `pipe` and flush it."""
        images = self.images
        layout = None if images is None else (images.shape, images.dtype.str)
        pipe.write(json.dumps([self.kind, self.values, layout]).encode() + b"\n")
        if images is not None:
            pipe.write(np.ascontiguousarray(images).data)
        pipe.flush()

    @classmethod
    def read(cls, pipe: IO[bytes]) -> Self | None:
        """Read one message from `pipe`. Return None at end of file, even within a message."""
        line = pipe.readline()
        if not line.endswith(b"\n"):
            return None
        kind, values, layout = json.loads(line)
        if layout is None:
            return cls(kind, values)
        shape, dtype = layout
        size = math.prod(shape) * np.dtype(dtype).itemsize
        data = pipe.read(size)
        return cls(kind, values, np.frombuffer(data, dtype).reshape(shape)) if len(data) == size else None


@dataclass(frozen=True, eq=False)
class FrameSequence:
    """Images for the window to show consecutively on a black background."""

    images: np.ndarray
    """(count, height, width), top row first: uint8 grey, or uint32 red + 2⁸ green + 2¹⁶ blue."""
    box: Box
    """Target rectangle. Its height and width are integer multiples of the images'."""
    refreshes_per_image: int = 1
    rest_s: float = 0.0
    patch: Box | None = None
    """The sync patch, which is white during images with an even index."""

    def to_message(self, kind: str) -> Message:
        """Return a request of `kind` ("idle" or "play") that carries this sequence."""
        values = {
            "box": self.box,
            "refreshes": self.refreshes_per_image,
            "rest_s": self.rest_s,
            "patch": self.patch,
        }
        return Message(kind, values, self.images)

    @classmethod
    def from_message(cls, message: Message) -> Self:
        """Rebuild the sequence from a message created by `to_message`."""
        assert message.images is not None
        values = message.values
        patch = Box(*values["patch"]) if values["patch"] else None
        return cls(message.images, Box(*values["box"]), values["refreshes"], values["rest_s"], patch)
