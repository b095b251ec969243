"""The in-memory form of an import, and writing it as a run."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from ...common.errors import SolopixError
from ...common.io.arrays import ArraySource
from ..blocks import Block, BlockRecord
from ..storage import schema
from ..storage.schema import Header, Imported
from ..storage.writer import RunWriter, get_provenance
from .patterns import ImportedPatterns, convert_column_major

# A run is split into at least this many blocks, so that its replay refines as a live run does.
_MIN_BLOCK_COUNT = 32


@dataclass(frozen=True, eq=False)
class Recording:
    """An import before it is written.

    Attributes
    ----------
    readings : numpy.ndarray
        (frames, exposures, detectors) as in the file, with NaN where unmeasured.
    source : str
        The file's name.
    table_order : str or None
        For a table of coefficients, the order of its rows and columns. Its readings are not in time order.
    is_column_major : bool
        The patterns' pixels run down the columns.
    pattern_axis : str
        The axis of a square matrix that was taken to count the patterns.
    restored_edges : int
        Sync edges that a trace lacked.
    corrected : numpy.ndarray or None
        `readings` after validation, if it changed them.
    adjustments, warnings : tuple of str
        What was inferred from the data, and what remains in doubt.
    """

    readings: np.ndarray
    patterns: ImportedPatterns
    source: str
    table_order: str | None = None
    is_column_major: bool = False
    pattern_axis: str = "first"
    restored_edges: int = 0
    corrected: np.ndarray | None = None
    adjustments: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def describe_import(self) -> Imported:
        """Return the header's record of this import."""
        return Imported(
            source=self.source,
            steps=self.patterns.grouping.steps,
            restored_edges=self.restored_edges,
            is_validated=True,
            adjustments=list(self.adjustments),
            warnings=list(self.warnings),
        )


def get_source_name(source: ArraySource) -> str:
    """Return what a run's header calls `source`."""
    return "an array" if isinstance(source, np.ndarray) else str(source)


def write_recording(directory: Path, recording: Recording) -> None:
    """Write `recording` as a new run. A group that has a NaN reading is stored as unmeasured."""
    readings = recording.readings
    corrected = recording.corrected
    patterns = recording.patterns
    if recording.is_column_major and patterns.stack is None:
        readings, patterns = convert_column_major(readings, recording.patterns)
        corrected = None if corrected is None else convert_column_major(corrected, recording.patterns)[0]
    is_measured = _find_measured_groups(readings, patterns)
    if corrected is not None:
        is_measured |= _find_measured_groups(corrected, patterns)
    if not is_measured.any():
        raise SolopixError(f"None of the buckets in {recording.source} was measured.")
    header = Header(
        **get_provenance(),
        plan=patterns.plan.changed(frames=len(readings), keep_samples=False),
        pattern_count=len(patterns.grouping.group),
        pattern_checksum=patterns.pattern_set.compute_checksum() if patterns.pattern_set else None,
        detectors=readings.shape[2],
        reading_type="<c16" if np.iscomplexobj(readings) else "<f8",
        imported=recording.describe_import(),
    )
    steps = patterns.grouping.steps
    max_group_count = -(-is_measured.size // _MIN_BLOCK_COUNT)
    arrays = {schema.PATTERNS: patterns.stack, schema.CORRECTED: corrected}
    writer = RunWriter.create(directory, header, arrays, patterns.grouping)
    outcome = "failed"
    try:
        for frame, values in enumerate(readings):
            for first, stop in _split_into_blocks(is_measured[frame], max_group_count):
                record = BlockRecord(Block(frame, first, stop, "plain"), "unverified")
                writer.add_block(record, values[first * steps : stop * steps])
        outcome = "completed"
    finally:
        writer.finish(outcome)


def _find_measured_groups(readings: np.ndarray, patterns: ImportedPatterns) -> np.ndarray:
    groups = np.isfinite(readings).reshape(len(readings), patterns.grouping.group_count, -1)
    return np.asarray(groups.all(axis=2))


def _split_into_blocks(is_measured: np.ndarray, max_group_count: int) -> Iterator[tuple[int, int]]:
    changes = np.flatnonzero(np.diff(is_measured, prepend=False, append=False))
    for first, stop in changes.reshape(-1, 2).tolist():
        yield from pairwise([*range(first, stop, max_group_count), stop])
