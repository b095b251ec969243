"""Synthetic images with natural-scene statistics: a dead-leaves model of shaded, textured shapes."""

import numpy as np
import scipy.fft
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter

from ..images import Shape, resample_by_area

_OVERSAMPLING = 2


def generate_shapes(count: int, shape: Shape, seed: int) -> np.ndarray:
    """Return (count, *shape) dead-leaves images in [0, 1]."""
    rng = np.random.default_rng(seed)
    return np.stack([_generate_image(rng, shape) for _ in range(count)]).astype(np.float32)


def _generate_image(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    height, width = (side * _OVERSAMPLING for side in shape)
    leaf_count = int(np.exp(rng.uniform(np.log(4), np.log(200))))
    labels = _draw_leaf_labels(rng, leaf_count, (height, width))
    y, x = np.ogrid[-0.5 : 0.5 : height * 1j, -0.5 : 0.5 : width * 1j]
    # Large leaves are drawn first; the small ones on top are closer to mid-grey.
    grey_level = 0.5 + rng.uniform(-0.5, 0.5, leaf_count + 1) * np.linspace(
        1, rng.uniform(0.3, 1), leaf_count + 1
    )
    slope_y, slope_x = rng.normal(0, rng.uniform(0, 0.4), (2, leaf_count + 1))
    roughness = rng.exponential(rng.uniform(0, 0.08), leaf_count + 1)
    frequency = np.hypot(*np.ogrid[1 : height + 1, 1 : width + 1])
    texture = np.asarray(
        scipy.fft.idctn(rng.normal(size=frequency.shape) / frequency ** rng.uniform(0.7, 1.6))
    )
    image = (
        grey_level[labels]
        + slope_y[labels] * y
        + slope_x[labels] * x
        + roughness[labels] * texture / texture.std()
    )
    return np.clip(resample_by_area(gaussian_filter(image, rng.exponential(0.7)), shape), 0, 1)


def _draw_leaf_labels(rng: np.random.Generator, leaf_count: int, shape: Shape) -> np.ndarray:
    canvas = Image.new("L", (shape[1], shape[0]))
    draw = ImageDraw.Draw(canvas)
    for leaf in range(1, leaf_count + 1):
        centre = rng.uniform(0, shape[::-1])
        radii = 0.7 * max(shape) * leaf**-0.6 * np.exp(rng.normal(0, 0.6, 2))
        vertex_count = rng.choice([3, 4, 4, 24, 24])
        angles = 2 * np.pi * (np.arange(vertex_count) + 0.5) / vertex_count
        angle = rng.uniform(0, np.pi)
        is_rotated = rng.random() < 0.7
        rotation = np.exp(1j * (angle if is_rotated else 0.0))
        outline = rotation * (radii[0] * np.cos(angles) + 1j * radii[1] * np.sin(angles))
        draw.polygon([(centre[0] + point.real, centre[1] + point.imag) for point in outline], fill=leaf)
    return np.asarray(canvas)
