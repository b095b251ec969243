"""Choosing the scene model that suits an operator."""

import math

import numpy as np

from ...patterns.hadamard import HadamardRows
from ...patterns.operators import DenseOperator, Operator, TransformOperator
from ...patterns.raster import RasterRows
from .matrix_model import MatrixModel
from .raster_model import RasterModel
from .scene_model import SceneModel
from .statistics import select_evenly
from .transform_model import TransformModel

# Fewer buckets give no decisive evidence.
MIN_BUCKET_COUNT = 24
_CHECKED_ROW_COUNT = 64


def build_model(operator: Operator, rows: np.ndarray) -> SceneModel:
    """Return the model for `operator`, of whose patterns `rows` have buckets."""
    if isinstance(operator, DenseOperator):
        transform = _recognize_transform(operator)
        if transform is None:
            return MatrixModel(operator, rows)
        operator = transform
    return RasterModel(operator) if operator.transform is RasterRows else TransformModel(operator)


def _recognize_transform(operator: DenseOperator) -> TransformOperator | None:
    """Return the Hadamard or raster operator that a stored matrix equals, judged by a sample of rows."""
    pixel_count = math.prod(operator.shape)
    stack = operator.stack.reshape(operator.count, pixel_count)
    sampled = select_evenly(np.arange(operator.count), _CHECKED_ROW_COUNT)
    sample = operator.scale * stack[sampled].astype(float) + operator.offset
    low, high = float(sample.min()), float(sample.max())
    if np.count_nonzero(sample != low) == len(sample):
        transform, index, gain, offset = RasterRows, stack.argmax(axis=1), high - low, low
    elif pixel_count.bit_count() == 1:
        # Bit b of a Sylvester row's index is set if pixel 2**b differs from pixel 0.
        powers = 2 ** np.arange(pixel_count.bit_length() - 1)
        index = (stack[:, powers] != stack[:, :1]) @ powers
        transform, gain, offset = HadamardRows, (high - low) / 2 * math.sqrt(pixel_count), (high + low) / 2
    else:
        return None
    if len(np.unique(index)) < len(index):
        return None
    candidate = TransformOperator(transform, operator.shape, index, np.full(len(index), gain), offset)
    patterns = candidate.select_rows(sampled).adjoint(np.eye(len(sampled)))
    return candidate if np.allclose(patterns.reshape(sample.shape), sample, 0, 1e-6 * (high - low)) else None
