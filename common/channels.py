"""Polarization channels: their names, their weights and the images derived from them.

Buckets have one column per detector: parallel, then perpendicular. A pair of Stokes frames has four
columns; the last two are measured with the half-wave plate rotated by 22.5°.
"""

from collections.abc import Sequence

import numpy as np

from .angles import vectors_to_angles
from .errors import UsageError
from .validation import check_name

STOKES_ROTATION_DEG = 22.5
"""The half-wave plate rotation between the S1 and S2 frames."""
_WEIGHTS = {
    "total": (1, 1, 0, 0),
    "polarization": (1, -1, 0, 0),
    "parallel": (1, 0, 0, 0),
    "perpendicular": (0, 1, 0, 0),
    "s2": (0, 0, 1, -1),
}
# Derived channels, with the linear channels from whose images they are computed.
_LINEAR_COMPONENTS = {
    "s1_normalized": ("polarization", "total"),
    "aop": ("polarization", "total", "s2"),
    "dolp": ("polarization", "total", "s2"),
}
CHANNELS = ("total", "polarization", "parallel", "perpendicular", "s1_normalized")
"""The channels of a two-detector run. The first four are linear."""
STOKES_CHANNELS = ("s2", "aop", "dolp")
"""The additional channels of a run with Stokes frames."""
DETECTOR_NAMES = {1: ("total",), 2: ("parallel", "perpendicular")}
"""The channel that each detector measures, by detector count."""
_LABELS = {
    "total": "S0",
    "polarization": "S1",
    "parallel": "Parallel",
    "perpendicular": "Perpendicular",
    "s2": "S2",
    "s1_normalized": "S1/S0",
    "aop": "AoLP",
    "dolp": "DoLP",
}
# From the names in files of solopix 0.1 to the current names of the same quantities.
_RENAMED_CHANNELS = {"dolp": "s1_normalized", "degree": "dolp"}

# A ratio is undefined where S0 is below this fraction of its 99th percentile, or this multiple of its noise.
_MIN_INTENSITY_FRACTION = 0.05
_MIN_INTENSITY_SNR = 4.0
_MIN_DOLP_FOR_ANGLE = 0.05


def migrate_channel_name(channel: str) -> str:
    """Return the current name of a channel that was stored when `dolp` meant S1/S0."""
    return _RENAMED_CHANNELS.get(channel, channel)


def check_channel_name(channel: str) -> str:
    """Return `channel`, or raise `UsageError` if no channel has that name."""
    if channel == "degree":
        raise UsageError("There is no channel 'degree'. The degree of linear polarization is 'dolp'.")
    return check_name(channel, (*CHANNELS, *STOKES_CHANNELS), "channel")


def check_channel(channel: str, column_count: int) -> str:
    """Return `channel`, or raise `UsageError` if `column_count` bucket columns cannot provide it."""
    check_channel_name(channel)
    if column_count == 1 and channel != "total":
        raise UsageError(f"The '{channel}' channel needs two detectors, but there is one. Use 'total'.")
    if column_count < 4 and channel in STOKES_CHANNELS:
        alternative = ", or use 's1_normalized' for the signed ratio S1/S0" if channel == "dolp" else ""
        raise UsageError(
            f"The '{channel}' channel needs S2, from a second wave plate angle. "
            f"Acquire with `stokes`{alternative}."
        )
    return channel


def get_channel_weights(channel: str, column_count: int) -> np.ndarray:
    """Return the (column_count,) weights that combine bucket columns into a linear channel.

    Raises
    ------
    UsageError
        If `channel` is unknown, derived, or needs more columns.
    """
    if check_channel(channel, column_count) in _LINEAR_COMPONENTS:
        raise UsageError(
            f"The '{channel}' channel is derived from images and has no buckets. Use 'polarization'."
        )
    return np.array(_WEIGHTS[channel][:column_count], float)


def get_linear_components(channel: str) -> tuple[str, ...]:
    """Return the linear channels from which `channel` is computed; for a linear channel, itself."""
    return _LINEAR_COMPONENTS.get(channel, (channel,))


def combine_components(channel: str, images: Sequence[np.ndarray]) -> np.ndarray:
    """Compute a channel's image from the images of its linear components.

    Parameters
    ----------
    channel : str
        Any channel name.
    images : sequence of ndarray
        One (height, width) image per linear component, in the order of `get_linear_components`.

    Returns
    -------
    ndarray
        Shape (height, width). Ratios and angles (in degrees) are NaN where the signal is too weak.
    """
    if channel not in _LINEAR_COMPONENTS:
        return images[0]
    s1, s0 = images[:2]
    # Intensity is never negative, so the negative pixels estimate the noise.
    noise = float(np.sqrt(np.mean(s0[s0 < 0] ** 2))) if np.mean(s0 < 0) > 0.02 else 0.0
    threshold = max(_MIN_INTENSITY_FRACTION * float(np.percentile(s0, 99)), _MIN_INTENSITY_SNR * noise, 0.0)
    numerator = s1 if channel == "s1_normalized" else np.hypot(s1, images[2])
    ratio = np.divide(numerator, s0, out=np.full(s0.shape, np.nan), where=s0 > threshold)
    if channel == "aop":
        return np.where(ratio > _MIN_DOLP_FOR_ANGLE, vectors_to_angles(np.stack([s1, images[2]])), np.nan)
    # Values beyond 1 are kept, because they reveal miscalibration.
    return ratio


def get_channel_label(channel: str) -> str:
    """Return the display name of `channel`."""
    return _LABELS.get(channel, channel)
