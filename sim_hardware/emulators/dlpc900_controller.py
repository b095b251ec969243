"""Command interpreter of an emulated DLPC900, in pattern-on-the-fly mode."""

import itertools
import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from ..bench import Bench
from .dlpc900_image import InvalidImageError, decode_image
from .dmd import DeviceMisuseError, EmulatedDmd, Fault
from .mirror_array import MirrorStates, collapse_repeated_slices

# By model: reported DMD type, rows, columns, controller count.
_MODELS = {"dlp6500": (1, 1080, 1920, 1), "dlp9000": (2, 1600, 2560, 2)}
_MAX_PATTERNS = 400
_MAX_IMAGES = 18
_PLANES_PER_IMAGE = 24
_MIN_EXPOSURE_US = 105
_START_DELAY_S = 1e-3
_VIDEO = 0
_STORED_PATTERNS = 1
_ON_THE_FLY = 3
_READ_ERROR_CODE = 0x0100
_UNKNOWN_COMMAND = 3
_WRONG_MODE = 5
_BAD_PARAMETER = 6
_ITEM_MISSING = 7
_BAD_PLANE = 10
_BAD_DARK_TIME = 12
_BAD_EXPOSURE = 14
_BAD_PATTERN_NUMBER = 15
_BAD_DEFINITION = 16
_BAD_ADDRESS = 17


class _CommandError(Exception):
    """A rejected command. Its argument is the controller's error code."""


class _Pattern(NamedTuple):
    exposure_us: int
    dark_us: int
    image: int
    plane: int


@dataclass
class _ControllerState:
    """Upload state of one controller. The DLP9000 has two, one for each half of the array."""

    index: int = _MAX_IMAGES
    size: int = 0
    received: bytearray = field(default_factory=bytearray)
    pixels: dict[int, np.ndarray] = field(default_factory=dict)
    """Decoded images that wait for the other controller's half."""


class EmulatedDlpc900(EmulatedDmd):
    """State and command set of an emulated DLPC900 board. Create one with `dlpc900.plugged_in`."""

    def __init__(self, bench: Bench, fault: Fault | None, resolution: int, dmd: str) -> None:
        super().__init__(bench, "dlpc900", fault, resolution)
        self.command_errors: dict[int, int] = {}
        """Injected failures: the error code for each command code."""
        self.hardware_faults = 0
        """Injected fault bits of the hardware status."""
        self._dmd_type, self._rows, self._columns, self._controller_count = _MODELS[dmd]
        self._power_up()

    def execute_command(self, command: int, is_read: bool, data: bytes) -> bytes | None:
        """Execute `command` and return the reply's data, or None if it failed."""
        if is_read and command == _READ_ERROR_CODE:
            return bytes([self._error_code])
        try:
            _require_condition(command not in self.command_errors, self.command_errors.get(command, 0))
            reply = self._execute_read(command) if is_read else self._execute_write(command, data)
        except _CommandError as error:
            self._error_code = error.args[0]
            return None
        self._error_code = 0
        return reply

    def _power_up(self) -> None:
        # A board starts up showing the patterns in its flash.
        self.mode = _STORED_PATTERNS
        self.idle = False
        self._started = True
        self._error_code = 0
        self._patterns: dict[int, _Pattern] = {}
        self._clear_images()

    def _clear_images(self) -> None:
        self._pattern_count = 0
        self._controllers = [_ControllerState() for _ in range(self._controller_count)]
        self._images: dict[int, MirrorStates] = {}

    def _execute_read(self, command: int) -> bytes:
        replies = {
            0x0206: bytes([self._dmd_type]) + b"emulated".ljust(31, b"\0"),
            0x1A0A: bytes([0x01 | (self._controller_count - 1) << 4 | self.hardware_faults]),
            # Worst case for a driver: the running flag stays set after a sequence has ended.
            0x1A0C: bytes([(self._started or self.idle) << 1]),
            0x1A42: struct.pack("<8H", _MIN_EXPOSURE_US, 304, 394, 823, 1215, 1487, 1998, 4046),
        }
        _require_condition(command in replies, _UNKNOWN_COMMAND)
        return replies[command]

    def _execute_write(self, command: int, data: bytes) -> bytes:
        commands: dict[int, tuple[str | None, Callable[..., None]]] = {
            0x0201: ("<B", self._set_idle),
            0x1A1B: ("<B", self._set_mode),
            0x1A1D: ("<Bhh", self._require_defaults),
            0x1A24: ("<B", self._control_playback),
            0x1A30: ("<B", self._require_defaults),
            0x1A31: ("<HI", self._configure_lut),
            0x1A34: ("<H3sB3sBH", self._define_pattern),
        }
        for number, controller in enumerate(self._controllers):
            commands[0x1A2A + 2 * number] = ("<HI", partial(self._announce_image, controller))
            commands[0x1A2B + 2 * number] = (None, partial(self._load_image_chunk, controller))
        _require_condition(command in commands, _UNKNOWN_COMMAND)
        layout, handler = commands[command]
        _require_condition(layout is None or len(data) == struct.calcsize(layout), _BAD_PARAMETER)
        handler(*(struct.unpack(layout, data) if layout else [data]))
        return b""

    def _require_defaults(self, *values: int) -> None:
        if any(values):
            raise DeviceMisuseError("Inverted patterns, and inverted or delayed triggers, are not emulated.")

    def _set_idle(self, enabled: int) -> None:
        _require_condition(not (enabled and self._started), _WRONG_MODE)
        if enabled != self.idle:
            self.idle = bool(enabled)
            self._clear_images()
            self._show_uniform_level(128 if enabled else 0)

    def _set_mode(self, mode: int) -> None:
        _require_condition(mode <= _ON_THE_FLY, _BAD_PARAMETER)
        if self.mode != _VIDEO and (self._started or self.idle):
            raise DeviceMisuseError("Changing mode while a sequence runs can hang the controller.")
        self.mode = mode
        self._started = False
        self._patterns.clear()
        self._clear_images()

    def _control_playback(self, action: int) -> None:
        _require_condition(self.mode != _VIDEO and not self.idle, _WRONG_MODE)
        _require_condition(action in (0, 2), _BAD_PARAMETER)
        if action == 0:
            self._started = False
            self._show_uniform_level(0)
            return
        self._require_stopped()
        patterns = [self._patterns[lut_index] for lut_index in range(self._pattern_count)]
        _require_condition(
            bool(patterns) and all(pattern.image in self._images for pattern in patterns), _ITEM_MISSING
        )
        if len({pattern[:2] for pattern in patterns}) > 1:
            raise DeviceMisuseError("Patterns of unequal length are not emulated.")
        by_image = itertools.groupby(patterns, lambda pattern: pattern.image)
        chunks = [self._images[image][[pattern.plane for pattern in group]] for image, group in by_image]
        exposure_us, dark_us = patterns[0][:2]
        self._started = True
        self._show_sequence(chunks, _START_DELAY_S, exposure_us + dark_us, exposure_us, exposure_us)

    def _define_pattern(
        self, lut_index: int, exposure: bytes, options: int, dark: bytes, _trigger: int, source: int
    ) -> None:
        self._require_stopped()
        times_us = int.from_bytes(exposure, "little"), int.from_bytes(dark, "little")
        pattern = _Pattern(*times_us, image=source % 2048, plane=source // 2048)
        _require_condition(lut_index < _MAX_PATTERNS, _BAD_PATTERN_NUMBER)
        _require_condition(pattern.exposure_us >= _MIN_EXPOSURE_US, _BAD_EXPOSURE)
        _require_condition(pattern.dark_us == 0 or pattern.dark_us >= _MIN_EXPOSURE_US, _BAD_DARK_TIME)
        _require_condition(pattern.plane < _PLANES_PER_IMAGE, _BAD_PLANE)
        _require_condition(pattern.image < _MAX_IMAGES, _BAD_DEFINITION)
        if options & 0x8E or not options & 0x70:
            raise DeviceMisuseError("Only lit one-bit patterns that wait for no trigger are emulated.")
        self._patterns[lut_index] = pattern
        self._clear_images()

    def _configure_lut(self, count: int, display_count: int) -> None:
        self._require_stopped()
        _require_condition(1 <= count <= _MAX_PATTERNS, _BAD_PATTERN_NUMBER)
        _require_condition(all(lut_index in self._patterns for lut_index in range(count)), _BAD_DEFINITION)
        if display_count != count:
            raise DeviceMisuseError(
                f"Showing {display_count} patterns of a table of {count} is not one pass through it."
            )
        if count != self._pattern_count:
            self._clear_images()
        self._pattern_count = count

    def _announce_image(self, controller: _ControllerState, index: int, size: int) -> None:
        self._require_stopped()
        _require_condition(self._pattern_count > 0, _ITEM_MISSING)
        # Images must arrive in descending index order.
        _require_condition(index < controller.index, _BAD_ADDRESS)
        controller.index = index
        controller.size = size
        controller.received = bytearray()

    def _load_image_chunk(self, controller: _ControllerState, data: bytes) -> None:
        self._require_stopped()
        chunk = data[2:]
        _require_condition(int.from_bytes(data[:2], "little") == len(chunk), _BAD_PARAMETER)
        _require_condition(0 < len(chunk) <= controller.size - len(controller.received), _BAD_PARAMETER)
        controller.received += chunk
        self.uploaded_bytes += len(chunk)
        if len(controller.received) < controller.size:
            return
        try:
            shape = self._rows, self._columns // self._controller_count
            controller.pixels[controller.index] = decode_image(bytes(controller.received), shape)
        except InvalidImageError:
            raise _CommandError(_BAD_PARAMETER) from None
        if all(controller.index in state.pixels for state in self._controllers):
            pixels = np.hstack([state.pixels.pop(controller.index) for state in self._controllers])
            rows, row_edges = collapse_repeated_slices(pixels, axis=0)
            planes = np.unpackbits(np.moveaxis(rows, 2, 0), axis=0)[::-1]
            self._images[controller.index] = MirrorStates.from_distinct_rows(planes, row_edges)

    def _require_stopped(self) -> None:
        _require_condition(self.mode == _ON_THE_FLY and not self._started and not self.idle, _WRONG_MODE)


def _require_condition(condition: bool, code: int) -> None:
    if not condition:
        raise _CommandError(code)
