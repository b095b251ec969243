"""Weighted least-squares fitting of a gain and an offset."""

import numpy as np

# Eigenvalues of the normal matrix below this fraction of the largest are treated as zero.
_RANK_TOLERANCE = 1e-14


def fit_gain_and_offset(
    responses: np.ndarray, flat: np.ndarray, values: np.ndarray, weight: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise ``‖weight * (gain * responses + offset * flat - values)‖`` over the last axis.

    If `responses` and `flat` are linearly dependent, the minimum-norm solution is returned.

    Parameters
    ----------
    responses
        (..., rows) measurements of the images to be scaled.
    flat
        (rows,) measurement of an image of ones.
    values
        (..., rows) measurements to match.
    weight
        (rows,) inverse standard deviations of `values`; by default equal.

    Returns
    -------
    gain, offset : numpy.ndarray
        Each with the leading dimensions of `responses`.
    """
    responses, flat, values = (np.asarray(part, float) for part in (responses, flat, values))
    if weight is not None:
        responses, flat, values = (part * weight for part in (responses, flat, values))
    # The normal equations [[a, b], [b, c]] @ (gain, offset) = (p, q), in closed form.
    a = np.vecdot(responses, responses)
    b = responses @ flat
    c = flat @ flat
    p = np.vecdot(responses, values)
    q = values @ flat
    determinant = a * c - b * b
    squared_trace = np.maximum((a + c) ** 2, np.finfo(float).tiny)
    is_regular = determinant > _RANK_TOLERANCE * squared_trace
    # The pseudo-inverse of a symmetric matrix of rank 1 is the matrix over its squared trace.
    divisor = np.where(is_regular, determinant, squared_trace)
    gain = np.where(is_regular, c * p - b * q, a * p + b * q) / divisor
    offset = np.where(is_regular, a * q - b * p, b * p + c * q) / divisor
    return gain, offset


def restore_gain_and_offset(
    images: np.ndarray,
    responses: np.ndarray,
    flat: np.ndarray,
    values: np.ndarray,
    weight: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Scale and shift images so that their measurements best match `values`.

    Parameters
    ----------
    images
        (..., height, width).
    responses, flat, values, weight
        As for `fit_gain_and_offset`.

    Returns
    -------
    scaled : numpy.ndarray
        (..., height, width).
    residuals : numpy.ndarray
        (..., rows): `values` minus the measurements of `scaled`.
    """
    gain, offset = (part[..., None] for part in fit_gain_and_offset(responses, flat, values, weight))
    return gain[..., None] * images + offset[..., None], values - (gain * responses + offset * flat)


def match_gain_and_offset(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the image `source` in the units of `target`, with a gain that is never negative.

    Only pixels that are finite in both are fitted. If there are none, `source` is returned unchanged.
    """
    is_valid = np.isfinite(source + target)
    if not is_valid.any():
        return source
    mean = source[is_valid].mean(dtype=float)
    centred = source - mean
    responses = centred[is_valid]
    # Give both columns the same norm, so that the rank tolerance does not depend on the units of `source`.
    scale = np.sqrt(responses @ responses / len(responses)) or 1.0
    values = target[is_valid]
    gain, offset = fit_gain_and_offset(responses, np.full(len(values), scale), values)
    if gain < 0:
        return np.where(np.isfinite(source), values.mean(), np.nan)
    return gain * centred + offset * scale
