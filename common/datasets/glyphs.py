"""Synthetic images of digits and letters, for scenes and for training without a download."""

import string
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..images import Shape, resample_by_area

_CANVAS_PX = 128
# Digits are the most common test objects, so they make up about half of the samples.
_CHARACTERS = string.digits * 3 + string.ascii_uppercase


@lru_cache(maxsize=512)
def draw_text(text: str, side_px: int, boldness: float = 0.02) -> Image.Image:
    """Render white `text` centred on a black square, filling 70 % of it.

    Parameters
    ----------
    text
        The characters to render.
    side_px
        The side of the returned image.
    boldness
        The added stroke width, as a fraction of `side_px`.
    """
    font = ImageFont.load_default(side_px)
    stroke_px = round(boldness * side_px)
    left, top, right, bottom = font.getbbox(text, stroke_width=stroke_px)
    canvas_px = round(max(right - left, bottom - top, 1) / 0.7)
    canvas = Image.new("L", (canvas_px, canvas_px))
    origin = ((canvas_px - left - right) / 2, (canvas_px - top - bottom) / 2)
    ImageDraw.Draw(canvas).text(origin, text, fill=255, font=font, stroke_width=stroke_px)
    return canvas.resize((side_px, side_px), Image.Resampling.BILINEAR)


def generate_glyphs(count: int, shape: Shape, seed: int) -> np.ndarray:
    """Return (count, *shape) characters in [0, 1] with random weight, slant, size and position."""
    rng = np.random.default_rng(seed)
    corners = np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)]) * _CANVAS_PX / 2
    glyphs = np.empty((count, *shape), np.float32)
    for index in range(count):
        upright = draw_text(rng.choice(list(_CHARACTERS)), _CANVAS_PX, int(rng.integers(6)) / _CANVAS_PX)
        warp = np.eye(2) * rng.uniform(0.95, 1.15) + rng.normal(0, 0.08, (2, 2))
        quad = corners @ warp + _CANVAS_PX * (0.5 + rng.normal(0, 0.02, 2) + rng.normal(0, 0.03, (4, 2)))
        warped = upright.transform(
            upright.size, Image.Transform.QUAD, quad.ravel().tolist(), Image.Resampling.BILINEAR
        )
        glyphs[index] = resample_by_area(np.asarray(warped, np.float32) / 255, shape)
    return np.clip(glyphs, 0, 1)
