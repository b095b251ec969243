"""Emulated USB serial devices, which pyserial lists and opens as `emulated://NAME`.

They run in this process and compute their output on each read, so they work with any clock.
"""

import importlib
import importlib.util
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

DEVICES: dict[str, SerialDevice] = {}


class SerialDevice(ABC):
    """Base class of the devices behind an emulated port."""

    def __init__(self, name: str, description: str, vendor_id: int, baud_rate: int) -> None:
        self.port = f"emulated://{name}"
        self.description = description
        self.vendor_id = vendor_id
        self.baud_rate = baud_rate
        self.attached = True
        self.port_owner: object | None = None
        """The object that has the port open. Assign any object to simulate another program."""

    def unplug(self) -> None:
        """Disconnect the device, which invalidates its open port."""
        self.attached = False
        self.port_owner = None

    def replug(self) -> None:
        """Reconnect the device."""
        self.attached = True

    @abstractmethod
    def handle_open(self) -> None:
        """Reset the state that opening the port resets on the real device."""

    @abstractmethod
    def receive_bytes(self, data: bytes, /) -> None:
        """Process `data` written by the host."""

    @abstractmethod
    def read_output(self) -> bytes:
        """Return the bytes that have reached the host since the previous call."""


def get_pyserial_unavailable_reason() -> str | None:
    """Return why pyserial cannot be used, or None if it can."""
    return None if importlib.util.find_spec("serial") else "the pyserial package is not installed"


@contextmanager
def register_serial_device(device: SerialDevice) -> Iterator[None]:
    """Make `device` available to pyserial for the duration of the context.

    The machine's real ports are hidden meanwhile, so that no driver opens a real device by mistake.
    """
    packages = [*importlib.import_module("serial").protocol_handler_packages, __package__]
    with (
        mock.patch("serial.protocol_handler_packages", packages),
        mock.patch("serial.tools.list_ports.comports", _list_ports),
    ):
        DEVICES[device.port] = device
        try:
            yield
        finally:
            device.unplug()
            del DEVICES[device.port]


def _list_ports() -> list[Any]:
    ports = []
    for device in DEVICES.values():
        if device.attached:
            port = importlib.import_module("serial.tools.list_ports_common").ListPortInfo(device.port, True)
            port.description = device.description
            port.vid = device.vendor_id
            ports.append(port)
    return ports
