"""Discover the devices attached to this computer."""

import logging
import pkgutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ...common.errors import DeviceError
from ...drivers.table import DRIVERS, Driver, Found, list_plugin_driver_names, load_plugin_driver
from ...sim_hardware.registry import SIMULATED_DRIVERS

_logger = logging.getLogger(__name__)
_IDENTIFY_DURATION_S = 4


@dataclass(frozen=True)
class DiscoveryResult:
    """The devices that one driver found, or the error that prevented its search."""

    name: str
    driver: Driver | None
    """None if the plug-in that provides it cannot be loaded."""
    devices: tuple[Found, ...] = ()
    error: str = ""


def list_drivers() -> dict[str, Driver]:
    """Return all drivers by name. Plug-ins that fail to load are omitted; `discover_devices` reports them."""
    plugin_drivers = {}
    for name in list_plugin_driver_names():
        with suppress(DeviceError):
            plugin_drivers[name] = load_plugin_driver(name)
    return DRIVERS | plugin_drivers | SIMULATED_DRIVERS


def identify_screens() -> None:
    """Show each screen's number on that screen for a few seconds."""
    from ...drivers.screen.driver import show_screen_numbers

    show_screen_numbers(_IDENTIFY_DURATION_S)


def discover_devices(tables: Sequence[Mapping[str, Any] | None] = ()) -> Iterator[DiscoveryResult]:
    """Search with each driver. One driver's failure never hides another's devices.

    `tables` are a rig's device tables, which supply search settings such as `library_folder`.
    """
    for name in (*DRIVERS, *list_plugin_driver_names()):
        driver = DRIVERS.get(name)
        try:
            driver = driver or load_plugin_driver(name)
            arguments = {
                setting: table[setting]
                for table in filter(None, tables)
                for setting in driver.discovery_settings
                if table.get(setting)
            }
            devices = pkgutil.resolve_name(driver.discover)(**arguments) if driver.discover else ()
            yield DiscoveryResult(name, driver, tuple(devices))
        except DeviceError as error:
            _logger.info("Discovery with the driver %s failed: %s", name, error)
            yield DiscoveryResult(name, driver, error=str(error))
    for name, driver in SIMULATED_DRIVERS.items():
        yield DiscoveryResult(name, driver, (Found("always available", {}),))
