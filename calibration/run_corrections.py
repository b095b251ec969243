"""The corrections that a run's calibration applies to its buckets and images."""

from dataclasses import dataclass

import numpy as np

from ..acquisition.storage.schema import Header
from ..common.images import Area, Shape
from ..drivers.field import FieldSettings, compute_covered_area
from .corrector import CalibratedCorrector
from .result import Calibration


@dataclass(frozen=True)
class RunCorrections:
    """A calibration, with the geometry that is needed to apply it to one run."""

    detectors: int
    calibration: Calibration | None = None
    area: Area | None = None
    """The display pixels that the patterns covered."""
    flips: FieldSettings | None = None

    @classmethod
    def from_header(cls, header: Header, calibration_override: Calibration | None = None) -> RunCorrections:
        """Build the corrections from the stored calibration, or from `calibration_override`."""
        calibration = calibration_override or (
            Calibration(**header.calibration) if header.calibration else None
        )
        if not (calibration and header.display and header.rig_info):
            return cls(header.detectors, calibration)
        area = compute_covered_area(header.plan.shape, header.display)
        return cls(header.detectors, calibration, area, header.rig_info.flips)

    @property
    def unmixing(self) -> np.ndarray:
        """The (detectors, detectors) unmixing matrix; the identity without a calibration."""
        if self.calibration is None:
            return np.eye(self.detectors)
        return self.calibration.compute_unmixing_matrix(self.detectors)

    def create_corrector(self) -> CalibratedCorrector:
        """Return a new corrector for the run's readings."""
        return CalibratedCorrector(self.unmixing)

    def compute_flat_field(self, shape: Shape) -> np.ndarray | None:
        """Return the illumination that images of `shape` are divided by, or None if it is not calibrated."""
        if not (self.calibration and self.area and self.flips):
            return None
        flat_field = self.calibration.interpolate_flat_field(shape, self.area)
        return None if flat_field is None else self.flips.apply_flips(flat_field)
