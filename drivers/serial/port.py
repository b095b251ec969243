"""Serial port with non-blocking reads, so that drivers can wait on the rig clock."""

import errno
from contextlib import suppress
from typing import Any

from ...common.errors import DeviceError
from ...common.shell_commands import format_pip_command
from ..vendor import import_vendor_module

_READ_BYTES = 2**20
_WRITE_TIMEOUT_S = 1.0


class SerialPort:
    """A serial port, given by a port name or a pyserial URL.

    It closes on an I/O error, because the handle of an unplugged device is permanently invalid.
    """

    def __init__(self, name: str, baud_rate: int) -> None:
        self.name = name
        self._baud_rate = baud_rate
        self._port: Any = None

    @property
    def is_open(self) -> bool:
        """Whether the port is open."""
        return self._port is not None

    def open(self) -> None:
        """Open or reopen the port exclusively. Raise `DeviceError` with the cause on failure."""
        self.close()
        serial = import_vendor_module("serial", "pyserial")
        if not hasattr(serial, "serial_for_url"):
            raise DeviceError(
                "Another package named serial shadows pyserial. "
                f"Run: {format_pip_command('uninstall', 'serial')} "
                f"and then: {format_pip_command('install', '--force-reinstall', 'pyserial')}"
            )
        try:
            self._port = serial.serial_for_url(
                self.name, self._baud_rate, timeout=0, write_timeout=_WRITE_TIMEOUT_S, exclusive=True
            )
        except (OSError, ValueError) as error:
            raise DeviceError(_describe_open_error(self.name, error)) from None
        # Windows only. The default of 4096 bytes overflows after 0.36 s at 115,200 baud.
        if hasattr(self._port, "set_buffer_size"):
            self._port.set_buffer_size(rx_size=_READ_BYTES, tx_size=4096)

    def read(self) -> bytes:
        """Return the received bytes, possibly none, without blocking."""
        try:
            return self._get_open_port().read(_READ_BYTES)
        except OSError as error:
            raise self._handle_disconnection(error) from None

    def write(self, data: bytes) -> None:
        """Write `data`. Raise `DeviceError` on a timeout or a disconnection."""
        try:
            self._get_open_port().write(data)
        except OSError as error:
            raise self._handle_disconnection(error) from None

    def close(self) -> None:
        """Close the port. Idempotent."""
        port, self._port = self._port, None
        if port is not None:
            with suppress(OSError):
                port.close()

    def _get_open_port(self) -> Any:
        if self._port is None:
            raise DeviceError(f"{self.name} is not open. Connect to the rig again.")
        return self._port

    def _handle_disconnection(self, error: OSError) -> DeviceError:
        self.close()
        return DeviceError(f"The device on {self.name} was unplugged ({error}). Plug it in and start again.")


def list_usb_ports() -> list[Any]:
    """Return pyserial's `ListPortInfo` of each USB port. None is opened, because that resets some boards."""
    ports = import_vendor_module("serial.tools.list_ports", "pyserial").comports()
    return sorted((port for port in ports if port.vid is not None), key=lambda port: port.device)


def require_single_port(names: list[str], device: str) -> str:
    """Return the only entry of `names`, or raise `DeviceError` with `device` as the description."""
    if not names:
        raise DeviceError(f"No serial port looks like {device}. Plug it in, or set port.")
    if len(names) > 1:
        raise DeviceError(f"Several serial ports could be {device}. Set port to one of: {', '.join(names)}.")
    return names[0]


def _describe_open_error(name: str, error: Exception) -> str:
    # On Windows pyserial keeps only the error text, in which only the class name is not localized.
    code = getattr(error, "errno", None)
    text = str(error)
    if code in (errno.EBUSY, errno.EAGAIN) or "PermissionError" in text:
        return f"{name} is in use by another program. Close that, or its serial monitor, and try again."
    if code == errno.EACCES:
        return f"You may not open {name}. Join the group that owns it (often dialout), and log in again."
    if code == errno.ENOENT or "FileNotFoundError" in text:
        return f"There is no serial port {name}. Plug the device in, and find its port with: solopix devices"
    return f"Cannot open {name} ({text}). Check the port's name and settings, and the cable."
