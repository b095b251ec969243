"""Raster patterns: one lit pixel at a time."""

from dataclasses import dataclass

import numpy as np

from ..common.images import Shape
from .operators import TransformOperator, gather_entries, scatter_entries
from .pattern_set import ExposureGrouping, PatternSet, group_with_inverses
from .recipe import Recipe
from .stable_random import generate_permutation


def build_raster_patterns(recipe: Recipe) -> PatternSet:
    """Build the raster pattern set for `recipe`."""
    order = (
        generate_permutation(recipe.pixel_count, recipe.seed)
        if recipe.order == "random"
        else np.arange(recipe.pixel_count)
    )
    index = order[: recipe.get_pattern_count(recipe.pixel_count)]
    gain, offset = (2.0, -1.0) if recipe.pairs else (1.0, 0.0)

    def render_groups(groups: slice) -> np.ndarray:
        lit_pixels = index[groups]
        levels = np.zeros((len(lit_pixels), recipe.pixel_count), np.uint8)
        levels[np.arange(len(lit_pixels)), lit_pixels] = 255
        return group_with_inverses(levels.reshape(-1, *recipe.shape), recipe.pairs)

    operator = TransformOperator(RasterRows, recipe.shape, index, np.full(len(index), gain), offset)
    return PatternSet(
        operator, ExposureGrouping.from_pattern_count(len(index), recipe.pairs), render_groups, binary=True
    )


@dataclass(frozen=True, eq=False)
class RasterRows:
    """The rows `index` of the identity matrix."""

    shape: Shape
    index: np.ndarray

    def forward(self, images: np.ndarray, /) -> np.ndarray:
        """Map (..., height, width) images to (..., rows) pixel values."""
        return gather_entries(images, self.index)

    def adjoint(self, values: np.ndarray, /) -> np.ndarray:
        """Map (..., rows) pixel values to (..., height, width) images."""
        return scatter_entries(values, self.index, self.shape)
