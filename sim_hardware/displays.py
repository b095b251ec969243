"""The simulated DMD and projector."""

import math
from collections import deque

import numpy as np

from ..common.images import Area, Shape, get_relative_area
from ..common.settings import setting
from ..drivers.base import DisplayInfo, Sequence, Shown, WaitCallback
from ..drivers.clock import sleep_until_cancellable
from ..drivers.field import FieldSettings
from ..drivers.gamma import GreyDisplaySettings
from .bench import Bench

_FLIP_JITTER_S = 2e-4


class SimDmdSettings(FieldSettings):
    """Settings of the `sim-dmd` driver."""

    latency_s: float = setting(
        0.03, "Maximum delay from the start command to the light.", unit="s", limits=(1e-3, 1)
    )


class SimProjectorSettings(GreyDisplaySettings):
    """Settings of the `sim-projector` driver."""

    refresh_hz: float = setting(
        59.94,
        "True refresh rate of the computer's video output.",
        unit="Hz",
        limits=(20, 500),
        label="Refresh rate",
    )
    latency_s: float = setting(0.4, "Maximum delay from a flip to the light.", unit="s", limits=(0, 2))


class _SimDisplay:
    info: DisplayInfo
    _pixels: Shape
    _idle_level = 0

    def __init__(self, settings: FieldSettings, bench: Bench) -> None:
        self._settings = settings
        self._bench = bench
        self._pending_results: deque[Shown] = deque()
        bench.optics.get_view_area = self._compute_view_area
        self.ensure_stopped()

    def upload_estimate_s(self, sequence: Sequence, /) -> float:
        """Return 0, since uploads are instantaneous."""
        return 0.0

    def play(self, sequence: Sequence, tick: WaitCallback, /) -> None:
        """Schedule `sequence` on the bench after those already queued."""
        earliest_s = max(self._bench.clock.now(), self._busy_until_s + sequence.rest_s)
        self._busy_until_s, shown = self._schedule_sequence(
            self._settings.apply_flips(sequence.exposures), sequence, earliest_s
        )
        self._pending_results.append(shown)

    def wait(self, tick: WaitCallback, /) -> Shown:
        """Wait for the oldest queued sequence to end, and return its reported times."""
        sleep_until_cancellable(self._bench.clock, self._pending_results[0].times_s[-1], tick)
        return self._pending_results.popleft()

    def ensure_stopped(self) -> None:
        """Discard queued sequences and show the idle level."""
        self._pending_results.clear()
        self._busy_until_s = self._bench.clock.now()
        self._bench.show_static_image(np.full((8, 8), self._idle_level, np.uint8))

    def close(self) -> None:
        """Stop the display; there are no resources to release."""
        self.ensure_stopped()

    def _compute_view_area(self, shape: Shape) -> Area:
        placement = self._settings.compute_placement(shape, self._pixels)
        side = self._pixels[0]
        central_square = (0, (self._pixels[1] - side) / 2, side, side)
        return get_relative_area(
            (placement.top, placement.left, placement.height, placement.width), central_square
        )

    def _schedule_sequence(
        self, exposures: np.ndarray, sequence: Sequence, earliest_s: float
    ) -> tuple[float, Shown]:
        """Return the true end time, and the timing reported to the host."""
        raise NotImplementedError


class SimDmd(_SimDisplay):
    """A binary `Display` with one sync pulse per exposure."""

    _pixels = (768, 1024)

    def __init__(self, settings: SimDmdSettings, bench: Bench) -> None:
        super().__init__(settings, bench)
        self.info = DisplayInfo(
            pixels=settings.get_field_area(self._pixels)[2:],
            area=settings.get_field_area(self._pixels),
            binary=True,
            min_exposure_s=44e-6,
            default_exposure_s=1e-3,
            max_exposures=21845,
            latency_s=settings.latency_s,
        )

    def _schedule_sequence(
        self, exposures: np.ndarray, sequence: Sequence, earliest_s: float
    ) -> tuple[float, Shown]:
        # The start command has 1 ms of USB latency.
        times_s = earliest_s + 1e-3 + np.arange(len(exposures) + 1) * sequence.exposure_s
        self._bench.show_sequence(exposures, times_s, "pulses")
        return times_s[-1], Shown(times_s[[0, -1]] - 1e-3)


class SimProjector(_SimDisplay):
    """A greyscale `Display` whose exposures last whole refreshes, with a sync patch."""

    _pixels = (800, 1280)

    def __init__(self, settings: SimProjectorSettings, bench: Bench) -> None:
        self._drive_levels = settings.compute_drive_levels()
        self._idle_level = int(self._drive_levels[128])
        self._period_s = 1 / settings.refresh_hz
        self._rng = np.random.default_rng([bench.settings.seed, 4])
        bench.use_projector()
        super().__init__(settings, bench)
        # As on a real PC, 59.94 Hz is reported as 60.
        refresh_s = 1 / round(settings.refresh_hz)
        self.info = DisplayInfo(
            pixels=settings.get_field_area(self._pixels)[2:],
            area=settings.get_field_area(self._pixels),
            binary=False,
            min_exposure_s=refresh_s,
            default_exposure_s=4 * refresh_s,
            max_exposures=4096,
            latency_s=settings.latency_s,
            refresh_s=refresh_s,
        )

    def _schedule_sequence(
        self, exposures: np.ndarray, sequence: Sequence, earliest_s: float
    ) -> tuple[float, Shown]:
        origin_s = self._bench.origin_s
        first_refresh = math.ceil((earliest_s - origin_s) / self._period_s - 1e-6)
        is_late = self._rng.random(len(exposures)) < self._bench.settings.late_flips
        refresh_counts = round(sequence.exposure_s / self.info.min_exposure_s) + np.where(is_late, 1, 0)
        times_s = origin_s + (first_refresh + np.r_[0, np.cumsum(refresh_counts)]) * self._period_s
        self._bench.show_sequence(
            self._drive_levels[exposures], times_s, "patch", idle_level=self._idle_level
        )
        return times_s[-1], Shown(times_s + self._rng.uniform(0, _FLIP_JITTER_S, len(times_s)))
