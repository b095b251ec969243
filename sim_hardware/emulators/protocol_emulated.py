"""The pyserial handler for `emulated://` ports. pyserial locates it by this module's name."""

import errno
from typing import Any

from serial.serialutil import PortNotOpenError, SerialBase, SerialException

from .serial_bus import DEVICES, SerialDevice


class Serial(SerialBase):
    """A port that raises as pyserial does on Linux, and corrupts data if the line settings are wrong."""

    _device: SerialDevice
    _input_buffer = b""

    def open(self) -> None:
        """Open the port exclusively. Raise `SerialException` if it is absent or in use."""
        device = DEVICES.get(str(self.port))
        if device is None or not device.attached:
            raise SerialException(errno.ENOENT, f"could not open port {self.port}")
        if device.port_owner is not None:
            raise SerialException(errno.EAGAIN, f"Could not exclusively lock port {self.port}")
        if self.timeout != 0:
            raise NotImplementedError("Only reads that do not block are emulated.")
        self._device = device
        self._input_buffer = b""
        self.is_open = True
        device.port_owner = self
        device.handle_open()

    def close(self) -> None:
        """Release the port."""
        if self.is_open and self._device.port_owner is self:
            self._device.port_owner = None
        self.is_open = False

    def read(self, size: int = 1, /) -> bytes:
        """Return up to `size` bytes without blocking."""
        self._input_buffer += self._apply_line_settings(self._require_device().read_output())
        # `read_output` may have triggered a scheduled disconnection.
        self._require_device()
        data = self._input_buffer[:size]
        self._input_buffer = self._input_buffer[size:]
        return data

    def write(self, data: Any, /) -> int:
        """Send `data` to the device and return its length."""
        self._require_device().receive_bytes(self._apply_line_settings(bytes(data)))
        return len(data)

    def _require_device(self) -> SerialDevice:
        if not self.is_open:
            raise PortNotOpenError
        if self._device.port_owner is not self:
            raise SerialException("device disconnected")
        return self._device

    def _apply_line_settings(self, data: bytes) -> bytes:
        line_settings = self.baudrate, self.bytesize, self.parity, self.stopbits
        return (
            data
            if line_settings == (self._device.baud_rate, 8, "N", 1)
            else bytes(byte | 0x80 for byte in data)
        )
