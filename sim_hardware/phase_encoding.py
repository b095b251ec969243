"""A simulated coherent bench that encrypts an object with random phase masks."""

import numpy as np
import scipy.fft

from .settings import EncodingSettings


def encrypt(objects: np.ndarray, settings: EncodingSettings | None = None) -> np.ndarray:
    """Encrypt objects as C = IFT[FT(O e^iR1) e^iR2] e^iR3, where R1 to R3 are random phase masks.

    Parameters
    ----------
    objects
        (count, h, w) amplitudes.
    settings
        The number of masks, their seed and the recorded quantity.

    Returns
    -------
    numpy.ndarray
        (count, h × w) complex fields, or their intensities if `settings.intensity` is set.
    """
    settings = settings or EncodingSettings()
    input_mask, fourier_mask, output_mask = np.exp(
        2j * np.pi * np.random.default_rng(settings.key).random((3, *objects.shape[1:]))
    )
    field = np.asarray(scipy.fft.ifft2(scipy.fft.fft2(objects * input_mask) * fourier_mask))
    field = (field * output_mask if settings.masks == 3 else field).reshape(len(objects), -1)
    return np.abs(field) ** 2 if settings.intensity else field
