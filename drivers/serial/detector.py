"""Driver for photodiodes on a microcontroller that sends one text line per sample at a constant rate."""

import logging
import math

import numpy as np

from ...common.errors import DeviceError
from ...common.settings import Settings, setting
from ..base import Chunk, DetectorInfo
from ..clock import Clock
from ..table import Found
from .line_parser import LineFormat, LineParser, SerialStreamError
from .port import SerialPort, list_usb_ports, require_single_port
from .rate_monitor import RateMonitor

logger = logging.getLogger(__name__)

_POLL_INTERVAL_S = 0.005
_POLL_TIMEOUT_S = 0.02
# During start-up, a pause of this length indicates that the board is restarting.
_RESTART_PAUSE_S = 0.25
# Time to flush lines that the board buffered while the port was not being read.
_SETTLE_S = 0.1
# A ceramic resonator errs by up to 0.5 %. A much larger error means a wrong setting or a saturated link.
_CONFIGURED_RATE_TOLERANCE = 0.02


class SerialDetectorSettings(Settings):
    """Settings of a serial detector. They must match its firmware."""

    port: str | None = setting(None, "Such as COM4 or /dev/ttyACM0. If not set, the only USB serial port.")
    baud_rate: int = setting(115_200, "Baud rate of the firmware.", unit="baud", limits=(2400, 12_000_000))
    photodiodes: int = setting(1, "Readings in each line, parallel first.", limits=(1, 2))
    counter: bool = setting(True, "Each line begins with a sample counter, which detects every lost line.")
    checksum: bool = setting(False, "Each line ends in * and the XOR of its bytes, as two hex digits.")
    sample_rate_hz: float | None = setting(
        None,
        "The firmware's nominal rate. The measured rate is used, and must be within 2 % of it.",
        unit="S/s",
        limits=(20, 1e5),
    )
    bits: int = setting(12, "ADC resolution.", limits=(8, 31))
    signed: bool = setting(False, "Readings may be negative.")
    full_scale_v: float = setting(3.3, "Full-scale voltage of the ADC.", unit="V", limits=(0.01, 100))
    startup_s: float = setting(
        5.0, "Maximum time for the board to restart.", unit="s", limits=(0.5, 60), label="Start-up time"
    )
    measure_s: float = setting(
        2.0,
        "Duration of the sample rate measurement on connecting.",
        unit="s",
        limits=(1, 60),
        label="Rate estimation time",
    )

    def get_line_format(self) -> LineFormat:
        """Return the line format that these settings describe."""
        half_scale = 2 ** (self.bits - 1)
        reading_range = range(-half_scale, half_scale) if self.signed else range(2**self.bits)
        return LineFormat(self.photodiodes, self.counter, self.checksum, reading_range)


class SerialDetector:
    """A `Detector` on a serial port. The port stays open between runs, because opening resets many boards."""

    def __init__(self, settings: SerialDetectorSettings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        name = settings.port or require_single_port(
            [port.device for port in list_usb_ports()], "a microcontroller"
        )
        self._port = SerialPort(name, settings.baud_rate)
        self._parser = LineParser(settings.get_line_format())
        self._rate_monitor: RateMonitor | None = None
        self._failure: DeviceError | None = None
        self._arrived_s = -math.inf
        self._port.open()
        try:
            rate_hz = self._measure_rate_hz()
        except DeviceError:
            self.close()
            raise
        reading_range = settings.get_line_format().reading_range
        step_v = settings.full_scale_v / reading_range.stop
        self.info = DetectorInfo(
            sample_rate_hz=rate_hz,
            photodiodes=settings.photodiodes,
            has_sync=False,
            volts_per_count=(step_v,) * settings.photodiodes,
            limits_v=(reading_range[0] * step_v, reading_range[-1] * step_v),
            sample_type="<i2" if reading_range.stop <= 2**15 else "<i4",
            chunk_s=max(0.05, 4 / rate_hz),
        )

    def start(self) -> None:
        """Discard buffered data and wait for a stable stream, reopening the port if necessary."""
        self._rate_monitor = self._failure = None
        try:
            self._discard_backlog()
        except DeviceError:
            # The board may have been replugged since the last run.
            logger.info("Reopening %s", self._port.name, exc_info=True)
            self._port.open()
        times_s, counts = self._wait_for_stable_stream(max(_SETTLE_S, self.info.chunk_s))
        self._parser.samples.clear()
        self._rate_monitor = RateMonitor(self.info.sample_rate_hz, times_s[-1], counts[-1])

    def read(self) -> Chunk | None:
        """Return the next chunk, or None. After a stream error, deliver the valid samples before raising."""
        if self._rate_monitor is None:
            raise DeviceError(f"The detector on {self._port.name} has not been started.")
        if self._failure is None:
            self._failure = self._receive_samples(self._rate_monitor)
        samples = self._parser.samples
        chunk_size = round(self.info.chunk_s * self.info.sample_rate_hz)
        # Deliver from half a chunk, which leaves the other half of chunk_s for the adapter's latency.
        if len(samples) < (1 if self._failure else chunk_size // 2):
            if self._failure:
                raise self._failure
            self._clock.await_time(self._clock.now() + _POLL_INTERVAL_S, _POLL_TIMEOUT_S)
            return None
        counts = np.array(samples[:chunk_size], self.info.sample_type)
        del samples[:chunk_size]
        self._arrived_s = max(
            self._arrived_s, self._rate_monitor.estimate_arrival_s(self._parser.sample_count - len(samples))
        )
        return Chunk(counts, self._arrived_s)

    def ensure_stopped(self) -> None:
        """Stop delivering samples. The port stays open."""
        self._rate_monitor = None

    def close(self) -> None:
        """Close the port. Idempotent."""
        self.ensure_stopped()
        self._port.close()

    def _receive_samples(self, rate_monitor: RateMonitor) -> DeviceError | None:
        """Parse new lines. Return an error instead of raising it, so that earlier samples are delivered."""
        try:
            now_s = self._drain_port()
            rate_monitor.record_sample_count(now_s, self._parser.sample_count)
        except SerialStreamError as cause:
            return DeviceError(
                f"Samples from {self._port.name} were lost or corrupted: {cause}. "
                "Check the cable and the board's power, or lower its sample rate."
            )
        except DeviceError as error:
            return error
        return None

    def _drain_port(self) -> float:
        """Parse all received data, and return a time at which the input buffer was empty."""
        for _ in range(4):
            now_s = self._clock.now()
            if not (data := self._port.read()):
                return now_s
            self._parser.feed(data)
        return self._clock.now()

    def _discard_backlog(self) -> None:
        # A read returns only a few kilobytes on Linux. The loop is bounded because a fast board may never
        # leave the buffer empty.
        for _ in range(64):
            if not self._port.read():
                return

    def _measure_rate_hz(self) -> float:
        times_s, counts = self._wait_for_stable_stream(self._settings.measure_s)
        rate_hz = float(np.polyfit(np.subtract(times_s, times_s[0]), counts, 1)[0])
        logger.info("Measured %.1f samples/s on %s", rate_hz, self._port.name)
        configured_hz = self._settings.sample_rate_hz
        if configured_hz and abs(rate_hz / configured_hz - 1) > _CONFIGURED_RATE_TOLERANCE:
            raise DeviceError(
                f"{self._port.name} sends {rate_hz:.0f} samples a second, but sample_rate_hz is "
                f"{configured_hz:g}. Correct that, or raise the baud rate if the board cannot keep up."
            )
        return rate_hz

    def _wait_for_stable_stream(self, duration_s: float) -> tuple[list[float], list[int]]:
        """Read until valid lines have arrived for `duration_s`. Return times and cumulative sample counts.

        Stale lines, a boot loader's pause and a start-up banner each restart the measurement.
        """
        settings = self._settings
        clock = self._clock
        deadline_s = clock.now() + settings.startup_s + duration_s
        times_s: list[float] = []
        counts: list[int] = []
        cause = ""
        self._parser = LineParser(settings.get_line_format())
        while clock.now() < deadline_s:
            clock.sleep_until(clock.now() + _POLL_INTERVAL_S)
            try:
                now_s = self._drain_port()
                if self._parser.sample_count > (counts[-1] if counts else 0):
                    times_s.append(now_s)
                    counts.append(self._parser.sample_count)
                elif times_s and now_s - times_s[-1] > _RESTART_PAUSE_S:
                    raise SerialStreamError("its lines paused")
            except SerialStreamError as error:
                cause = str(error)
                self._parser = LineParser(settings.get_line_format())
                times_s = []
                counts = []
            # The first lines may have been buffered, so they are excluded from the rate estimate.
            if len(times_s) > 2 and times_s[-1] - times_s[1] >= duration_s:
                return times_s[1:], counts[1:]
        cause = cause or ("its lines began too late" if counts else "it sent nothing")
        raise DeviceError(
            f"{self._port.name} gave no steady stream of {settings.get_line_format()} lines within "
            f"{settings.startup_s:g} s: {cause}. Check the firmware, baud_rate and the line's settings."
        )


def list_attached_devices() -> list[Found]:
    """List all USB serial ports, because a microcontroller cannot be identified without opening its port."""
    return [
        Found(f"{port.description} on {port.device}, which may be a microcontroller", {"port": port.device})
        for port in list_usb_ports()
    ]
