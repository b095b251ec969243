"""Arithmetic on angles of linear polarization, in degrees. They have a period of 180°."""

import numpy as np


def wrap_angles(angles_deg: np.ndarray | float, centre_deg: float = 0.0) -> np.ndarray:
    """Return the equivalent angles within 90° of `centre_deg`."""
    return centre_deg + np.mod(np.subtract(angles_deg, centre_deg) + 90, 180) - 90


def angles_to_vectors(angles_deg: np.ndarray) -> np.ndarray:
    """Return (cos 2θ, sin 2θ) along a new first axis. Unlike angles, these can be averaged."""
    doubled_rad = np.radians(2 * angles_deg)
    return np.stack([np.cos(doubled_rad), np.sin(doubled_rad)])


def vectors_to_angles(vectors: np.ndarray) -> np.ndarray:
    """Return the angles, from -90° to 90°, of (2, ...) vectors such as (S1, S2)."""
    return np.degrees(np.arctan2(vectors[1], vectors[0])) / 2


def compute_mean_angle(angles_deg: np.ndarray) -> float:
    """Return the circular mean of the angles that are not NaN, or 0 if there are none."""
    return float(vectors_to_angles(np.nansum(angles_to_vectors(angles_deg.ravel()), axis=1)))
