"""A private headless X server whose framebuffer is readable as an array."""

import os
import select
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...common.errors import DeviceError
from ...common.images import Shape

_START_TIMEOUT_S = 30.0
_EXIT_TIMEOUT_S = 5.0
# The framebuffer is an XWD file: a header of big-endian words, a colour map, then the pixels.
_XWD_HEADER = struct.Struct(">25I")
_HEADER_SIZE_INDEX = 0
_ROW_STRIDE_INDEX = 12
_COLOUR_COUNT_INDEX = 19
_COLOUR_BYTES = 12


@dataclass(frozen=True, eq=False)
class XServer:
    """A running Xvfb process. `display` is its X display name, such as ":1"."""

    display: str
    rgb: np.ndarray
    """(height, width, 3) bytes: a live view of the screen, whose background is white."""
    process: subprocess.Popen[bytes]


def get_unavailable_reason() -> str | None:
    """Return why Xvfb cannot run here, or None if it can."""
    if sys.platform != "linux":
        return "the screen's emulator needs Linux"
    return None if shutil.which("Xvfb") else "the screen's emulator needs Xvfb"


@contextmanager
def run_x_server(pixels: Shape) -> Iterator[XServer]:
    """Run Xvfb with a (height, width) screen during the context. Raise `DeviceError` if it cannot start."""
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        log = stack.enter_context((directory / "log").open("wb"))
        # Xvfb prints a free display number when ready. A server reset would replace the framebuffer.
        options = f"-displayfd 1 -nolisten tcp -noreset -wr -screen 0 {pixels[1]}x{pixels[0]}x24".split()
        process = subprocess.Popen(
            ["Xvfb", *options, "-fbdir", directory], stdout=subprocess.PIPE, stderr=log
        )
        assert process.stdout is not None
        stack.enter_context(process.stdout)
        stack.callback(_terminate_process, process)
        ready = select.select([process.stdout], [], [], _START_TIMEOUT_S)[0]
        display_number = os.read(process.stdout.fileno(), 16).decode().strip() if ready else ""
        if not display_number:
            log_text = " ".join((directory / "log").read_text(encoding="utf-8", errors="replace").split())
            raise DeviceError(f"Xvfb did not start: {log_text or 'its log is empty'}.")
        yield XServer(f":{display_number}", _map_framebuffer(directory / "Xvfb_screen0", pixels), process)


def _map_framebuffer(path: Path, pixels: Shape) -> np.ndarray:
    data = np.asarray(np.memmap(path, np.uint8, "r"))
    header = _XWD_HEADER.unpack_from(data.data)
    offset = header[_HEADER_SIZE_INDEX] + header[_COLOUR_COUNT_INDEX] * _COLOUR_BYTES
    words = data[offset : offset + pixels[0] * header[_ROW_STRIDE_INDEX]].reshape(pixels[0], -1, 4)
    return words[:, : pixels[1], 2::-1]


def _terminate_process(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(_EXIT_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait(_EXIT_TIMEOUT_S)
