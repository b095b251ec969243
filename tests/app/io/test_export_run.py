import codecs
import csv
import json
import os
import subprocess
import sys

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
from PIL import Image

import solopix
from solopix.app.cli.main import run_command
from solopix.app.io.export_run import EXPORT_FORMATS
from solopix.app.runs.run import annotate
from solopix.sim_hardware.registry import BUILT_IN_RIGS

NOTES = '=HYPERLINK("x","y")\n5 µm, steel;@SUM(A1)\n007'


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("exported") / "run"
    rig = solopix.load_rig(BUILT_IN_RIGS["sim-dmd"]).with_bench("glyph:7")
    solopix.acquire(solopix.Plan(size=8, frames=3, notes="first"), rig, out=directory, fast=True)
    annotate(directory, notes=NOTES)
    return solopix.open_run(directory)


@pytest.fixture(scope="module")
def images(run):
    return solopix.reconstruct(run, "inverse")


def export_with_images(run, path):
    return solopix.export_run(run, path, method="inverse")


def test_hdf5_contains_all_data_in_the_earliest_file_format(run, images, tmp_path):
    path = export_with_images(run, tmp_path / "µ.h5")
    assert path.read_bytes()[8] == 0, "the superblock's version"
    with h5py.File(path) as file:
        assert (file.attrs["notes"], file["buckets"].attrs["units"]) == (NOTES, "V")
        assert np.array_equal(file["buckets"], run.buckets)
        assert np.array_equal(file["image"], images)
        assert np.array_equal(file["samples"], run.counts())
        assert np.array_equal(file["readings"], np.concatenate([values for _, values in run.readings()]))
        assert file["samples"].attrs["sample_rate_hz"] == run.header.detector.sample_rate_hz
        assert json.loads(file["log"][()]) == run.events


def test_mat_and_npz_contain_buckets_images_and_metadata(run, images, tmp_path):
    mat = scipy.io.loadmat(export_with_images(run, tmp_path / "a.MAT"), simplify_cells=True)
    with np.load(export_with_images(run, tmp_path / "a.npz")) as npz:
        for arrays, metadata in ((mat, mat["metadata"]), (npz, json.loads(str(npz["metadata"])))):
            assert np.array_equal(arrays["buckets"], run.buckets)
            assert np.array_equal(arrays["image"], images)
            assert (metadata["notes"], metadata["buckets_units"], metadata["frames"]) == (NOTES, "V", 3)


def test_notes_stay_text_in_csv(run, tmp_path):
    lines = solopix.export_run(run, tmp_path / "a.csv").read_text(encoding="utf-8-sig").splitlines()
    notes = [row[1] for row in csv.reader(lines) if row[0] == "# notes"]
    assert notes == ['\'=HYPERLINK("x","y")', "5 µm, steel;'@SUM(A1)", "'007"]
    assert "frame,pattern,parallel (V),perpendicular (V)" in lines


@pytest.mark.parametrize("notes", ["plain ASCII", "5 µm"])
def test_csv_is_always_utf8_with_a_byte_order_mark(tmp_path, notes):
    run = solopix.import_run(np.arange(9.0), notes=notes, out=tmp_path / "run")
    data = solopix.export_run(run, tmp_path / "a.csv").read_bytes()
    assert data.startswith(codecs.BOM_UTF8 + b"# ")
    assert f"# notes,{notes}" in data.decode("utf-8").splitlines()


@pytest.mark.filterwarnings("ignore:.*not supported by the data")
@pytest.mark.parametrize("suffix", [".h5", ".mat", ".npz", ".csv"])
def test_export_and_import_round_trip_the_buckets(run, tmp_path, suffix):
    path = solopix.export_run(run, tmp_path / f"a{suffix}", images=False)
    patterns = {"patterns": "hadamard", "order": "zigzag"} if suffix == ".csv" else {"patterns": path}
    imported = solopix.import_run(path, out=tmp_path / "imported", **patterns)
    assert np.array_equal(imported.buckets, run.buckets)
    expected = solopix.reconstruct(run, "orthonormal")
    assert solopix.reconstruct(imported, "orthonormal") == pytest.approx(expected, abs=1e-5 * expected.max())


@pytest.mark.parametrize("pairs", [True, False])
@pytest.mark.parametrize("family", ["random-binary", "random-grey", "fourier", "raster"])
def test_buckets_are_the_sums_over_the_exported_patterns(tmp_path, family, pairs):
    run = solopix.import_run(
        np.ones(40 if pairs else 20), patterns=family, size=8, count=20, pairs=pairs, out=tmp_path / "r"
    )
    scene = np.random.default_rng(0).random((8, 8))
    with np.load(solopix.export_run(run, tmp_path / "a.npz", images=False)) as npz:
        sums = np.sum(npz["patterns"] * scene, axis=(1, 2))
    assert sums == pytest.approx(run.patterns.operator.forward(scene), abs=1e-4)


def test_image_files_contain_their_scale(run, images, tmp_path):
    with tifffile.TiffFile(export_with_images(run, tmp_path / "a.tif")) as tiff:
        assert len(tiff.pages) == 3
        assert np.array_equal(tiff.asarray(), images.astype(np.float32))
        assert tiff.shaped_metadata[0]["units"] == "V/pixel"
    with Image.open(export_with_images(run, tmp_path / "a.png")) as png:
        metadata = json.loads(png.info["Description"])
        value_range = metadata["white"] - metadata["black"]
        assert metadata["black"] + np.asarray(png) / 255 * value_range == pytest.approx(
            images[0], abs=value_range / 255
        )
        assert metadata["notes"] == NOTES


@pytest.mark.parametrize("suffix", [".gif", ".png", ".webp"])
def test_animation_keeps_its_frames_and_duration(tmp_path, suffix):
    frames = np.random.default_rng(0).random((4, 8, 8))
    solopix.save_images(frames, path := tmp_path / f"a{suffix}", frame_s=0.25)
    with Image.open(path) as animation:
        animation.seek(3)
        assert np.asarray(animation.convert("L")) / 255 == pytest.approx(frames[3], abs=0.02)
        assert (animation.n_frames, animation.info["duration"]) == (4, 250)


@pytest.mark.parametrize("suffix", EXPORT_FORMATS)
def test_blind_complex_run_exports_data_but_no_image(tmp_path, suffix):
    run = solopix.import_run(np.arange(9) * (1 + 2j), out=tmp_path / "run")
    status = run_command(["export", str(run.folder), "--out", str(out := tmp_path / f"a{suffix}")])
    assert (status, out.exists()) == ((1, False) if suffix in (".tif", ".png", ".gif") else (0, True))


def test_existing_file_is_replaced_only_with_overwrite(run, tmp_path):
    (path := tmp_path / "a.csv").write_bytes(b"existing")
    assert run_command(["export", str(run.folder), "--out", str(path)]) == 1
    assert path.read_bytes() == b"existing"
    assert run_command(["export", str(run.folder), "--out", str(path), "--overwrite"]) == 0
    assert path.read_bytes() != b"existing"


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_full_disk_keeps_the_old_file(run, tmp_path):
    (path := tmp_path / "a.h5").write_bytes(b"old")
    script = (
        "import resource, sys; from solopix.app.cli.main import main; sys.dont_write_bytecode = True; "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)); main()"
    )
    command = ["export", run.folder, "--no-images", "--overwrite", "--out", path]
    result = subprocess.run([sys.executable, "-c", script, *command], capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("a.h5", b"old")]
