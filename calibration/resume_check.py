"""Verification, before a run is resumed, that remeasured patterns reproduce their stored buckets."""

from dataclasses import dataclass

import numpy as np

from ..common.errors import SolopixError

# The markers correct lamp drift; a larger relative change than this suggests another cause.
_MAX_LIGHT_CHANGE = 0.1
# The residual of an unchanged scene is 1 ± 0.1.
_SCATTER_LIMIT = 1.8
# The relative uncertainty of each bucket due to the markers' noise.
_GAIN_ERROR = 0.002


@dataclass(frozen=True)
class ReferenceComparison:
    """The gain and residual of remeasured buckets relative to the stored ones."""

    light_ratio: float
    scatter: float
    """Root mean square difference, in units of the noise."""

    def to_dict(self) -> dict[str, float]:
        """Return the fields of a `continued` event. The keys are part of the file format."""
        return {"light_ratio": self.light_ratio, "scatter": self.scatter}


def require_same_scene(
    stored_buckets: np.ndarray, measured_buckets: np.ndarray, noise: np.ndarray
) -> ReferenceComparison:
    """Compare two (patterns, detectors) bucket arrays, given each detector's standard deviation `noise`.

    Raises
    ------
    SolopixError
        If the scene or the light level has changed.
    """
    light_ratio = float(np.sum(stored_buckets * measured_buckets) / (np.sum(stored_buckets**2) or np.inf))
    expected_variance = 2 * noise**2 + (_GAIN_ERROR * stored_buckets) ** 2
    scatter = float(
        np.sqrt(np.mean((measured_buckets - light_ratio * stored_buckets) ** 2 / expected_variance))
    )
    remedy = "Restore the original setup, or start a new run."
    if scatter > _SCATTER_LIMIT:
        raise SolopixError(
            f"The scene has changed: {len(stored_buckets)} patterns measured again differ by "
            f"{scatter:.1f} times the noise. {remedy}"
        )
    if abs(light_ratio - 1) > _MAX_LIGHT_CHANGE + 3 * np.sqrt(
        expected_variance.mean() / (np.sum(stored_buckets**2) or np.inf)
    ):
        raise SolopixError(f"The light has changed, to {light_ratio:.0%} of its original level. {remedy}")
    return ReferenceComparison(light_ratio, scatter)
