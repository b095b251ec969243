"""ROI statistics, line profiles and image differences."""

from dataclasses import dataclass

import numpy as np

from ...common.angles import angles_to_vectors, compute_mean_angle, vectors_to_angles, wrap_angles
from ...common.images import Area, Shape, resample_by_area

Point = tuple[float, float]
"""(row, column) in pixels, from the top left corner of the first pixel."""


@dataclass(frozen=True)
class RegionStatistics:
    """The mean, sample standard deviation and pixel count of a region."""

    mean: float
    standard_deviation: float
    pixel_count: int
    circular: bool = False
    """True for angles in degrees, whose differences are taken modulo 180°."""


def compute_region_statistics(
    image: np.ndarray, region: Area, channel: str = "total"
) -> RegionStatistics | None:
    """Compute the statistics of the finite pixels in a rectangle.

    Parameters
    ----------
    image : ndarray
        Shape (height, width).
    region : tuple
        (top, left, height, width) in pixels.
    channel : str
        With "aop", the statistics are circular.

    Returns
    -------
    RegionStatistics or None
        None if fewer than two pixels are finite.
    """
    top, left, height, width = map(int, region)
    values = image[top : top + height, left : left + width]
    values = values[np.isfinite(values)]
    if values.size < 2:
        return None
    if channel != "aop":
        return RegionStatistics(float(values.mean()), float(values.std(ddof=1)), values.size)
    mean = compute_mean_angle(values)
    deviation = np.sqrt(np.sum(wrap_angles(values - mean) ** 2) / (values.size - 1))
    return RegionStatistics(mean, float(deviation), values.size, circular=True)


def compute_contrast_to_noise(region: RegionStatistics, background: RegionStatistics) -> float:
    """Return the contrast-to-noise ratio, |μ₁ − μ₂| / √((σ₁² + σ₂²) / 2)."""
    noise = np.sqrt((region.standard_deviation**2 + background.standard_deviation**2) / 2)
    difference = region.mean - background.mean
    if region.circular:
        difference = wrap_angles(difference)
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.abs(difference) / noise)


def sample_line_profile(
    image: np.ndarray, start: Point, end: Point, channel: str = "total"
) -> tuple[np.ndarray, np.ndarray]:
    """Sample an image along a line, about four times per pixel, without interpolation.

    Parameters
    ----------
    image : ndarray
        Shape (height, width).
    start, end : tuple
        The (row, column) ends of the line.
    channel : str
        With "aop", the values lie within 90° of their circular mean.

    Returns
    -------
    distances, values : ndarray
        Each sample's distance from `start` in pixels, and the value of the pixel under it.
    """
    length = float(np.hypot(*np.subtract(end, start)))
    points = np.linspace(start, end, 2 + int(4 * length))
    rows, columns = np.clip(points.astype(int), 0, np.array(image.shape) - 1).T
    values = image[rows, columns]
    if channel == "aop":
        values = wrap_angles(values, compute_mean_angle(values))
    return np.linspace(0, length, len(points)), values


def subtract_angles(angles_deg: np.ndarray, reference_deg: np.ndarray) -> np.ndarray:
    """Return the difference of two AoLP images, within ±90°, on the pixel grid of `angles_deg`."""
    if reference_deg.shape != angles_deg.shape:
        reference_deg = _resample_angles(reference_deg, angles_deg.shape)
    return wrap_angles(angles_deg - reference_deg)


def _resample_angles(angles_deg: np.ndarray, shape: Shape) -> np.ndarray:
    vectors = resample_by_area(np.nan_to_num(angles_to_vectors(angles_deg)), shape)
    return np.where(np.hypot(*vectors) > 1e-6, vectors_to_angles(vectors), np.nan)
