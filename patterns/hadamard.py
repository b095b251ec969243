"""Hadamard patterns.

Pattern `u * width + v` of the natural order is the outer product of rows u and v of Sylvester's matrices.
"""

from functools import cached_property
from itertools import pairwise

import numpy as np

from ..common.images import Shape
from .operators import TransformOperator
from .pattern_set import ExposureGrouping, PatternSet, group_with_inverses
from .recipe import Recipe
from .stable_random import generate_permutation

_DIGIT_BITS = 4


def build_hadamard_patterns(recipe: Recipe) -> PatternSet:
    """Build the Hadamard pattern set for `recipe`."""
    recipe.require_powers_of_two()
    height, width = recipe.shape
    index = _compute_order_indices(recipe)[: recipe.get_pattern_count(recipe.pixel_count)]
    norm = np.full(len(index), np.sqrt(recipe.pixel_count))
    gain, offset = (norm, 0.0) if recipe.pairs else (norm / 2, 0.5)

    def render_groups(groups: slice) -> np.ndarray:
        vertical, horizontal = np.divmod(index[groups], width)
        vertical_mask = build_sign_bits(vertical, height) * np.uint8(255)
        horizontal_mask = build_sign_bits(horizontal, width) * np.uint8(255)
        return group_with_inverses(~vertical_mask[:, :, None] ^ horizontal_mask[:, None], recipe.pairs)

    operator = TransformOperator(HadamardRows, recipe.shape, index, gain, offset)
    return PatternSet(
        operator, ExposureGrouping.from_pattern_count(len(index), recipe.pairs), render_groups, binary=True
    )


class HadamardRows:
    """The rows `index` of the orthonormal Hadamard transform of images of `shape`.

    The transform is a Kronecker product, with one small factor for each group of up to four bits of the
    pixel index. Each factor keeps only the rows that `index` uses.
    """

    def __init__(self, shape: Shape, index: np.ndarray) -> None:
        self.shape = shape
        self._index = index
        bit_count = (shape[0] * shape[1]).bit_length() - 1
        edges = np.linspace(0, bit_count, -(-bit_count // _DIGIT_BITS) + 1).round().astype(int).tolist()
        factors = []
        self._table_indices = np.zeros_like(index)
        self._table_size = 1
        for low, high in pairwise(edges):
            digits = (index >> low) & (2 ** (high - low) - 1)
            is_used = np.bincount(digits, minlength=1) > 0
            is_used[0] = True
            factors.append(1.0 - 2 * build_sign_bits(np.flatnonzero(is_used), 2 ** (high - low)))
            self._table_indices += ((np.cumsum(is_used) - 1) * self._table_size)[digits]
            self._table_size *= len(factors[-1])
        factors[0] /= np.sqrt(2**bit_count)
        self._float64_factors = factors
        self._float32_factors = [factor.astype(np.float32) for factor in factors]

    def forward(self, images: np.ndarray, /) -> np.ndarray:
        """Map (..., height, width) images to (..., rows) coefficients."""
        table = images
        # Each product contracts the last axis and puts its result first, which avoids a transposed copy.
        for factor in self._float32_factors if images.dtype == np.float32 else self._float64_factors:
            table = factor @ table.reshape(-1, factor.shape[1]).T
        return (
            table.reshape(self._table_size, -1)
            .take(self._table_indices, axis=0)
            .T.reshape(*images.shape[:-2], -1)
        )

    def adjoint(self, values: np.ndarray, /) -> np.ndarray:
        """Map (..., rows) coefficients to (..., height, width) images."""
        table = np.zeros((self._table_size, *values.shape[:-1]), values.dtype)
        table[self._table_indices] = values.transpose(-1, *range(values.ndim - 1))
        for factor in reversed(
            self._float32_factors if values.dtype == np.float32 else self._float64_factors
        ):
            table = table.reshape(len(factor), -1).T @ factor
        return table.reshape(*values.shape[:-1], *self.shape)

    @cached_property
    def half_resolution(self) -> tuple["HadamardRows", np.ndarray]:
        """The rows that are constant on 2×2 blocks, as a half-size transform, and their indices here."""
        height, width = self.shape
        coarse_rows = np.flatnonzero(self._index & (width + 1) == 0)
        vertical, horizontal = np.divmod(self._index[coarse_rows], width)
        return HadamardRows(
            (height // 2, width // 2), vertical // 2 * (width // 2) + horizontal // 2
        ), coarse_rows


def build_sign_bits(rows: np.ndarray, length: int) -> np.ndarray:
    """Return (rows, length) bytes: 1 where Sylvester's matrix of order `length` has -1."""
    return np.bitwise_count(rows[:, None] & np.arange(length)) & np.uint8(1)


def _sort_rows_by_sequency(length: int) -> np.ndarray:
    """Entry k is the Sylvester row with k sign changes: k's Gray code, bit-reversed."""
    gray = np.arange(length) ^ (np.arange(length) >> 1)
    rows = np.zeros_like(gray)
    bit_count = length.bit_length() - 1
    for bit in range(bit_count):
        rows |= (gray >> bit & 1) << (bit_count - 1 - bit)
    return rows


def compute_sequencies(length: int) -> np.ndarray:
    """Return the number of sign changes in each row of Sylvester's matrix of order `length`."""
    return np.argsort(_sort_rows_by_sequency(length))


def _compute_order_indices(recipe: Recipe) -> np.ndarray:
    """Return the natural-order index of each pattern, in `recipe.order`."""
    if recipe.order == "natural":
        return np.arange(recipe.pixel_count)
    if recipe.order == "random":
        return generate_permutation(recipe.pixel_count, recipe.seed)
    if recipe.order == "sequency":
        return _sort_rows_by_sequency(recipe.pixel_count)
    sequencies = map(compute_sequencies, recipe.shape)
    vertical, horizontal = (grid.ravel() for grid in np.meshgrid(*sequencies, indexing="ij"))
    if recipe.order == "row-major":
        return np.argsort(vertical * recipe.shape[1] + horizontal)
    if recipe.order == "cake-cutting":
        return np.argsort((vertical + 1) * (horizontal + 1), kind="stable")
    diagonal = vertical + horizontal
    return np.lexsort((np.where(diagonal % 2, vertical, horizontal), diagonal))
