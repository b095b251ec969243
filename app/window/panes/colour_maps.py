"""Colour maps, and the default map and limits of each channel."""

from functools import cache

import numpy as np
import pyqtgraph as pg

from ....common.io.image_writer import compute_display_range, map_angles_to_colours

GREY = "grey"
DIVERGING = "blue, black, orange"
CYCLIC = "cyclic"
_SIGNED_CHANNELS = ("polarization", "s2", "s1_normalized", "difference")
_CONTROL_COLOURS = {
    GREY: ("#000000", "#ffffff"),
    # Both arms span most of the range of lightness, so an image of one sign loses no contrast.
    DIVERGING: ("#d5f3ff", "#4aa3e8", "#1c4585", "#000000", "#7a2c12", "#ec8420", "#fff3c4"),
}
_PYQTGRAPH_MAPS = {"viridis": "viridis", "inferno": "inferno", "blue, white, red": "CET-D1A"}
COLOUR_MAPS = (*_CONTROL_COLOURS, *_PYQTGRAPH_MAPS, CYCLIC)


@cache
def get_colour_table(name: str) -> np.ndarray:
    """Return the (256, 3) uint8 lookup table of a map in `COLOUR_MAPS`."""
    if name == CYCLIC:
        return map_angles_to_colours(np.linspace(-90, 90, 256))
    colours = (
        pg.ColorMap(None, _CONTROL_COLOURS[name])
        if name in _CONTROL_COLOURS
        else pg.colormap.get(_PYQTGRAPH_MAPS[name])
    )
    assert colours
    return np.asarray(colours.getLookupTable(nPts=256, alpha=False))


def get_default_colour_map(channel: str) -> str:
    """Return the cyclic map for angles, the diverging map for signed channels, and grey otherwise."""
    if channel == "aop":
        return CYCLIC
    return DIVERGING if channel in _SIGNED_CHANNELS else GREY


def compute_levels(image: np.ndarray, channel: str, colour_map: str) -> tuple[float, float]:
    """Return automatic (low, high) limits; symmetric for a signed channel in a diverging map."""
    if channel == "aop":
        return -90.0, 90.0
    low, high = compute_display_range(image)
    if channel == "dolp":
        # Values over 1 reveal miscalibration, so they must not saturate.
        return 0.0, min(max(1.0, high), float(np.nanmax(image, initial=1.0)))
    if channel in _SIGNED_CHANNELS and colour_map.startswith("blue"):
        return -max(-low, high), max(-low, high)
    if channel not in _SIGNED_CHANNELS and high > 0:
        # Starting at zero and leaving headroom renders a uniform scene as uniform grey.
        return min(low, 0.0), max(high, 1.8 * float(np.nanmedian(image)))
    return low, high
