"""Export of a plan's exposures as image files, for a display vendor's software."""

from pathlib import Path

import numpy as np
from PIL import Image

from ...common.errors import UsageError
from ...common.filesystem import check_path_unused
from ...common.images import Shape
from ...common.progress import ProgressCallback
from ...common.validation import check_name
from ...drivers.field import FieldSettings
from ...patterns.build import build_patterns, resolve_recipe
from ...patterns.dither import dither_exposures, get_dither_factor
from ...patterns.recipe import Recipe

FILE_TYPES = ("png", "bmp")
_MAX_FILES = 200_000
_GROUP_BATCH_SIZE = 16


def export_patterns(
    recipe: Recipe,
    out: str | Path,
    *,
    display: Shape | None = None,
    binary: bool = False,
    file_type: str = "png",
    report: ProgressCallback | None = None,
) -> int:
    """Write one numbered image file for each exposure, with each inverse after its pattern.

    Parameters
    ----------
    recipe : Recipe
        The patterns.
    out : str or Path
        A new directory.
    display : tuple of int, optional
        Height and width of a display, on which the patterns are centred and enlarged.
    binary : bool
        Whether to dither grey levels for a DMD. Requires `display`.
    file_type : str
        One of `FILE_TYPES`.
    report : callable, optional
        Called with the numbers of written and total files.

    Returns
    -------
    int
        The number of image files.
    """
    directory = Path(out)
    check_path_unused(directory)
    check_name(file_type, FILE_TYPES, "file type")
    recipe, stack = resolve_recipe(recipe)
    patterns = build_patterns(recipe, stack)
    group_count = patterns.grouping.group_count
    steps = patterns.grouping.steps
    file_count = group_count * steps
    if file_count > _MAX_FILES:
        raise UsageError(
            f"The plan has {file_count} exposures, over the limit of {_MAX_FILES} files. Lower `count`."
        )
    is_dithered = binary and not patterns.binary
    if is_dithered and display is None:
        raise UsageError("Dithering requires the display's size: give `display=HEIGHTxWIDTH`.")
    display = display or patterns.shape
    dither_factor = get_dither_factor(patterns, display) if is_dithered else 1
    placement = FieldSettings().compute_placement(
        (patterns.shape[0] * dither_factor, patterns.shape[1] * dither_factor), display
    )

    directory.mkdir(parents=True)
    if stack is not None:
        np.save(directory / "patterns.npy", stack)
    (recipe if stack is None else recipe.changed(patterns="patterns.npy")).to_toml(directory / "plan.toml")
    for first in range(0, group_count, _GROUP_BATCH_SIZE):
        exposures = patterns.exposures(range(first, min(first + _GROUP_BATCH_SIZE, group_count)))
        for index, exposure in enumerate(
            dither_exposures(exposures, dither_factor) if is_dithered else exposures, first * steps
        ):
            image = Image.new("L", (display[1], display[0]))
            cells = np.repeat(
                np.repeat(exposure, placement.cell_shape[0], axis=0), placement.cell_shape[1], axis=1
            )
            image.paste(Image.fromarray(cells), (placement.left, placement.top))
            if is_dithered or patterns.binary:
                image = image.convert("1", dither=Image.Dither.NONE)
            image.save(directory / f"{index:06}.{file_type}")
        if report:
            report(first * steps + len(exposures), file_count)
    return file_count
