"""A projector's panel, which latches the latest image at its own refresh and shows colours sequentially."""

import numpy as np

from .settings import BenchSettings
from .step_signals import StepSignal, Timeline

# Red, green and blue, four times in each refresh. The levels' weighted mean is zero.
_COLOUR_STARTS = (np.arange(4)[:, None] + [0, 0.4, 0.85]).ravel() / 4
_COLOUR_LEVELS = np.tile([0.6, -0.2, -1.0], 4)
MAX_BACKLOG = 2
_BACKLOG_CHUNK_SIZE = 1024


class ProjectorPanel:
    """Refresh timing, colour flicker, and dropped or repeated refreshes. Refresh 0 starts at `origin_s`."""

    def __init__(self, settings: BenchSettings, origin_s: float) -> None:
        self._settings = settings
        self._origin_s = origin_s
        self._rng = np.random.default_rng([settings.seed, 1])
        self._backlog = np.zeros(0, np.int8)
        self.forced_slips: dict[int, int] = {}
        """Refresh index to +1 (repeated) or -1 (dropped), in addition to the random slips."""

    def compute_output(self, timeline: Timeline, start_s: float, end_s: float) -> StepSignal:
        """Return the light emitted from `start_s` to `end_s` for the video signal in `timeline`."""
        period_s = 1 / self._settings.panel_hz
        first_refresh, last_refresh = (
            max(0, int((time_s - self._origin_s) // period_s)) for time_s in (start_s, end_s)
        )
        refresh_indices = np.arange(first_refresh, last_refresh + 1)
        backlog = self._extend_backlog(last_refresh)[refresh_indices]
        latch_times_s = self._origin_s + (refresh_indices - backlog) * period_s - self._settings.delay_s
        levels = timeline.get_steps(float(latch_times_s.min()), float(latch_times_s.max())).sample_levels(
            latch_times_s
        )
        colour_gains = 1 + self._settings.colour_flicker * _COLOUR_LEVELS
        times_s = self._origin_s + (refresh_indices[:, None] + _COLOUR_STARTS).ravel() * period_s
        return StepSignal(times_s, (levels[:, None] * colour_gains[:, None]).reshape(-1, 3))

    def get_next_refresh_s(self, time_s: float) -> float:
        """Return the start of the first refresh at or after `time_s`."""
        return time_s + (self._origin_s - time_s) % (1 / self._settings.panel_hz)

    def _extend_backlog(self, last_refresh: int) -> np.ndarray:
        """Return each refresh's lag in video frames, at least up to `last_refresh`.

        A repeated refresh increments the lag, and a dropped one decrements it.
        """
        while len(self._backlog) <= last_refresh:
            start = len(self._backlog)
            backlog = int(self._backlog[-1]) if start else 0
            slip_draws, direction_draws = self._rng.random((2, _BACKLOG_CHUNK_SIZE))
            changes = np.zeros(len(slip_draws), np.int8)
            changes[0] = backlog
            forced = {
                refresh_index - start: slip
                for refresh_index, slip in self.forced_slips.items()
                if 0 <= refresh_index - start < _BACKLOG_CHUNK_SIZE
            }
            for index in sorted(
                {*np.flatnonzero(slip_draws < self._settings.bad_refreshes).tolist(), *forced}
            ):
                is_repeat = backlog <= 0 or (backlog < MAX_BACKLOG and direction_draws[index] < 0.5)
                slip = forced.get(index, 1 if is_repeat else -1)
                changes[index] += slip
                backlog += slip
            self._backlog = np.r_[self._backlog, np.cumsum(changes, dtype=np.int8)]
        return self._backlog
