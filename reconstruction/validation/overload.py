"""Finding readings that an instrument marked as overloaded, or that its range clipped."""

import numpy as np

# SCPI instruments give 9.9e37 for an overload and 9.91e37 for no value.
_OVERLOAD_LIMIT = 1e30
_MIN_CLIPPED_COUNT = 4
_COMPARED_VALUE_COUNT = 20


def find_overloads(readings: np.ndarray) -> np.ndarray:
    """Return a mask of the readings that hold an instrument's overload value."""
    return np.abs(readings) > _OVERLOAD_LIMIT


def find_clipped(readings: np.ndarray) -> np.ndarray:
    """Return a mask of one detector's `readings` that pile up at their largest magnitude."""
    magnitudes = np.abs(readings)
    values, counts = np.unique(magnitudes[np.isfinite(magnitudes)], return_counts=True)
    # A scene without noise, or a coarse converter, repeats other values too.
    is_continuous = len(values) > _COMPARED_VALUE_COUNT and 2 * counts[-1] < counts.sum()
    if is_continuous and counts[-1] >= _MIN_CLIPPED_COUNT * counts[-_COMPARED_VALUE_COUNT:-1].max():
        return magnitudes == values[-1]
    return np.zeros(readings.shape, bool)
