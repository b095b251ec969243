"""Fourier patterns. Index `2 * frequency` is a coefficient's cosine pattern, and the next is its sine."""

import numpy as np
import scipy.fft

from ..common.images import Shape
from .operators import TransformOperator
from .pattern_set import ExposureGrouping, PatternSet, group_with_inverses, quantize_to_bytes
from .recipe import Recipe
from .stable_random import generate_permutation

_THREE_STEP_PHASES = 2 * np.pi * np.arange(3) / 3


def build_fourier_patterns(recipe: Recipe) -> PatternSet:
    """Build the three-step or four-step Fourier pattern set for `recipe`."""
    shape = recipe.shape
    index = _order_indices(recipe)[: recipe.get_pattern_count(recipe.pixel_count)]
    frequency, is_sine = np.divmod(index, 2)
    norm = _compute_norms(frequency, shape)

    if recipe.phase_steps == 4:
        gain, offset = (norm, 0.0) if recipe.pairs else (norm / 2, 0.5)
        grouping = ExposureGrouping.from_pattern_count(len(index), recipe.pairs)

        def render_groups(groups: slice) -> np.ndarray:
            return group_with_inverses(
                _render_fringes(frequency[groups], is_sine[groups] * np.pi / 2, shape), recipe.pairs
            )

    else:
        gain = norm
        offset = 0.0
        weights = 4 / 3 * np.array([np.cos(_THREE_STEP_PHASES), np.sin(_THREE_STEP_PHASES)])
        grouping = ExposureGrouping(np.cumsum(1 - is_sine) - 1, weights[is_sine], balanced=True)
        displayed_frequencies = frequency[is_sine == 0]

        def render_groups(groups: slice) -> np.ndarray:
            return np.stack(
                [
                    _render_fringes(displayed_frequencies[groups], phase, shape)
                    for phase in _THREE_STEP_PHASES
                ],
                axis=1,
            )

    operator = TransformOperator(FourierRows, shape, index, gain, offset)
    return PatternSet(operator, grouping, render_groups, binary=False, smooth=True)


class FourierRows:
    """The rows `index` of the orthonormal real Fourier basis, applied by FFT."""

    def __init__(self, shape: Shape, index: np.ndarray) -> None:
        self.shape = shape
        frequency, is_sine = np.divmod(index, 2)
        frequency_y, frequency_x = np.divmod(frequency, shape[1])
        self._half_shape = (shape[0], shape[1] // 2 + 1)
        # Indices into the half spectrum viewed as real numbers. An imaginary part is minus the sine's sum.
        self._index = 2 * (frequency_y * self._half_shape[1] + frequency_x) + is_sine
        self._scale = (1 - 2 * is_sine) / _compute_norms(frequency, shape)
        # The inverse transform counts each column twice, except the self-conjugate ones.
        self._inverse_scale = self._scale * np.where(2 * frequency_x % shape[1] == 0, 1, 0.5)

    def forward(self, images: np.ndarray, /) -> np.ndarray:
        """Map (..., height, width) images to (..., rows) coefficients."""
        spectrum = np.ascontiguousarray(scipy.fft.rfft2(images))
        interleaved = spectrum.view(np.finfo(spectrum.dtype).dtype).reshape(*images.shape[:-2], -1)
        return interleaved.take(self._index, axis=-1) * self._scale.astype(interleaved.dtype)

    def adjoint(self, values: np.ndarray, /) -> np.ndarray:
        """Map (..., rows) coefficients to (..., height, width) images."""
        spectrum = np.zeros((*values.shape[:-1], *self._half_shape), np.result_type(values, np.complex64))
        interleaved = spectrum.view(np.finfo(spectrum.dtype).dtype).reshape(*values.shape[:-1], -1)
        interleaved[..., self._index] = values * self._inverse_scale
        return np.asarray(scipy.fft.irfft2(spectrum, self.shape, norm="forward"))


def _get_conjugate_frequency(frequency: np.ndarray, shape: Shape) -> np.ndarray:
    frequency_y, frequency_x = np.divmod(frequency, shape[1])
    return -frequency_y % shape[0] * shape[1] + -frequency_x % shape[1]


def _compute_norms(frequency: np.ndarray, shape: Shape) -> np.ndarray:
    return np.sqrt(
        shape[0] * shape[1] * np.where(_get_conjugate_frequency(frequency, shape) == frequency, 1, 0.5)
    )


def _render_fringes(frequency: np.ndarray, phase: np.ndarray | float, shape: Shape) -> np.ndarray:
    frequency_y, frequency_x = np.divmod(frequency[:, None], shape[1])
    phase_y = 2 * np.pi * frequency_y * np.arange(shape[0]) / shape[0] - np.reshape(phase, (-1, 1))
    phase_x = 2 * np.pi * frequency_x * np.arange(shape[1]) / shape[1]
    # cos(phase_y + phase_x) as a product of two thin matrices, which avoids a cosine for each pixel.
    left = np.stack([np.cos(phase_y), -np.sin(phase_y)], axis=2).astype(np.float32)
    right = np.stack([np.cos(phase_x), np.sin(phase_x)], axis=1).astype(np.float32)
    return quantize_to_bytes(0.5 + 0.5 * (left @ right))


def _order_indices(recipe: Recipe) -> np.ndarray:
    height, width = recipe.shape
    frequency = np.arange(recipe.pixel_count)
    conjugate = _get_conjugate_frequency(frequency, recipe.shape)
    # A real image's spectrum is Hermitian, so only one of each conjugate pair is measured.
    column = frequency % width
    conjugate_column = conjugate % width
    frequency = frequency[
        (column < conjugate_column) | ((column == conjugate_column) & (frequency <= conjugate))
    ]
    if recipe.order == "random":
        frequency = frequency[generate_permutation(len(frequency), recipe.seed)]
    elif recipe.order == "zigzag":
        frequency_y, frequency_x = np.divmod(frequency, width)
        radius_squared = (np.minimum(frequency_y, height - frequency_y) * width) ** 2 + (
            frequency_x * height
        ) ** 2
        frequency = frequency[np.argsort(radius_squared, kind="stable")]
    has_sine = conjugate[frequency] != frequency
    return (2 * frequency[:, None] + [0, 1])[np.column_stack([np.ones_like(has_sine), has_sine])]
