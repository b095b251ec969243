"""The simulated detector, which exposes a `DaqCard` through the `Detector` protocol."""

from ..common.errors import DeviceError, UsageError
from ..common.settings import Settings, setting
from ..drivers.base import Chunk, DetectorInfo
from .bench import Bench
from .daq_card import OVER_RANGE_FACTOR, DaqCard, InputSignal, compute_conversion_spacing_s

_MAX_AGGREGATE_RATE_HZ = 400e3
_SYNC_RANGE_V = 5.0
POLL_INTERVAL_S = 0.02


class SimDetectorSettings(Settings):
    """Settings of the `sim-card` driver."""

    photodiodes: int = setting(
        2, "Number of photodiodes: 2 behind a beam splitter, or 1 without.", limits=(1, 2)
    )
    sync: bool = setting(True, "Whether the sync line is wired to an additional channel.")
    sample_rate_hz: float = setting(
        50e3, "Sample rate per channel.", unit="S/s", limits=(1e3, _MAX_AGGREGATE_RATE_HZ)
    )
    range_v: float = setting(
        5.0, "The photodiodes' input range.", unit="V", limits=(0.2, 10), label="Input range"
    )

    def check(self) -> None:
        """Raise `UsageError` if the aggregate sample rate exceeds the card's maximum."""
        channel_count = self.photodiodes + 1 if self.sync else self.photodiodes
        if self.sample_rate_hz * channel_count > _MAX_AGGREGATE_RATE_HZ:
            raise UsageError(
                f"`sample_rate_hz` is {self.sample_rate_hz / 1e3:g} kS/s on {channel_count} channels, "
                f"above the card's total of 400 kS/s. Use {400 // channel_count} kS/s or less."
            )


class SimDetector:
    """A `Detector` that samples the simulated bench."""

    def __init__(self, settings: SimDetectorSettings, bench: Bench) -> None:
        self._bench = bench
        self._card: DaqCard | None = None
        self._signals: list[InputSignal] = (
            ["parallel", "perpendicular"] if settings.photodiodes == 2 else ["total"]
        )
        self._ranges_v = [settings.range_v] * settings.photodiodes
        if settings.sync:
            self._signals.append("sync")
            self._ranges_v.append(_SYNC_RANGE_V)
        self.info = DetectorInfo(
            sample_rate_hz=settings.sample_rate_hz,
            photodiodes=settings.photodiodes,
            has_sync=settings.sync,
            volts_per_count=tuple(range_v * OVER_RANGE_FACTOR / 2**15 for range_v in self._ranges_v),
            limits_v=(-settings.range_v, settings.range_v),
            skew_s=compute_conversion_spacing_s(settings.sample_rate_hz, len(self._signals)),
        )

    def start(self) -> None:
        """Start sampling at the current bench time."""
        self._card = DaqCard(self._bench, self._signals, self.info.sample_rate_hz, self._ranges_v)

    def read(self) -> Chunk | None:
        """Return the next chunk, or None if it is not ready within `POLL_INTERVAL_S`."""
        card = self._card
        settings = self._bench.settings
        if card is None:
            raise DeviceError("The simulated card has not been started.")
        count = round(self.info.chunk_s * self.info.sample_rate_hz)
        due_s = card.get_sample_time_s(card.sample_count + count)
        if not self._bench.clock.await_time(due_s, POLL_INTERVAL_S):
            return None
        elapsed_s = due_s - card.get_sample_time_s(0)
        if settings.unplugged_after_s is not None and elapsed_s > settings.unplugged_after_s:
            raise DeviceError("The simulated card was unplugged. Plug it in and start again.")
        if settings.overflow_after_s is not None and elapsed_s > settings.overflow_after_s:
            raise DeviceError(
                "The simulated card's buffer overflowed, and samples were lost. Lower `sample_rate_hz`."
            )
        return Chunk(card.read_samples(count), due_s)

    def ensure_stopped(self) -> None:
        """Stop sampling."""
        self._card = None

    def close(self) -> None:
        """Stop sampling; there are no resources to release."""
        self.ensure_stopped()
