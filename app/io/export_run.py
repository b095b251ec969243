"""Exporting a run for other programs."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from ...acquisition.storage import schema
from ...acquisition.storage.export import (
    ExportData,
    Quantity,
    compute_pattern_rows,
    write_csv,
    write_hdf5,
    write_mat,
    write_npz,
)
from ...common.channels import DETECTOR_NAMES
from ...common.errors import UsageError
from ...common.filesystem import write_atomically
from ...common.io.image_writer import check_output_path, save_images
from ...common.progress import ProgressCallback
from ...reconstruction.methods import find_method
from ...reconstruction.model import Model, load_model
from ..imaging.reconstruct import examine, resolve_method_and_channel
from ..runs.run import Run, open_run

EXPORT_FORMATS = {
    ".h5": "HDF5: all data, including the raw samples",
    ".mat": "MATLAB: buckets, patterns and images",
    ".npz": "NumPy: buckets, patterns and images",
    ".csv": "Table of buckets",
    ".tif": "Images as 32-bit floats",
    ".png": "Image in 8 bits",
    ".gif": "Animation",
}
"""A description of each export format, by suffix."""
_SUFFIX_ALIASES = {".hdf5": ".h5", ".tiff": ".tif"}
_DATA_WRITERS = {".h5": write_hdf5, ".mat": write_mat, ".npz": write_npz, ".csv": write_csv}
_DERIVED_CHANNEL_UNITS = {"s1_normalized": "1", "dolp": "1", "aop": "degrees"}


def export_run(
    run: str | Path | Run,
    out: str | Path,
    *,
    method: str | None = None,
    model: str | Path | Model | None = None,
    channel: str | None = None,
    images: bool = True,
    overwrite: bool = False,
    report: ProgressCallback | None = None,
) -> Path:
    """Write a run to one file, atomically.

    Parameters
    ----------
    run : str, Path or Run
        The run or its directory.
    out : str or Path
        The output file. Its suffix selects one of `EXPORT_FORMATS`.
    method, model, channel : optional
        Select the images, as for `reconstruct`.
    images : bool
        If False, a data file is written without images.
    overwrite : bool
        Whether to replace an existing file.
    report : callable, optional
        Called with the numbers of reconstructed and total frames.

    Returns
    -------
    Path
        The output file.

    Raises
    ------
    UsageError
        If the suffix is unknown, or the image options do not apply to the format.
    SolopixError
        If `out` exists and `overwrite` is False.
    """
    out = Path(out)
    suffix = check_output_path(out, [*EXPORT_FORMATS, *_SUFFIX_ALIASES], overwrite)
    suffix = _SUFFIX_ALIASES.get(suffix, suffix)
    writer = _DATA_WRITERS.get(suffix)
    has_image_options = bool(method or model or channel)
    if suffix == ".csv" and has_image_options:
        raise UsageError(
            "A .csv export holds only buckets, so it takes no `method`, `model` or `channel`. "
            "To save an image as .csv, reconstruct the run."
        )
    if not images and (has_image_options or not writer):
        raise UsageError(
            "Images can be omitted only from a data file, and only without `method`, `model` and `channel`."
        )
    run = open_run(run)
    metadata = _build_metadata(run)
    quantities = {}
    can_reconstruct = run.patterns is not None and run.bucket_count and not np.iscomplexobj(run.buckets)
    if has_image_options or not writer or (images and can_reconstruct and suffix != ".csv"):
        model = load_model(model) if isinstance(model, str | Path) else model
        method, channel = resolve_method_and_channel(method, channel, model, run.header.detectors)
        reconstruction = examine(run, method, model=model, channel=channel, report=report)
        axes = "rows,columns" if reconstruction.images.ndim == 2 else "frames,rows,columns"
        quantities["image"] = Quantity(reconstruction.images, _get_image_units(run, method, channel), axes)
        metadata |= {"method": method, "channel": channel, "image_quality": str(reconstruction.trust)}
        if reconstruction.trust.doubt:
            metadata["image_warning"] = reconstruction.trust.doubt
        if model:
            metadata["model"] = model.name
    if writer:
        quantities |= _collect_quantities(run, with_patterns=suffix != ".csv")
        with write_atomically(out) as file:
            writer(file, ExportData(run, quantities, metadata))
    else:
        image = quantities["image"]
        save_images(
            image.values,
            out,
            channel=channel or "total",
            overwrite=overwrite,
            metadata=metadata | {"units": image.units},
        )
    return out


def _get_bucket_units(run: Run) -> str:
    return "V" if run.header.detector else "a.u."


def _get_image_units(run: Run, method: str, channel: str) -> str:
    is_blind = find_method(method).blind
    return _DERIVED_CHANNEL_UNITS.get(
        channel, "as the training images" if is_blind else f"{_get_bucket_units(run)}/pixel"
    )


def _collect_quantities(run: Run, with_patterns: bool) -> dict[str, Quantity]:
    units = _get_bucket_units(run)
    image_axes = "rows,columns"
    rows = compute_pattern_rows(run.patterns.operator) if with_patterns and run.patterns else None
    candidates = {
        "buckets": (run.buckets, units, "frames,patterns,channels"),
        "noise": (run.noise, units, "channels"),
        "patterns": (rows, "1", f"patterns,{image_axes}"),
        "objects": (run.load_array(schema.OBJECTS), "1", f"frames,{image_axes}"),
        "wave_plate": (_get_wave_plate_angles(run), "degrees", "frames"),
    }
    return {
        name: Quantity(values, *description)
        for name, (values, *description) in candidates.items()
        if values is not None
    }


def _get_wave_plate_angles(run: Run) -> np.ndarray | None:
    angles = np.full(run.frame_count, np.nan)
    for event in run.get_events("stage"):
        if event.get("wave_plate_deg") is not None:
            angles[event["frame"] :] = event["wave_plate_deg"]
    return None if np.isnan(angles).all() else angles


def _build_metadata(run: Run) -> dict[str, Any]:
    """Return flat metadata of numbers and strings, which every format can store."""
    summary = run.summary()
    summary |= {
        "software": f"solopix {run.header.software}",
        "channels": ",".join(DETECTOR_NAMES[run.header.detectors]),
        "adjustments": "\n".join(summary["adjustments"]),
        "warnings": "\n".join(summary["warnings"]),
    }
    summary["height"], summary["width"] = summary["size"] or (None, None)
    return {
        name: _sanitize_value(value)
        for name, value in summary.items()
        if isinstance(value, str | int | float) and value != ""
    }


def _sanitize_value(value: str | float) -> str | float:
    if isinstance(value, str):
        # HDF5 cannot store NUL, and UTF-8 cannot encode the surrogates of an undecodable file name.
        return re.sub("[\0\ud800-\udfff]", "\ufffd", value)
    return int(value) if isinstance(value, bool) else value
