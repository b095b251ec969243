"""The rig configuration, and loading, listing and saving rig files."""

import pkgutil
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ...acquisition.storage.schema import Header
from ...acquisition.timing import SyncSettings
from ...calibration.result import Calibration, select_calibrated_settings
from ...common.directories import get_rigs_directory
from ...common.errors import SolopixError, UsageError
from ...common.settings import Settings, write_toml
from ...common.validation import check_format_version, check_name, get_by_name
from ...drivers.gamma import GreyDisplaySettings
from ...drivers.table import DRIVERS, Driver, Kind, list_plugin_driver_names, load_plugin_driver
from ...sim_hardware.registry import BUILT_IN_RIGS, SIMULATED_DRIVERS
from ...sim_hardware.settings import BenchSettings

if TYPE_CHECKING:
    from tomlkit import TOMLDocument

FORMAT_VERSION = 1
DEFAULT_RIG = "sim-dmd"
_CONNECTED_KINDS: tuple[Kind, ...] = ("display", "detector", "wave_plate")
# Prefixes of the device settings that a calibration may change.
_CALIBRATED_PREFIXES = ("field_", "range_v")


class Rig(Settings):
    """The devices, their wiring and their calibration.

    Each device is a table that holds a `driver` name and that driver's settings.
    """

    format_version: Literal[1] = FORMAT_VERSION
    name: str = ""
    display: dict[str, Any]
    detector: dict[str, Any]
    wave_plate: dict[str, Any] | None = None
    objects: dict[str, Any] | None = None
    """A second modulator, which is connected only to show known objects."""
    sync: SyncSettings = SyncSettings()
    bench: BenchSettings = BenchSettings()
    calibration: Calibration | None = None

    def __init__(self, /, **values: Any) -> None:
        check_format_version(values, FORMAT_VERSION, f"The rig {values.get('name', '')}".strip())
        super().__init__(**values)

    def check(self) -> None:
        """Raise `UsageError` if a device table is invalid."""
        for kind in self.iterate_device_kinds():
            self.resolve_device(kind)
        if self.objects is not None:
            self.resolve_device("objects")

    def iterate_device_kinds(self) -> Iterator[Kind]:
        """Yield the kinds of device that are connected for every run. This excludes `objects`."""
        return (kind for kind in _CONNECTED_KINDS if getattr(self, kind) is not None)

    def resolve_device(self, kind: Kind) -> tuple[Driver, Settings]:
        """Return the driver and the validated settings of a device.

        Raises
        ------
        UsageError
            If the device's table names no driver of this kind, or holds an invalid setting.
        """
        values = dict(getattr(self, kind))
        built_in_drivers = {
            name: driver for name, driver in (DRIVERS | SIMULATED_DRIVERS).items() if driver.kind == kind
        }
        try:
            if "driver" not in values:
                raise UsageError(f"needs a driver, one of: {', '.join(built_in_drivers)}.")
            name = str(values.pop("driver"))
            driver = built_in_drivers.get(name) or load_plugin_driver(
                check_name(name, [*built_in_drivers, *list_plugin_driver_names()], "driver")
            )
            if driver.kind != kind:
                raise UsageError(f"cannot use the driver '{name}', which is for a {driver.kind}.")
            settings_class = pkgutil.resolve_name(driver.settings)
            if issubclass(settings_class, GreyDisplaySettings) and self.calibration and kind == "display":
                values["gamma_table"] = values.get("gamma_table") or self.calibration.gamma_table
            return driver, settings_class(**values)
        except UsageError as error:
            raise UsageError(f"[{kind}] {error}") from None

    def get_device_settings(self) -> dict[str, Any]:
        """Return the device settings on which a calibration depends, including defaults."""
        return select_calibrated_settings(
            {
                kind: {"driver": getattr(self, kind)["driver"]}
                | self.resolve_device(kind)[1].model_dump(mode="json")
                for kind in self.iterate_device_kinds()
            }
        )

    def check_calibration(self) -> None:
        """Raise `SolopixError` if the calibration was measured with different device settings."""
        if self.calibration is None:
            return
        if change := next(self.calibration.list_changed_settings(self.get_device_settings()), None):
            raise SolopixError(
                f"The calibration of {self.calibration.date} was made for other settings: {change}. "
                "Calibrate again, or measure without it (`no_calibration`)."
            )

    def serialize_calibration(self) -> dict[str, Any] | None:
        """Return the calibration as it is stored in rig files and run headers, or None."""
        return self.calibration.model_dump(mode="json", exclude_none=True) if self.calibration else None

    @property
    def plate_zero_deg(self) -> float:
        """The mount angle at which the wave plate is on axis; 0 if it is not calibrated."""
        return (self.calibration.plate_zero_deg if self.calibration else None) or 0.0

    def is_simulated(self, kind: Kind) -> bool:
        """Return whether the device of this kind is simulated."""
        return getattr(self, kind)["driver"] in SIMULATED_DRIVERS

    @property
    def simulated(self) -> bool:
        """Whether every device is simulated."""
        return all(map(self.is_simulated, self.iterate_device_kinds())) and self.objects is None

    def with_bench(
        self, scene: str | None = None, materials: str | None = None, faults: Sequence[str] = ()
    ) -> Rig:
        """Return a copy with a different simulated scene, or with simulated faults.

        Parameters
        ----------
        scene
            An image file or the name of a built-in scene.
        materials
            "OBJECT,BACKGROUND". A `scene` without materials is used as a reflectance.
        faults
            Names of bench faults. A fault that cannot affect this rig gives a warning.

        Raises
        ------
        UsageError
            If the rig's detector is not simulated.
        """
        if scene is None and materials is None and not faults:
            return self
        self.require_simulated("A scene, materials or a fault")
        # Deferred, because it loads the simulated detector.
        from ...sim_hardware.fault_rules import is_fault_effective

        bench = self.bench
        if scene or materials:
            bench = bench.changed(materials=materials)
        if scene:
            bench = bench.changed(scene=scene)
        detector_settings: Any = self.resolve_device("detector")[1]
        for fault in faults:
            bench = bench.with_fault(fault)
            if not is_fault_effective(fault, self.display["driver"], detector_settings):
                warnings.warn(f"The fault {fault} has no effect on {self.name}.", stacklevel=2)
        return self.changed(bench=bench)

    def require_simulated(self, feature: str) -> None:
        """Raise `UsageError`, naming `feature`, unless the detector is simulated."""
        if not self.is_simulated("detector"):
            raise UsageError(
                f"{feature} needs a simulated rig, but {self.name or 'this one'} has a real detector."
            )


def load_rig(source: str | Path | Rig = DEFAULT_RIG) -> Rig:
    """Load a rig from a TOML file or by the name of a built-in rig. A `Rig` is returned unchanged."""
    if isinstance(source, Rig):
        return source
    path = resolve_rig_path(source)
    rig = Rig.from_toml(path)
    scene_path = path.parent / rig.bench.scene
    if scene_path.is_file():
        rig = rig.changed(bench=rig.bench.changed(scene=str(scene_path.resolve())))
    return rig.changed(name=rig.name or path.stem)


def resolve_rig_path(source: str | Path) -> Path:
    """Return the path of a rig file. A calibrated built-in rig resolves to the user's copy."""
    path = Path(source)
    if str(source) in BUILT_IN_RIGS or not (path.suffix or path.is_file()):
        built_in_path = get_by_name(str(source), BUILT_IN_RIGS, "rig")
        user_path = get_rigs_directory() / built_in_path.name
        return user_path if user_path.is_file() else built_in_path
    return path


def load_rig_from_header(header: Header) -> Rig:
    """Return the rig with which a stored run was measured. Raise `SolopixError` for an imported run."""
    if header.rig is None:
        raise SolopixError("An imported run has no rig.")
    return Rig(**header.rig).changed(calibration=header.calibration)


def list_saved_rigs() -> list[Path]:
    """Return the paths of the user's rig files, excluding copies of built-in rigs."""
    return [path for path in sorted(get_rigs_directory().glob("*.toml")) if path.stem not in BUILT_IN_RIGS]


def make_rig_path(name: str) -> Path:
    """Return the path for a new rig. Raise `UsageError` if `name` is empty, reserved or in use."""
    stem = re.sub(r"[^\w-]+", "-", name).strip("-")
    if not stem or stem.lower() in BUILT_IN_RIGS:
        raise UsageError("Give the rig a name of its own, such as bench-1.")
    if (path := get_rigs_directory() / f"{stem}.toml").exists():
        raise UsageError(f"There is already a rig in {path}. Choose another name.")
    return path


def save_rig(rig: Rig, path: Path) -> None:
    """Write `rig` to `path`, preserving the comments of an existing file."""
    document = _read_document(path if path.exists() else None)
    values = rig.model_dump(mode="json", exclude_none=True, exclude_defaults=True)
    if "format_version" in document:
        values["format_version"] = document["format_version"]
    _write_rig_file(path, document, values, rig)


def save_calibration(rig: Rig, source: str | Path) -> Path:
    """Write the calibration, input range and field of `rig` to its file, preserving everything else.

    Parameters
    ----------
    rig
        The calibrated rig.
    source
        The path or name from which the rig was loaded.

    Returns
    -------
    pathlib.Path
        The file that was written. A built-in rig is copied to the user's rigs directory.
    """
    assert rig.calibration
    path = resolve_rig_path(source)
    document = _read_document(path)
    values = document.unwrap()
    for kind in rig.iterate_device_kinds():
        for name, value in getattr(rig, kind).items():
            if name.startswith(_CALIBRATED_PREFIXES):
                values[kind][name] = value
    # Comments on the previous calibration do not describe the new one.
    document.pop("calibration", None)
    output_path = get_rigs_directory() / path.name if path in BUILT_IN_RIGS.values() else path.resolve()
    _write_rig_file(output_path, document, values, rig)
    return output_path


def _read_document(path: Path | None) -> TOMLDocument:
    import tomlkit

    return tomlkit.parse(path.read_text(encoding="utf-8-sig") if path else "")


def _write_rig_file(path: Path, document: Any, values: dict[str, Any], rig: Rig) -> None:
    """Update `document` to hold `values` and the calibration of `rig`, and write it to `path`."""
    if rig.calibration:
        values = values | {"calibration": rig.serialize_calibration()}
    _update_table(document, values)
    if rig.calibration and rig.calibration.flat:
        document["calibration"]["flat"].multiline(True)
    write_toml(path, document)


def _update_table(table: Any, values: Mapping[str, Any]) -> None:
    """Make a TOML table equal to `values`. Unchanged entries keep their comments and formatting."""
    for name in table.keys() - values.keys():
        del table[name]
    for name, value in values.items():
        if isinstance(value, dict) and isinstance(table.get(name), dict):
            _update_table(table[name], value)
        elif table.get(name) != value:
            table[name] = value
