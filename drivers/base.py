"""Protocols that device drivers implement, and the values that they exchange with the engine.

Drivers report failures as `DeviceError`, and every blocking call has a timeout.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..common.images import Area, Shape

WaitCallback = Callable[[float | None], None]
"""Called about 10 times per second while a device blocks. It raises an exception to cancel the wait.

The argument is the fraction uploaded during an upload, and None otherwise.
"""


@dataclass(frozen=True)
class DisplayInfo:
    """Capabilities and timing of a connected display."""

    pixels: Shape
    """(height, width) of the largest exposure that fits the field."""
    binary: bool
    min_exposure_s: float
    default_exposure_s: float
    """An exposure time that is safe on an uncalibrated rig."""
    max_exposures: int
    """Maximum number of exposures in one sequence."""
    latency_s: float
    """Maximum delay from a reported time to the corresponding light output."""
    refresh_s: float | None = None
    """A screen's refresh period. An exposure lasts whole periods unless `exposures_per_refresh` > 1."""
    exposures_per_refresh: int = 1
    dark_s: float = 0.0
    """Dark time at the end of each exposure."""
    kept_exposures: int = 0
    """Number of exposures cached in the display's memory, which later frames need not upload."""
    area: Area | None = None
    """(top, left, height, width) of the field, in display pixels."""
    mode_refresh_s: float | None = None
    """Period of a screen's video mode. `refresh_s` differs if flips follow another screen's vsync."""


@dataclass(frozen=True, eq=False)
class Sequence:
    """Exposures that a display shows consecutively at a constant period."""

    exposures: np.ndarray
    """(count, height, width) uint8, linear in intensity, top row first. 0 or 255 on a binary display."""
    exposure_s: float
    """From the start of one exposure to the start of the next."""
    rest_s: float = 0.0
    """Minimum interval after the previous sequence, during which the sync line is idle."""


@dataclass(frozen=True, eq=False)
class Shown:
    """Timing of a completed sequence."""

    times_s: np.ndarray
    """Rig clock times: (count + 1,) exposure starts and the end, or (2,) only the start and the end."""
    upload_s: float = 0.0


class Display(Protocol):
    """A spatial light modulator that shows sequences in submission order.

    At most two sequences are pending (passed to `play` and not yet returned by `wait`) at a time.
    """

    @property
    def info(self) -> DisplayInfo:
        """The display's capabilities and timing."""
        ...

    def upload_estimate_s(self, sequence: Sequence, /) -> float:
        """Return the estimated time to upload `sequence`, in seconds."""
        ...

    def play(self, sequence: Sequence, on_wait: WaitCallback, /) -> None:
        """Submit `sequence`. Return once it has started or is queued to follow the previous one."""
        ...

    def wait(self, on_wait: WaitCallback, /) -> Shown:
        """Block until the oldest pending sequence has ended, and return its timing."""
        ...

    def ensure_stopped(self) -> None:
        """Discard pending sequences and enter idle (mid-grey on a screen). `play` may follow."""
        ...

    def close(self) -> None:
        """Stop and release the device. Idempotent, and safe after a disconnection."""
        ...


@dataclass(frozen=True)
class DetectorInfo:
    """Sampling parameters of a connected detector."""

    sample_rate_hz: float
    """Sample rate per channel, as reported by the device."""
    photodiodes: int
    has_sync: bool
    volts_per_count: tuple[float, ...]
    """Scale of each channel: the photodiodes (parallel first), then the sync line."""
    limits_v: tuple[float, float]
    """(low, high). A photodiode sample at or beyond either limit may be clipped."""
    sample_type: str = "<i2"
    skew_s: float = 0.0
    """Interval between the conversions of consecutive channels."""
    chunk_s: float = 0.05
    """Duration of the chunks that `read` returns."""

    @property
    def channels(self) -> int:
        """Number of recorded channels, including the sync line."""
        return self.photodiodes + 1 if self.has_sync else self.photodiodes


@dataclass(frozen=True, eq=False)
class Chunk:
    """Consecutive detector samples."""

    counts: np.ndarray
    """(samples, channels) of `sample_type`."""
    arrived_s: float
    """Arrival time on the rig clock, no earlier than the conversion of the last sample."""


class Detector(Protocol):
    """A digitizer that delivers every sample after `start`. `read` raises `DeviceError` if any is lost."""

    @property
    def info(self) -> DetectorInfo:
        """The detector's sampling parameters."""
        ...

    def start(self) -> None:
        """Start sampling."""
        ...

    def read(self) -> Chunk | None:
        """Return the next chunk, or None if none arrives within 0.5 s. Called on a dedicated thread."""
        ...

    def ensure_stopped(self) -> None:
        """Stop sampling. Never called during a `read`. `start` may follow."""
        ...

    def close(self) -> None:
        """Stop and release the device. Idempotent, and safe after a disconnection."""
        ...


class WavePlate(Protocol):
    """A wave plate in a motorized rotation mount."""

    def turn_to(self, angle_deg: float, /) -> float:
        """Rotate to `angle_deg`, block until the move ends, and return the reported angle in [0, 360)."""
        ...

    def close(self) -> None:
        """Release the device. Idempotent."""
        ...


class ObjectStage(Protocol):
    """A device that places known objects in the beam for a training run."""

    @property
    def change_s(self) -> float:
        """Approximate duration of `present`, in seconds."""
        ...

    def present(self, image: np.ndarray, on_wait: WaitCallback, /) -> None:
        """Show `image`, a (height, width) reflectance or transmission in [0, 1], until the next call.

        Blocks until the object is stable.
        """
        ...

    def close(self) -> None:
        """Release the device."""
        ...
