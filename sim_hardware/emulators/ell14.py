"""Emulator of a Thorlabs ELL14 mount that rotates the bench's half-wave plate, accessed through pyserial."""

import math
import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..bench import Bench
from .serial_bus import SerialDevice, get_pyserial_unavailable_reason, register_serial_device

get_unavailable_reason = get_pyserial_unavailable_reason

_FTDI_VENDOR_ID = 0x0403
_PULSES_PER_TURN = 143_360
_SPEED_DEG_PER_S = 430.0
_SETTLE_S = 0.2
_HOME_S = 0.7
_BYTE_DURATION_S = 10 / 9600
_REQUEST_TIMEOUT_S = 2.0
_DATA_LENGTHS = {"in": 0, "gs": 0, "gp": 0, "ho": 1, "ma": 8, "mr": 8}
_BAD_COMMAND = 0x03
_BAD_VALUE = 0x04
_BUSY = 0x09


@contextmanager
def plugged_in(bench: Bench, address: str = "0") -> Iterator[EmulatedMount]:
    """Attach an emulated mount with the bus address `address` for the duration of the context."""
    mount = EmulatedMount(bench, address)
    with register_serial_device(mount):
        yield mount


class EmulatedMount(SerialDevice):
    """The mount's command interpreter. `settings` is its `[wave_plate]` rig table."""

    def __init__(self, bench: Bench, address: str) -> None:
        super().__init__("ell14", "Emulated FTDI adapter", _FTDI_VENDOR_ID, 9600)
        self.settings: dict[str, Any] = {"driver": "ell14", "port": self.port, "address": address}
        self.identity = f"0E11401124202518010168{_PULSES_PER_TURN:08X}"
        self.pending_error_codes: deque[int] = deque()
        """Status codes with which the next moves fail."""
        self.pending_position_errors: deque[int] = deque()
        """Position errors of the next moves, in pulses. They replace the random error."""
        self.requests: list[str] = []
        self.bench = bench
        self._address = address
        self._rng = np.random.default_rng([bench.settings.seed, 14])
        self._request = ""
        self._last_receive_s = -math.inf
        self._output_queue: deque[tuple[float, int]] = deque()
        self._pending_move: tuple[float, int] | None = None
        """End time in seconds and final position in pulses."""
        self._status = 0
        self._position_pulses = 0
        # The initial position read from a real mount, which is not wrapped to one turn.
        self._set_position(-141_493)

    def handle_open(self) -> None:
        """Discard unsent replies."""
        self._output_queue.clear()

    def receive_bytes(self, data: bytes, /) -> None:
        """Parse `data` and execute each complete request that has this mount's address."""
        self._complete_due_move()
        now_s = self.bench.clock.now()
        if now_s - self._last_receive_s > _REQUEST_TIMEOUT_S:
            self._request = ""
        self._last_receive_s = now_s
        for character in data.decode("latin-1"):
            request = "" if character == "\r" else self._request + character
            self._request = request
            if len(request) >= 3 + _DATA_LENGTHS.get(request[1:3], 0):
                self._request = ""
                if request[0] == self._address:
                    self.requests.append(request)
                    self._execute_command(request[1:3], request[3:])

    def read_output(self) -> bytes:
        """Return the reply bytes whose transmission time has passed."""
        self._complete_due_move()
        data = bytearray()
        while self._output_queue and self._output_queue[0][0] <= self.bench.clock.now():
            data.append(self._output_queue.popleft()[1])
        return bytes(data)

    def _execute_command(self, command: str, data: str) -> None:
        now_s = self.bench.clock.now()
        if self._pending_move:
            self._queue_reply(f"GS{_BUSY:02X}", now_s)
        elif command not in _DATA_LENGTHS:
            self._report_error(_BAD_COMMAND)
        elif not re.fullmatch("[01]" if command == "ho" else "[0-9A-F]*", data):
            self._report_error(_BAD_VALUE)
        elif command == "in":
            self._queue_reply(f"IN{self.identity}", now_s)
        elif command == "gs":
            self._queue_reply(f"GS{self._status:02X}", now_s)
            self._status = 0
        elif command == "gp":
            self._report_position(now_s)
        elif self.pending_error_codes:
            self._report_error(self.pending_error_codes.popleft())
        else:
            error_pulses = (
                self.pending_position_errors.popleft()
                if self.pending_position_errors
                else int(self._rng.integers(-4, 5))
            )
            if command == "ho":
                self._pending_move = now_s + _HOME_S, error_pulses
                return
            target = int.from_bytes(bytes.fromhex(data), signed=True)
            if command == "mr":
                target += self._position_pulses
            rotation_s = abs(target - self._position_pulses) / _PULSES_PER_TURN * 360 / _SPEED_DEG_PER_S
            self._pending_move = now_s + _SETTLE_S + rotation_s, target + error_pulses

    def _complete_due_move(self) -> None:
        if self._pending_move and self._pending_move[0] <= self.bench.clock.now():
            end_s, pulses = self._pending_move
            self._pending_move = None
            self._set_position(pulses)
            self._report_position(end_s)

    def _set_position(self, pulses: int) -> None:
        self._position_pulses = pulses
        self.bench.optics.plate_deg = pulses % _PULSES_PER_TURN * 360 / _PULSES_PER_TURN

    def _report_position(self, time_s: float) -> None:
        self._queue_reply(f"PO{self._position_pulses % 2**32:08X}", time_s)

    def _report_error(self, status: int) -> None:
        self._status = status
        self._queue_reply(f"GS{status:02X}", self.bench.clock.now())

    def _queue_reply(self, text: str, time_s: float) -> None:
        """Schedule each byte at the baud rate, so that the driver receives partial replies."""
        time_s = max(time_s, self._output_queue[-1][0]) if self._output_queue else time_s
        for byte_count, byte in enumerate(f"{self._address}{text}\r\n".encode(), 1):
            self._output_queue.append((time_s + byte_count * _BYTE_DURATION_S, byte))
