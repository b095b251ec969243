"""Assembly of a stored run's calibrated buckets."""

import logging
from functools import cached_property
from pathlib import Path
from typing import override

import numpy as np

from ..acquisition.buckets import Corrector, PooledNoiseEstimate, compute_buckets
from ..acquisition.storage import schema
from ..acquisition.storage.reader import StoredRun
from ..acquisition.storage.reaverage import reaverage_readings
from ..common.errors import SolopixError
from .result import Calibration
from .run_corrections import RunCorrections
from .stored_imports import ImportCorrector, migrate_import

logger = logging.getLogger(__name__)


class CalibratedRun(StoredRun):
    """A stored run whose readings are corrected and combined into buckets on demand. Nothing is written.

    Parameters
    ----------
    folder : str or Path
        The run directory.
    calibration : Calibration, optional
        Replaces the calibration stored in the run.
    window : tuple of float, optional
        Replaces the stored averaging window: its start and end, as fractions of an exposure.
    """

    def __init__(
        self,
        folder: str | Path,
        calibration: Calibration | None = None,
        window: tuple[float, float] | None = None,
    ) -> None:
        super().__init__(folder)
        self._migrated_arrays: dict[str, np.ndarray | None] = {}
        if self.header.imported and not self.header.imported.is_validated:
            try:
                self.header, self._migrated_arrays = migrate_import(StoredRun(folder))
            except SolopixError:
                # A damaged run still opens; what needs its patterns reports the damage.
                logger.info("Cannot validate the stored import %s", folder, exc_info=True)
        self.corrections = RunCorrections.from_header(self.header, calibration)
        self._window = window

    @override
    def load_array(self, name: str) -> np.ndarray | None:
        return self._migrated_arrays[name] if name in self._migrated_arrays else super().load_array(name)

    def create_corrector(self) -> Corrector:
        """Return a new corrector for this run's readings."""
        corrected = self.load_array(schema.CORRECTED)
        if corrected is None:
            return self.corrections.create_corrector()
        return ImportCorrector(corrected, self.grouping.steps)

    @property
    def buckets(self) -> np.ndarray:
        """The buckets, shape (frames, patterns, detectors), parallel first. NaN where unmeasured."""
        return self._buckets_and_noise[0]

    @property
    def noise(self) -> np.ndarray | None:
        """A bucket's standard deviation, shape (detectors,). None if not measured, as for an import."""
        return self._buckets_and_noise[1]

    @property
    def image_buckets(self) -> np.ndarray:
        """The buckets, shape (images, patterns, columns). A Stokes image joins two consecutive frames."""
        if not self.header.plan.stokes:
            return self.buckets
        frames = np.pad(self.buckets, {0: (0, self.frame_count % 2)}, constant_values=np.nan)
        return np.concatenate([frames[0::2], frames[1::2]], axis=2)

    def buckets_between(self, first: int, stop: int) -> np.ndarray:
        """Return `buckets[first:stop]` without holding the other frames in memory."""
        return self._assemble_buckets(range(self.frame_count)[first:stop])[0]

    @cached_property
    def _buckets_and_noise(self) -> tuple[np.ndarray, np.ndarray | None]:
        return self._assemble_buckets(range(self.frame_count))

    def _assemble_buckets(self, frames: range) -> tuple[np.ndarray, np.ndarray | None]:
        header = self.header
        corrector = self.create_corrector()
        if len(frames) * header.pattern_count > schema.MAX_BUCKETS:
            raise SolopixError(
                f"{len(frames):,} frames of {self.folder} are over the limit of {schema.MAX_BUCKETS:,} "
                "buckets at once. Read them in parts, with Run.buckets_between(first, stop)."
            )
        buckets = np.full((len(frames), header.pattern_count, header.detectors), np.nan, header.reading_type)
        noise = PooledNoiseEstimate(self.grouping, corrector)
        for record, readings in reaverage_readings(self, self._window) if self._window else self.readings():
            patterns, values = compute_buckets(record, readings, self.grouping, corrector)
            if record.block.frame in frames:
                buckets[record.block.frame - frames.start, patterns] = values
            noise.add_block(record)
        return buckets, noise.value
