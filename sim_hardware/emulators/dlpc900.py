"""Emulator of a TI LightCrafter 6500 or 9000, which replaces hidapi's devices."""

import struct
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from ...drivers.vendor import import_vendor_module
from ..bench import Bench
from .dlpc900_controller import EmulatedDlpc900
from .dmd import DeviceMisuseError, Fault

_USB_IDS = (0x0451, 0xC900)
_PATHS = (b"1-1:1.0", b"1-1:1.1")
_REPORT_BYTES = 64
_BUFFER_BYTES = 512
# A full-speed USB interrupt endpoint transfers one report per 1 ms frame.
_REPORT_INTERVAL_S = 1e-3
_READ = 0x80
_REPLY_REQUESTED = 0x40
_FAILED = 0x20


class _HidDevice:
    """Substitute for `hid.device`. As in hidapi, `write` returns -1 on failure and other methods raise."""

    def __init__(self, board: EmulatedDlpc900) -> None:
        self._board = board
        self._connection: int | None = None
        self._message = b""
        self._replies: deque[bytes] = deque()

    def open_path(self, path: bytes) -> None:
        if path != _PATHS[0] or not self._board.can_open:
            raise OSError("open failed")
        self._connection = self._board.open()

    def close(self) -> None:
        if self._connection is not None and self._board.is_connection_valid(self._connection):
            self._board.is_open = False
        self._connection = None

    def write(self, report: bytes) -> int:
        if not self._advance_and_check_connection(_REPORT_INTERVAL_S):
            return -1
        if len(report) != 1 + _REPORT_BYTES or report[0] != 0:
            raise DeviceMisuseError("A report is its id, which is 0, and 64 bytes.")
        if self._replies:
            raise DeviceMisuseError("A command overwrote a reply that had not been collected.")
        self._message += bytes(report[1:])
        flags, sequence_number, length, command = struct.unpack_from("<BBHH", self._message)
        if not 2 <= length <= _BUFFER_BYTES - 4:
            raise DeviceMisuseError(f"A message of length {length} does not fit the controller's buffer.")
        if len(self._message) >= 4 + length:
            data = self._message[6 : 4 + length]
            self._message = b""
            reply_data = self._board.execute_command(command, bool(flags & _READ), data)
            if flags & _REPLY_REQUESTED:
                self._enqueue_reply(
                    flags | _FAILED if reply_data is None else flags, sequence_number, reply_data or b""
                )
        return len(report)

    def read(self, max_length: int, timeout_ms: int = 0) -> list[int]:
        if timeout_ms <= 0:
            raise DeviceMisuseError("A read with no timeout can block for ever.")
        if not self._advance_and_check_connection(_REPORT_INTERVAL_S if self._replies else timeout_ms / 1e3):
            raise OSError("read error")
        return list(self._replies.popleft()[:max_length]) if self._replies else []

    def _enqueue_reply(self, flags: int, sequence_number: int, data: bytes) -> None:
        reply = struct.pack("<BBH", flags, sequence_number, len(data)) + data
        for start in range(0, len(reply), _REPORT_BYTES):
            self._replies.append(reply[start : start + _REPORT_BYTES].ljust(_REPORT_BYTES, b"\0"))

    def _advance_and_check_connection(self, duration_s: float) -> bool:
        if self._connection is None:
            raise ValueError("not open")
        self._board.advance_clock(duration_s)
        return self._board.is_connection_valid(self._connection)


@contextmanager
def plugged_in(
    bench: Bench, *, fault: Fault | None = None, resolution: int = 128, dmd: str = "dlp6500"
) -> Iterator[EmulatedDlpc900]:
    """Attach an emulated DLPC900 board of model `dmd` to `bench` for the duration of the context.

    hidapi bundles its C library, so the fault "library-missing" makes the `hid` package unimportable.
    `resolution` is the side of the grid, in pixels, on which the scene is illuminated.
    """
    board = EmulatedDlpc900(bench, fault, resolution, dmd)
    hid = import_vendor_module("hid", "hidapi")

    def list_interfaces(vendor_id: int = 0, product_id: int = 0) -> list[dict[str, Any]]:
        if not (board.attached and vendor_id in (0, _USB_IDS[0]) and product_id in (0, _USB_IDS[1])):
            return []
        ids = {"vendor_id": _USB_IDS[0], "product_id": _USB_IDS[1]}
        # The enumeration order is system-dependent, so the command interface is deliberately listed last.
        return [ids | {"path": _PATHS[number], "interface_number": number} for number in (1, 0)]

    modules: dict[str, Any] = sys.modules
    modules["hid"] = None if fault == "library-missing" else hid
    try:
        with patch.multiple(hid, enumerate=list_interfaces, device=lambda: _HidDevice(board)):
            yield board
    finally:
        modules["hid"] = hid
