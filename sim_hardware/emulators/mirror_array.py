"""Lossless, compact storage of full mirror array images."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class MirrorStates:
    """Binary images in which adjacent rows or columns that are equal in every image are stored once."""

    packed: np.ndarray
    """(count, distinct rows, distinct columns / 8)"""
    row_edges: np.ndarray
    column_edges: np.ndarray

    @classmethod
    def from_distinct_rows(cls, distinct_rows: np.ndarray, row_edges: np.ndarray) -> MirrorStates:
        """Build from (count, distinct rows, columns) of 0 and 1, and the boundaries of those rows."""
        cells, column_edges = collapse_repeated_slices(distinct_rows, axis=2)
        return cls(np.packbits(cells, axis=2), row_edges, column_edges)

    def __len__(self) -> int:
        return len(self.packed)

    def __getitem__(self, indices: slice | list[int]) -> MirrorStates:
        return MirrorStates(self.packed[indices], self.row_edges, self.column_edges)

    def to_array(self) -> np.ndarray:
        """Expand to (count, rows, columns) of 0 and 255."""
        return self._unpack_cells().repeat(np.diff(self.row_edges), 1).repeat(np.diff(self.column_edges), 2)

    def resample_to_scene(self, resolution: int) -> np.ndarray:
        """Return the central square as (count, resolution, resolution) uint8, averaged by area."""
        side = min(self.row_edges[-1], self.column_edges[-1])
        values = self._unpack_cells()
        for axis, edges in ((2, self.column_edges), (1, self.row_edges)):
            grid = (edges[-1] - side) / 2 + np.linspace(0, side, resolution + 1)
            overlaps = np.diff(edges.clip(grid[:-1, None], grid[1:, None])) * resolution / side
            if (overlaps.max(axis=1) > 1 - 1e-9).all():
                values = values.take(overlaps.argmax(axis=1), axis)
            else:
                values = np.moveaxis(np.tensordot(values, overlaps.astype(np.float32), (axis, 1)), -1, axis)
        return values if values.dtype == np.uint8 else np.rint(values).astype(np.uint8)

    def _unpack_cells(self) -> np.ndarray:
        return np.unpackbits(self.packed, axis=2, count=len(self.column_edges) - 1) * np.uint8(255)


def collapse_repeated_slices(values: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Drop consecutive duplicate slices of a 3-D array along `axis`. Return it and the run boundaries."""
    slices = np.moveaxis(values, axis, 0)
    starts = np.flatnonzero(np.r_[True, (slices[1:] != slices[:-1]).any(axis=(1, 2))])
    return values.take(starts, axis), np.r_[starts, len(slices)]
