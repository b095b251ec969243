"""Emulator of a microcontroller that prints 12-bit samples of the bench, accessed through pyserial."""

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from ..bench import Bench
from ..daq_card import DaqCard, InputSignal
from .serial_bus import SerialDevice, get_pyserial_unavailable_reason, register_serial_device

get_unavailable_reason = get_pyserial_unavailable_reason

_BITS = 12
_FULL_SCALE_V = 3.3
# The amplifiers map the signal into the converter's unipolar range.
_GAIN = 0.6
_BIAS_V = 0.1
# The USB adapter delivers bytes at this interval, regardless of line boundaries.
_LATENCY_S = 0.016
_ARDUINO_VENDOR_ID = 0x2341
# Unread lines beyond this count, about a megabyte, are discarded.
_MAX_BUFFERED_LINES = 2**16


@dataclass(frozen=True)
class Firmware:
    """The emulated board's sampling and line format."""

    photodiodes: int = 2
    counter: bool = True
    checksum: bool = False
    rate_hz: float = 1000.0
    rate_error: float = -0.004
    """Relative frequency error of the ceramic resonator."""
    conversions: int = 8
    """Conversions averaged per sample. With 1, a projector's colour flicker aliases."""
    baud_rate: int = 250_000
    boot_s: float | None = 1.5
    """Delay from opening the port to the first output. None if the board streams without a reset."""


@contextmanager
def plugged_in(bench: Bench, **firmware: Any) -> Iterator[EmulatedBoard]:
    """Attach an emulated board for the duration of the context. The keywords are fields of `Firmware`."""
    board = EmulatedBoard(bench, Firmware(**firmware))
    with register_serial_device(board):
        yield board


class EmulatedBoard(SerialDevice):
    """The board's output stream and fault injection. `settings` is its `[detector]` rig table."""

    def __init__(self, bench: Bench, firmware: Firmware) -> None:
        super().__init__("board", "Emulated board", _ARDUINO_VENDOR_ID, firmware.baud_rate)
        self.settings: dict[str, Any] = {
            "driver": "serial",
            "port": self.port,
            "baud_rate": firmware.baud_rate,
            "photodiodes": firmware.photodiodes,
            "counter": firmware.counter,
            "checksum": firmware.checksum,
            "sample_rate_hz": firmware.rate_hz,
            "bits": _BITS,
            "full_scale_v": _FULL_SCALE_V,
        }
        self.bench = bench
        self._firmware = firmware
        self._rate_hz = firmware.rate_hz * (1 + firmware.rate_error)
        self._corruption: tuple[float, float, Callable[[bytes], bytes]] | None = None
        self._unplug_s = math.inf
        self._stream_start_s = math.inf
        self._card: DaqCard | None = None
        self._stale_bytes = b""
        self._pending_bytes = b""
        self._counter = 0

    def corrupt_lines(
        self, transform: Callable[[bytes], bytes], after_s: float = 0.0, line_count: float = 1
    ) -> None:
        """Apply `transform` to `line_count` consecutive lines, starting `after_s` seconds from now."""
        self._corruption = self.bench.clock.now() + after_s, line_count, transform

    def unplug_after(self, after_s: float) -> None:
        """Disconnect the board `after_s` seconds from now."""
        self._unplug_s = self.bench.clock.now() + after_s

    def handle_open(self) -> None:
        """Restart sampling, after the boot delay if the firmware has one."""
        firmware = self._firmware
        signals: list[InputSignal] = ["parallel", "perpendicular"] if firmware.photodiodes == 2 else ["total"]
        self._card = DaqCard(self.bench, signals, self._rate_hz * firmware.conversions, [10.0] * len(signals))
        self._stream_start_s = self.bench.clock.now() + (firmware.boot_s or 0)
        self._card.sample_count = round((firmware.boot_s or 0) * self._rate_hz) * firmware.conversions
        # Data in transit when the port opens starts in the middle of a line.
        self._stale_bytes = b"".join(
            self._format_line(700 + index, [123] * firmware.photodiodes) for index in range(4)
        )[2:]
        if firmware.boot_s is None:
            self._counter = 704
            self._pending_bytes = b""
        else:
            self._counter = 0
            self._pending_bytes = b"photodiodes ready\r\n"

    def receive_bytes(self, data: bytes, /) -> None:
        """Ignore `data`, since the firmware accepts no commands."""

    def read_output(self) -> bytes:
        """Return the bytes that the USB adapter has delivered since the previous call."""
        card = self._card
        now_s = self.bench.clock.now()
        assert card is not None
        if self._stale_bytes or now_s < self._stream_start_s:
            stale_bytes = self._stale_bytes
            self._stale_bytes = b""
            return stale_bytes
        elapsed_s = min(now_s, self._unplug_s) - card.get_sample_time_s(0)
        conversions = self._firmware.conversions
        line_period_s = card.get_sample_time_s(conversions) - card.get_sample_time_s(0)
        line_count = (
            int(elapsed_s // _LATENCY_S * _LATENCY_S / line_period_s) - card.sample_count // conversions
        )
        if line_count <= 0:
            if now_s >= self._unplug_s:
                self._unplug_s = math.inf
                self.unplug()
            return b""
        lost_count = max(line_count - _MAX_BUFFERED_LINES, 0)
        card.sample_count += lost_count * conversions
        self._counter += lost_count
        line_count -= lost_count
        lines = self._acquire_lines(card, line_count)
        if len(lines) * 10 > 1.05 * self.baud_rate * line_count / self._rate_hz:
            raise NotImplementedError("Output that exceeds the capacity of `baud_rate` is not emulated.")
        data = self._pending_bytes + lines
        self._pending_bytes = data[-3:]
        return data[:-3]

    def _acquire_lines(self, card: DaqCard, line_count: int) -> bytes:
        first_sample = card.sample_count
        conversions = self._firmware.conversions
        means = card.read_samples(line_count * conversions).reshape(line_count, conversions, -1).mean(1)
        volts = _GAIN * means * card.volts_per_count + _BIAS_V
        counts = np.clip(np.rint(volts / _FULL_SCALE_V * 2**_BITS), 0, 2**_BITS - 1).astype(int)
        lines = []
        for line_index, readings in enumerate(counts.tolist()):
            line = self._format_line(self._counter % 2**16, readings)
            self._counter += 1
            if (
                self._corruption
                and card.get_sample_time_s(first_sample + line_index * conversions) >= self._corruption[0]
            ):
                start_s, remaining_count, transform = self._corruption
                line = transform(line)
                self._corruption = (start_s, remaining_count - 1, transform) if remaining_count > 1 else None
            lines.append(line)
        return b"".join(lines)

    def _format_line(self, counter: int, readings: list[int]) -> bytes:
        fields = [counter, *readings] if self._firmware.counter else readings
        text = ",".join(map(str, fields)).encode()
        if self._firmware.checksum:
            text += b"*%02X" % reduce(operator.xor, text)
        return text + b"\r\n"
