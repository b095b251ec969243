"""CRC-32 of a run's files, in constant memory."""

import zlib
from pathlib import Path

import numpy as np

_CHUNK_BYTES = 2**20


def compute_file_crc(path: Path, offset: int = 0, byte_count: int | None = None) -> int | None:
    """Return the CRC of `byte_count` bytes at `offset`, or of all from there. None if they are missing."""
    if not path.is_file():
        return None
    crc = 0
    remaining = path.stat().st_size - offset if byte_count is None else byte_count
    with path.open("rb") as file:
        file.seek(offset)
        while remaining > 0 and (data := file.read(min(remaining, _CHUNK_BYTES))):
            crc = zlib.crc32(data, crc)
            remaining = remaining - len(data)
    return None if remaining else crc


def compute_npy_crc(array: np.ndarray) -> int:
    """Return the CRC of the file that `numpy.save` would write for `array`."""

    class CrcSink:
        crc = 0

        def write(self, data: bytes) -> None:
            self.crc = zlib.crc32(data, self.crc)

    np.save(sink := CrcSink(), array, allow_pickle=False)
    return sink.crc
