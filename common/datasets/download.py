"""Public image datasets, cached after download and verified against their published checksums."""

import os
from dataclasses import dataclass
from pathlib import Path

from ..directories import get_cache_directory
from ..errors import SolopixError
from ..validation import get_by_name


@dataclass(frozen=True)
class Download:
    """The URL and checksum of one dataset split."""

    url: str
    md5: str
    member: str | None = None
    """The file to read, if the download is an archive."""


_MNIST_URL = "https://ossci-datasets.s3.amazonaws.com/mnist/"
_FASHION_MNIST_URL = "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/"
_CIFAR_URL_AND_MD5 = (
    "https://www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz",
    "03b5dce01913d631647c71ecec9e9cb8",
)
DATASETS = {
    "mnist": {
        "train": Download(_MNIST_URL + "train-images-idx3-ubyte.gz", "f68b3c2dcbeaaa9fbdd348bbdeb94873"),
        "test": Download(_MNIST_URL + "t10k-images-idx3-ubyte.gz", "9fb629c4189551a2d022fa330f9573f3"),
    },
    "fashion-mnist": {
        "train": Download(
            _FASHION_MNIST_URL + "train-images-idx3-ubyte.gz", "8d4fb7e6c68d591d4c3dfef9ec88bf0d"
        ),
        "test": Download(
            _FASHION_MNIST_URL + "t10k-images-idx3-ubyte.gz", "bef4ecab320f06d8554ea6380940ec79"
        ),
    },
    "cifar100": {
        "train": Download(*_CIFAR_URL_AND_MD5, "train.bin"),
        "test": Download(*_CIFAR_URL_AND_MD5, "test.bin"),
    },
}


def fetch_dataset(name: str, split: str) -> str:
    """Download a dataset split unless it is cached.

    The environment variable SOLOPIX_MIRROR names an alternative server that holds each file as NAME/FILE.

    Parameters
    ----------
    name
        A key of `DATASETS`.
    split
        "train" or "test".

    Returns
    -------
    str
        The cached file, as FILE[:KEY].

    Raises
    ------
    SolopixError
        If the download fails or has the wrong checksum.
    """
    import pooch

    download = get_by_name(split, DATASETS[name], "split")
    file_name = download.url.rpartition("/")[2]
    cache_directory = get_cache_directory() / name
    mirror = os.environ.get("SOLOPIX_MIRROR")
    url = f"{mirror.rstrip('/')}/{name}/{file_name}" if mirror else download.url
    try:
        path = Path(str(pooch.retrieve(url, f"md5:{download.md5}", file_name, cache_directory)))
    except ValueError:
        raise SolopixError(f"The download from {url} fails its checksum, and was not kept.") from None
    except OSError as error:
        raise SolopixError(
            f"Cannot download {url} ({type(error).__name__}). "
            f"Put that file in {cache_directory}, or use glyphs or shapes, which need no network."
        ) from None
    return f"{path}:{download.member}" if download.member else str(path)
