"""Base class of the DMD emulators: connection state, fault injection and illumination of the bench."""

import math
from typing import Any, Literal

import numpy as np

from ..bench import Bench
from .mirror_array import MirrorStates

Fault = Literal["absent", "busy", "library-missing"]


class DeviceMisuseError(AssertionError):
    """A call that is not emulated, or that would make a real device show a wrong image or hang."""


class EmulatedDmd:
    """An emulated DMD, with the scene on the central square of its mirror array.

    The scene is illuminated at a fixed `resolution` for all patterns, because the bench's illumination
    profile depends on it.
    """

    def __init__(self, bench: Bench, driver: str, fault: Fault | None, resolution: int) -> None:
        self.settings: dict[str, Any] = {"driver": driver}
        self.fault = fault
        self.is_open = False
        self.uploaded_bytes = 0
        self.sequence_intervals_s: list[tuple[float, float]] = []
        """Actual (start, end) time of each sequence. The last end may be in the future."""
        self._bench = bench
        self._resolution = resolution
        self._last_chunks: list[MirrorStates] = []
        self._unplugged_s = math.inf
        self._connection_count = 0

    @property
    def attached(self) -> bool:
        """Whether the device is plugged in."""
        return self.fault != "absent" and self._bench.clock.now() < self._unplugged_s

    @property
    def playing(self) -> bool:
        """Whether a sequence is playing."""
        return bool(self.sequence_intervals_s) and self._bench.clock.now() < self.sequence_intervals_s[-1][1]

    @property
    def can_open(self) -> bool:
        """Whether the device is attached and not in use."""
        return self.attached and not self.is_open and self.fault != "busy"

    def open(self) -> int:
        """Open a connection and return its ID."""
        self.is_open = True
        self._connection_count = self._connection_count + 1
        return self._connection_count

    def is_connection_valid(self, connection: int) -> bool:
        """Return whether the ID `connection` belongs to the open connection."""
        return self.attached and self.is_open and connection == self._connection_count

    def unplug(self, after_s: float = 0.0) -> None:
        """Disconnect the device `after_s` from now."""
        self._unplugged_s = self._bench.clock.now() + after_s

    def replug(self) -> None:
        """Reattach the device with empty memory. Earlier connections remain invalid."""
        self.fault = None
        self._unplugged_s = math.inf
        self.is_open = False
        self._show_uniform_level(0)
        self._power_up()

    def get_last_sequence(self) -> np.ndarray:
        """Return the mirror states of the last sequence as (count, rows, columns) of 0 and 255."""
        return np.concatenate([chunk.to_array() for chunk in self._last_chunks])

    def advance_clock(self, duration_s: float) -> None:
        """Block for `duration_s` on the bench's clock."""
        self._bench.clock.sleep_until(self._bench.clock.now() + duration_s)

    def _power_up(self) -> None:
        raise NotImplementedError

    def _show_sequence(
        self, chunks: list[MirrorStates], delay_s: float, period_us: int, pulse_us: int, illumination_us: int
    ) -> None:
        drive = np.concatenate([chunk.resample_to_scene(self._resolution) for chunk in chunks])
        times_s = self._bench.clock.now() + delay_s + np.arange(len(drive) + 1) * period_us / 1e6
        self._bench.show_sequence(
            drive,
            times_s,
            "pulses",
            pulse_fraction=pulse_us / period_us,
            lit_fraction=illumination_us / period_us,
        )
        self._last_chunks = chunks
        self.sequence_intervals_s.append((times_s[0], times_s[-1]))

    def _show_uniform_level(self, level: int) -> None:
        if self.playing:
            self.sequence_intervals_s[-1] = self.sequence_intervals_s[-1][0], self._bench.clock.now()
        self._bench.show_static_image(np.full((self._resolution, self._resolution), level, np.uint8))
