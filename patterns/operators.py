"""Measurement operators: bucket = Σ pattern × image, and the adjoint."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from ..common.images import Shape
from .memory_limits import check_memory


class LinearMap(Protocol):
    """A linear map from images to vectors. Float32 input gives float32 output where that is faster."""

    @property
    def shape(self) -> Shape:
        """The height and width of an image."""
        ...

    def forward(self, images: np.ndarray, /) -> np.ndarray:
        """Map (..., height, width) images to (..., rows) values."""
        ...

    def adjoint(self, values: np.ndarray, /) -> np.ndarray:
        """Map (..., rows) values to (..., height, width) images."""
        ...


@dataclass(frozen=True, eq=False)
class DenseOperator:
    """An operator with rows `scale * stack + offset`. A byte stack is expanded only on first use."""

    stack: np.ndarray
    """(rows, height, width)"""
    scale: float = 1.0
    offset: float = 0.0

    @property
    def shape(self) -> Shape:
        """The height and width of an image."""
        return self.stack.shape[1], self.stack.shape[2]

    @property
    def count(self) -> int:
        """The number of rows."""
        return len(self.stack)

    @cached_property
    def matrix(self) -> np.ndarray:
        """The (rows, pixels) matrix."""
        flattened = self.stack.reshape(self.count, self.shape[0] * self.shape[1])
        if flattened.dtype.kind == "f" and (self.scale, self.offset) == (1, 0):
            return flattened
        check_memory(self.count, self.shape, 8 * flattened.size)
        matrix = np.multiply(flattened, self.scale, dtype=float)
        matrix += self.offset
        return matrix

    @cached_property
    def flat_buckets(self) -> np.ndarray:
        """The (rows,) buckets of an image of ones."""
        return self.scale * self.stack.sum((1, 2), dtype=float) + self.offset * math.prod(self.shape)

    def forward(self, images: np.ndarray, /) -> np.ndarray:
        """Map (..., height, width) images to (..., rows) buckets."""
        return self._match_precision(images).reshape(*images.shape[:-2], -1) @ self.matrix.T

    def adjoint(self, values: np.ndarray, /) -> np.ndarray:
        """Map (..., rows) values to (..., height, width) images."""
        return (self._match_precision(values) @ self.matrix).reshape(*values.shape[:-1], *self.shape)

    def select_rows(self, rows: np.ndarray) -> "DenseOperator":
        """Return the operator made of the given rows."""
        return replace(self, stack=self.stack[rows])

    def _match_precision(self, values: np.ndarray) -> np.ndarray:
        """Cast to float32 if the matrix is, or NumPy would copy it to float64 for each product."""
        needs_cast = self.matrix.dtype == np.float32 and values.dtype == float
        return values.astype(np.float32) if needs_cast else values


@dataclass(frozen=True, eq=False)
class TransformOperator:
    """A matrix-free operator: row k is `gain[k] * (orthonormal basis function index[k]) + offset`."""

    transform: Callable[[Shape, np.ndarray], LinearMap]
    shape: Shape
    index: np.ndarray
    gain: np.ndarray
    offset: float = 0.0

    @property
    def count(self) -> int:
        """The number of rows."""
        return len(self.index)

    @cached_property
    def basis(self) -> LinearMap:
        """The orthonormal rows, without gain and offset."""
        return self.transform(self.shape, self.index)

    @cached_property
    def flat_buckets(self) -> np.ndarray:
        """The (rows,) buckets of an image of ones."""
        return self.forward(np.ones(self.shape))

    def forward(self, images: np.ndarray, /) -> np.ndarray:
        """Map (..., height, width) images to (..., rows) buckets."""
        return self.gain * self.basis.forward(images) + self.offset * images.sum((-2, -1))[..., None]

    def adjoint(self, values: np.ndarray, /) -> np.ndarray:
        """Map (..., rows) values to (..., height, width) images."""
        return self.basis.adjoint(self.gain * values) + self.offset * values.sum(-1)[..., None, None]

    def select_rows(self, rows: np.ndarray) -> "TransformOperator":
        """Return the operator made of the given rows."""
        return replace(self, index=self.index[rows], gain=self.gain[rows])


Operator = DenseOperator | TransformOperator


def gather_entries(arrays: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Return the entries at flat `index` of each of the (..., height, width) `arrays`."""
    return arrays.reshape(*arrays.shape[:-2], -1).take(index, axis=-1)


def scatter_entries(values: np.ndarray, index: np.ndarray, shape: Shape) -> np.ndarray:
    """Put (..., rows) `values` at flat `index` of (..., *shape) zeros: the adjoint of `gather_entries`."""
    arrays = np.zeros((*values.shape[:-1], shape[0] * shape[1]), np.result_type(values, np.float32))
    arrays[..., index] = values
    return arrays.reshape(*values.shape[:-1], *shape)
