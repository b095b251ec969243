"""The DLPC900's commands, and their framing in USB HID reports. All numbers are little-endian."""

import struct
from enum import IntEnum
from typing import Any

from ...common.errors import DeviceError
from ...common.shell_commands import format_pip_command
from ..vendor import import_vendor_module

VENDOR_ID = 0x0451
PRODUCT_ID = 0xC900
REPORT_BYTES = 64
READ = 0x80
REPLY_REQUESTED = 0x40
FAILED = 0x20
PLANES_PER_IMAGE = 24
# With its length and the command's header, this fills the controller's 512-byte buffer.
CHUNK_BYTES = 504

_REPLY_TIMEOUT_MS = 3000
# Stale replies from another program or a broken connection are skipped, up to this count.
_MAX_STALE_REPORTS = 16
_UNPLUGGED = "The DLPC900 was unplugged or lost power. Check its USB and power cables, and start again."
_POWER_CYCLE = "Switch the board off and on"
_WRONG_DMD = "Check that dmd matches the installed DMD"
_ERROR_MESSAGES = {
    1: ("a batch file is damaged", "Load the firmware again"),
    2: ("a device failed", _POWER_CYCLE),
    3: ("the command is unknown", "Update the firmware"),
    4: ("the controller and the DMD do not match", "Load the firmware for this DMD"),
    5: ("it is not allowed in this mode", "Close TI's program, which may have changed the mode"),
    6: ("a parameter is invalid", _WRONG_DMD),
    7: ("an item is missing", _POWER_CYCLE),
    8: ("its memory is full", "Use coarser patterns"),
    9: ("the compression is unknown", "Update the firmware"),
    10: ("a bit plane is out of range", _POWER_CYCLE),
    11: ("an image is missing", _POWER_CYCLE),
    12: ("the dark time is out of range", "Raise dark_s"),
    13: ("a trigger delay is out of range", _POWER_CYCLE),
    14: ("the exposure is out of range", "Lengthen exposure_s"),
    15: ("there are too many patterns", _WRONG_DMD),
    16: ("a pattern's definition is invalid", "Lengthen exposure_s or dark_s"),
    17: ("an image's address is invalid", _POWER_CYCLE),
}


class Command(IntEnum):
    """USB command codes from the DLPC900 Programmer's Guide."""

    ERROR_CODE = 0x0100
    IDLE_MODE = 0x0201
    DMD_TYPE = 0x0206
    HARDWARE_STATUS = 0x1A0A
    MAIN_STATUS = 0x1A0C
    DISPLAY_MODE = 0x1A1B
    TRIGGER_OUT_1 = 0x1A1D
    RUN_CONTROL = 0x1A24
    ANNOUNCE_IMAGE = 0x1A2A
    IMAGE_DATA = 0x1A2B
    ANNOUNCE_RIGHT_IMAGE = 0x1A2C
    RIGHT_IMAGE_DATA = 0x1A2D
    INVERT_PATTERNS = 0x1A30
    CONFIGURE_TABLE = 0x1A31
    DEFINE_PATTERN = 0x1A34
    MIN_EXPOSURES = 0x1A42


class CommandRejectedError(DeviceError):
    """The controller responded, but rejected `command` with the error `code`."""

    def __init__(self, command: Command, code: int) -> None:
        cause, remedy = _ERROR_MESSAGES.get(code, ("of an internal error", _POWER_CYCLE))
        name = command.name.lower().replace("_", " ")
        super().__init__(f"The DLPC900 rejected '{name}' because {cause} (error {code}). {remedy}.")


def build_reports(flags: int, sequence_number: int, command: int, data: bytes) -> list[bytes]:
    """Split a message into zero-padded 64-byte HID reports. Only the first has a header."""
    message = struct.pack("<BBHH", flags, sequence_number, 2 + len(data), command) + data
    starts = range(0, len(message), REPORT_BYTES)
    return [message[start : start + REPORT_BYTES].ljust(REPORT_BYTES, b"\0") for start in starts]


def encode_pattern_definition(lut_index: int, exposure_us: int, dark_us: int) -> bytes:
    """Return the 12-byte LUT entry of a 1-bit pattern: all LEDs on, cleared after exposure, no trigger."""
    image, plane = divmod(lut_index, PLANES_PER_IMAGE)
    exposure = exposure_us.to_bytes(3, "little")
    dark_time = dark_us.to_bytes(3, "little")
    return struct.pack("<H3sB3sBH", lut_index, exposure, 0x71, dark_time, 0, image | plane << 11)


def list_usb_paths() -> list[str]:
    """Return the HID path of the command interface of each attached board."""
    # Commands go to interface 0. Some systems do not number interfaces, and give -1.
    interfaces = _import_hidapi().enumerate(VENDOR_ID, PRODUCT_ID)
    return list(
        dict.fromkeys(entry["path"].decode() for entry in interfaces if entry["interface_number"] <= 0)
    )


class HidConnection:
    """A USB HID connection to the board at `usb_path`, or to the only attached board if it is None."""

    def __init__(self, usb_path: str | None) -> None:
        paths = [path for path in list_usb_paths() if usb_path in (None, path)]
        if not paths:
            location = f" at usb_path {usb_path}" if usb_path else ""
            raise DeviceError(f"No DLPC900 board was found{location}. Check its USB and power cables.")
        if len(paths) > 1:
            raise DeviceError(
                f"{len(paths)} DLPC900 boards are attached. Set usb_path to one of: {', '.join(paths)}."
            )
        self._device = _import_hidapi().device()
        self._sequence_number = 0
        try:
            self._device.open_path(paths[0].encode())
        except OSError:
            raise DeviceError(
                "The DLPC900 is in use, or may not be opened. Close TI's program; on Linux, add a udev rule "
                f"for {VENDOR_ID:04x}:{PRODUCT_ID:04x}."
            ) from None

    def read(self, command: Command) -> bytes:
        """Send a read command and return the reply's data."""
        return self._send_request(READ | REPLY_REQUESTED, command, b"")

    def write(self, command: Command, data: bytes) -> None:
        """Send a write command and wait for its acknowledgement."""
        self._send_request(REPLY_REQUESTED, command, data)

    def send_command(self, command: Command, data: bytes, flags: int = 0) -> None:
        """Send a command without reading a reply. Without `flags`, `check_error_code` detects failure."""
        self._sequence_number = (self._sequence_number + 1) % 256
        for report in build_reports(flags, self._sequence_number, command, data):
            # hidapi requires a leading report ID, and signals failure by a negative return value.
            if self._device.write(b"\0" + report) < 0:
                raise DeviceError(_UNPLUGGED)

    def check_error_code(self, last_command: Command) -> None:
        """Raise `CommandRejectedError` if the controller reports that `last_command` failed."""
        if code := self._read_error_code():
            raise CommandRejectedError(last_command, code)

    def close(self) -> None:
        """Close the HID device."""
        self._device.close()

    def _send_request(self, flags: int, command: Command, data: bytes) -> bytes:
        self.send_command(command, data, flags)
        failed, reply = self._read_reply()
        if failed or (flags & READ and not reply):
            raise CommandRejectedError(command, self._read_error_code())
        return reply

    def _read_error_code(self) -> int:
        self.send_command(Command.ERROR_CODE, b"", READ | REPLY_REQUESTED)
        return next(iter(self._read_reply()[1]), 255)

    def _read_reply(self) -> tuple[bool, bytes]:
        for _ in range(_MAX_STALE_REPORTS):
            report = self._read_report()
            flags, sequence_number, length = struct.unpack_from("<BBH", report)
            if sequence_number == self._sequence_number and flags & REPLY_REQUESTED:
                while len(report) < 4 + length:
                    report += self._read_report()
                return bool(flags & FAILED), report[4 : 4 + length]
        raise DeviceError("The DLPC900 is responding to another program. Close TI's program.")

    def _read_report(self) -> bytes:
        try:
            report = bytes(self._device.read(REPORT_BYTES, _REPLY_TIMEOUT_MS))
        except OSError:
            raise DeviceError(_UNPLUGGED) from None
        if len(report) < REPORT_BYTES:
            raise DeviceError(
                "The DLPC900 does not respond. Close TI's program, or switch the board off and on."
            )
        return report


def _import_hidapi() -> Any:
    hid = import_vendor_module("hid", "hidapi")
    if not hasattr(hid, "device"):
        raise DeviceError(
            f"The hid package shadows hidapi. Run: {format_pip_command('uninstall', 'hid')} "
            f"and then: {format_pip_command('install', 'hidapi')}"
        )
    return hid
