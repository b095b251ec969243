"""A diffuser between the display and the scene."""

import zlib
from functools import lru_cache

import numpy as np

from ..common.images import Shape

# The fraction of spatial frequencies on each axis that reaches the scene. It sets the speckle grain size.
_APERTURE = 0.7
_MAX_CACHE_BYTES = 2**27


def blur_images(images: np.ndarray, blur: float) -> np.ndarray:
    """Return (..., h, w) `images` under a Gaussian blur whose standard deviation is `blur` times the side.

    This models incoherent scattering. It is self-adjoint, so it can be applied once, to the scene.
    """
    from scipy.ndimage import gaussian_filter

    return gaussian_filter(images, [blur * side for side in images.shape[-2:]], axes=(-2, -1))


class SpeckleDiffuser:
    """Propagation of coherent light through a random phase screen to the far field."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        # Training runs show the same sequences for every object.
        self._cache: dict[tuple[int, tuple[int, ...]], np.ndarray] = {}

    def propagate_intensity(self, light: np.ndarray) -> np.ndarray:
        """Return the (count, h, w) intensity at the scene for the intensity `light` at the display."""
        key = zlib.crc32(light.data), light.shape
        if key in self._cache:
            return self._cache[key]
        screen, transfer = _create_phase_screens(self._seed, light.shape[1:])
        import scipy.fft

        field = np.asarray(scipy.fft.ifft2(scipy.fft.fft2(np.sqrt(light) * screen) * transfer))
        intensity = np.abs(field) ** 2
        if intensity.nbytes + sum(cached.nbytes for cached in self._cache.values()) < _MAX_CACHE_BYTES:
            self._cache[key] = intensity
        return intensity


@lru_cache(maxsize=4)
def _create_phase_screens(seed: int, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    screen, transfer = np.exp(2j * np.pi * np.random.default_rng(seed).random((2, *shape)))
    pupil = np.outer(*(np.abs(np.fft.fftfreq(side)) <= _APERTURE / 2 for side in shape))
    return screen.astype(np.complex64), (transfer * pupil / np.sqrt(pupil.mean())).astype(np.complex64)
