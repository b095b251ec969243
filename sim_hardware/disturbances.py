"""Changes of the light at the detectors that no pattern causes: a blocked beam, a spike, an ambient step."""

import math
from dataclasses import dataclass

import numpy as np

from .settings import BenchSettings
from .step_signals import StepSignal


@dataclass(frozen=True)
class Disturbance:
    """From `start_s` to `end_s`, light is scaled by `transmission` and raised by `offset` times white."""

    start_s: float
    end_s: float
    transmission: float = 1.0
    offset: float = 0.0


def create_disturbances(settings: BenchSettings, time_s: float) -> list[Disturbance]:
    """Return the disturbances that `settings` specify. Each one covers the instant `time_s`."""
    white_v = settings.white_v or 1.0
    disturbances = []
    if settings.beam_blocked_s:
        end_s = time_s + settings.beam_blocked_s
        disturbances.append(Disturbance(time_s, end_s, transmission=settings.blocked_transmission))
    if settings.spike_v:
        half_s = settings.spike_s / 2
        disturbances.append(Disturbance(time_s - half_s, time_s + half_s, offset=settings.spike_v / white_v))
    if settings.ambient_step_v:
        disturbances.append(Disturbance(time_s, math.inf, offset=settings.ambient_step_v / white_v))
    return disturbances


def apply_disturbances(light: StepSignal, disturbances: list[Disturbance], end_s: float) -> StepSignal:
    """Return `light`, which lasts until `end_s`, with the disturbances applied to both detectors."""
    for disturbance in disturbances:
        edges_s = np.array([disturbance.start_s, disturbance.end_s])
        times_s = np.sort(np.r_[light.times_s, edges_s[(edges_s > light.times_s[0]) & (edges_s < end_s)]])
        levels = light.sample_levels(times_s)
        active = (times_s >= disturbance.start_s) & (times_s < disturbance.end_s)
        levels[active, :2] = levels[active, :2] * disturbance.transmission + disturbance.offset
        light = StepSignal(times_s, levels)
    return light
