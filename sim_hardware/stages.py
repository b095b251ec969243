"""The simulated wave plate and object stage, which move between frames."""

import numpy as np

from ..common.settings import Settings
from ..drivers.base import WaitCallback
from .bench import Bench
from .scenes import StaticScene

_ROTATION_S = 0.3


class SimWavePlateSettings(Settings):
    """Settings of the `sim-plate` driver, which has none."""


class SimWavePlate:
    """A `WavePlate` with no positioning error."""

    def __init__(self, settings: SimWavePlateSettings, bench: Bench) -> None:
        self._bench = bench
        bench.optics.plate_deg = 0.0

    def turn_to(self, angle_deg: float, /) -> float:
        """Rotate to `angle_deg` and return that angle modulo 360."""
        if angle_deg % 360 != self._bench.optics.plate_deg:
            self._bench.clock.sleep_until(self._bench.clock.now() + _ROTATION_S)
        self._bench.optics.plate_deg = angle_deg % 360
        return angle_deg % 360

    def close(self) -> None:
        """Do nothing, since there are no resources to release."""


class SimObjectStage:
    """Presents known images on the bench, as reflectance or as a mixture of two materials."""

    change_s = 0.0

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._rng = np.random.default_rng([bench.settings.seed, 6])

    def present(self, image: np.ndarray, tick: WaitCallback, /) -> None:
        """Replace the scene with the (h, w) `image`, shifted by a random placement error."""
        if error_px := self._bench.settings.placement_error_px:
            from scipy.ndimage import shift

            image = shift(image, self._rng.normal(0, error_px, 2), order=1, mode="nearest")
        self._bench.optics.set_scene(StaticScene(image), self._bench.settings.materials)

    def close(self) -> None:
        """Restore the bench's configured scene."""
        self._bench.optics.restore_specimen()
