"""A file with all-or-nothing appends."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class AppendOnlyFile:
    """An unbuffered binary file, opened for appending. A failed append is rolled back."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = path.open("ab", buffering=0)
        self.size = path.stat().st_size
        self.failed = False
        """Whether an append has failed, so that further data would be at the wrong offset."""

    @property
    def deleted(self) -> bool:
        """Whether the file was deleted, so that further writes would be lost. False if it was only moved."""
        return not os.fstat(self._file.fileno()).st_nlink and not self._path.exists()

    def append(self, data: bytes) -> None:
        """Append all of `data`, or restore the previous size and raise."""
        with self.roll_back_on_failure():
            # An unbuffered write may be partial, for example on a nearly full disk.
            remaining = memoryview(data)
            while remaining:
                remaining = remaining[self._file.write(remaining) :]
        self.size += len(data)

    @contextmanager
    def roll_back_on_failure(self) -> Iterator[None]:
        """Return a context that discards the data appended within it if it raises."""
        size = self.size
        try:
            yield
        except BaseException:
            self.failed = True
            self.truncate_to(size)
            raise

    def truncate_to(self, size: int) -> None:
        """Set the file's length to `size` bytes."""
        self.size = self._file.truncate(size)

    def flush_to_disk(self) -> None:
        """Block until the data is on the storage device."""
        os.fsync(self._file.fileno())

    def close(self) -> None:
        """Close the file."""
        self._file.close()
