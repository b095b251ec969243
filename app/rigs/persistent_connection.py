"""A connection that stays open between runs."""

import threading
from typing import TYPE_CHECKING

from .config import Rig

if TYPE_CHECKING:
    from .connection import Devices


class PersistentConnection:
    """Keep a rig connected between runs, so that a projector stays warm and does not show the desktop.

    With `fast`, a simulated rig's clock runs as fast as possible.
    """

    def __init__(self, fast: bool = False) -> None:
        self._fast = fast
        self._lock = threading.Lock()
        self._open_devices: Devices | None = None
        self._latest_devices: Devices | None = None

    @property
    def connected(self) -> bool:
        """Whether a rig is connected."""
        return self._open_devices is not None

    def connect(self, rig: Rig) -> Devices:
        """Return the devices of `rig`, reusing the open connection if the rig is unchanged.

        A simulated rig is always reconnected, so that its runs are reproducible.
        """
        from .connection import Devices

        if self._open_devices is None or self._open_devices.rig != rig or rig.simulated:
            self.disconnect()
            with self._lock:
                self._open_devices = Devices(rig, self._fast)
                self._latest_devices = self._open_devices
        return self._open_devices

    def get_cached_devices(self, rig: Rig) -> Devices | None:
        """Return possibly closed devices, for their sizes and rates, without connecting any hardware.

        The result is None for a real rig other than the last one connected.
        """
        from .connection import Devices

        if rig.simulated:
            with Devices(rig, fast=True) as devices:
                return devices
        return self._latest_devices if self._latest_devices and self._latest_devices.rig == rig else None

    def disconnect(self) -> None:
        """Close the connection, if one is open."""
        with self._lock:
            devices = self._open_devices
            self._open_devices = None
            if devices:
                devices.close()
