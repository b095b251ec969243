"""Build the pattern set that a recipe describes."""

import pkgutil
from pathlib import Path

import numpy as np

from ..common.errors import UsageError
from ..common.io.arrays import split_key
from ..common.validation import check_name
from .custom import build_custom_patterns, read_display_patterns
from .families import PATTERN_FAMILIES
from .operators import TransformOperator
from .pattern_set import PatternSet
from .recipe import Recipe


def is_family(patterns: str) -> bool:
    """Return True for a family name and False for a file or directory. Raise `UsageError` otherwise."""
    if split_key(patterns)[0].suffix or (patterns not in PATTERN_FAMILIES and Path(patterns).is_dir()):
        return False
    check_name(patterns, PATTERN_FAMILIES, "pattern family")
    return True


def resolve_recipe[AnyRecipe: Recipe](recipe: AnyRecipe) -> tuple[AnyRecipe, np.ndarray | None]:
    """Return `recipe` with an explicit order and size, and the pattern stack if a run must store it."""
    family = PATTERN_FAMILIES[recipe.patterns] if is_family(recipe.patterns) else None
    orders = family.orders if family else ("natural",)
    if recipe.order not in (None, *orders):
        raise UsageError(
            f"{recipe.patterns} patterns have no '{recipe.order}' order. Choose from: {', '.join(orders)}."
        )
    recipe = recipe.changed(order=recipe.order or orders[0])
    if family:
        return recipe, pkgutil.resolve_name(family.builder)(recipe) if family.stored else None
    stack = read_display_patterns(recipe.patterns, recipe.shape)
    return recipe.changed(size=stack.shape[1:]), stack


def build_patterns(recipe: Recipe, stack: np.ndarray | None = None) -> PatternSet:
    """Build the pattern set for `recipe`.

    Parameters
    ----------
    recipe
        A `Plan`, or any other recipe.
    stack
        (patterns, height, width) custom or designed patterns, if they are already loaded.
    """
    if stack is None:
        recipe, stack = resolve_recipe(recipe)
    if stack is not None:
        return build_custom_patterns(stack[: recipe.get_pattern_count(len(stack))], recipe.pairs)
    return pkgutil.resolve_name(PATTERN_FAMILIES[recipe.patterns].builder)(recipe)


def find_reordering_indices(recipe: Recipe, patterns: PatternSet, order: str, count: int) -> np.ndarray:
    """Return the index in `patterns` of each of the first `count` patterns in `order`, or -1 if absent."""
    if not isinstance(patterns.operator, TransformOperator):
        raise UsageError(
            f"Only hadamard, fourier, haar and raster patterns can be reordered, not {recipe.patterns}."
        )
    reordered = build_patterns(recipe.changed(order=order, count=count, ratio=None)).operator
    assert isinstance(reordered, TransformOperator)
    row_indices = np.full(max(reordered.index.max(), patterns.operator.index.max()) + 1, -1)
    row_indices[patterns.operator.index] = np.arange(patterns.count)
    return row_indices[reordered.index]
