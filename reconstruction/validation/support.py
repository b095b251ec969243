"""Whether one channel's buckets resemble an image at all. It is quick enough for a live pane."""

from dataclasses import replace

import numpy as np

from ...patterns.operators import DenseOperator, Operator, TransformOperator
from ..solver import Measurement
from .matrix_model import MatrixModel
from .models import build_model
from .statistics import select_evenly

NO_IMAGE = (
    "This image is not supported by the data: the buckets resemble noise, not a scene under these patterns. "
    "Check the patterns, or use a blind method if a diffuser lies before the object."
)
_MIN_BUCKET_COUNT = 200
_SAMPLED_ROW_COUNT = 2048
_MATRIX_ROW_COUNT = 256
# Fewer buckets give a real scene less evidence too.
_MIN_EVIDENCE_NATS = 10.0
_NATS_PER_BUCKET = 0.02
_MIN_MATRIX_EVIDENCE_NATS = 3.0
# Held-out prediction can judge a matrix, so below this estimated error it is not tested again.
_MAX_TRUSTED_ERROR = 0.5


def is_supported(measurement: Measurement, operator: Operator, error: float | None) -> bool:
    """Return False if `measurement` fits no image. `error` is the estimate from held-out buckets."""
    if len(measurement.rows) < _MIN_BUCKET_COUNT:
        return True
    if isinstance(operator, DenseOperator):
        return (error or 0) < _MAX_TRUSTED_ERROR or _is_matrix_supported(measurement, operator)
    indices = np.arange(len(measurement.rows))
    # A sample suffices for most scenes. A raster needs adjacent pixels, so it includes the first rows.
    sample = np.union1d(select_evenly(indices, _SAMPLED_ROW_COUNT // 2), indices[: _SAMPLED_ROW_COUNT // 2])
    trials = [sample, indices] if len(sample) < len(indices) else [indices]
    return any(
        _is_transform_supported(operator.select_rows(measurement.rows[trial]), measurement.buckets[trial])
        for trial in trials
    )


def _is_transform_supported(operator: TransformOperator, buckets: np.ndarray) -> bool:
    # Wavelets differ in area, which alone would give noise a power law.
    buckets = buckets / operator.gain
    operator = replace(operator, gain=np.ones(operator.count), offset=operator.offset / operator.gain.max())
    model = build_model(operator, np.arange(operator.count))
    # The uniform pattern's bucket stands out even behind a diffuser.
    is_mean = np.abs(model.flat_buckets - np.median(model.flat_buckets)) > 1e-6
    evidence = model.compute_evidence(np.where(is_mean, np.nan, buckets))
    limit = min(_MIN_EVIDENCE_NATS, _NATS_PER_BUCKET * (len(buckets) - _MIN_BUCKET_COUNT))
    if evidence > limit or model.is_sparse(buckets):
        return True
    return evidence + (model.compute_phase_evidence(buckets) or 0) > limit


def _is_matrix_supported(measurement: Measurement, operator: DenseOperator) -> bool:
    buckets = np.full(operator.count, np.nan)
    buckets[measurement.rows] = measurement.buckets
    model = MatrixModel(operator, measurement.rows, _MATRIX_ROW_COUNT)
    return model.compute_detail_evidence(buckets) > _MIN_MATRIX_EVIDENCE_NATS
