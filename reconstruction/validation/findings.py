"""Wording what validation changed, and what remains in doubt."""

from dataclasses import dataclass, field

import numpy as np

from ...patterns.operators import TransformOperator
from .frame_correction import FrameCorrection
from .scene_model import SceneModel
from .settings import ValidationSettings

# Of the energy of the image's detail. A warning is given if the missing buckets hold more.
_MAX_LOST_FRACTION = 0.005
# So many outliers within this fraction of a frame are one disturbance.
_BURST_COUNT = 4
_BURST_FRACTION = 0.3


@dataclass
class Findings:
    """One line for each change to the readings, and for each doubt that remains."""

    adjustments: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def check_lost_buckets(model: SceneModel, buckets: np.ndarray) -> list[str]:
    """Return a warning if the NaN among `buckets` hold a disproportionate part of the image."""
    is_lost = np.isnan(buckets)
    if not is_lost.any():
        return []
    norms = model.operator.gain if isinstance(model.operator, TransformOperator) else 1
    power = (model.estimate_scales(buckets) / norms) ** 2
    fraction = power[is_lost].sum() / (power.sum() or 1)
    if fraction < max(_MAX_LOST_FRACTION, 3 * is_lost.mean()):
        return []
    return [
        f"incomplete: {is_lost.sum()} pattern(s) without a valid reading hold about {fraction:.0%} of the "
        "image's detail, so its large shapes may be wrong."
    ]


def describe_corrections(
    corrections: list[FrameCorrection], settings: ValidationSettings, steps: int
) -> Findings:
    """Return the findings of one detector's frames, whose groups have `steps` readings."""
    findings = Findings()
    if outlier_count := sum(len(correction.outlier_groups) for correction in corrections):
        findings.adjustments.append(f"left out {outlier_count} outlier(s) (undo: `mask_outliers=False`)")
    for levels in {correction.pattern_levels for correction in corrections} - {None, settings.pattern_levels}:
        values = "0/1" if levels == "unipolar" else "±1"
        findings.adjustments.append(f"read as buckets of {values} patterns (`pattern_levels={levels}`)")
    offsets = [correction.offset for correction in corrections if correction.offset]
    if offsets and settings.offset is None:
        findings.adjustments.append(f"subtracted an offset of {np.median(offsets):.4g} (undo: `offset=0`)")
    if drifting := [correction for correction in corrections if correction.drift]:
        worst = max(drifting, key=lambda correction: correction.drift)
        amount = f"{worst.drift:.1%}" if worst.is_gain_drift else f"{worst.drift:.4g}"
        findings.adjustments.append(f"corrected a drift of {amount} (undo: `correct_drift=False`)")
    for groups, count in ((found.outlier_groups, len(found.readings)) for found in corrections):
        # Sums expose every disturbed pair, but among single readings only the worst are found.
        if steps == 1 and len(groups) >= _BURST_COUNT and np.ptp(groups) < _BURST_FRACTION * count:
            findings.warnings.append(
                f"disturbed: the outliers cluster between readings {groups[0]} and {groups[-1]}, so others "
                "there may be wrong too"
            )
            break
    suspected = sorted({int(row) for correction in corrections for row in correction.suspected_rows})
    if suspected:
        findings.warnings.append(
            f"outliers: the bucket of pattern {', '.join(map(str, suspected[:5]))} is unusually large. "
            "Unless the scene holds a grating or a point source, measure it again"
        )
    return findings
