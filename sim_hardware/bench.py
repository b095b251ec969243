"""The physical model shared by all simulated devices and emulators."""

from typing import Literal

import numpy as np

from ..drivers.clock import Clock
from .disturbances import Disturbance, apply_disturbances, create_disturbances
from .optics import Optics
from .projector_panel import ProjectorPanel
from .settings import BenchSettings
from .step_signals import StepSignal, Timeline

_DRIFT_PERIOD_S = 1800.0
_HISTORY_S = 3.0
# Disturbances start at this fraction of an exposure, which is inside every default averaging window.
_DISTURBANCE_PHASE = 0.6


class Bench:
    """The light path from the display to the detectors, as a function of time.

    A display writes with `show_sequence` and `show_static_image`, in advance or in real time. A `DaqCard`
    reads with `compute_detector_light`.
    """

    def __init__(self, settings: BenchSettings, clock: Clock) -> None:
        self.settings = settings
        self.clock = clock
        self.optics = Optics(settings)
        self.origin_s = clock.now()
        self.panel: ProjectorPanel | None = None
        self.detector_transmission = np.ones(2)
        """(2,) transmission in front of each detector; 0 while it is covered."""
        self.beam_blocked = False
        self.disturbances: list[Disturbance] = []
        self._disturbed_exposure_index: int | None = None
        self._timeline = Timeline()
        self._rng = np.random.default_rng([settings.seed, 2])

    def use_projector(self) -> None:
        """Apply a projector's gamma, refresh timing and colour sequence to all displayed images."""
        period_s = 1 / self.settings.panel_hz
        phase_offset_s = (self.settings.delay_s + self.settings.panel_phase * period_s) % period_s
        self.panel = ProjectorPanel(self.settings, self.origin_s + phase_offset_s - period_s)

    def schedule_disturbances(self, exposure_index: int) -> None:
        """Start the configured disturbances during exposure `exposure_index` of the next sequence."""
        self._disturbed_exposure_index = exposure_index

    def show_sequence(
        self,
        drive: np.ndarray,
        times_s: np.ndarray,
        sync: Literal["pulses", "patch"],
        *,
        idle_level: int = 0,
        pulse_fraction: float = 0.5,
        lit_fraction: float = 1.0,
    ) -> None:
        """Schedule a sequence of exposures, replacing anything scheduled after its start.

        Parameters
        ----------
        drive
            (count, h, w) uint8 drive levels.
        times_s
            (count + 1,) exposure boundaries on the bench's clock.
        sync
            "pulses" for one pulse per exposure, or "patch" for a patch lit during alternate exposures.
        idle_level
            The uniform drive level after the sequence.
        pulse_fraction
            The fraction of each exposure during which the sync pulse is high.
        lit_fraction
            With pulses, the fraction of each exposure after which the display returns to `idle_level`.
        """
        if self._disturbed_exposure_index is not None:
            index = min(self._disturbed_exposure_index, len(drive) - 1)
            self._start_disturbances(times_s[index], times_s[index + 1])
        idle_image = np.full_like(drive[:1], idle_level)
        light = np.vstack(
            [self._compute_light(drive, times_s[:-1]), self._compute_light(idle_image, times_s[-1:])]
        )
        has_sync_edge = self._rng.random(len(drive)) >= self.settings.lost_edges
        if sync == "patch":
            patch = (np.arange(len(drive)) % 2 == 0) == has_sync_edge
            self._timeline.overwrite_steps(StepSignal(times_s, np.column_stack([light, np.r_[patch, 0]])))
            return
        phases = np.unique([0, pulse_fraction, lit_fraction])
        phases = phases[phases < 1]
        levels = np.empty((len(drive), len(phases), 3))
        levels[..., :2] = np.where(phases[:, None] < lit_fraction, light[:-1, None], light[-1])
        levels[..., 2] = has_sync_edge[:, None] & (phases < pulse_fraction)
        change_times_s = times_s[:-1, None] + np.diff(times_s)[:, None] * phases
        self._timeline.overwrite_steps(
            StepSignal(
                np.r_[change_times_s.ravel(), times_s[-1]],
                np.vstack([levels.reshape(-1, 3), [*light[-1], 0]]),
            )
        )

    def show_static_image(self, image: np.ndarray, sync: float = 0.0) -> None:
        """Show the (h, w) uint8 `image` from now on, replacing anything scheduled."""
        now_s = np.array([self.clock.now()])
        self._timeline.overwrite_steps(
            StepSignal(now_s, np.column_stack([self._compute_light(image[None], now_s), [sync]]))
        )

    def compute_detector_light(self, start_s: float, end_s: float) -> StepSignal:
        """Return the light and sync levels over a past interval. Calls must be in time order."""
        delay_s = self.settings.delay_s
        if self.panel:
            times_s, levels = self.panel.compute_output(self._timeline, start_s, end_s)
        else:
            times_s, levels = self._timeline.get_steps(start_s - delay_s, end_s - delay_s)
            times_s = times_s + delay_s
        self._timeline.discard_steps_before(start_s - _HISTORY_S)
        # A slow sinusoid fades the lamp at the configured rate for minutes without reaching zero.
        rate = self.settings.drift_per_minute / 60
        period_s = min(_DRIFT_PERIOD_S, 3 / (abs(rate) or 1e-9))
        lamp_gain = 1 - rate * period_s / (2 * np.pi) * np.sin(
            2 * np.pi * (times_s - self.origin_s) / period_s
        )
        transmission = np.zeros(2) if self.beam_blocked else self.detector_transmission
        light = StepSignal(
            times_s, levels * np.column_stack([np.outer(lamp_gain, transmission), np.ones_like(lamp_gain)])
        )
        return apply_disturbances(light, self.disturbances, end_s)

    def _start_disturbances(self, start_s: float, end_s: float) -> None:
        light_start_s = start_s + self.settings.delay_s
        if self.panel:
            light_start_s = self.panel.get_next_refresh_s(light_start_s)
        time_s = light_start_s + _DISTURBANCE_PHASE * (end_s - start_s)
        self.disturbances = self.disturbances + create_disturbances(self.settings, time_s)
        self._disturbed_exposure_index = None

    def _compute_light(self, drive: np.ndarray, times_s: np.ndarray) -> np.ndarray:
        return self.optics.compute_detected_light(
            drive, times_s - self.origin_s, self.settings.gamma if self.panel else 1.0
        )
