"""Reading of a run directory, whether the run is finished, interrupted or still being written."""

import bisect
import io
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ...common.errors import SolopixError
from ...patterns.build import build_patterns
from ...patterns.pattern_set import ExposureGrouping, PatternSet
from ..blocks import BlockRecord
from . import schema
from .checksums import compute_file_crc
from .event_log import Event, EventLog, RunCounters
from .header import find_header_damage, parse_header, read_header_values
from .notes import read_latest_annotations, verify_notes
from .schema import Damage, Fault, Header

_MAX_LISTED_DAMAGE = 10


@dataclass(frozen=True)
class AcquisitionSegment:
    """A contiguous stream of samples. The sample indices of its blocks are relative to its start."""

    first_sample: int
    stop_sample: int
    records: list[BlockRecord]


class StoredRun:
    """A snapshot of a run directory. Damaged blocks are omitted and reported in `warnings`."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        values = read_header_values(self.folder)
        self.log = EventLog(self.folder)
        self.events = self.log.events
        begin_event = self.events[0] if self.events and self.events[0]["event"] == "begin" else {}
        self.header = parse_header(self.folder, begin_event.get("header", values))
        self._array_crcs: dict[str, int] = begin_event.get("files", {})
        # Before the second event, the writer may still be creating the other files.
        self._is_initialized = len(self.events) > 1 or not self.log.unfinished
        self.damage = (
            find_header_damage(values, begin_event["header"]) if begin_event and self._is_initialized else []
        )
        """Damage to the header, the log and the readings. `verify` also checks the other files."""
        self._block_events = self._select_intact_blocks()
        self.damage += self.log.damage
        self.status = self.log.status
        self.cause = self.log.cause
        self.records = list(map(BlockRecord.from_dict, self._block_events))
        self.counters = RunCounters(has_problems=bool(self.faults))
        for event in self._block_events:
            self.counters.add_event(event)
        self._verified_spans: set[int] = set()

    def __repr__(self) -> str:
        return f"<Run {self.folder}: {self.status}>"

    @property
    def specimen(self) -> str:
        """The specimen name, including edits made after the run was opened."""
        return read_latest_annotations(self.folder, self.header.plan)["specimen"]

    @property
    def notes(self) -> str:
        """The notes, including edits made after the run was opened."""
        return read_latest_annotations(self.folder, self.header.plan)["notes"]

    @cached_property
    def patterns(self) -> PatternSet | None:
        """The displayed patterns, verified against their checksum. None for a blind run."""
        if self.header.pattern_checksum is None:
            return None
        patterns = build_patterns(self.header.plan, self.load_array(schema.PATTERNS))
        if patterns.compute_checksum() != self.header.pattern_checksum:
            raise SolopixError(
                f"{self.folder} is damaged: its plan no longer gives the patterns that were displayed."
            )
        return patterns

    @cached_property
    def grouping(self) -> ExposureGrouping:
        """How the stored readings combine into buckets."""
        if self.header.imported or self.patterns is None:
            return get_imported_grouping(self.header)
        return self.patterns.grouping

    @property
    def segments(self) -> list[AcquisitionSegment]:
        """The initial segment and one for each resume. They include the rejected blocks."""
        if self.log.damage:
            raise self._create_damage_error(self.log.damage[0])
        starts = [0]
        records = [[]]
        for event in self.events:
            if event["event"] == "continued":
                starts.append(event["sample"])
                records.append([])
            elif event["event"] == "block":
                records[-1].append(BlockRecord.from_dict(event))
        return list(map(AcquisitionSegment, starts, [*starts[1:], self.sample_count], records, strict=True))

    @property
    def frame_count(self) -> int:
        """The number of frames, including a partial one."""
        return self.counters.frame_count

    @property
    def bucket_count(self) -> int:
        """The number of measured patterns, summed over all frames."""
        return self.counters.bucket_count

    @property
    def faults(self) -> list[Fault]:
        """The faults that were diagnosed during the run."""
        return [Fault.from_dict(event) for event in self.get_events("fault")]

    @property
    def warnings(self) -> list[str]:
        """Damage, faults, unverified blocks and import warnings. They must accompany the run's images."""
        unverified = dict.fromkeys(filter(None, map(format_unverified_warning, self.records)))
        imported = self.header.imported.warnings if self.header.imported else []
        return [*format_damage_warnings(self.damage), *map(str, self.faults), *unverified, *imported]

    def get_events(self, kind: str) -> list[Event]:
        """Return the logged events of one `kind`, such as "block"."""
        return [event for event in self.events if event["event"] == kind]

    def verify(self) -> list[Damage]:
        """Check every file against its checksums, and return the damage found."""
        findings = [
            *map(self._find_array_damage, self._array_crcs if self._is_initialized else ()),
            *map(self._find_span_damage, range(len(self._sample_spans))),
            *self._find_trailing_bytes(),
        ]
        return [*self.damage, *filter(None, findings), *verify_notes(self.folder)]

    def load_array(self, name: str) -> np.ndarray | None:
        """Load the optional array `name`, or return None. Raise `SolopixError` if it is damaged."""
        path = self.folder / f"{name}.npy"
        if damage := self._find_array_damage(path.name):
            raise self._create_damage_error(damage)
        return np.load(path, allow_pickle=False) if path.exists() else None

    def readings(self) -> Iterator[tuple[BlockRecord, np.ndarray]]:
        """Yield each accepted block and its uncorrected (exposures, detectors) readings, in time order."""
        with self._open_readings() as file:
            for event, record in zip(self._block_events, self.records, strict=True):
                if record.has_readings:
                    if (data := self._read_block(file, event)) is None:
                        raise self._create_damage_error(_describe_corrupt_block(event))
                    readings = np.frombuffer(data, self.header.reading_type)
                    yield record, readings.reshape(-1, self.header.detectors)

    @property
    def reading_count(self) -> int:
        """The number of logged rows in `readings.bin`."""
        return max(
            (sum(event["readings"]) for event in self.get_events("block") if "readings" in event), default=0
        )

    @cached_property
    def sample_count(self) -> int:
        """The number of stored samples per channel."""
        return (
            self._get_file_size(schema.SAMPLES) // self.header.scan_dtype.itemsize
            if self.header.detector
            else 0
        )

    @property
    def checked_sample_count(self) -> int:
        """The number of samples up to the last checkpoint. Only a run without an outcome has more."""
        return sum(self._sample_spans[-1]["samples"]) if self._sample_spans else 0

    def counts(self, first: int = 0, stop: int | None = None) -> np.ndarray:
        """Return the raw ADC counts from sample `first` to `stop`, shape (samples, channels).

        Multiply by `header.detector.volts_per_count` for volts.

        Raises
        ------
        SolopixError
            If the run has no samples, or the requested ones fail their checksum.
        """
        if not self.sample_count:
            raise SolopixError(f"{self.folder} holds no samples, only readings.")
        stop = self.sample_count if stop is None else min(stop, self.sample_count)
        span_indices = range(
            bisect.bisect_right(self._sample_spans, first, key=lambda span: sum(span["samples"])),
            bisect.bisect_left(self._sample_spans, stop, key=lambda span: span["samples"][0]),
        )
        for index in set(span_indices) - self._verified_spans:
            if damage := self._find_span_damage(index):
                raise self._create_damage_error(damage)
            self._verified_spans.add(index)
        scan_dtype = self.header.scan_dtype
        return np.fromfile(
            self.folder / schema.SAMPLES, scan_dtype, max(0, stop - first), offset=first * scan_dtype.itemsize
        )

    def _select_intact_blocks(self) -> list[Event]:
        """Return the blocks whose readings pass their checksum.

        After a power failure the log may be ahead of the readings, but only after its last checkpoint.
        """
        blocks = []
        corrupt_blocks = []
        synced_event_count = self.log.synced_event_count
        with self._open_readings() as file:
            for index, event in enumerate(self.events):
                if event["event"] != "block":
                    continue
                if "readings" not in event or self._read_block(file, event) is not None:
                    blocks.append(event)
                elif index < synced_event_count:
                    corrupt_blocks.append(event)
                else:
                    self.log.truncate_events(index)
                    break
        self.damage += map(_describe_corrupt_block, corrupt_blocks)
        return blocks

    def _open_readings(self) -> BinaryIO:
        path = self.folder / schema.READINGS
        return path.open("rb") if path.exists() else io.BytesIO()

    def _read_block(self, file: BinaryIO, event: Event) -> bytes | None:
        first, row_count = event["readings"]
        file.seek(first * self.header.row_bytes)
        data = file.read(row_count * self.header.row_bytes)
        return data if data and zlib.crc32(data) == event["crc32"] else None

    @cached_property
    def _sample_spans(self) -> list[Event]:
        return [event for event in self.get_events("checkpoint") if event["samples"][1]]

    def _find_span_damage(self, index: int) -> Damage | None:
        assert self.header.detector
        first, count = self._sample_spans[index]["samples"]
        scan_bytes = self.header.scan_dtype.itemsize
        crc = compute_file_crc(self.folder / schema.SAMPLES, first * scan_bytes, count * scan_bytes)
        if crc == self._sample_spans[index]["crc32"]:
            return None
        start_s, end_s = np.array([first, first + count]) / self.header.detector.sample_rate_hz
        location = f"samples {first} to {first + count - 1} ({start_s:.1f} to {end_s:.1f} s)"
        return Damage(schema.SAMPLES, f"{'lacks' if crc is None else 'fails its checksum in'} {location}")

    def _find_array_damage(self, file: str) -> Damage | None:
        if (
            file not in self._array_crcs
            or (crc := compute_file_crc(self.folder / file)) == self._array_crcs[file]
        ):
            return None
        return Damage(file, "is missing" if crc is None else "fails its checksum")

    def _find_trailing_bytes(self) -> Iterator[Damage]:
        if self.log.unfinished or self.log.damage:
            return
        expected_sizes = {schema.READINGS: self.reading_count * self.header.row_bytes}
        if self.header.detector:
            expected_sizes[schema.SAMPLES] = self.checked_sample_count * self.header.scan_dtype.itemsize
        # The files are legitimately longer if the run was resumed after it was opened.
        excess_sizes = {file: self._get_file_size(file) - size for file, size in expected_sizes.items()}
        if self._get_file_size(schema.EVENTS) == self.log.size_bytes:
            for file, byte_count in excess_sizes.items():
                if byte_count > 0:
                    yield Damage(file, f"has {byte_count} unexpected bytes at its end")

    def _get_file_size(self, file: str) -> int:
        path = self.folder / file
        return path.stat().st_size if path.exists() else 0

    def _create_damage_error(self, damage: Damage) -> SolopixError:
        return SolopixError(f"{self.folder} is damaged: {damage}. Restore that file from a copy.")


def get_imported_grouping(header: Header) -> ExposureGrouping:
    """Return an import's grouping. Groups of over two steps are Fourier patterns, and follow the plan."""
    assert header.imported
    if header.imported.steps <= 2:
        return ExposureGrouping.from_pattern_count(header.pattern_count, header.imported.steps == 2)
    return build_patterns(header.plan).grouping


def format_damage_warnings(damage: list[Damage]) -> list[str]:
    """Return a warning for each of the first few findings, and one that counts the others."""
    remainder = (
        [f"and in {len(damage) - _MAX_LISTED_DAMAGE} more locations"]
        if len(damage) > _MAX_LISTED_DAMAGE
        else []
    )
    return [f"damaged: {finding}." for finding in [*damage[:_MAX_LISTED_DAMAGE], *remainder]]


def format_unverified_warning(record: BlockRecord) -> str | None:
    """Return a warning if `record` could not be verified for a stated cause, else None."""
    return f"unverified: {record.cause}." if record.verdict == "unverified" and record.cause else None


def _describe_corrupt_block(event: Event) -> Damage:
    first, count = event["patterns"]
    location = f"frame {event['frame']}, patterns {first} to {first + count - 1}"
    return Damage(schema.READINGS, f"fails its checksum in {location}, which are left out")
