"""A photodiode's amplifier: saturation, then AC coupling."""

import numpy as np

from .settings import BenchSettings


class Amplifier:
    """One channel, sampled every `interval_s`. It starts in equilibrium with its first sample."""

    def __init__(self, settings: BenchSettings, interval_s: float) -> None:
        self._settings = settings
        self._interval_s = interval_s
        self._baseline_v: float | None = None

    def amplify_samples(self, volts: np.ndarray) -> np.ndarray:
        """Return the output for the next (samples,) `volts`, which are those of an ideal amplifier."""
        settings = self._settings
        if settings.amplifier_limit_v is not None:
            knee = settings.amplifier_knee
            volts = volts / (1 + np.abs(volts / settings.amplifier_limit_v) ** knee) ** (1 / knee)
        if settings.ac_coupling_s is None:
            return volts
        # A top-level import of SciPy would slow down start-up.
        from scipy.signal import lfilter

        decay = np.exp(-self._interval_s / settings.ac_coupling_s)
        previous_v = volts[0] if self._baseline_v is None else self._baseline_v
        baseline_v = lfilter([1 - decay], [1, -decay], volts, zi=[decay * previous_v])[0]
        self._baseline_v = float(baseline_v[-1])
        return volts - baseline_v
