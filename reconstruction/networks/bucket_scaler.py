"""Conversion of buckets to a network's training scale, regardless of a rig's gain and offset."""

from dataclasses import dataclass

import numpy as np

# Frames this far beyond the training set's range are taken to be in other units.
_RANGE_MARGIN = 1.5
# The common mode varies far more than the rest of a frame and would dominate it.
_COMMON_MODE_WEIGHT = 0.3


@dataclass(frozen=True, eq=False)
class BucketScaler:
    """Statistics of the training buckets, used to normalise a network's input."""

    centre: np.ndarray
    """(buckets,) the mean frame."""
    input_scales: np.ndarray
    """(2,) the divisors of a centred frame's differential part and of its common mode."""
    frame_std_quantiles: np.ndarray
    """The minimum, median and maximum of the frames' standard deviations."""
    flat: np.ndarray
    """(buckets,) the response to an image of ones; zero if the patterns are unknown."""
    background_quantiles: np.ndarray
    """The minimum, median and maximum of a frame's component along `flat` over the deviation of the rest."""

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays of a model. The keys are part of the file format."""
        return {
            "scale.centre": self.centre,
            "scale.spreads": self.input_scales,
            "scale.sizes": self.frame_std_quantiles,
            "scale.flat": self.flat,
            "scale.flat_shares": self.background_quantiles,
        }

    @classmethod
    def from_arrays(cls, stored: dict[str, np.ndarray]) -> "BucketScaler":
        """Deserialize the result of `to_arrays`."""
        return cls(
            centre=stored["scale.centre"],
            input_scales=stored["scale.spreads"],
            frame_std_quantiles=stored["scale.sizes"],
            flat=stored["scale.flat"],
            background_quantiles=stored["scale.flat_shares"],
        )

    @classmethod
    def fit(cls, frames: np.ndarray, flat: np.ndarray) -> "BucketScaler":
        """Compute the statistics of (count, buckets) `frames`, given the response `flat` to ones."""
        centred = frames - frames.mean(0)
        common_mode = centred.mean(1, keepdims=True)
        differential_std = float(np.std(centred - common_mode)) or 1.0
        input_scales = np.array(
            [differential_std, max(float(common_mode.std()) / _COMMON_MODE_WEIGHT, differential_std)]
        )
        background, detail = _split_background(frames, flat)
        frame_std_quantiles, background_quantiles = np.percentile(
            [frames.std(1), background / detail.std(1).clip(1e-300)], [0, 50, 100], axis=1
        ).T
        return cls(frames.mean(0), input_scales, frame_std_quantiles, flat, background_quantiles)

    def remove_background(self, rows: np.ndarray, buckets: np.ndarray) -> tuple[np.ndarray, float]:
        """Remove a uniform background if it is outside the range of the training images.

        Returns
        -------
        buckets : numpy.ndarray
            The buckets of `rows`, without the background.
        level : float
            The level that was removed, or 0.
        """
        minimum, median, maximum = self.background_quantiles
        background, detail = _split_background(buckets, self.flat[rows])
        expected_background = median * detail.std() * np.sign(detail @ self.centre[rows])
        excess = float(background - expected_background)
        level = excess if abs(excess) > _RANGE_MARGIN * (maximum - minimum) * detail.std() else 0.0
        return buckets - level * self.flat[rows], level

    def normalize_frames(self, frames: np.ndarray) -> np.ndarray:
        """Convert (count, buckets) `frames` in training units to float32 network inputs."""
        centred = frames - self.centre
        common_mode = centred.mean(1, keepdims=True)
        inputs = (centred - common_mode) / self.input_scales[0] + common_mode / self.input_scales[1]
        return inputs.astype(np.float32)

    def convert_to_training_units(self, rows: np.ndarray, buckets: np.ndarray) -> tuple[np.ndarray, float]:
        """Convert the `buckets` of `rows` to training units.

        Returns
        -------
        frame : numpy.ndarray
            A complete frame, with the training mean in place of unmeasured buckets.
        gain : float
            The gain that was divided out.
        """
        centre = self.centre[rows]
        minimum, median, maximum = self.frame_std_quantiles
        differential = buckets - buckets.mean()
        frame_std = float(differential.std())
        is_inverted = differential @ centre < -0.3 * len(rows) * frame_std * centre.std()
        is_in_range = minimum / _RANGE_MARGIN <= frame_std <= maximum * _RANGE_MARGIN
        gain = 1.0 if is_in_range and not is_inverted else frame_std / (median or 1)
        gain = -gain if is_inverted else gain
        deviation = buckets / (gain or 1) - centre
        max_offset = 5 * _COMMON_MODE_WEIGHT * _RANGE_MARGIN * self.input_scales[1]
        if gain != 1 or abs(deviation.mean()) > max_offset:
            deviation -= deviation.mean()
        frame = self.centre + deviation.mean()
        frame[rows] = centre + deviation
        return frame, gain


def _split_background(frames: np.ndarray, flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each frame's multiple of `flat` and the remainder, both independent of an offset."""
    frames = frames - frames.mean(-1, keepdims=True)
    flat = flat - flat.mean()
    background = frames @ flat / (flat @ flat or np.inf)
    return background, frames - np.multiply.outer(background, flat)
