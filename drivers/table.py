"""Registry of hardware drivers. It stores import paths, so a vendor's package loads only when used."""

from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from typing import Any, Literal

from ..common.errors import DeviceError

Kind = Literal["display", "detector", "wave_plate", "objects"]


@dataclass(frozen=True)
class Found:
    """An attached device, as reported by a driver's discovery function."""

    description: str
    settings: dict[str, Any]
    """The settings, other than `driver`, that select this device in a rig file."""


@dataclass(frozen=True)
class Driver:
    """Registry entry of a driver. Import paths have the form ``package.module:name``."""

    kind: Kind
    settings: str
    """Import path of its `Settings` class."""
    device: str
    """Import path of the device class, whose constructor takes `(settings, clock)` and connects."""
    help: str
    discover: str | None = None
    """Import path of a function that returns a list of `Found`, or raises `DeviceError` on failure."""
    discovery_settings: tuple[str, ...] = ()
    """Settings that are passed to `discover` as keyword arguments, if a rig's table sets them."""


DRIVERS = {
    "screen": Driver(
        "display",
        "solopix.drivers.screen.driver:ScreenSettings",
        "solopix.drivers.screen.driver:Screen",
        "A projector, DMD or SLM that appears as a screen.",
        "solopix.drivers.screen.driver:list_attached_devices",
    ),
    "alp": Driver(
        "display",
        "solopix.drivers.alp.driver:AlpSettings",
        "solopix.drivers.alp.driver:Alp",
        "A ViALUX DMD.",
        "solopix.drivers.alp.driver:list_attached_devices",
        ("library_folder",),
    ),
    "dlpc900": Driver(
        "display",
        "solopix.drivers.dlpc900.driver:Dlpc900Settings",
        "solopix.drivers.dlpc900.driver:Dlpc900",
        "A TI LightCrafter 6500 or 9000.",
        "solopix.drivers.dlpc900.driver:list_attached_devices",
    ),
    "ni-daq": Driver(
        "detector",
        "solopix.drivers.ni_daq.driver:NiDaqSettings",
        "solopix.drivers.ni_daq.driver:NiDaq",
        "Photodiodes on an NI USB-6216 or other DAQmx card.",
        "solopix.drivers.ni_daq.driver:list_attached_devices",
    ),
    "serial": Driver(
        "detector",
        "solopix.drivers.serial.detector:SerialDetectorSettings",
        "solopix.drivers.serial.detector:SerialDetector",
        "A microcontroller's serial stream.",
        "solopix.drivers.serial.detector:list_attached_devices",
    ),
    "ell14": Driver(
        "wave_plate",
        "solopix.drivers.serial.ell14:Ell14Settings",
        "solopix.drivers.serial.ell14:Ell14",
        "A wave plate in a Thorlabs ELL14 mount.",
        "solopix.drivers.serial.ell14:list_attached_devices",
    ),
    "object-screen": Driver(
        "objects",
        "solopix.drivers.screen.object_display:ObjectScreenSettings",
        "solopix.drivers.screen.object_display:ObjectScreen",
        "Known objects on an unlit LCD, e-paper or DMD screen.",
        "solopix.drivers.screen.object_display:list_attached_devices",
    ),
    "object-alp": Driver(
        "objects",
        "solopix.drivers.alp.object_display:ObjectAlpSettings",
        "solopix.drivers.alp.object_display:ObjectAlp",
        "Known objects on a second ViALUX DMD.",
        "solopix.drivers.alp.object_display:list_attached_devices",
        ("library_folder",),
    ),
}


@cache
def list_plugin_driver_names() -> tuple[str, ...]:
    """Return the sorted names of the entry points in the group `solopix.drivers`."""
    return tuple(sorted(entry_points(group="solopix.drivers").names))


def load_plugin_driver(name: str) -> Driver:
    """Load the entry point `name`. Raise `DeviceError` if the import fails or the object is no `Driver`."""
    try:
        driver = entry_points(group="solopix.drivers")[name].load()
    except (ImportError, AttributeError, OSError) as error:
        raise DeviceError(f"The package that adds the driver '{name}' cannot be loaded: {error}") from None
    if not isinstance(driver, Driver):
        raise DeviceError(f"The entry point of the driver '{name}' does not name a Driver.")
    return driver
