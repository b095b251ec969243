"""The public `Run` class: a stored run with its buckets, summary and ground truth."""

from pathlib import Path
from typing import Any

import numpy as np

from ...acquisition.storage import schema
from ...acquisition.storage.notes import annotate as annotate
from ...acquisition.storage.reader import format_damage_warnings
from ...acquisition.storage.run_info import RunInfo as RunInfo
from ...acquisition.storage.run_info import read_run_info as read_run_info
from ...calibration.calibrated_run import CalibratedRun
from ...common.channels import STOKES_CHANNELS, combine_components, get_channel_weights, get_linear_components


class RunWarning(UserWarning):
    """A run has a fault, is unverified or is unfinished, or its image is not supported by the data."""


class Run(CalibratedRun):
    """One acquisition or import, read from its directory. Use `open_run` to create one."""

    def format_headline(self) -> str:
        """Return one line with the run's directory, status, kinds of warning and size."""
        simulated = ", simulated" if self.header.simulated else ""
        size = f"{self.bucket_count} buckets in {self.frame_count} frame(s)"
        warning_kinds = dict.fromkeys(warning.partition(":")[0] for warning in self.warnings)
        status = f"{self.status} WITH PROBLEMS ({', '.join(warning_kinds)})" if warning_kinds else self.status
        return f"{self.folder}: {status}, {size}{simulated}"

    def true_image(self, channel: str) -> np.ndarray | None:
        """Return the ground truth of a simulated run, for scoring. None if the scene is unknown or moves."""
        return compute_scene_channel(self.load_array(schema.SCENE), channel)

    def summary(self, verify: bool = True) -> dict[str, Any]:
        """Return the run's status, settings, counts and warnings as JSON-compatible values.

        Parameters
        ----------
        verify : bool
            If False, the checksums of the samples and arrays are not checked, which is much faster.
        """
        header = self.header
        plan = header.plan
        damage = self.verify() if verify else self.damage
        has_patterns = header.pattern_checksum is not None
        accepted_records = [record for record in self.records if record.has_readings]
        return {
            "status": self.status,
            "cause": self.cause,
            "created": header.created,
            "source": header.source,
            "simulated": header.simulated,
            "specimen": self.specimen,
            "notes": self.notes,
            "patterns": plan.patterns if has_patterns else None,
            "order": plan.order if has_patterns else None,
            "size": list(plan.shape) if has_patterns else None,
            "count": header.pattern_count,
            "pairs": plan.pairs,
            "exposure_s": header.timing.exposure_s if header.timing else None,
            "detectors": header.detectors,
            "frames": self.frame_count,
            "buckets": self.bucket_count,
            "samples": self.sample_count,
            "verified": bool(accepted_records)
            and not (self.faults or damage)
            and all(record.verdict == "verified" for record in accepted_records),
            "repeated_blocks": sum(record.verdict == "rejected" for record in self.records),
            "upload_s": round(sum(record.upload_s for record in self.records), 3),
            "resumed": len(self.get_events("continued")),
            "calibration": header.calibration_date,
            "adjustments": header.imported.adjustments if header.imported else [],
            "faults": [fault.to_dict() for fault in self.faults],
            "damaged": bool(damage),
            "warnings": list(dict.fromkeys([*format_damage_warnings(damage), *self.warnings])),
        }


def open_run(run: str | Path | Run) -> Run:
    """Open a run directory for reading. A `Run` is returned unchanged."""
    return run if isinstance(run, Run) else Run(run)


def compute_scene_channel(scene: np.ndarray | None, channel: str) -> np.ndarray | None:
    """Return `channel` of a (columns, height, width) scene, or None if the scene does not determine it."""
    if scene is None or (channel in STOKES_CHANNELS and len(scene) < 4):
        return None
    components = [
        np.tensordot(get_channel_weights(component, len(scene)), scene, 1)
        for component in get_linear_components(channel)
    ]
    return combine_components(channel, components)
