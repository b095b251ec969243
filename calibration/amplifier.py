"""Faults that make a reading differ from the light: AC coupling, saturation and automatic brightness."""

import numpy as np

from ..acquisition.storage.schema import Fault
from .photometer import Photometer
from .step_response import StepRecording
from .unsynchronized_recorder import compute_tapered_mean

# As a fraction of white. Speckle alone causes about a third of this.
BOOST_LIMIT = 0.03
# The inverse of the longest AC-coupling time constant that is reported.
DROOP_LIMIT_PER_S = 0.1
# In standard errors.
_SIGNIFICANCE = 4
# The pulse test cannot resolve a shorter time constant.
_MIN_COUPLING_S = 0.02
_PAIR_COUNT = 4
# A weaker channel mostly holds crosstalk from the other.
_MIN_CHANNEL_FRACTION = 0.05
_LEVEL_COUNT = 6
# From a photodiode's gradual compression to a hard limit.
_KNEE_EXPONENTS = np.array([2, 2.5, 3, 4, 6, 10, 30])


def estimate_droop_rate(white_v: np.ndarray, black_v: np.ndarray, sample_rate_hz: float) -> np.ndarray:
    """Return the (channels,) rate per second at which two (samples, channels) levels approach each other.

    Behind AC coupling it is the inverse of the time constant. Behind a slow detector it is negative.
    """
    length = min(len(white_v), len(black_v)) // 2
    early_v, late_v = (
        compute_tapered_mean(white_v[start : start + length] - black_v[start : start + length])
        for start in (0, length)
    )
    mean = (early_v + late_v) / 2
    return (
        np.divide(early_v - late_v, mean, out=np.zeros_like(mean), where=mean != 0) * sample_rate_hz / length
    )


def find_coupling_fault(steps: StepRecording, coupling_time_s: float | None) -> Fault | None:
    """Return the fault `ac-coupling`, from the pulse test's `coupling_time_s` or the droop of `steps`."""
    if coupling_time_s is None:
        recording = steps.recording
        holds = [recording.get_samples_v(index, *steps.window_s) for index in range(1, len(steps.levels_v))]
        rates = np.array(
            [
                estimate_droop_rate(white_v, black_v, recording.sample_rate_hz)
                for white_v, black_v in zip(holds[0::2], holds[1::2], strict=True)
            ]
        )
        significant = rates.mean(0) > _SIGNIFICANCE * rates.std(0, ddof=1) / np.sqrt(len(rates))
        rate = np.max(rates.mean(0)[significant & steps.modulated_channels], initial=0)
        if rate <= DROOP_LIMIT_PER_S:
            return None
        coupling_time_s = float(1 / rate)
    duration = f"{coupling_time_s:.2g} s"
    if coupling_time_s < _MIN_COUPLING_S:
        duration = f"under {_MIN_COUPLING_S:g} s"
    return Fault(
        "ac-coupling",
        f"the signal decays under steady light, with a time constant of {duration}",
        "Switch the amplifier and the card to DC coupling, and remove any high-pass filter or series "
        "capacitor. A sound card's input is always AC-coupled.",
    )


def measure_boost(photometer: Photometer) -> np.ndarray:
    """Return the (photodiodes,) fraction by which an image and its inverse together exceed white.

    It is 0 where it is within the noise, and on a channel with little light.
    """
    steps = photometer.step_recording
    pairs = photometer.create_complementary_pairs(_PAIR_COUNT)
    fractions = photometer.measure_fractions(pairs.reshape(-1, *pairs.shape[2:]))
    sums = fractions.reshape(_PAIR_COUNT, 2, -1).sum(1)
    boost = sums.mean(0) - 1
    contrast_v = np.abs(steps.contrast_v)
    significant = np.abs(boost) * contrast_v > 10 * steps.level_noise_v
    # The sums scatter if the scene moves.
    significant &= np.abs(boost) > _SIGNIFICANCE * sums.std(0, ddof=1) / np.sqrt(_PAIR_COUNT)
    return np.where(significant & (contrast_v > _MIN_CHANNEL_FRACTION * contrast_v.max()), boost, 0)


def find_linearity_fault(photometer: Photometer, boost: np.ndarray) -> Fault | None:
    """Return `amplifier-saturation` or `auto-brightness` if `boost`, from `measure_boost`, is too large."""
    channel = int(np.abs(boost).argmax())
    # The boost is proportional to the lit fraction of the white image.
    if abs(boost[channel]) <= BOOST_LIMIT * photometer.step_recording.lit_fraction:
        return None
    evidence = f"a pattern and its inverse add up to {1 + boost[channel]:.1%} of white"
    if boost[channel] > 0 and _is_saturating(_measure_transfer_curve(photometer)[:, channel]):
        white_v = np.abs(photometer.step_recording.levels_v[1::2, channel]).mean()
        return Fault(
            "amplifier-saturation",
            f"{evidence}, and the signal flattens toward {white_v:.2g} V, inside the input range",
            "Lower the amplifier's gain or dim the light; reverse-bias a bare photodiode. "
            "A wider input range does not help.",
        )
    return Fault(
        "auto-brightness",
        evidence,
        "Turn off dynamic brightness, dynamic contrast and eco mode. If the display has none, "
        "a photodiode is saturating: bias it, or dim the light.",
    )


def _measure_transfer_curve(photometer: Photometer) -> np.ndarray:
    """Return the (levels - 1, photodiodes) signal, as a fraction of white, with 1, 2, ... parts lit.

    Each level is averaged over all cyclic choices of its parts, so the scene's structure cancels.
    """
    parts = np.random.default_rng(2).integers(_LEVEL_COUNT, size=photometer.step_recording.white_image.shape)
    shifts = np.arange(_LEVEL_COUNT)[:, None, None]
    lit = (parts + shifts) % _LEVEL_COUNT < np.arange(1, _LEVEL_COUNT)[:, None, None, None]
    fractions = photometer.measure_fractions(lit.reshape(-1, *parts.shape) * np.uint8(255))
    return fractions.reshape(_LEVEL_COUNT - 1, _LEVEL_COUNT, -1).mean(1)


def _is_saturating(curve: np.ndarray) -> bool:
    """Return whether a limiter fits the (levels - 1,) `curve` better than a gain that depends on the image.

    A limiter is linear at low light and bends near its limit. Automatic brightness bends at every level.
    """
    light = np.arange(1, _LEVEL_COUNT) / _LEVEL_COUNT
    parabola = light * (1 - light)
    gain_residual = curve - light - parabola * (parabola @ (curve - light)) / (parabola @ parabola)
    overdrive = np.geomspace(0.1, 100, 1000)[:, None, None]
    knee = _KNEE_EXPONENTS[:, None]
    limited = light * ((1 + overdrive**knee) / (1 + (overdrive * light) ** knee)) ** (1 / knee)
    return bool(np.sum((curve - limited) ** 2, axis=-1).min() < gain_residual @ gain_residual)
