"""The commands for setting up a rig: devices and patterns."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ...acquisition.plan import Plan
from ...patterns.recipe import Recipe, parse_size
from .console import show_progress_bar
from .flags import add_setting_flags
from .options import PlanOption


def list_devices(
    identify: Annotated[bool, Option("--identify", help="Briefly show each screen's number on it.")] = False,
    rig: Annotated[
        str | None, Option(help="Search with this rig's settings, such as library_folder.")
    ] = None,
) -> None:
    """List the attached devices and their rig file settings."""
    from ..rigs.config import load_rig
    from ..rigs.discovery import discover_devices, identify_screens

    loaded_rig = load_rig(rig) if rig else None
    tables = (
        [loaded_rig.display, loaded_rig.detector, loaded_rig.wave_plate, loaded_rig.objects]
        if loaded_rig
        else []
    )
    for search in discover_devices(tables):
        if search.driver is None:
            print(f"{search.name}:\n    {search.error}")
            continue
        print(f"{search.name}: {search.driver.help}")
        for device in search.devices:
            table = {"driver": search.name} | device.settings
            settings = ", ".join(f"{name} = {json.dumps(value)}" for name, value in table.items())
            print(f"    {device.description}    [{search.driver.kind}] {settings}")
        if not search.devices:
            print(f"    {search.error or 'none found'}")
    if identify:
        identify_screens()


@add_setting_flags(Recipe)
def write_patterns(
    out: Annotated[Path, Option(help="A new directory for the image files.", show_default=False)],
    plan: PlanOption = None,
    display: Annotated[str | None, Option(help="Enlarge and centre for a display of HxW pixels.")] = None,
    binary: Annotated[bool, Option("--binary", help="Dither grey patterns, for a DMD.")] = False,
    file_type: Annotated[str, Option(help="png or bmp.")] = "png",
    **values: Any,
) -> None:
    """Write a plan's exposures as numbered image files.

    They are for display by a vendor's own software.
    """
    from ..io.patterns import export_patterns

    recipe = Plan.from_file_and_overrides(plan, values)
    display_shape = None if display is None else parse_size(display)
    with show_progress_bar("Writing") as report:
        exposure_count = export_patterns(
            recipe, out, display=display_shape, binary=binary, file_type=file_type, report=report
        )
    print(f"{out}: {exposure_count} exposures. Import their readings with --plan {out / 'plan.toml'}")
