"""Separating the uniform part of a sample from its structure, from shading and from noise."""

from functools import lru_cache

import numpy as np

from ..patterns.operators import DenseOperator, Operator
from .image_prior import compute_dct, compute_inverse_dct
from .orthonormalize import remove_flat_component
from .solver import Measurement

# These are RMS contrasts, as fractions of the mean S0.
_MAX_SHADING = 0.1
_MAX_STRUCTURE = 0.01
# Without a noise level, the noise cannot be separated from structure.
_MAX_STRUCTURE_AND_NOISE = 0.05
_MAX_UNMEASURED_NOISE = 0.02
# Above this, the noise would hide an ordinary object.
_MAX_NOISE = 0.5

# The rig's noise estimate omits correlated errors, such as that of an unpaired block's black level.
_NOISE_MARGIN = 1.5
_MAX_RESIDUAL_SIGMAS = 6.0
_MIN_LEVEL_SIGMAS = 5.0
_MIN_BUCKET_COUNT = 16
_PROBE_COUNT = 8
_BLOCK_ROWS = 128
# The rig's noise variance is accurate to about this factor.
_VARIANCE_MARGIN = 1.25
_BAND_SIGMAS = 4.0
_PEAK_MARGIN = 1.5
# The field is divided into this many tiles a side. A power of two would align them with Hadamard patterns.
_TILES_PER_SIDE = 5
# An object that fills one tile, with this contrast as a fraction of S0, must be detectable.
_TILE_CONTRAST = 0.5
_MIN_TILE_SIGMAS = 3.0
_MIN_SHADING_VARIANCE_FRACTION = 0.6
_MAX_DRIFT_SEGMENTS = 32
_MIN_DRIFT_SEGMENT_LENGTH = 8


def is_uniform(measurement: Measurement, total: Measurement, operator: Operator) -> bool:
    """Return whether the buckets are those of a lit, uniform sample under smooth illumination.

    Parameters
    ----------
    measurement
        The channel to test. Its own level may be zero, as S1 is for unpolarized light.
    total
        S0 of the same frame, which shows whether there is light and sets the scale of the limits.
    operator
        The patterns.
    """
    rows = measurement.rows
    level = _measure_light_level(total, operator)
    if len(rows) < _MIN_BUCKET_COUNT or not level:
        return False
    flat = operator.flat_buckets[rows]
    shading = remove_flat_component(_compute_responses(operator)[0][:, rows], flat)
    probes = _compute_probe_buckets(operator, rows)
    # The RMS bucket of an object whose contrast equals the light level.
    full_contrast = level * float(np.sqrt(np.mean(probes**2)))
    noise = measurement.noise or 0.0
    if noise > _MAX_NOISE * full_contrast:
        return False

    detail = remove_flat_component(measurement.buckets, flat)
    residual = detail - np.linalg.lstsq(shading.T, detail, rcond=1e-6)[0] @ shading
    freedom = len(rows) - len(shading) - 1
    structure = _MAX_STRUCTURE_AND_NOISE if measurement.noise is None else _MAX_STRUCTURE
    noise_power = (_NOISE_MARGIN * noise) ** 2 * (1 + 2 * np.sqrt(2 / freedom))
    structure_power = (structure * full_contrast) ** 2
    # An ordered set concentrates an object in a few buckets, which the mean square would dilute.
    peak_limit = _MAX_RESIDUAL_SIGMAS * _NOISE_MARGIN * noise + structure * level * np.abs(probes).max()
    if not (
        np.mean(detail**2) <= noise_power + (_MAX_SHADING * full_contrast) ** 2
        and residual @ residual / freedom <= noise_power + structure_power
        and np.abs(residual).max() <= peak_limit
    ):
        return False

    # A raster spreads an extended object over many buckets, each of which may be within the noise.
    tiles = _remove_drift(remove_flat_component(_compute_tile_buckets(operator)[:, rows], flat))
    coarse = np.linalg.lstsq(tiles.T, residual, rcond=1e-6)[0] @ tiles
    coarse_noise_energy = len(tiles) * _compute_power_limit(len(tiles)) * noise**2
    return bool(coarse @ coarse <= coarse_noise_energy + freedom * structure_power)


def is_field_covered(total: Measurement, operator: Operator) -> bool:
    """Return whether an object anywhere in the field would change the buckets by more than their noise.

    `total` is S0, which sets the light level. A partial raster, for example, does not cover the field.
    """
    rows = total.rows
    tiles = remove_flat_component(_compute_tile_buckets(operator)[:, rows], operator.flat_buckets[rows])
    signals = _TILE_CONTRAST * _measure_light_level(total, operator) * np.linalg.norm(tiles, axis=1)
    return bool(signals.min() > max(_MIN_TILE_SIGMAS * (total.noise or 0.0), 1e-6 * signals.max()))


def is_smooth_shading(image: np.ndarray) -> bool:
    """Return whether a (height, width) `image` is constant, or a quadratic explains most of its variance."""
    if not np.ptp(image):
        return True
    terms = _build_shading_terms(image.shape).reshape(-1, image.size)
    terms = terms - terms.mean(axis=1, keepdims=True)
    detail = image.ravel() - image.mean()
    shading = np.linalg.lstsq(terms.T, detail)[0] @ terms
    return bool(shading @ shading >= _MIN_SHADING_VARIANCE_FRACTION * (detail @ detail))


def fit_constant_image(measurement: Measurement, operator: Operator) -> np.ndarray:
    """Return the constant (height, width) image that best explains the buckets."""
    flat = operator.flat_buckets[measurement.rows]
    power = float(flat @ flat)
    return np.full(operator.shape, float(flat @ measurement.buckets) / power if power > 1e-12 else 0.0)


def is_constant_within_noise(measurement: Measurement, operator: Operator) -> bool:
    """Return whether a constant image explains the buckets at every spatial scale.

    The back-projected buckets are compared with back-projected noise, in power per octave and in their
    peaks, so a faint but extended object, a grating or a point source is not mistaken for noise.
    If the noise was not measured, it is assumed to be the whole residual, up to 2 % of the level.
    """
    rows = measurement.rows
    count = len(rows)
    if count < _MIN_BUCKET_COUNT or measurement.noise == 0:
        return False
    flat = operator.flat_buckets[rows]
    residual = remove_flat_component(measurement.buckets, flat)
    residual_rms = float(np.sqrt(np.mean(residual**2)))
    noise = measurement.noise or residual_rms
    if not noise or (residual_rms / noise) ** 2 > _compute_power_limit(count):
        return False
    if measurement.noise is None and not _is_low_contrast(measurement, residual_rms, operator):
        return False
    draws = remove_flat_component(np.random.default_rng(0).standard_normal((_PROBE_COUNT, count)), flat)
    # The total power has passed as noise, so an underestimate of the noise must not fail each band again.
    normalized = residual / max(noise, residual_rms)
    images = operator.select_rows(rows).adjoint(np.vstack([normalized, draws]))
    images -= images.mean((1, 2), keepdims=True)
    spectra = compute_dct(images)
    for values in (images, spectra):
        if np.abs(values[0]).max() > _PEAK_MARGIN * np.abs(values[1:]).max():
            return False
    for side in 2 ** np.arange(1, int(np.log2(max(operator.shape))) + 1):
        band = spectra[:, :side, :side]
        powers = np.sum(band**2, axis=(1, 2))
        if powers[0] > powers[1:].mean() * _compute_band_limit(band[0].size - 1, count, operator):
            return False
    return True


def estimate_background(
    measurement: Measurement, illumination_buckets: np.ndarray, operator: Operator
) -> float:
    """Return the scene's prevailing value: its mean, or about 0 for a sparse object on a dark field.

    `illumination_buckets`, of shape (patterns,), are the buckets of a scene of ones.
    """
    level, contrast = _fit_reference(measurement, illumination_buckets, 0.0, operator)
    # Only a scene that is mostly dark has an RMS contrast well above its mean.
    return _attenuate_value(level, contrast, abs(level))


def estimate_uniform_ratio(measurement: Measurement, total: Measurement, operator: Operator) -> float:
    """Return S1/S0 or S2/S0 if it is nearly the same in every pixel, and about 0 otherwise."""
    total_buckets = np.zeros(operator.count)
    total_buckets[total.rows] = total.buckets
    ratio, contrast = _fit_reference(measurement, total_buckets, total.noise or 0.0, operator)
    level = _measure_light_level(_select_leading_rows(total, operator.flat_buckets), operator)
    return _attenuate_value(ratio, contrast, _MAX_SHADING * level)


def compute_buckets(operator: Operator, images: np.ndarray) -> np.ndarray:
    """Return `operator.forward(images)` without holding a whole pattern matrix as floats."""
    if not isinstance(operator, DenseOperator):
        return operator.forward(images)
    blocks = np.array_split(np.arange(operator.count), 1 + operator.count // _BLOCK_ROWS)
    return np.concatenate([operator.select_rows(rows).forward(images) for rows in blocks], axis=-1)


def _remove_drift(buckets: np.ndarray) -> np.ndarray:
    """Subtract the mean of each segment of consecutive (..., rows) buckets, which drift would offset."""
    segment_count = min(buckets.shape[-1] // _MIN_DRIFT_SEGMENT_LENGTH, _MAX_DRIFT_SEGMENTS)
    segments = np.array_split(buckets, segment_count, axis=-1)
    return np.concatenate([segment - segment.mean(-1, keepdims=True) for segment in segments], axis=-1)


def _fit_reference(
    measurement: Measurement, reference_buckets: np.ndarray, reference_noise: float, operator: Operator
) -> tuple[float, float]:
    """Return the best-fitting multiple of the reference, and the RMS of the image that it leaves."""
    leading = _select_leading_rows(measurement, reference_buckets)
    reference = reference_buckets[leading.rows]
    power = float(reference @ reference)
    sensitivity = float(np.mean(_compute_probe_buckets(operator, leading.rows) ** 2))
    if power < 1e-12 * float(reference_buckets @ reference_buckets) or not power or not sensitivity:
        return 0.0, 0.0
    scale = float(reference @ leading.buckets) / power
    noise_power = (measurement.noise or 0.0) ** 2 + (scale * reference_noise) ** 2
    excess_power = max(float(np.mean((leading.buckets - scale * reference) ** 2)) - noise_power, 0.0)
    return scale, float(np.sqrt(excess_power / sensitivity))


def _attenuate_value(value: float, contrast: float, limit: float) -> float:
    """Return `value`, faded smoothly to 0 as `contrast` exceeds `limit`."""
    return value / (1 + (contrast / limit) ** 4) if contrast < 10 * limit else 0.0


def _select_leading_rows(measurement: Measurement, reference_buckets: np.ndarray) -> Measurement:
    """Return the first 2**k rows, provided that they hold enough of the reference.

    A fit to these seldom changes during a live run, and solvers reuse earlier work only while the earlier
    buckets stay identical.
    """
    powers = reference_buckets[measurement.rows] ** 2
    count = 2 ** (len(powers).bit_length() - 1)
    if powers[:count].sum() < 0.25 * powers.sum():
        return measurement
    return Measurement(measurement.rows[:count], measurement.buckets[:count], measurement.noise)


def _compute_probe_buckets(operator: Operator, rows: np.ndarray) -> np.ndarray:
    """Return the (scenes, rows) buckets of scenes of unit RMS contrast, less their constant part."""
    return remove_flat_component(_compute_responses(operator)[1][:, rows], operator.flat_buckets[rows])


def _is_low_contrast(measurement: Measurement, residual_rms: float, operator: Operator) -> bool:
    probes = _compute_probe_buckets(operator, measurement.rows)
    limit = _MAX_UNMEASURED_NOISE * _measure_light_level(measurement, operator)
    return residual_rms <= limit * float(np.sqrt(np.mean(probes**2)))


def _compute_power_limit(freedom: int) -> float:
    """Return the largest plausible mean square of `freedom` samples of unit noise."""
    return _VARIANCE_MARGIN * (1 + _BAND_SIGMAS * float(np.sqrt(2 / freedom)))


def _compute_band_limit(band_size: int, count: int, operator: Operator) -> float:
    """Return the largest plausible ratio of a band's back-projected noise power to that of the probes."""
    if not isinstance(operator, DenseOperator):
        return _compute_power_limit(min(band_size, count))
    # Non-orthogonal patterns weight the noise unevenly, which lowers the degrees of freedom and skews the
    # distribution. The probes' mean is noisy too. The quantile is Wilson and Hilferty's for chi-squared.
    freedom = 1 / ((1 / band_size + 1 / count) * (1 + 1 / _PROBE_COUNT))
    variance = 2 / (9 * freedom)
    return _VARIANCE_MARGIN * (1 - variance + _BAND_SIGMAS * float(np.sqrt(variance))) ** 3


def _measure_light_level(total: Measurement, operator: Operator) -> float:
    """Return the magnitude of the best-fitting constant image, or 0 if it is within the noise."""
    flat = operator.flat_buckets[total.rows]
    norm = float(np.linalg.norm(flat))
    if norm < 1e-6:
        return 0.0
    projection = abs(float(flat @ total.buckets)) / norm
    noise = np.std(remove_flat_component(total.buckets, flat)) if total.noise is None else total.noise
    return projection / norm if projection > _MIN_LEVEL_SIGMAS * noise else 0.0


@lru_cache(maxsize=1)
def _compute_responses(operator: Operator) -> tuple[np.ndarray, np.ndarray]:
    """Return the buckets of the five quadratic shading terms, and of 1/f scenes of unit contrast."""
    height, width = operator.shape
    frequency = np.hypot(*np.ogrid[:height, :width])
    amplitudes = np.divide(1, frequency, out=np.zeros(operator.shape), where=frequency > 0)
    scenes = compute_inverse_dct(
        amplitudes * np.random.default_rng(0).standard_normal((_PROBE_COUNT, height, width))
    )
    shading = _build_shading_terms(operator.shape)
    buckets = compute_buckets(operator, np.concatenate([shading, scenes / scenes.std()]))
    return buckets[: len(shading)], buckets[len(shading) :]


def _build_shading_terms(shape: tuple[int, ...]) -> np.ndarray:
    """Return the (5, height, width) terms of a quadratic, without the constant."""
    height, width = shape
    y, x = np.mgrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    return np.stack([y, x, y * y, x * x, x * y])


@lru_cache(maxsize=1)
def _compute_tile_buckets(operator: Operator) -> np.ndarray:
    """Return the (tiles, patterns) buckets of scenes that are 1 in one tile and 0 elsewhere."""
    tile_rows, tile_columns = (np.arange(side) * _TILES_PER_SIDE // side for side in operator.shape)
    labels = tile_rows[:, None] * _TILES_PER_SIDE + tile_columns
    return compute_buckets(operator, (labels == np.unique(labels)[:, None, None]).astype(float))
