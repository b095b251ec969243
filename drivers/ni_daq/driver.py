"""Photodiodes and a sync line on an NI USB-6216 or another DAQmx card, as one hardware-timed task."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
from pydantic import field_validator

from ...common.errors import DeviceError, UsageError
from ...common.settings import Settings, setting
from ..base import Chunk, DetectorInfo
from ..clock import Clock
from ..table import Found
from ..vendor import import_vendor_module
from .errors import PROPERTY_NOT_SUPPORTED, translate_daq_errors

_TERMINALS = {"rse": "RSE", "nrse": "NRSE", "differential": "DIFF"}
_CHUNK_DURATION_S = 0.05
_POLL_TIMEOUT_S = 0.02
_MIN_WAIT_S = 0.002
_NO_DATA_TIMEOUT_S = 2.0
_READ_TIMEOUT_S = 0.4
# M Series cards read about 5 % beyond their nominal range; others stop one code short of it.
_OVER_RANGE = 1.05
_UNCLIPPED_FRACTION = 0.999


class NiDaqSettings(Settings):
    """Settings of an NI-DAQmx card."""

    device: str | None = setting(None, "The card's name, such as Dev1. If not set, the only card attached.")
    channels: tuple[str, ...] = setting(
        ("ai0", "ai1"), "Analog inputs of one or two photodiodes, parallel first."
    )
    sync_channel: str | None = setting(None, "The input wired to a DMD's sync output or a patch photodiode.")
    dummy_channel: str | None = setting(
        None, "A grounded input, scanned last and discarded, which prevents ghosting of the sync line."
    )
    sample_rate_hz: float = setting(50e3, "Sample rate per channel.", unit="S/s", limits=(100, 10e6))
    range_v: float = setting(
        5.0, "Maximum photodiode voltage.", unit="V", limits=(0.01, 60), label="Input range"
    )
    sync_range_v: float = setting(5.0, "Maximum sync line voltage.", unit="V", limits=(0.01, 60))
    terminal: str = setting(
        "rse",
        "Voltage reference of all inputs.",
        choices=tuple(_TERMINALS),
        label="Terminal configuration",
    )
    buffer_s: float = setting(
        10.0, "Duration of the host buffer, which limits how far reads may lag.", unit="s", limits=(1, 120)
    )

    @field_validator("channels", mode="before")
    @classmethod
    def _parse_channel_list(cls, value: Any) -> Any:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    def check(self) -> None:
        """Raise `UsageError` unless there are one or two photodiodes and all inputs are distinct `aiN`."""
        if len(self.channels) not in (1, 2):
            raise UsageError(f"channels names {len(self.channels)} inputs, but needs one or two.")
        names = [name for name, _ in self.get_scan_list()]
        for name in names:
            if not re.fullmatch(r"ai\d+", name):
                raise UsageError(f"'{name}' is not one analog input. Write it like ai0, without the device.")
            if names.count(name) > 1:
                raise UsageError(f"{name} is listed twice. Assign a separate input to each signal.")

    def get_scan_list(self) -> list[tuple[str, float]]:
        """Return (input name, range in volts) for each input, in conversion order."""
        # The dummy uses the photodiodes' range, so that the amplifier settles before their conversion.
        auxiliary_inputs = [(self.sync_channel, self.sync_range_v), (self.dummy_channel, self.range_v)]
        return [(name, self.range_v) for name in self.channels] + [
            (name, range_v) for name, range_v in auxiliary_inputs if name is not None
        ]


class NiDaq:
    """A `Detector` on an NI-DAQmx card.

    Each `start` creates a new task, because a task is permanently invalid once its card has been unplugged. A
    DAQmx read that times out consumes part of a chunk, so a chunk is read only when it is complete.
    """

    def __init__(self, settings: NiDaqSettings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        self._nidaqmx = import_vendor_module("nidaqmx", "nidaqmx")
        self._name = settings.device or _find_single_card()
        self._task: Any = None
        self._reader: Any = None
        self._last_data_s = self._arrived_s = clock.now()
        try:
            self.info = self._reserve_task()
        finally:
            self.ensure_stopped()
        self._volts = np.empty(
            (len(settings.get_scan_list()), round(self.info.chunk_s * self.info.sample_rate_hz))
        )

    def start(self) -> None:
        """Create a task and start continuous sampling."""
        self.ensure_stopped()
        try:
            if self._reserve_task() != self.info:
                raise DeviceError(f"{self._name} is now a different card model. Connect to the rig again.")
            with translate_daq_errors(self._name):
                readers = import_vendor_module("nidaqmx.stream_readers", "nidaqmx")
                self._reader = readers.AnalogMultiChannelReader(self._task.in_stream)
                self._task.start()
        except DeviceError:
            self.ensure_stopped()
            raise
        self._last_data_s = self._arrived_s = self._clock.now()

    def read(self) -> Chunk | None:
        """Return the next chunk, or None after a short wait if it is incomplete."""
        if self._task is None:
            raise DeviceError(f"{self._name} has not been started.")
        count = self._volts.shape[1]
        rate_hz = self.info.sample_rate_hz
        with translate_daq_errors(self._name):
            available_count, now_s = self._query_backlog()
            if available_count < count and now_s - self._last_data_s < _NO_DATA_TIMEOUT_S:
                self._clock.await_time(
                    now_s + max((count - available_count) / rate_hz, _MIN_WAIT_S), _POLL_TIMEOUT_S
                )
                return None
            # After the no-data timeout this read fails, and its error code gives the cause.
            self._reader.read_many_sample(self._volts, count, timeout=_READ_TIMEOUT_S)
        self._last_data_s = now_s if available_count >= count else self._clock.now()
        # The backlog behind this chunk gives its age.
        self._arrived_s = max(self._arrived_s, self._last_data_s - max(available_count - count, 0) / rate_hz)
        return Chunk(self._quantize_volts(), self._arrived_s)

    def ensure_stopped(self) -> None:
        """Close the task, if there is one, and release the card."""
        task, self._task, self._reader = self._task, None, None
        if task is not None:
            # Closing stops the task too. It may repeat a failure that `read` has already reported.
            with suppress(self._nidaqmx.errors.Error):
                task.close()

    def close(self) -> None:
        """Release the card. Idempotent."""
        self.ensure_stopped()

    def _reserve_task(self) -> DetectorInfo:
        """Configure a task and reserve the card. DAQmx defers most configuration errors until then."""
        settings = self._settings
        constants = self._nidaqmx.constants
        with translate_daq_errors(self._name):
            card = _get_attached_card(self._name)
            _check_limits(card, settings)
            self._task = task = self._nidaqmx.Task()
            channels = [
                task.ai_channels.add_ai_voltage_chan(
                    f"{self._name}/{name}",
                    terminal_config=constants.TerminalConfiguration[_TERMINALS[settings.terminal]],
                    min_val=-range_v,
                    max_val=range_v,
                )
                for name, range_v in settings.get_scan_list()
            ]
            # USB transfers require a buffer size that is a multiple of the packet size.
            buffer_size = 4096 * int(np.ceil(settings.buffer_s * settings.sample_rate_hz / 4096))
            task.timing.cfg_samp_clk_timing(
                settings.sample_rate_hz,
                sample_mode=constants.AcquisitionType.CONTINUOUS,
                samps_per_chan=buffer_size,
            )
            task.control(constants.TaskMode.TASK_RESERVE)

            rate_hz = task.timing.samp_clk_rate
            recorded_channels = channels if settings.dummy_channel is None else channels[:-1]
            ranges_v = [channel.ai_max for channel in recorded_channels]
            bits = 16 if recorded_channels[0].ai_resolution <= 16 else 32
            return DetectorInfo(
                sample_rate_hz=rate_hz,
                photodiodes=len(settings.channels),
                has_sync=settings.sync_channel is not None,
                volts_per_count=tuple(range_v * _OVER_RANGE / 2 ** (bits - 1) for range_v in ranges_v),
                limits_v=(-_UNCLIPPED_FRACTION * ranges_v[0], _UNCLIPPED_FRACTION * ranges_v[0]),
                sample_type=f"<i{bits // 8}",
                skew_s=0.0 if card.ai_simultaneous_sampling_supported else self._query_channel_skew_s(),
                chunk_s=round(_CHUNK_DURATION_S * rate_hz) / rate_hz,
            )

    def _query_channel_skew_s(self) -> float:
        try:
            return 1 / self._task.timing.ai_conv_rate
        except self._nidaqmx.errors.DaqError as error:
            if error.error_code != PROPERTY_NOT_SUPPORTED:
                raise
        # Without ai_conv_rate, assume that conversions are evenly spaced over the sample period.
        return 1 / (self._task.timing.samp_clk_rate * len(self._settings.get_scan_list()))

    def _query_backlog(self) -> tuple[int, float]:
        """Return (available samples per channel, query time). Retry if the thread was preempted."""
        available_count = 0
        now_s = 0.0
        for _ in range(3):
            query_start_s = self._clock.now()
            available_count = self._task.in_stream.avail_samp_per_chan
            now_s = self._clock.now()
            if now_s - query_start_s < _MIN_WAIT_S:
                break
        return available_count, now_s

    def _quantize_volts(self) -> np.ndarray:
        """Quantize calibrated volts at the ADC's step size, because its raw codes are uncalibrated."""
        limits = np.iinfo(np.dtype(self.info.sample_type))
        counts = np.rint(self._volts[: self.info.channels].T / self.info.volts_per_count)
        return np.clip(counts, limits.min, limits.max).astype(self.info.sample_type, order="C")


def list_attached_devices() -> list[Found]:
    """List the NI cards that have analog inputs."""
    with translate_daq_errors("An NI card"):
        return [
            Found(_describe_card(card), {"device": card.name})
            for card in _get_local_system().devices
            if card.ai_physical_chans.channel_names
        ]


def _describe_card(card: Any) -> str:
    description = f"NI {card.product_type} as {card.name}"
    return f"{description} (simulated by NI MAX)" if card.is_simulated else description


def _get_local_system() -> Any:
    return import_vendor_module("nidaqmx.system", "nidaqmx").System.local()


def _find_single_card() -> str:
    names = [found.settings["device"] for found in list_attached_devices()]
    if not names:
        raise DeviceError("No NI card with analog inputs is attached. Plug it in, and wait for its LED.")
    if len(names) > 1:
        raise DeviceError(f"Several NI cards are attached. Set device to one of: {', '.join(names)}.")
    return names[0]


def _get_attached_card(name: str) -> Any:
    # Indexing `devices` does not check that the device exists.
    devices = _get_local_system().devices
    if name.lower() not in map(str.lower, devices.device_names):
        names = ", ".join(devices.device_names)
        alternative = f", or set device to one of: {names}" if names else ""
        raise DeviceError(f"No NI card named {name} is attached. Plug it in{alternative}.")
    return devices[name]


def _check_limits(card: Any, settings: NiDaqSettings) -> None:
    """Check inputs, ranges and rate first, because DAQmx's errors do not give the permitted values."""
    inputs = [name.rpartition("/")[2] for name in card.ai_physical_chans.channel_names]
    if not inputs:
        raise DeviceError(f"{card.name} has no analog inputs. List those that do with: solopix devices")
    scan_list = settings.get_scan_list()
    max_range_v = max(card.ai_voltage_rngs)
    for name, range_v in scan_list:
        if name not in inputs:
            raise DeviceError(f"{card.name} has no input {name}. Use {inputs[0]} to {inputs[-1]}.")
        if range_v > max_range_v:
            raise DeviceError(f"{card.name} has no range of {range_v:g} V. Use {max_range_v:g} V or less.")
    total_hz = card.ai_max_multi_chan_rate if len(scan_list) > 1 else card.ai_max_single_chan_rate
    multiplexed_count = 1 if card.ai_simultaneous_sampling_supported else len(scan_list)
    if settings.sample_rate_hz > total_hz / multiplexed_count:
        if multiplexed_count > 1:
            limit = f"shares {total_hz / 1e3:g} kS/s among its channels, so {multiplexed_count} channels"
        else:
            limit = f"converts {total_hz / 1e3:g} kS/s at most, so it"
        raise DeviceError(
            f"{card.name} {limit} cannot run at {settings.sample_rate_hz / 1e3:g} kS/s. "
            f"Use {total_hz // multiplexed_count / 1e3:g} kS/s or less."
        )
