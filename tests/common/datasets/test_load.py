"""Loading of training images from directories, arrays and dataset files."""

import functools
import gzip
import hashlib
import http.server
import pickle
import tarfile
import threading
from dataclasses import replace

import numpy as np
import pytest
import scipy.io
from PIL import Image

from solopix import SolopixError, load_images
from solopix.common.datasets.download import DATASETS

COLOUR = np.random.default_rng(0).integers(256, size=(12, 32, 32, 3), dtype=np.uint8)
GREY = COLOUR[..., 1]
LUMA = COLOUR @ [0.299, 0.587, 0.114] / 255
IDX = b"\0\0\x08\x03" + np.array(GREY.shape, ">u4").tobytes() + GREY.tobytes()


def encode_cifar(label_count):
    return np.c_[np.ones((12, label_count), np.uint8), COLOUR.transpose(0, 3, 1, 2).reshape(12, -1)].tobytes()


def load_at_native_size(source):
    return load_images(str(source), None)


def test_directory_of_mixed_formats_loads_in_numeric_order(tmp_path):
    for index, image in enumerate(GREY):
        pil_image = Image.fromarray([image, image * np.uint16(257), np.dstack([image] * 3)][index % 3])
        pil_image.save(tmp_path / f"µ {index}.{'TIF' if index % 2 else 'png'}")
    for ignored_name in ("Thumbs.db", "._1.png", "notes.txt"):
        (tmp_path / ignored_name).write_bytes(b"x")
    assert load_at_native_size(tmp_path) == pytest.approx(GREY / 255, abs=1e-6)
    Image.new("L", (50, 70)).save(tmp_path / "µ 99.png")
    assert load_at_native_size(tmp_path).shape == (13, 32, 32)


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (GREY, GREY / 255),
        (GREY.reshape(12, -1), GREY / 255),
        (GREY.transpose(1, 2, 0), GREY / 255),
        (GREY[:, None] / 255, GREY / 255),
        (COLOUR, LUMA),
        (COLOUR.transpose(0, 3, 1, 2).reshape(12, -1), LUMA),
    ],
)
def test_common_array_layouts_load_as_grey_images(tmp_path, array, expected):
    scipy.io.savemat(tmp_path / "images.mat", {"data": array})
    assert load_at_native_size(tmp_path / "images.mat") == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("train-images-idx3-ubyte", IDX, GREY / 255),
        ("train-images.idx3-ubyte.gz", gzip.compress(IDX), GREY / 255),
        ("data_batch_1.bin", encode_cifar(1), LUMA),
        ("train.bin", encode_cifar(2), LUMA),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_idx_and_cifar_files_load_unless_truncated(tmp_path, name, content, expected):
    (tmp_path / name).write_bytes(content)
    assert load_at_native_size(tmp_path / name) == pytest.approx(expected, abs=1e-6)
    (tmp_path / name).write_bytes(content[:-50])
    with pytest.raises(SolopixError, match=name):
        load_at_native_size(tmp_path / name)


def test_pickled_dataset_is_rejected(tmp_path):
    (tmp_path / "train").write_bytes(pickle.dumps({"data": 1}))
    with pytest.raises(SolopixError, match="pickled"):
        load_at_native_size(tmp_path / "train")


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Start a loopback server, and yield a function that publishes a dataset file on it."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("SOLOPIX_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")

        def publish_file(name, split, content):
            download = replace(DATASETS[name][split], md5=hashlib.md5(content).hexdigest())
            monkeypatch.setitem(DATASETS[name], split, download)
            path = tmp_path / "served" / name / download.url.rpartition("/")[2]
            path.parent.mkdir(parents=True)
            path.write_bytes(content)
            return path

        yield publish_file
        server.shutdown()


@pytest.mark.parametrize("name", ["mnist", "fashion-mnist"])
def test_download_is_verified_and_cached(mirror, name):
    content = gzip.compress(IDX)
    served = mirror(name, "train", content)
    served.write_bytes(content[:-9])
    with pytest.raises(SolopixError, match="fails its checksum"):
        load_at_native_size(name)
    served.write_bytes(content)
    assert load_at_native_size(name) == pytest.approx(GREY / 255)
    served.unlink()
    assert load_images(f"{name}:train", (32, 32), count=5).shape == (5, 32, 32)
    with pytest.raises(SolopixError, match="Cannot download"):
        load_at_native_size(f"{name}:test")


def test_cifar_is_read_from_its_archive(mirror, tmp_path):
    (tmp_path / "test.bin").write_bytes(encode_cifar(2))
    with tarfile.open(tmp_path / "archive", "w:gz") as archive:
        archive.add(tmp_path / "test.bin", "cifar-100-binary/test.bin")
    mirror("cifar100", "test", (tmp_path / "archive").read_bytes())
    assert load_at_native_size("cifar100:test") == pytest.approx(LUMA, abs=1e-6)
