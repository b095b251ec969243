"""Reading of arrays from valid, corrupt and oversized files in each format."""

import gzip
import io
import struct
import tracemalloc
import zipfile
import zlib
from pathlib import Path

import h5py
import nptdms
import numpy as np
import pytest
import scipy.io
import scipy.sparse
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from solopix import Plan, SolopixError, load_images
from solopix.common.images import read_image
from solopix.common.io.arrays import list_arrays, read_array, split_key

VALUES = np.random.default_rng(0).normal(size=(7, 3))
property_settings = settings(max_examples=150, derandomize=True, database=None, deadline=None)


def save_mat_73(path, **variables):
    """Write HDF5 as MATLAB does, with a text header and reversed axes."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            if np.iscomplexobj(value):
                value = np.ascontiguousarray(value).view([("real", float), ("imag", float)])
            file[name] = value.T
            file[name].attrs["MATLAB_class"] = np.bytes_("char" if name == "title" else "double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def save_hdf5(path, values):
    with h5py.File(path, "w") as file:
        file.create_dataset("scan/values", data=values, compression="gzip")
        file["scan/operator"] = "text"


def save_tdms(path, values):
    with nptdms.TdmsWriter(path) as writer:
        for chunk in np.array_split(values, 2):
            writer.write_segment([nptdms.ChannelObject("card", f"Dev1/ai{n}", chunk[:, n]) for n in range(3)])


WRITERS = {
    "c.npy": np.save,
    "fortran.npy": lambda path, values: np.save(path, np.asfortranarray(values, ">f8")),
    "a.npz": lambda path, values: np.savez_compressed(path, values=values, title="text", gain=2),
    "4.mat": lambda path, values: scipy.io.savemat(path, {"values": values}, format="4"),
    "5.MAT": lambda path, values: scipy.io.savemat(path, {"values": values, "title": "text"}, False),
    "struct.mat": lambda path, values: scipy.io.savemat(path, {"s": {"v": values}}, do_compression=True),
    "sparse.mat": lambda path, values: scipy.io.savemat(path, {"v": scipy.sparse.csc_array(values)}),
    "73.mat": lambda path, values: save_mat_73(path, values=values, title=np.uint16([[97, 98]])),
    "a.h5": save_hdf5,
    "a.tdms": save_tdms,
    "a.csv": lambda path, values: np.savetxt(path, values, delimiter=","),
    "a.txt": np.savetxt,
}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("µ files (2)")
    for name, write in WRITERS.items():
        write(directory / name, VALUES)
    return directory


@pytest.mark.parametrize("name", WRITERS)
def test_all_formats_read_the_same_array(directory, name):
    assert np.array_equal(read_array(directory / name, "buckets"), VALUES)
    assert VALUES.shape in list_arrays(directory / name).values()


@pytest.mark.parametrize("source", ["a.h5:/scan/values", "a.h5:values", "struct.mat:s.v", "a.tdms:card"])
def test_alternative_key_spellings_select_the_array(directory, source):
    assert np.array_equal(read_array(f"{directory}/{source}", "buckets"), VALUES)


def test_channel_key_is_read_and_misspelt_key_gets_a_suggestion(directory):
    assert np.array_equal(read_array(f"{directory}/a.tdms:Dev1/ai2", "buckets"), VALUES[:, 2])
    with pytest.raises(SolopixError, match="Did you mean 'values'"):
        read_array(f"{directory}/a.npz:Valeus", "buckets")


@pytest.mark.parametrize(
    ("source", "file", "key"),
    [
        (r"C:\lab.2\a.mat", r"C:\lab.2\a.mat", None),
        ("C:/lab/a.mat:W", "C:/lab/a.mat", "W"),
        ("C:a.npy", "C:a.npy", None),
        (r"\\?\D:\a.h5:\scan\values", r"\\?\D:\a.h5", "/scan/values"),
        ("a.tdms:12:30 run/ai0", "a.tdms", "12:30 run/ai0"),
    ],
)
def test_split_key_ignores_drive_letters(source, file, key):
    assert split_key(source) == (Path(file), key)


def test_mat_files_preserve_axes_classes_and_complex_values(tmp_path):
    fields = VALUES[:, :, None] + 1j * np.arange(4)
    save_mat_73(tmp_path / "73.mat", fields=fields)
    assert np.array_equal(read_array(tmp_path / "73.mat", "buckets"), fields)
    scipy.io.savemat(tmp_path / "5.mat", {"mask": np.eye(8, dtype=bool)})
    assert np.array_equal(read_image(tmp_path / "5.mat"), np.eye(8))


@pytest.mark.filterwarnings("ignore")
def test_files_written_by_matlab_match_scipy():
    files = sorted(
        (Path(scipy.io.__file__).parent / "matlab" / "tests" / "data").glob("test*_[4-7].[1-5]*.mat")
    )
    if not files:
        pytest.skip("this SciPy ships no MAT files")
    compared_count = 0
    for file in (file for file in files if "hdf5" not in file.name):
        for key, shape in list_arrays(file).items():
            name, *fields = key.split("/")
            expected = scipy.io.loadmat(file)[name]
            for field in fields:
                expected = expected[field].item()
            expected = expected.toarray() if scipy.sparse.issparse(expected) else expected
            assert shape == expected.shape, file
            if expected.size:
                assert np.array_equal(read_array(f"{file}:{key}", "values"), expected), file
                compared_count += 1
    assert compared_count > 40
    hdf5_values = read_array(files[0].with_name("testhdf5_7.4_GLNX86.mat"), "values")
    assert hdf5_values == pytest.approx(np.pi / 4 * np.arange(9)[None])


@property_settings
@given(
    name=st.sampled_from(sorted(WRITERS)),
    fraction=st.floats(0, 1, exclude_max=True),
    byte=st.none() | st.integers(0, 255),
)
def test_corrupt_file_parses_or_raises_a_one_line_error(directory, name, fraction, byte):
    data = bytearray((directory / name).read_bytes())
    offset = int(fraction * len(data))
    is_truncated = byte is None
    if is_truncated:
        del data[offset:]
    else:
        data[offset] = byte
    damaged = directory / f"damaged-{name}"
    damaged.write_bytes(data)
    try:
        array = read_array(damaged, "buckets")
    except SolopixError as error:
        assert "\n" not in str(error)
        assert damaged.name in str(error)
    else:
        assert np.isfinite(array).all()
        if is_truncated and name not in ("a.csv", "a.txt", "a.tdms"):
            assert np.array_equal(array, VALUES)
    damaged.unlink()


def create_npy_header(shape):
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue()


def write_oversized_npz(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.npy", create_npy_header((10**5, 10**4)))


def write_oversized_hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("a", (10**6, 10**6), float, chunks=(10, 10))


def write_oversized_png(path, side=10_000):
    def encode_chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(encode_chunk, (header, b"IDAT", b"IEND"))))


OVERSIZED_WRITERS = {
    "a.npy": lambda path: path.write_bytes(create_npy_header((10**5, 10**4))),
    "a.npz": write_oversized_npz,
    "a.h5": write_oversized_hdf5,
    "a.mat": lambda path: scipy.io.savemat(path, {"a": scipy.sparse.csc_array((10**8, 1000))}),
    "a.png": write_oversized_png,
    "b.png": lambda path: write_oversized_png(path, 10**5),
    "a.tif": lambda path: tifffile.imwrite(path, shape=(9000, 9000), dtype="u2"),
    "idx.gz": lambda path: path.write_bytes(gzip.compress(b"\0\0\x08\x03" + struct.pack(">3I", *[2000] * 3))),
}


@pytest.mark.parametrize("name", OVERSIZED_WRITERS)
def test_oversized_file_is_rejected_before_allocation(tmp_path, name):
    OVERSIZED_WRITERS[name](tmp_path / name)
    tracemalloc.start()
    try:
        with pytest.raises(SolopixError, match=r"the limit|header declares"):
            load_images(tmp_path / name, (8, 8))
        assert tracemalloc.get_traced_memory()[1] < 2e7
    finally:
        tracemalloc.stop()


def test_pickled_array_is_rejected(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}], object))
    with pytest.raises(SolopixError, match="pickles are not read"):
        read_array(tmp_path / "a.npy", "buckets")


def test_read_image_converts_colour_16_bit_and_alpha(tmp_path):
    grey = np.random.default_rng(0).integers(4096, size=(9, 11), dtype=np.uint16)
    tifffile.imwrite(tmp_path / "rgb.tif", np.dstack([grey] * 3), photometric="rgb")
    tifffile.imwrite(tmp_path / "double.tif", grey / 65535)
    Image.fromarray(grey).save(tmp_path / "lzw.tif", compression="tiff_lzw")
    Image.fromarray(grey).save(tmp_path / "grey.png")
    for path in tmp_path.iterdir():
        assert np.array_equal(read_image(path), grey / 65535), path
    Image.new("RGBA", (4, 4), (255, 0, 0, 51)).save(tmp_path / "red.png")
    assert read_image(tmp_path / "red.png") == pytest.approx(0.299 * 0.2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"ordr = 'natural'", "Did you mean 'order'"),
        (rb'patterns = "C:\Users\a.npy"', "single quotes"),
        (b"exposure_s = 0,01", "decimal point"),
        ("notes = 'µ'".encode("cp1252"), "not UTF-8"),
        (b"\n", "empty"),
    ],
)
def test_invalid_plan_file_reports_the_cause(tmp_path, content, cause):
    (tmp_path / "plan.toml").write_bytes(content)
    with pytest.raises(SolopixError, match=cause):
        Plan.from_toml(tmp_path / "plan.toml")
