"""Run format 2: an import with corrected readings, adjustments and warnings. Never regenerate the fixture.

It is a simulated scan of 16x16 Hadamard pairs in zigzag order, with a gain drift and 10 unmeasured patterns.
It was imported without `order` and with a wrong `polarity`, which negates the image and gives a warning.
"""

import csv
import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
from PIL import Image

import solopix

DIRECTORY = Path(__file__).parent
RUN_DIRECTORY = DIRECTORY / "run-2-corrected"
ADJUSTMENT = (
    "From the data: the patterns are arranged as for `order=zigzag`; "
    "corrected a drift of 26.1% (undo: `correct_drift=False`)."
)
WARNING = "contradicted: with the given `polarity` and `inverse_first` the image is negative."

pytestmark = pytest.mark.filterwarnings("ignore::solopix.RunWarning")


def load_expected(name):
    with np.load(DIRECTORY / "expected-2.npz") as expected:
        return expected[name]


def read_export_metadata(path):
    match path.suffix:
        case ".h5":
            with h5py.File(path) as root:
                return dict(root.attrs)
        case ".mat":
            return scipy.io.loadmat(path, simplify_cells=True)["metadata"]
        case ".npz":
            with np.load(path) as archive:
                return json.loads(str(archive["metadata"]))
        case ".csv":
            rows = csv.reader(path.read_text(encoding="utf-8-sig").splitlines())
            return {row[0].removeprefix("# "): row[1] for row in rows if row[0].startswith("#")}
        case ".tif":
            with tifffile.TiffFile(path) as tiff:
                return tiff.shaped_metadata[0]
        case ".png":
            with Image.open(path) as image:
                return json.loads(image.info["Description"])


def test_stored_import_gives_its_corrected_buckets(tmp_path):
    run = solopix.open_run(RUN_DIRECTORY)
    expected = pytest.approx(load_expected("run-2-corrected"), rel=1e-9, abs=1e-12, nan_ok=True)
    assert (run.header.format_version, run.status, run.verify()) == (2, "completed", [])
    assert run.buckets == expected
    assert solopix.replay(run, tmp_path / "replay").buckets == expected
    assert np.corrcoef(solopix.reconstruct(run).ravel(), -load_expected("scene").ravel())[0, 1] > 0.999


def test_stored_import_keeps_its_adjustments_and_warnings():
    run = solopix.open_run(RUN_DIRECTORY)
    assert run.header.imported.is_validated
    assert run.summary()["adjustments"] == [ADJUSTMENT]
    assert run.warnings == [WARNING]


def test_damaged_corrected_readings_are_rejected(tmp_path):
    path = shutil.copytree(RUN_DIRECTORY, tmp_path / "run") / "corrected.npy"
    path.write_bytes(path.read_bytes()[:-8] + bytes(8))
    with pytest.raises(solopix.SolopixError, match=r"corrected\.npy fails its checksum"):
        _ = solopix.open_run(path.parent).buckets


@pytest.mark.parametrize("suffix", [".h5", ".mat", ".npz", ".csv", ".tif", ".png"])
def test_export_contains_the_adjustments_and_warnings(tmp_path, suffix):
    metadata = read_export_metadata(solopix.export_run(RUN_DIRECTORY, tmp_path / f"export{suffix}"))
    assert metadata["adjustments"] == ADJUSTMENT
    assert metadata["warnings"] == WARNING
