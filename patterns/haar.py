"""Haar patterns, indexed as in the Mallat layout. Each wavelet is its second half minus its first."""

from dataclasses import dataclass, replace

import numpy as np

from ..common.errors import UsageError
from ..common.images import Shape
from .operators import TransformOperator, gather_entries, scatter_entries
from .pattern_set import ExposureGrouping, PatternSet
from .recipe import Recipe
from .stable_random import generate_permutation


def build_haar_patterns(recipe: Recipe) -> PatternSet:
    """Build the Haar pattern set for `recipe`, which must have `pairs` set and power-of-two sides."""
    recipe.require_powers_of_two()
    if not recipe.pairs:
        raise UsageError("haar patterns are shown as a positive and a negative part, so they need pairs.")
    shape = recipe.shape
    support_table = np.empty(shape, int)
    for height, width in _get_level_shapes(shape):
        support_table[:height, :width] = 2 * shape[0] // height
    index = np.argsort(-support_table.ravel(), kind="stable")
    if recipe.order == "random":
        index = index[generate_permutation(len(index), recipe.seed)]
    index = index[: recipe.get_pattern_count(recipe.pixel_count)]
    support_px = support_table.ravel()[index]

    def render_groups(groups: slice) -> np.ndarray:
        positions = np.divmod(index[groups], shape[1])
        profile_y, profile_x = (
            _make_wavelet_profiles(positions[axis], support_px[groups], shape[axis]) for axis in (0, 1)
        )
        signs = profile_y[:, :, None] * profile_x[:, None]
        return np.stack([signs > 0, signs < 0], axis=1) * np.uint8(255)

    grouping = replace(ExposureGrouping.from_pattern_count(len(index), pairs=True), balanced=False)
    return PatternSet(
        TransformOperator(HaarRows, shape, index, support_px.astype(float)), grouping, render_groups, True
    )


@dataclass(frozen=True, eq=False)
class HaarRows:
    """The rows `index` of the orthonormal Haar basis."""

    shape: Shape
    index: np.ndarray

    def forward(self, images: np.ndarray, /) -> np.ndarray:
        """Map (..., height, width) images to (..., rows) coefficients."""
        coefficients = images.astype(np.result_type(images, np.float32))
        for height, width in _get_level_shapes(self.shape):
            block = coefficients[..., :height, :width]
            for view in (block, block.swapaxes(-1, -2)):
                first = view[..., 0::2]
                second = view[..., 1::2]
                view[...] = np.concatenate([first + second, second - first], axis=-1)
            block /= 2
        return gather_entries(coefficients, self.index)

    def adjoint(self, values: np.ndarray, /) -> np.ndarray:
        """Map (..., rows) coefficients to (..., height, width) images."""
        coefficients = scatter_entries(values, self.index, self.shape)
        for height, width in reversed(_get_level_shapes(self.shape)):
            block = coefficients[..., :height, :width]
            for view in (block, block.swapaxes(-1, -2)):
                sums, differences = np.split(view, 2, axis=-1)
                # One statement, because `sums` and `differences` are views of the array being written.
                view[..., 0::2], view[..., 1::2] = sums - differences, sums + differences
            block /= 2
        return coefficients


def _get_level_shapes(shape: Shape) -> list[Shape]:
    """Return the shape of the top-left block that each level transforms, finest first."""
    return [(shape[0] >> level, shape[1] >> level) for level in range(min(shape).bit_length() - 1)]


def _make_wavelet_profiles(position: np.ndarray, support_px: np.ndarray, length: int) -> np.ndarray:
    """Return (patterns, length) profiles of -1, 0 and 1 along one axis."""
    is_difference, cell = np.divmod(position[:, None], length // support_px[:, None])
    pixel_cell, offset_in_cell = np.divmod(np.arange(length), support_px[:, None])
    signs = np.where((is_difference == 1) & (2 * offset_in_cell < support_px[:, None]), -1, 1)
    return (signs * (pixel_cell == cell)).astype(np.int8)
