"""Random binary and random grey patterns."""

from collections.abc import Callable

import numpy as np

from .memory_limits import check_set_size
from .operators import DenseOperator
from .pattern_set import ExposureGrouping, PatternSet, group_with_inverses
from .recipe import Recipe
from .stable_random import generate_integers


def build_random_binary_patterns(recipe: Recipe) -> PatternSet:
    """Build a set of random binary patterns in which a fraction ``recipe.fill`` of the cells is lit."""
    threshold = round(recipe.fill * 2**16)
    return _build_random_set(recipe, "<u2", lambda cells: (cells < threshold) * np.uint8(255), binary=True)


def build_random_grey_patterns(recipe: Recipe) -> PatternSet:
    """Build a set of random patterns with uniformly distributed grey levels."""
    return _build_random_set(recipe, "u1", lambda cells: cells, binary=False)


def _build_random_set(
    recipe: Recipe, dtype: str, convert_to_levels: Callable[[np.ndarray], np.ndarray], binary: bool
) -> PatternSet:
    count = recipe.get_pattern_count()
    height, width = recipe.shape
    speckle_px = recipe.speckle_px
    check_set_size(count, recipe.shape, "random")
    cell_rows = -(-height // speckle_px)
    cell_columns = -(-width // speckle_px)
    levels = convert_to_levels(
        generate_integers(recipe.seed, count * cell_rows * cell_columns, dtype)
    ).reshape(count, cell_rows, cell_columns)
    if speckle_px > 1:
        levels = np.ascontiguousarray(levels.repeat(speckle_px, 1).repeat(speckle_px, 2)[:, :height, :width])
    return PatternSet(
        DenseOperator(levels, 2 / 255, -1.0) if recipe.pairs else DenseOperator(levels, 1 / 255),
        ExposureGrouping.from_pattern_count(count, recipe.pairs),
        lambda groups: group_with_inverses(levels[groups], recipe.pairs),
        binary,
    )
