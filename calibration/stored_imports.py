"""The corrected readings of a stored import."""

from dataclasses import replace

import numpy as np

from ..acquisition.blocks import BlockRecord
from ..acquisition.importers.patterns import ImportedPatterns
from ..acquisition.importers.recording import Recording
from ..acquisition.storage import schema
from ..acquisition.storage.reader import StoredRun
from ..acquisition.storage.schema import Header
from ..common.errors import UsageError


class ImportCorrector:
    """A `Corrector` that substitutes the (frames, exposures, detectors) readings that validation gave."""

    def __init__(self, corrected: np.ndarray, steps: int) -> None:
        self._corrected = corrected
        self._steps = steps

    def correct_readings(self, record: BlockRecord, slots: np.ndarray, readings: np.ndarray, /) -> np.ndarray:
        """Return the corrected readings of the block."""
        block = record.block
        return self._corrected[block.frame, block.first * self._steps : block.stop * self._steps]

    def propagate_variance(self, variance: np.ndarray, /) -> np.ndarray:
        """Return `variance`, which an import does not measure."""
        return variance


def migrate_import(run: StoredRun) -> tuple[Header, dict[str, np.ndarray | None]]:
    """Validate an import that was stored without validation, and return its new header and arrays.

    Nothing is written. Any order but the default must have been the user's choice.
    """
    # Imported here, since opening any other run needs none of it.
    from ..reconstruction.validation.settings import ValidationSettings
    from .import_validation import validate_recording

    header, grouping = run.header, run.grouping
    assert header.imported
    patterns = ImportedPatterns(header.plan, grouping, run.patterns, run.load_array(schema.PATTERNS))
    readings = np.full(
        (max(run.frame_count, 1), patterns.exposure_count, header.detectors), np.nan, header.reading_type
    )
    for record, values in run.readings():
        block = record.block
        readings[block.frame, block.first * grouping.steps : block.stop * grouping.steps] = values
    recording = Recording(
        readings, patterns, header.imported.source, restored_edges=header.imported.restored_edges
    )
    given = ["size"] if header.plan.order == "natural" else ["size", "order"]
    try:
        recording = validate_recording(recording, ValidationSettings(), given)
    except UsageError as error:
        recording = replace(recording, warnings=(f"contradicted: {error}",))
    imported = recording.describe_import()
    # The user last saw another image of this run, so each change is also a warning.
    changes = [f"corrected: stored before imports were validated. {line}" for line in imported.adjustments]
    built = recording.patterns.pattern_set
    update = {
        "format_version": schema.FORMAT_VERSION,
        "plan": recording.patterns.plan,
        "pattern_checksum": built.compute_checksum() if built else None,
        "imported": imported.model_copy(update={"warnings": [*changes, *imported.warnings]}),
    }
    arrays = {schema.PATTERNS: recording.patterns.stack, schema.CORRECTED: recording.corrected}
    return header.model_copy(update=update), arrays
