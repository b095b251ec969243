"""The tables and cells of a study. Each cell is computed independently and cached, so a study can resume."""

import hashlib
import json
import pkgutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...common.filesystem import write_atomically

STORED_IMAGE_COUNT = 8


@dataclass(frozen=True, eq=False)
class CellResult:
    """The metrics and sample images of one cell."""

    metrics: dict[str, float]
    """Metrics by name. Includes `psnr_db` unless the method rejected its input."""
    images: np.ndarray = field(default_factory=lambda: np.empty((2, 0, 0, 0)))
    """(2, count, h, w): true images in [0, 1], and their reconstructions."""
    note: str = ""


@dataclass(frozen=True)
class Cell:
    """One experiment: a function and its keyword arguments."""

    function_path: str
    """Import path of a function from `arguments` and a `checkpoint` path to a `CellResult`."""
    arguments: tuple[tuple[str, Any], ...]

    @classmethod
    def from_function(cls, function_path: str, **values: Any) -> Cell:
        """Create a cell from MODULE:FUNCTION, relative to this package, and its keyword arguments."""
        return cls(function_path, tuple(sorted(values.items())))

    def get_path(self, output_directory: Path) -> Path:
        """Return the path of the cached result, which is named by a hash of the function and arguments."""
        key = f"Cell(work={self.function_path!r}, values={self.arguments!r})"
        return output_directory / "cells" / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.npz"

    def compute_result(self, output_directory: Path) -> None:
        """Run the experiment and cache its result in `output_directory`."""
        checkpoint = self.get_path(output_directory).with_suffix(".checkpoint")
        result: CellResult = pkgutil.resolve_name(self.function_path)(
            **dict(self.arguments), checkpoint=checkpoint
        )
        metadata = json.dumps({"figures": result.metrics, "note": result.note})
        with write_atomically(self.get_path(output_directory)) as file:
            np.savez_compressed(
                file, text=metadata, pictures=result.images[:, :STORED_IMAGE_COUNT].astype(np.float16)
            )
        checkpoint.unlink(missing_ok=True)

    def load_result(self, output_directory: Path) -> CellResult:
        """Load the cached result from `output_directory`."""
        with np.load(self.get_path(output_directory)) as stored:
            values = json.loads(str(stored["text"]))
            return CellResult(values["figures"], stored["pictures"].astype(float), values["note"])


@dataclass(frozen=True)
class TableEntry:
    """One value in a table. Variants that share a row and column are printed together."""

    row: str
    column: str
    variant: str
    source: Cell | float
    """A cell to compute, or a published PSNR in dB."""


@dataclass(frozen=True)
class Table:
    """A table of a study, printed once for each of its metrics."""

    name: str
    title: str
    row_label: str
    """The heading of the row labels."""
    entries: list[TableEntry]
    metrics: tuple[str, ...] = ("psnr_db", "train_s", "solve_ms")
    plot_curves: bool = False
    """The row labels are numbers, against which the metrics are plotted."""


@dataclass(frozen=True)
class StudyOptions:
    """The options that apply to every table of a study."""

    data: str | None
    """The directory of the image sets; if None, they are downloaded."""
    quick: bool
