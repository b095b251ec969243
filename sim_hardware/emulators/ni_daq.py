"""Emulator of an NI USB-6216 on the simulated bench, accessed through the real nidaqmx package.

It replaces the package's interpreter, the layer that calls NI's binary driver. That interface is private,
so the package's version is pinned.
"""

import importlib
import importlib.util
import itertools
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import numpy as np

from ..bench import Bench
from ..clock import SimulatedClock
from ..daq_card import DaqCard, InputSignal, compute_conversion_spacing_s

_DEFAULT_WIRING: dict[str, InputSignal] = {"ai0": "parallel", "ai1": "perpendicular", "ai2": "sync"}
_INPUT_NAMES = [f"ai{number}" for number in range(16)]
_RANGES_V = (0.2, 1.0, 5.0, 10.0)
_MAX_AGGREGATE_RATE_HZ = 400e3
_TIMEBASE_HZ = 20e6
# DAQmx terminal configurations.
_DIFFERENTIAL = 10106
_RSE = 10083
_NRSE = 10078
_DEFAULT_TERMINAL = -1
# DAQmx sample mode, unit and task actions.
_CONTINUOUS = 10123
_VOLTS = 10348
_VERIFY = 2
_RESERVE = 4
# DAQmx error codes.
_OVERWRITTEN = -200279
_REMOVED = -88709
_NOT_SUPPORTED = -200452


def get_unavailable_reason() -> str | None:
    """Return why this emulator cannot run here, or None if it can."""
    return None if importlib.util.find_spec("nidaqmx") else "the nidaqmx package is not installed"


@contextmanager
def plugged_in(
    bench: Bench, name: str = "Dev1", wiring: Mapping[str, InputSignal] | None = None
) -> Iterator[EmulatedCard]:
    """Attach an emulated card for the duration of the context.

    Parameters
    ----------
    bench
        The source of the signals.
    name
        The DAQmx device name.
    wiring
        The signal on each input; other inputs are grounded. By default ai0 and ai1 carry the photodiodes and
        ai2 the sync line, and ai0 carries the total light if the task does not include ai1.
    """
    card = EmulatedCard(bench, name, wiring)

    def select_interpreter(grpc_options: Any = None, interpreter: Any = None) -> Any:
        if not card.driver_installed:
            raise importlib.import_module("nidaqmx.errors").DaqNotFoundError("Could not find NI-DAQmx.")
        return interpreter or Interpreter(card)

    with mock.patch("nidaqmx.utils._select_interpreter", select_interpreter):
        yield card


@dataclass(frozen=True)
class _Channel:
    input: str
    terminal: int
    requested_range_v: float


@dataclass(eq=False)
class _Task:
    name: str
    channels: list[_Channel] = field(default_factory=list)
    requested_rate_hz: float | None = None
    requested_buffer_size: int = 0
    reserved: bool = False
    sampler: DaqCard | None = None
    error_code: int | None = None
    """The error that every subsequent read raises."""


class EmulatedCard:
    """The card's state and fault injection. `settings` is its `[detector]` rig table."""

    def __init__(self, bench: Bench, name: str, wiring: Mapping[str, InputSignal] | None) -> None:
        self.bench = bench
        self.name = name
        self.wiring = wiring
        self.settings: dict[str, Any] = {
            "driver": "ni-daq",
            "device": name,
            "channels": ["ai0", "ai1"],
            "sync_channel": "ai2",
            "sample_rate_hz": 50e3,
            "range_v": 5.0,
            "terminal": "rse",
        }
        self.driver_installed = True
        self.attached = True
        self.busy = False
        """Whether another program has reserved the analog inputs."""
        self.stalled = False
        """Whether the card delivers no samples, without reporting an error."""
        self.tasks: list[_Task] = []
        """Tasks that have been created and not yet cleared."""
        self.task_numbers = itertools.count()
        self._scheduled_fault: tuple[float, int] | None = None

    def unplug(self, after_s: float | None = None) -> None:
        """Disconnect the card now, or `after_s` seconds into an acquisition."""
        if after_s is not None:
            self._scheduled_fault = after_s, _REMOVED
            return
        self.attached = False
        for task in self.tasks:
            task.error_code = _REMOVED

    def replug(self) -> None:
        """Reconnect the card. Existing tasks remain invalid."""
        self.attached = True

    def overflow(self, after_s: float = 0.0) -> None:
        """Overflow the buffer once, `after_s` seconds into an acquisition."""
        self._scheduled_fault = after_s, _OVERWRITTEN

    def trigger_due_fault(self, elapsed_s: float) -> int | None:
        """Trigger the fault due `elapsed_s` into an acquisition, and return its error code or None.

        A scheduled fault occurs once. Faults in the bench's settings occur in every acquisition.
        """
        if self._scheduled_fault and elapsed_s > self._scheduled_fault[0]:
            code = self._scheduled_fault[1]
            self._scheduled_fault = None
            if code == _REMOVED:
                self.unplug()
            return code
        settings = self.bench.settings
        faults = (settings.unplugged_after_s, _REMOVED), (settings.overflow_after_s, _OVERWRITTEN)
        return next((code for after_s, code in faults if after_s is not None and elapsed_s > after_s), None)

    def get_input_signals(self, inputs: list[str]) -> list[InputSignal]:
        """Return the signal wired to each of `inputs`."""
        wiring = self.wiring
        if wiring is None:
            wiring = _DEFAULT_WIRING if "ai1" in inputs else {**_DEFAULT_WIRING, "ai0": "total"}
        table: dict[str, Any] = dict(wiring)
        return [table.get(name, "ground") for name in inputs]


class Interpreter:
    """The methods of nidaqmx's `BaseInterpreter` that a continuous acquisition calls.

    As in DAQmx, invalid settings are accepted, and raise when the task is verified, started or queried.
    """

    def __init__(self, card: EmulatedCard) -> None:
        self._card = card

    def get_system_info_attribute_string(self, attribute: int) -> str:
        """Return the names of the attached devices."""
        return _get_attribute({0x193B: self._card.name if self._card.attached else ""}, attribute)

    def get_device_attribute_string(self, name: str, attribute: int) -> str:
        """Return the product type or the physical input channels."""
        inputs = ", ".join(f"{self._card.name}/{input_name}" for input_name in _INPUT_NAMES)
        return self._get_device_attribute(name, {0x631: "USB-6216", 0x231E: inputs}, attribute)

    def get_device_attribute_bool(self, name: str, attribute: int) -> bool:
        """Return whether the device is simulated or samples simultaneously."""
        return self._get_device_attribute(name, {0x22CA: False, 0x298F: False}, attribute)

    def get_device_attribute_double(self, name: str, attribute: int) -> float:
        """Return the maximum single-channel or multi-channel rate, in S/s."""
        return self._get_device_attribute(
            name, {0x298C: _MAX_AGGREGATE_RATE_HZ, 0x298D: _MAX_AGGREGATE_RATE_HZ}, attribute
        )

    def get_device_attribute_double_array(self, name: str, attribute: int) -> list[float]:
        """Return the lower and upper limit of each input range, in volts."""
        limits_v = [limit_v for range_v in _RANGES_V for limit_v in (-range_v, range_v)]
        return self._get_device_attribute(name, {0x2990: limits_v}, attribute)

    def create_task(self, name: str) -> tuple[_Task, bool]:
        """Return a new task, and True to indicate that the caller must clear it."""
        task = _Task(name or f"_unnamedTask<{next(self._card.task_numbers):X}>")
        self._card.tasks.append(task)
        return task, True

    def get_task_attribute_string(self, task: _Task, attribute: int) -> str:
        """Return the task's name."""
        return _get_attribute({0x1276: task.name}, attribute)

    def create_ai_voltage_chan(
        self,
        task: _Task,
        physical_channel: str,
        name: str,
        terminal: int,
        low_v: float,
        high_v: float,
        units: int,
        scale: str,
    ) -> None:
        """Add an analog voltage input to `task`."""
        self._check_idle(task)
        device, _, input_name = physical_channel.partition("/")
        self._check_device(device)
        if input_name not in _INPUT_NAMES:
            raise _create_daq_error(
                -200170, f"No such physical channel.\nPhysical Channel Name: {input_name}"
            )
        if any(channel.input == input_name for channel in task.channels):
            raise _create_daq_error(-200489, "The channel is already in the task.")
        if name or scale or units != _VOLTS:
            raise NotImplementedError("Only unnamed channels in volts are emulated.")
        task.channels.append(_Channel(input_name, terminal, max(-low_v, high_v)))

    def internal_get_last_created_chan(self) -> str:
        """Raise `NotImplementedError`, on which nidaqmx derives the channel name itself."""
        raise NotImplementedError

    def cfg_samp_clk_timing(
        self, task: _Task, rate_hz: float, source: str, edge: int, mode: int, samples: int
    ) -> None:
        """Store the requested sample rate and buffer size."""
        self._check_idle(task)
        if source or mode != _CONTINUOUS:
            raise NotImplementedError("Only continuous sampling on the card's own clock is emulated.")
        task.requested_rate_hz = rate_hz
        task.requested_buffer_size = samples

    def get_chan_attribute_double(self, task: _Task, name: str, attribute: int) -> float:
        """Return a channel's coerced range in volts, or its resolution in bits."""
        inputs = [channel.input for channel in task.channels]
        range_v = self._verify_task(task)[1][inputs.index(name.partition("/")[2])]
        return _get_attribute({0x17DD: range_v, 0x1815: range_v, 0x1765: 16.0}, attribute)

    def get_timing_attribute_double(self, task: _Task, attribute: int) -> float:
        """Return the coerced sample rate or conversion rate, in hertz."""
        rate_hz = self._verify_task(task)[0]
        conversion_rate_hz = 1 / compute_conversion_spacing_s(rate_hz, len(task.channels))
        return _get_attribute({0x1344: rate_hz, 0x1848: conversion_rate_hz}, attribute)

    def task_control(self, task: _Task, action: int) -> None:
        """Verify `task`, and reserve the analog inputs if `action` requests it."""
        if action not in (_VERIFY, _RESERVE):
            raise NotImplementedError("Only verifying and reserving are emulated.")
        self._verify_task(task)
        if action == _RESERVE:
            if self._card.busy or any(other.reserved for other in self._card.tasks if other is not task):
                raise _create_daq_error(-50103, "The specified resource is reserved.")
            task.reserved = True

    def start_task(self, task: _Task) -> None:
        """Reserve the analog inputs and start sampling."""
        self._check_idle(task)
        self.task_control(task, _RESERVE)
        signals = self._card.get_input_signals([channel.input for channel in task.channels])
        task.sampler = DaqCard(self._card.bench, signals, *self._verify_task(task))

    def stop_task(self, task: _Task) -> None:
        """Stop sampling and release the analog inputs. Raise if the device was removed."""
        self._check_exists(task)
        task.sampler = None
        task.reserved = False
        if task.error_code == _REMOVED:
            raise _create_daq_error(_REMOVED, "The device was removed.")
        task.error_code = None

    def clear_task(self, task: _Task) -> None:
        """Stop `task` and remove it, even if stopping raises."""
        try:
            self.stop_task(task)
        finally:
            self._card.tasks = [other for other in self._card.tasks if other is not task]

    def get_read_attribute_uint32(self, task: _Task, attribute: int) -> int:
        """Return the number of available samples per channel, or the number of channels."""
        if attribute == 0x1223:
            return self._count_available_samples(task)
        return _get_attribute({0x217B: len(task.channels)}, attribute)

    def read_analog_f64(
        self, task: _Task, count: int, timeout_s: float, fill_mode: int, volts: np.ndarray
    ) -> tuple[np.ndarray, int]:
        """Fill the (channels, count) array `volts`, waiting up to `timeout_s`. Return it and `count`."""
        if volts.dtype != np.float64 or not (volts.flags.c_contiguous and volts.flags.writeable):
            raise TypeError("The array must be float64, C-contiguous and writable.")
        sampler = self._require_sampler(task)
        due_s = sampler.get_sample_time_s(sampler.sample_count + count)
        is_ready = self._count_available_samples(task) >= count
        if self._card.stalled or not (is_ready or self._card.bench.clock.await_time(due_s, timeout_s)):
            raise _create_daq_error(
                -200284, "Some or all of the samples requested have not yet been acquired."
            )
        task.error_code = task.error_code or self._card.trigger_due_fault(
            due_s - sampler.get_sample_time_s(0)
        )
        self._require_sampler(task)
        volts[:] = (sampler.read_samples(count) * sampler.volts_per_count).T
        return volts, count

    def _count_available_samples(self, task: _Task) -> int:
        sampler = self._require_sampler(task)
        clock = self._card.bench.clock
        if self._card.stalled:
            return 0
        start_s = sampler.get_sample_time_s(0)
        available_count = (
            int((clock.now() - start_s) / (sampler.get_sample_time_s(10**6) - start_s) * 10**6)
            - sampler.sample_count
        )
        min_buffer_size = 10_000 if (task.requested_rate_hz or 0) <= 10e3 else 100_000
        # A simulated clock can advance faster than any reader, so it never causes an overflow.
        if available_count > max(task.requested_buffer_size, min_buffer_size) and not isinstance(
            clock, SimulatedClock
        ):
            task.error_code = _OVERWRITTEN
        return max(available_count, 0)

    def _require_sampler(self, task: _Task) -> DaqCard:
        self._check_exists(task)
        if task.error_code:
            raise _create_daq_error(task.error_code, "The acquisition has failed.")
        if task.sampler is None:
            raise NotImplementedError("Reading from a task that has not been started is not emulated.")
        return task.sampler

    def _verify_task(self, task: _Task) -> tuple[float, list[float]]:
        """Validate `task` and return its coerced sample rate and input ranges."""
        self._check_exists(task)
        if task.error_code == _REMOVED:
            raise _create_daq_error(-201003, "The device cannot be accessed.")
        if not task.channels or task.requested_rate_hz is None:
            raise NotImplementedError("Only tasks with channels and a sample clock are emulated.")
        for channel in task.channels:
            if channel.requested_range_v > _RANGES_V[-1]:
                raise _create_invalid_value_error("DAQmx_AI_Max", channel.requested_range_v)
            # Inputs 8 to 15 are the negative sides of 0 to 7.
            differential_modes = (_DIFFERENTIAL,) if _INPUT_NAMES.index(channel.input) < 8 else ()
            if channel.terminal not in (_RSE, _NRSE, _DEFAULT_TERMINAL, *differential_modes):
                raise _create_invalid_value_error("DAQmx_AI_TermCfg", channel.terminal)
        if not 0 < task.requested_rate_hz <= _MAX_AGGREGATE_RATE_HZ:
            raise _create_invalid_value_error("DAQmx_SampClk_Rate", task.requested_rate_hz)
        divisor = math.floor(_TIMEBASE_HZ / task.requested_rate_hz + 1e-9)
        if _TIMEBASE_HZ * len(task.channels) > _MAX_AGGREGATE_RATE_HZ * divisor:
            raise _create_daq_error(
                -200081, "The sample rate exceeds the maximum for this number of channels."
            )
        ranges_v = [
            min(range_v for range_v in _RANGES_V if range_v >= channel.requested_range_v)
            for channel in task.channels
        ]
        return _TIMEBASE_HZ / divisor, ranges_v

    def _get_device_attribute(self, name: str, values: Mapping[int, Any], attribute: int) -> Any:
        self._check_device(name)
        return _get_attribute(values, attribute)

    def _check_device(self, name: str) -> None:
        if not self._card.attached or name.lower() != self._card.name.lower():
            raise _create_daq_error(-200220, "The device identifier is invalid.")

    def _check_exists(self, task: _Task) -> None:
        if task not in self._card.tasks:
            raise _create_daq_error(-200088, "The task is invalid or does not exist.")

    def _check_idle(self, task: _Task) -> None:
        self._check_exists(task)
        if task.sampler is not None:
            raise _create_daq_error(-200479, "This cannot be done while the task is running.")


def _get_attribute(values: Mapping[int, Any], attribute: int) -> Any:
    if attribute not in values:
        raise _create_daq_error(_NOT_SUPPORTED, f"The property is not supported.\nProperty: {attribute:#x}")
    return values[attribute]


def _create_invalid_value_error(name: str, value: float) -> Exception:
    return _create_daq_error(
        -200077, f"The value is not supported.\nProperty: {name}\nRequested Value: {value:g}"
    )


def _create_daq_error(code: int, message: str) -> Exception:
    return importlib.import_module("nidaqmx.errors").DaqError(message, code)
