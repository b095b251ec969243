"""Image quality metrics. No other reconstruction code may read the ground truth."""

from dataclasses import dataclass

import numpy as np

from ..common.angles import angles_to_vectors, wrap_angles
from .gain_offset import match_gain_and_offset


@dataclass(frozen=True)
class Score:
    """PSNR and SSIM against the ground truth."""

    psnr_db: float
    ssim: float

    def __str__(self) -> str:
        return f"PSNR {self.psnr_db:.1f} dB, SSIM {self.ssim:.2f}"


def compute_psnr_db(image: np.ndarray, truth: np.ndarray) -> float:
    """Return the PSNR in dB, for a peak value of 1."""
    return float(-10 * np.log10(max(np.mean((image - truth) ** 2), 1e-20)))


def score(image: np.ndarray, truth: np.ndarray, channel: str = "total") -> Score | None:
    """Score an image after matching its gain and offset, which a rig leaves unknown.

    The gain is never negative, so an inverted image scores no better than a uniform one.

    Parameters
    ----------
    image
        (height, width). Pixels that are not finite are ignored.
    truth
        The ground truth, which is rescaled to [0, 1].
    channel
        With "aop", angles are compared modulo 180° without matching, and the peak is the largest possible
        error, 90°.

    Returns
    -------
    Score | None
        None if `truth` is uniform or has another shape.
    """
    from skimage.metrics import structural_similarity

    is_valid = np.isfinite(image + truth) if image.shape == truth.shape else np.zeros(1, bool)
    if channel == "aop" and is_valid.any():
        # SSIM needs values that are continuous across ±90°.
        vectors = (np.where(is_valid, (1 + angles_to_vectors(angles)) / 2, 0) for angles in (image, truth))
        ssim = structural_similarity(*vectors, data_range=1, channel_axis=0)
        errors = wrap_angles((image - truth)[is_valid]) / 90
        return Score(compute_psnr_db(errors, np.zeros_like(errors)), float(np.asarray(ssim)))
    if not is_valid.any() or np.ptp(truth[is_valid]) <= 1e-5 * np.abs(truth[is_valid]).max():
        return None
    truth = np.where(is_valid, (truth - truth[is_valid].min()) / np.ptp(truth[is_valid]), 0)
    matched = np.where(is_valid, match_gain_and_offset(np.where(is_valid, image, np.nan), truth), 0)
    ssim = structural_similarity(matched, truth, data_range=1)
    return Score(compute_psnr_db(matched[is_valid], truth[is_valid]), float(np.asarray(ssim)))
