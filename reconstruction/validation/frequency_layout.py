"""Where each function of an orthonormal transform lies in the frequency plane."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ...common.images import Shape
from ...patterns.fourier import FourierRows
from ...patterns.haar import HaarRows
from ...patterns.hadamard import HadamardRows, build_sign_bits, compute_sequencies
from .statistics import build_cosine_basis, compute_prior_spectrum


@dataclass(frozen=True, eq=False)
class FrequencyLayout:
    """Properties of a transform's functions. Each array is indexed like `TransformOperator.index`.

    Attributes
    ----------
    vertical, horizontal : numpy.ndarray
        Coordinates in a table whose adjacent entries have similar magnitudes.
    features : numpy.ndarray
        (functions, features) regressors for the logarithm of a coefficient's magnitude.
    is_grating : numpy.ndarray
        True for a function that a grating can excite alone.
    parent : numpy.ndarray or None
        For a wavelet, the function of the next coarser level that covers it.
    """

    vertical: np.ndarray
    horizontal: np.ndarray
    features: np.ndarray
    is_grating: np.ndarray
    parent: np.ndarray | None = None

    @cached_property
    def _table(self) -> np.ndarray:
        table = np.full((self.vertical.max() + 3, self.horizontal.max() + 3), -1)
        table[self.vertical + 1, self.horizontal + 1] = np.arange(len(self.vertical))
        return table

    def find_neighbours(self, functions: np.ndarray) -> np.ndarray:
        """Return the (functions, 8) adjacent functions, with -1 beyond the table."""
        vertical = self.vertical[functions, None] + np.array([0, 0, 0, 1, 1, 2, 2, 2])
        horizontal = self.horizontal[functions, None] + np.array([0, 1, 2, 0, 2, 0, 1, 2])
        return self._table[vertical, horizontal]


@lru_cache(maxsize=2)
def build_layout(transform: Any, shape: Shape) -> FrequencyLayout:
    """Return the layout of a Hadamard, Fourier or Haar `transform` of images of `shape`."""
    builders = {HadamardRows: _build_hadamard, FourierRows: _build_fourier, HaarRows: _build_haar}
    return builders[transform](*shape)


def _stack_features(variance: np.ndarray, *others: np.ndarray) -> np.ndarray:
    # The square lets the power law level off at the noise.
    log_variance = np.log(variance)
    return np.column_stack([log_variance, (log_variance - log_variance.min()) ** 2, *others])


def _build_hadamard(height: int, width: int) -> FrequencyLayout:
    vertical_power, horizontal_power = (
        ((1.0 - 2 * build_sign_bits(np.arange(side), side)) @ build_cosine_basis(side, side).T) ** 2
        for side in (height, width)
    )
    variance = (vertical_power @ compute_prior_spectrum(height, width) @ horizontal_power.T).ravel()
    vertical = np.repeat(compute_sequencies(height), width)
    horizontal = np.tile(compute_sequencies(width), height)
    anisotropy = np.log((vertical + 1) / (horizontal + 1))
    features = _stack_features(variance, vertical == 0, horizontal == 0, anisotropy, np.abs(anisotropy))
    is_checkerboard = (vertical + 1) * width == (horizontal + 1) * height
    is_grating = (vertical == 0) | (horizontal == 0) | (vertical == horizontal) | is_checkerboard
    return FrequencyLayout(vertical, horizontal, features, is_grating)


def _build_fourier(height: int, width: int) -> FrequencyLayout:
    frequency, is_sine = np.divmod(np.arange(2 * height * width), 2)
    vertical, horizontal = np.divmod(frequency, width)
    vertical = (vertical + height // 2) % height
    vertical_cycles = np.abs(vertical - height // 2)
    variance = compute_prior_spectrum(height + 1, 2 * width)[2 * vertical_cycles, 2 * horizontal]
    on_row, on_column = vertical_cycles == 0, horizontal == 0
    anisotropy = np.log((vertical_cycles + 1) / (horizontal + 1))
    # The step between opposite borders adds to the sines on both axes.
    features = _stack_features(variance, on_row, on_column, (on_row | on_column) * is_sine, anisotropy)
    return FrequencyLayout(vertical, 2 * horizontal + is_sine, features, np.ones(len(frequency), bool))


def _build_haar(height: int, width: int) -> FrequencyLayout:
    vertical, horizontal = np.divmod(np.arange(height * width), width)
    side = min(height, width)
    row, column = vertical * side // height, horizontal * side // width
    band_start = 2.0 ** np.floor(np.log2(np.maximum(np.maximum(row, column), 0.5)))
    features = _stack_features(band_start**-2.5, row >= band_start, column >= band_start)
    parent = vertical // 2 * width + horizontal // 2
    return FrequencyLayout(vertical, horizontal, features, np.zeros(len(row), bool), parent)
