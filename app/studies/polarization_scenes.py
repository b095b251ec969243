"""The objects of Xu et al. (2023), and their buckets on an ideal or a noisy bench."""

import string

import numpy as np
from PIL import Image, ImageDraw

from ...common.datasets.glyphs import draw_text
from ...common.images import resample_by_area
from ...patterns.operators import Operator
from ...sim_hardware.polarization import build_material_matrices

# A reading's noise as a fraction of the total for a half-lit pattern, as on the default bench.
_READING_NOISE = 3e-4
_CANVAS_PX = 256
# Polylines on a 10×10 grid, as x0, y0, x1, y1, ...
_CHINESE_STROKES = {
    "十": [(1, 5, 9, 5), (5, 1, 5, 9)],
    "大": [(1, 4, 9, 4), (5, 1, 5, 4, 4, 7, 1, 9), (5, 4, 6, 7, 9, 9)],
    "中": [(2, 7, 2, 3, 8, 3, 8, 7), (2, 6.5, 8, 6.5), (5, 0.5, 5, 9.5)],
    "山": [(5, 1, 5, 8), (1.5, 4, 1.5, 8, 8.5, 8), (8.5, 4, 8.5, 9)],
    "木": [(1, 3, 9, 3), (5, 0.5, 5, 9.5), (5, 3, 3, 6, 1, 8), (5, 3, 7, 6, 9, 8)],
    "工": [(2, 2, 8, 2), (5, 2, 5, 8), (1, 8, 9, 8)],
    "人": [(5, 1, 4.7, 4, 3.5, 7, 1, 9), (4.8, 3.5, 6.3, 7, 9, 9)],
    "王": [(2, 1.5, 8, 1.5), (2.5, 5, 7.5, 5), (1, 8.5, 9, 8.5), (5, 1.5, 5, 8.5)],
}


def draw_characters(kind: str, side: int) -> np.ndarray:
    """Render "letters" or "Chinese" characters as (count, side, side), with MNIST's size and weight."""
    if kind == "letters":
        canvases = [draw_text(letter, _CANVAS_PX, 0.0) for letter in string.ascii_uppercase]
    else:
        canvases = [Image.new("L", (_CANVAS_PX, _CANVAS_PX)) for _ in _CHINESE_STROKES]
        for canvas, strokes in zip(canvases, _CHINESE_STROKES.values(), strict=True):
            for stroke in strokes:
                points = [_CANVAS_PX * (0.125 + 0.075 * value) for value in stroke]
                ImageDraw.Draw(canvas).line(points, fill=255, width=_CANVAS_PX // 13, joint="curve")
    return resample_by_area(np.stack(list(map(np.asarray, canvases))) / 255, (side, side))


def simulate_buckets(
    objects: np.ndarray, operator: Operator, materials: str, brighter: float = 0.0, noisy: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Simulate the buckets of the parallel and perpendicular detectors.

    Parameters
    ----------
    objects
        (count, height, width): 1 on the object and 0 on the background.
    operator
        The measurement operator.
    materials
        "OBJECT,BACKGROUND", such as "steel,stone".
    brighter
        The object's excess reflectance, as a fraction of the background's.
    noisy
        Add the default bench's noise for patterns with inverses.

    Returns
    -------
    buckets : numpy.ndarray
        (count, patterns, 2).
    noise : numpy.ndarray
        (2,) standard deviations.
    """
    object_levels, background_levels = compute_detector_levels(materials, brighter)[:, :, None, None]
    buckets = operator.forward(
        background_levels + objects[:, None] * (object_levels - background_levels)
    ).swapaxes(1, 2)
    noise = np.full(2, np.sqrt(2) * _READING_NOISE * objects[0].size / 2 if noisy else 0.0)
    return buckets + noise * np.random.default_rng(0).standard_normal(buckets.shape), noise


def compute_detector_levels(materials: str, brighter: float) -> np.ndarray:
    """Return the (2, 2) intensities of the object and the background (rows) at each detector."""
    m22 = build_material_matrices(materials)[:, 1, 1]
    return np.array([[1 + brighter], [1]]) * np.stack([1 + m22, 1 - m22], axis=1) / 2
