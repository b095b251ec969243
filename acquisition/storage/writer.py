"""Incremental writing of a run. Files are append-only, so a crash or a full disk corrupts none."""

import errno
import logging
import os
import shutil
import threading
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from ...common.errors import SolopixError
from ...common.filesystem import create_directory_atomically, retry_on_permission_error, write_atomically
from ...patterns.pattern_set import ExposureGrouping
from ..blocks import BlockRecord
from . import schema
from .append_only_file import AppendOnlyFile
from .checksummed_jsonl import encode_line
from .checksums import compute_file_crc, compute_npy_crc
from .event_log import RunCounters
from .reader import StoredRun, get_imported_grouping
from .schema import FinalStatus, Header, check_run_size

logger = logging.getLogger(__name__)

_CHECKPOINT_INTERVAL_S = 0.8
# The "unfinished" marker reserves this space, and releases it so that a full disk can take the outcome.
_RESERVE_BYTES = 2**15
_MAX_TRACEBACK_LENGTH = 8000
_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT)


def get_provenance() -> dict[str, Any]:
    """Return the header fields that record the software version and the creation time."""
    return {
        "software": version("solopix"),
        "created": datetime.now().astimezone().isoformat(timespec="seconds"),
    }


@dataclass
class _SampleSpan:
    first: int
    count: int = 0
    crc: int = 0

    @property
    def stop(self) -> int:
        return self.first + self.count


class RunWriter:
    """The single writer of a run directory. Use `create` or `reopen` to obtain one."""

    def __init__(self, directory: Path, header: Header, grouping: ExposureGrouping) -> None:
        self.directory = directory
        self.header = header
        self.grouping = grouping
        self._resources = ExitStack()
        self._counters = RunCounters()
        self._line_count = 0
        self._last_checkpoint_s = time.monotonic()
        self._reading_count = 0
        # The samples that no checkpoint has logged yet. New samples extend the last span.
        self._spans = [_SampleSpan(0)]
        self._spans_lock = threading.Lock()

    @classmethod
    def create(
        cls,
        directory: Path,
        header: Header,
        arrays: Mapping[str, np.ndarray | None],
        grouping: ExposureGrouping | None = None,
    ) -> RunWriter:
        """Create a run directory and return its writer.

        Parameters
        ----------
        directory : Path
            Must not exist. It is removed again if creation fails.
        header : Header
            The run's header.
        arrays : mapping
            Arrays to store as NAME.npy. None values are skipped.
        grouping : ExposureGrouping, optional
            May be omitted for an import, whose header determines it.
        """
        check_run_size(header.plan.frames, header.pattern_count)
        files = {f"{name}.npy": array for name, array in arrays.items() if array is not None}
        crcs = {name: compute_npy_crc(array) for name, array in files.items()}
        writer = cls(directory, header, grouping or get_imported_grouping(header))
        begin_line = writer._encode_event("begin", header=header.model_dump(mode="json"), files=crcs)
        with ExitStack() as on_failure, writer._translate_os_errors():
            # These two files make it a readable run, however early the process is killed.
            create_directory_atomically(directory, {schema.EVENTS: begin_line, schema.UNFINISHED: b""})
            on_failure.callback(shutil.rmtree, directory, ignore_errors=True)
            on_failure.callback(writer.close)
            writer._line_count = 1
            writer._acquire_lock()
            writer._open_files()
            for name, array in files.items():
                with write_atomically(directory / name) as file:
                    np.save(file, array, allow_pickle=False)
            with write_atomically(directory / schema.HEADER) as file:
                file.write(header.model_dump_json(indent=2).encode())
            on_failure.pop_all()
        return writer

    @classmethod
    def reopen(cls, run: StoredRun) -> RunWriter:
        """Return a writer that appends to `run`. Only an incomplete tail is removed."""
        directory = run.folder
        header = run.header
        writer = cls(directory, header, run.grouping)
        with ExitStack() as on_failure, writer._translate_os_errors():
            on_failure.callback(writer.close)
            writer._acquire_lock()
            if StoredRun(directory).events != run.events:
                raise SolopixError(f"{directory} has been resumed by another program.")
            writer._open_files()
            writer._restore_state(run)
            on_failure.pop_all()
        return writer

    def begin_segment(self, **fields: Any) -> None:
        """Log a discontinuity in the sample stream, as after a resume."""
        self.log_event("continued", **fields | {"sample": self._spans[-1].stop})
        self._write_checkpoint()

    def add_samples(self, counts: np.ndarray) -> None:
        """Append (samples, channels) ADC counts. This is the only method that another thread may call."""
        if self._samples and not self._samples.failed:
            data = counts.astype(self.header.scan_dtype.base, copy=False).tobytes()
            with self._translate_os_errors():
                self._samples.append(data)
            with self._spans_lock:
                span = self._spans[-1]
                span.count = span.count + len(counts)
                span.crc = zlib.crc32(data, span.crc)

    def add_block(self, record: BlockRecord, readings: np.ndarray | None) -> None:
        """Log a block and append its (exposures, detectors) readings, if it has any."""
        fields = record.to_dict()
        if readings is None:
            self.log_event("block", **fields)
        else:
            data = readings.astype(self.header.reading_type, copy=False).tobytes()
            patterns = self.grouping.get_pattern_slice(record.block.groups)
            fields["patterns"] = [patterns.start, patterns.stop - patterns.start]
            with self._translate_os_errors(), self._readings.roll_back_on_failure():
                self._readings.append(data)
                self.log_event(
                    "block", **fields, readings=[self._reading_count, len(readings)], crc32=zlib.crc32(data)
                )
            self._reading_count += len(readings)
        self.checkpoint_if_due()

    def log_event(self, event: str, **fields: Any) -> None:
        """Append an event with JSON-compatible `fields` to the log."""
        with self._translate_os_errors():
            self._events.append(self._encode_event(event, **fields))
        self._line_count += 1
        self._counters.add_event({"event": event} | fields)

    def checkpoint_if_due(self) -> None:
        """Flush the data to disk and log a checkpoint, if the checkpoint interval has elapsed."""
        if time.monotonic() - self._last_checkpoint_s >= _CHECKPOINT_INTERVAL_S:
            self._write_checkpoint()

    def finish(self, outcome: FinalStatus, cause: str = "", traceback: str = "") -> None:
        """Flush the data to disk, then log the outcome and close the files."""
        marker_path = self.directory / schema.UNFINISHED
        with self._translate_os_errors(), self._resources:
            with suppress(OSError):
                os.truncate(marker_path, 0)
            self._write_checkpoint()
            self.log_event(
                "outcome", status=outcome, cause=cause, traceback=traceback[-_MAX_TRACEBACK_LENGTH:]
            )
            self._events.flush_to_disk()
            # The run is complete even if the marker and the lock file cannot be removed.
            with suppress(OSError):
                retry_on_permission_error(marker_path.unlink)
        with suppress(OSError):
            (self.directory / schema.LOCK).unlink()

    def close(self) -> None:
        """Close the files and release the lock. Without `finish`, the run is left interrupted."""
        self._resources.close()

    def _acquire_lock(self) -> None:
        try:
            # The OS releases the lock if the process dies, which distinguishes running from interrupted.
            self._resources.enter_context(
                FileLock(self.directory / schema.LOCK, timeout=1, thread_local=False)
            )
        except Timeout:
            raise SolopixError(f"{self.directory} is being written by another program.") from None

    def _open_files(self) -> None:
        def open_file(name: str) -> AppendOnlyFile:
            file = AppendOnlyFile(self.directory / name)
            self._resources.callback(file.close)
            return file

        # Random data, because a compressing file system would reserve no space for zeros.
        (self.directory / schema.UNFINISHED).write_bytes(os.urandom(_RESERVE_BYTES))
        self._readings = open_file(schema.READINGS)
        keeps_samples = self.header.detector and self.header.plan.keep_samples
        self._samples = open_file(schema.SAMPLES) if keeps_samples else None
        self._events = open_file(schema.EVENTS)

    def _restore_state(self, run: StoredRun) -> None:
        self._counters = replace(run.counters)
        self._line_count = run.events[-1]["line"] if run.events else 0
        self._events.truncate_to(run.log.size_bytes)
        self._reading_count = run.reading_count
        self._readings.truncate_to(self._reading_count * self.header.row_bytes)
        if self._samples:
            # A crash leaves the last samples without a checksum.
            first = run.checked_sample_count
            scan_bytes = self.header.scan_dtype.itemsize
            span = self._spans[0] = _SampleSpan(first, max(0, run.sample_count - first))
            self._samples.truncate_to(span.stop * scan_bytes)
            span.crc = compute_file_crc(self.directory / schema.SAMPLES, first * scan_bytes) or 0

    def _encode_event(self, event: str, **fields: Any) -> bytes:
        return encode_line({"event": event} | fields | {"line": self._line_count + 1})

    def _write_checkpoint(self) -> None:
        if self._events.deleted:
            raise SolopixError(f"{self.directory} was deleted while it was being written. Start again.")
        with self._spans_lock:
            self._spans.append(_SampleSpan(self._spans[-1].stop))
        with self._translate_os_errors():
            for file in filter(None, (self._samples, self._readings)):
                file.flush_to_disk()
            # There are several spans only if the previous checkpoint failed.
            for span in self._spans[:-1]:
                self.log_event(
                    "checkpoint", samples=[span.first, span.count], crc32=span.crc, **self._counters.to_dict()
                )
                del self._spans[0]
            self._events.flush_to_disk()
        self._last_checkpoint_s = time.monotonic()

    @contextmanager
    def _translate_os_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            logger.warning("Cannot write to %s", self.directory, exc_info=True)
            cause = error.strerror or error
            remedy = (
                "Free some space" if error.errno in _DISK_FULL_ERRNOS else "Check the folder and its disk"
            )
            raise SolopixError(f"Cannot write to {self.directory}: {cause}. {remedy}.") from error
