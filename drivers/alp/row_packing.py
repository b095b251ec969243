"""Encoding of binary images in the ALP data formats."""

from dataclasses import dataclass

import numpy as np

from ...common.errors import UsageError
from ...common.images import Shape
from ..field import Placement

# By DMD type: (bytes per packed row, leading bytes that the board ignores).
_PACKED_ROWS = {
    **dict.fromkeys((1, 4, 5, 6), (128, 0)),  # XGA
    2: (176, 1),  # SXGA+
    **dict.fromkeys((3, 7), (256, 0)),  # 1080p and WUXGA, padded from 240
    **dict.fromkeys((8, 9), (320, 0)),  # WQXGA
}


@dataclass(frozen=True)
class RowFormat:
    """Memory layout of one image: one bit per mirror if `packed`, otherwise one byte per mirror."""

    rows: int
    row_bytes: int
    skipped_bytes: int = 0
    packed: bool = True

    @classmethod
    def from_dmd_type(cls, dmd_type: int, mirror_shape: Shape, packed_row_bytes: int | None) -> RowFormat:
        """Return the layout for an ALP DMD type. `packed_row_bytes` overrides the row length.

        A type with unknown row padding uses the unpacked format, which is slower but has no padding.
        """
        row_bytes, skipped_bytes = _PACKED_ROWS.get(dmd_type, (None, 0))
        row_bytes = packed_row_bytes or row_bytes
        if row_bytes is None:
            return cls(*mirror_shape, packed=False)
        if 8 * (row_bytes - skipped_bytes) < mirror_shape[1]:
            raise UsageError(
                f"packed_row_bytes is {row_bytes}, too few for a row of {mirror_shape[1]} mirrors."
            )
        return cls(mirror_shape[0], row_bytes, skipped_bytes)

    @property
    def image_bytes(self) -> int:
        """Size of one encoded image in bytes."""
        return self.rows * self.row_bytes

    def encode_images(self, cells: np.ndarray, placement: Placement) -> np.ndarray:
        """Encode (count, height, width) `cells` as (count, rows, row_bytes) uint8.

        The result is C-contiguous, because `SeqPut` sends the buffer in memory order.
        """
        count, height = cells.shape[:2]
        left = placement.left + 8 * self.skipped_bytes
        if self.packed:
            left, cell_rows = left // 8, _pack_rows(cells, placement.cell_shape[1], left % 8)
        else:
            cell_rows = cells.repeat(placement.cell_shape[1], axis=2)
        padded_rows = np.zeros((count, height, 1, self.row_bytes), np.uint8)
        padded_rows[:, :, 0, left : left + cell_rows.shape[2]] = cell_rows[..., : self.row_bytes - left]
        data = np.zeros((count, self.rows, self.row_bytes), np.uint8)
        for image, image_rows in zip(data, padded_rows, strict=True):
            image[placement.top :][: placement.height].reshape(height, -1, self.row_bytes)[:] = image_rows
        return data


def _pack_rows(cells: np.ndarray, cell_width: int, bit_offset: int) -> np.ndarray:
    """Pack rows at `cell_width` bits per cell after `bit_offset` zero bits, with no unpacked copy."""
    byte_bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
    expansion_table = np.packbits(byte_bits.repeat(cell_width, axis=1), axis=1)
    cell_rows = expansion_table.take(np.packbits(cells, axis=2), axis=0).reshape(*cells.shape[:2], -1)
    shifted = np.zeros((*cells.shape[:2], cell_rows.shape[2] + 1), np.uint8)
    shifted[..., :-1] = cell_rows >> bit_offset
    shifted[..., 1:] |= cell_rows << (8 - bit_offset)
    return shifted
