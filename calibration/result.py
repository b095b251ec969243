"""The result of a calibration, which is stored in the rig file and copied into each run."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..acquisition.timing import SyncSettings
from ..common.errors import UsageError
from ..common.images import Area, Shape, get_pixel_centres, get_relative_area
from ..common.settings import Settings, setting

# Settings that do not affect anything that a calibration measures.
_IGNORED_SETTING_PREFIXES = (
    "field_", "flip_", "gamma", "patch", "latency_s", "range_v", "sync_range_v", "buffer_s", "port",
    "usb_path", "library_folder", "upload_bytes_per_s", "x_display", "startup_s", "measure_s",
    "tolerance_deg",
)  # fmt: skip


class Calibration(Settings):
    """The `[calibration]` table of a rig. A field is None if its step was skipped or does not apply."""

    date: str
    made_for: dict[str, Any]
    """The device settings at calibration time, keyed by "table.setting"."""
    dark_v: tuple[float, ...] | None = None
    noise_v: tuple[float, ...] | None = None
    """Standard deviation of one sample in the dark."""
    peak_v: float | None = None
    delay_s: float | None = None
    refresh_s: float | None = None
    time_constant_s: float | None = None
    settle_s: float | None = None
    exposure_s: float | None = setting(
        None, "Minimum exposure that allows settling.", unit="s", limits=(1e-6, 10)
    )
    gamma: float | None = None
    gamma_table: tuple[float, ...] | None = None
    gain_ratio: float | None = setting(None, "Ratio of perpendicular to parallel gain.", limits=(0.01, 100))
    crosstalk: tuple[float, float] = setting(
        (0, 0), "Each detector's fraction of light from the other polarization.", limits=(-0.1, 0.4)
    )
    plate_zero_deg: float | None = None
    flat: tuple[tuple[float, ...], ...] | None = None
    flat_area: Area | None = None
    object_area: Area | None = None

    def check(self) -> None:
        """Raise `UsageError` if `flat` is ragged, is not positive or has no `flat_area`."""
        if self.flat is None:
            return
        if not self.flat_area or len(set(map(len, self.flat))) != 1 or not np.min(self.flat, initial=1) > 0:
            raise UsageError(
                "`flat` must have rows of equal length and values above 0, and needs `flat_area`."
            )

    def list_changed_settings(self, settings: Mapping[str, Any]) -> Iterator[str]:
        """Yield a description of each setting that differs from `made_for`.

        Settings absent from either side are ignored, since versions may add or remove them.
        """
        for name, current in settings.items():
            if (calibrated := self.made_for.get(name, current)) != current:
                yield f"{name} was {calibrated!r} and is {current!r}"

    def compute_unmixing_matrix(self, detector_count: int) -> np.ndarray:
        """Return the (detectors, detectors) map from readings to the light in each polarization."""
        if detector_count == 1 or self.gain_ratio is None:
            return np.eye(detector_count)
        parallel, perpendicular = self.crosstalk
        return np.linalg.inv(
            [
                [1 - parallel, parallel],
                [self.gain_ratio * perpendicular, self.gain_ratio * (1 - perpendicular)],
            ]
        )

    def fill_sync_settings(self, sync: SyncSettings, exposure_s: float | None) -> SyncSettings:
        """Return `sync` with its unset time constant and settling time taken from this calibration.

        If `exposure_s` is below the calibrated minimum, `settle_s` stays unset and the lag is deconvolved.
        """
        has_time_to_settle = self.exposure_s is not None and (exposure_s or np.inf) >= 0.99 * self.exposure_s
        calibrated_values = {
            "time_constant_s": self.time_constant_s,
            "settle_s": self.settle_s if has_time_to_settle else None,
        }
        return sync.changed(
            **{name: value for name, value in calibrated_values.items() if getattr(sync, name) is None}
        )

    def interpolate_flat_field(self, shape: Shape, area: Area) -> np.ndarray | None:
        """Return the flat field with mean 1 for patterns of `shape` on `area`. None if not measured."""
        if self.flat is None or self.flat_area is None:
            return None
        from scipy.interpolate import RegularGridInterpolator

        flat = np.array(self.flat)
        grid = [centres.ravel() for centres in get_pixel_centres((len(flat), len(flat.T)))]
        coordinates = np.broadcast_arrays(*get_pixel_centres(shape, get_relative_area(area, self.flat_area)))
        interpolate = RegularGridInterpolator(grid, flat, bounds_error=False, fill_value=None)  # pyright: ignore[reportArgumentType]
        light = interpolate(np.stack(coordinates, axis=-1).clip(0, 1)).clip(flat.min() / 2)
        return light / light.mean()


def select_calibrated_settings(tables: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Return the `made_for` entries of device `tables`. None becomes "", since TOML has no null."""
    return {
        f"{kind}.{name}": "" if value is None else value
        for kind, table in tables.items()
        for name, value in table.items()
        if not name.startswith(_IGNORED_SETTING_PREFIXES)
    }
