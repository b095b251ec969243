"""Driver for TI's LightCrafter 6500 and 9000 (DLPC900 controller), in pattern-on-the-fly mode.

The controller stores one sequence and accepts no upload during playback. Between runs it is put in idle mode,
which toggles the mirrors continuously, because a static pattern wears them.
"""

import struct
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from ...common.errors import DeviceError
from ...common.images import Shape
from ...common.settings import setting
from ..clock import Clock
from ..dmd import Dmd, DmdLimits, DmdSequence, DmdSettings
from ..table import Found
from .image_encoding import encode_controller_images
from .protocol import (
    CHUNK_BYTES,
    PLANES_PER_IMAGE,
    REPORT_BYTES,
    Command,
    CommandRejectedError,
    HidConnection,
    encode_pattern_definition,
    list_usb_paths,
)


@dataclass(frozen=True)
class _Model:
    reported_type: int
    mirror_shape: Shape
    controller_count: int


_MODELS = {"dlp6500": _Model(1, (1080, 1920), 1), "dlp9000": _Model(2, (1600, 2560), 2)}
_IMAGE_COMMANDS = (
    (Command.ANNOUNCE_IMAGE, Command.IMAGE_DATA),
    (Command.ANNOUNCE_RIGHT_IMAGE, Command.RIGHT_IMAGE_DATA),
)
_MAX_PATTERNS = 400
_MIN_EXPOSURE_US = 105
_MAX_EXPOSURE_US = 2**24 - 1
_STOP = b"\0"
_START = b"\2"
_ON_THE_FLY = b"\3"
_OFF = b"\0"
_ON = b"\1"
_SEQUENCER_RUNNING = 0x02
_HARDWARE_FAULTS = {
    0x02: "that its DMD does not match its firmware. Load the firmware for this DMD",
    0x04: "a fault in the DMD reset controller. Switch it off and check the flex cable",
    0xC0: "that its sequence failed. Lengthen exposure_s or dark_s, or switch it off and on",
}
# An acknowledged command transfers one report in each direction.
_EXCHANGE_BYTES = 2 * REPORT_BYTES
_CHUNK_HEADER_BYTES = 8


class Dlpc900Settings(DmdSettings):
    """Settings of a LightCrafter 6500 or 9000."""

    latency_s: float = setting(
        0.1, "Maximum delay from the start command to the first exposure.", unit="s", limits=(1e-3, 1)
    )
    usb_path: str | None = setting(None, "USB path of the board, if several are attached.", label="USB path")
    dmd: str | None = setting(
        None, "DMD model; queried from the board if not set.", choices=_MODELS, label="DMD"
    )
    dark_s: float = setting(
        200e-6,
        "Dark time at the end of each exposure, which is also the gap in TRIG_OUT_1.",
        unit="s",
        limits=(105e-6, 0.1),
        label="Dark time",
    )
    idle_between_runs: bool = setting(
        True, "Use idle mode between runs, which toggles the mirrors and passes half the light."
    )
    upload_bytes_per_s: float = setting(
        64e3,
        "Upload rate assumed for time estimates until an upload has been measured.",
        unit="B/s",
        limits=(1e3, 1e10),
        label="Upload rate",
    )


class Dlpc900(Dmd):
    """A LightCrafter 6500 or 9000, connected by USB HID."""

    def __init__(self, settings: Dlpc900Settings, clock: Clock) -> None:
        super().__init__(settings, clock, lambda: _Dlpc900Board(settings, clock), settings.upload_bytes_per_s)


class _Dlpc900Board:
    """The `DmdBoard` of a DLPC900 controller."""

    def __init__(self, settings: Dlpc900Settings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        self._loaded_key: tuple[bytes, int] | None = None
        self._duration_s = self._latest_end_s = 0.0
        self._connection = HidConnection(settings.usb_path)
        with ExitStack() as on_failure:
            on_failure.callback(self._connection.close)
            self._model = _MODELS[settings.dmd] if settings.dmd else self._query_model()
            self._enter_pattern_mode()
            dark_us = round(settings.dark_s * 1e6)
            period_limits_us = self._query_min_exposure_us() + dark_us, _MAX_EXPOSURE_US + dark_us
            self.limits = DmdLimits(self._model.mirror_shape, _MAX_PATTERNS, *period_limits_us, dark_us)
            self.enter_idle()
            on_failure.pop_all()

    def has_sequence(self, sequence: DmdSequence, /) -> bool:
        return self._loaded_key == (sequence.digest, sequence.period_us)

    def count_upload_bytes(self, sequence: DmdSequence, /) -> int:
        return _count_bus_bytes(len(sequence.cells), list(self._encode_images(sequence)))

    def reserve_memory(self, sequence: DmdSequence, playing: bool, /) -> bool:
        return not playing

    def upload_sequence(self, sequence: DmdSequence, /) -> Iterator[tuple[int, int]]:
        connection = self._connection
        count = len(sequence.cells)
        dark_us = self.limits.dark_us
        self._loaded_key = None
        encoded = []
        for controller_images in self._encode_images(sequence):
            encoded.append(controller_images)
            yield 0, 1
        sent_bytes = 0
        total_bytes = _count_bus_bytes(count, encoded)
        self._exit_idle_and_stop()
        for lut_index in range(count):
            connection.write(
                Command.DEFINE_PATTERN,
                encode_pattern_definition(lut_index, sequence.period_us - dark_us, dark_us),
            )
            sent_bytes += _EXCHANGE_BYTES
            yield sent_bytes, total_bytes
        # The second field is the total number of patterns to show, not a repeat count.
        connection.write(Command.CONFIGURE_TABLE, struct.pack("<HI", count, count))
        # The controller accepts images only in descending index order.
        for index in reversed(range(len(encoded))):
            for image, (announce_command, data_command) in zip(encoded[index], _IMAGE_COMMANDS, strict=False):
                connection.write(announce_command, struct.pack("<HI", index, len(image)))
                for start in range(0, len(image), CHUNK_BYTES):
                    chunk = image[start : start + CHUNK_BYTES]
                    connection.send_command(data_command, struct.pack("<H", len(chunk)) + chunk)
                    sent_bytes += len(chunk) + _CHUNK_HEADER_BYTES
                    yield sent_bytes, total_bytes
                connection.check_error_code(data_command)
                sent_bytes += 2 * _EXCHANGE_BYTES
        self._loaded_key = sequence.digest, sequence.period_us
        yield total_bytes, total_bytes

    def arm_sequence(self, sequence: DmdSequence, /) -> None:
        # Stopping rewinds a sequence that has been shown before.
        self._connection.write(Command.RUN_CONTROL, _STOP)
        self._duration_s = len(sequence.cells) * sequence.period_us / 1e6

    def start_sequence(self) -> None:
        self._latest_end_s = self._clock.now() + self._settings.latency_s + self._duration_s
        self._connection.write(Command.RUN_CONTROL, _START)

    def is_playing(self) -> bool:
        status = self._connection.read(Command.HARDWARE_STATUS)[0]
        for mask, fault in _HARDWARE_FAULTS.items():
            if status & mask:
                raise DeviceError(f"The DLPC900 reports {fault}.")
        # TI does not document that this flag clears when a sequence ends, so the end time overrides it.
        running = self._connection.read(Command.MAIN_STATUS)[0] & _SEQUENCER_RUNNING
        return bool(running) and self._clock.now() < self._latest_end_s

    def enter_idle(self) -> None:
        self._exit_idle_and_stop()
        if self._settings.idle_between_runs:
            # Idle mode plays its own sequence, which may overwrite the uploaded one.
            self._loaded_key = None
            self._connection.write(Command.IDLE_MODE, _ON)

    def close(self) -> None:
        with suppress(DeviceError):
            self.enter_idle()
        self._connection.close()

    def _exit_idle_and_stop(self) -> None:
        self._connection.write(Command.IDLE_MODE, _OFF)
        self._connection.write(Command.RUN_CONTROL, _STOP)

    def _enter_pattern_mode(self) -> None:
        # Changing mode while a sequence runs can hang the controller. In video mode there is none to stop.
        with suppress(CommandRejectedError):
            self._exit_idle_and_stop()
        self._connection.write(Command.DISPLAY_MODE, _ON_THE_FLY)
        self._exit_idle_and_stop()
        self._connection.write(Command.INVERT_PATTERNS, _OFF)
        # Reset TRIG_OUT_1 to active high with no delays; another program may have changed it.
        self._connection.write(Command.TRIGGER_OUT_1, struct.pack("<Bhh", 0, 0, 0))

    def _query_model(self) -> _Model:
        dmd_type = self._connection.read(Command.DMD_TYPE)[0]
        for model in _MODELS.values():
            if model.reported_type == dmd_type:
                return model
        raise DeviceError(
            f"The DLPC900 reports a DMD of type {dmd_type}, which is not supported. If it is a "
            f"{' or '.join(_MODELS)}, set dmd to that."
        )

    def _query_min_exposure_us(self) -> int:
        try:
            return max(
                _MIN_EXPOSURE_US, int.from_bytes(self._connection.read(Command.MIN_EXPOSURES)[:2], "little")
            )
        except CommandRejectedError:
            # Older firmware may not have the command.
            return _MIN_EXPOSURE_US

    def _encode_images(self, sequence: DmdSequence) -> Iterator[list[bytes]]:
        for offset in range(0, len(sequence.cells), PLANES_PER_IMAGE):
            planes = sequence.cells[offset : offset + PLANES_PER_IMAGE]
            yield encode_controller_images(
                planes, sequence.placement, self._model.mirror_shape, self._model.controller_count
            )


def _count_bus_bytes(pattern_count: int, encoded: list[list[bytes]]) -> int:
    sizes = [len(image) for controller_images in encoded for image in controller_images]
    chunk_count = sum(-(-size // CHUNK_BYTES) for size in sizes)
    return (pattern_count + 2 * len(sizes)) * _EXCHANGE_BYTES + sum(sizes) + chunk_count * _CHUNK_HEADER_BYTES


def list_attached_devices() -> list[Found]:
    """List the attached DLPC900 boards."""
    paths = list_usb_paths()
    # A USB path depends on the port, so it is included only to distinguish several boards.
    return [Found("TI DLPC900 board", {"usb_path": path} if len(paths) > 1 else {}) for path in paths]
