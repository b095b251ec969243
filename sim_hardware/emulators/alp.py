"""Emulator of a ViALUX DMD, which replaces the C library that ALP4lib loads.

Its timing constants are assumptions, not measurements. "Picture time" is ViALUX's term for the image period.
"""

import ctypes
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np

from ...drivers.vendor import import_vendor_module
from ..bench import Bench
from .dmd import DeviceMisuseError, EmulatedDmd, Fault
from .mirror_array import MirrorStates, collapse_repeated_slices

SERIAL_NUMBER = 12345
INSTALL_DIRECTORY = r"C:\Program Files\ALP-4.3"
_API_DIRECTORIES = {"Windows": f"{INSTALL_DIRECTORY}/ALP-4.3 API", "Linux": "/usr/lib/x86_64-linux-gnu"}
_LIBRARY_FILES = {"Windows": "x64/alp4395.dll", "Linux": "libalp43.so"}
# By DMD type: rows, columns, bytes per packed row (None if undocumented), minimum picture time in µs.
_DMD_TYPES = {
    2: (1050, 1400, 176, 100),
    3: (1080, 1920, 256, 56),
    4: (768, 1024, 128, 44),
    7: (1200, 1920, 256, 61),
    8: (1600, 2560, 320, 77),
    12: (800, 1280, None, 93),
    255: (1080, 1920, 256, 56),
}
_SXGA_PLUS = 2
_CALL_DURATION_S = 5e-4
_START_DELAY_S = 5e-4
_DARK_PHASE_US = 44
_DEFAULT_PERIOD_US = 33_334
_MAX_PERIOD_US = 10_000_000

_NOT_ONLINE = 1001
_NOT_IDLE = 1002
_BAD_DEVICE = 1003
_ALLOCATED = 1004
_BAD_PARAMETER = 1005
_MEMORY_FULL = 1007
_IN_USE = 1008
_REMOVED = 1012
_BUSY = 1100
_READY = 1101
_DATA_FORMAT = 2110
_MSB_ALIGN = 0
_LSB_ALIGN = 1
_BINARY_TOPDOWN = 2
_BINARY_BOTTOMUP = 3
_BIN_MODE = 2104
_NORMAL = 2105
_UNINTERRUPTED = 2106


class _AlpCallError(Exception):
    """A failed API call. Its argument is the code that the C function returns."""


@dataclass
class _Sequence:
    address: int
    count: int
    controls: dict[int, int] = field(default_factory=lambda: {_DATA_FORMAT: _MSB_ALIGN, _BIN_MODE: _NORMAL})
    dark_phase_us: int = _DARK_PHASE_US
    period_us: int = _DEFAULT_PERIOD_US
    illumination_us: int = _DEFAULT_PERIOD_US - _DARK_PHASE_US
    pulse_us: int = _DEFAULT_PERIOD_US - _DARK_PHASE_US
    chunks: dict[int, MirrorStates] = field(default_factory=dict)
    """Uploaded images, keyed by the offset of each SeqPut call."""


class EmulatedAlp(EmulatedDmd):
    """State and C API of an emulated ViALUX board. Create one with `plugged_in`."""

    def __init__(
        self,
        bench: Bench,
        fault: Fault | None,
        resolution: int,
        dmd_type: int,
        memory_image_count: int,
        bytes_per_s: float,
        library_path: str,
    ) -> None:
        super().__init__(bench, "alp", fault, resolution)
        self.next_error: int | None = None
        """The next call fails with this code."""
        self._dmd_type = dmd_type
        self._memory_image_count = memory_image_count
        self._bytes_per_s = bytes_per_s
        self._rows, self._columns, self._packed_row_bytes, self._min_period_us = _DMD_TYPES[dmd_type]
        self._library_path = library_path
        self._ids = itertools.count(1)
        self._started_id = 0
        self._power_up()

    def load_library(self, path: str) -> SimpleNamespace:
        """Substitute for `ctypes.CDLL`. Raise `OSError` unless `path` is the installed library."""
        if self.fault == "library-missing" or path != self._library_path:
            raise OSError(f"{path}: cannot be found")
        device_functions = {
            "AlpDevInquire": self._inquire_device,
            "AlpDevHalt": lambda: self._show_uniform_level(0),
            "AlpDevFree": self._free_device,
            "AlpSeqAlloc": self._allocate_sequence,
            "AlpSeqControl": self._control_sequence,
            "AlpSeqTiming": self._set_timing,
            "AlpSeqInquire": self._inquire_sequence,
            "AlpSeqPut": self._put_images,
            "AlpSeqFree": self._free_sequence,
            "AlpProjStart": self._start_sequence,
            "AlpProjStartCont": self._start_looping,
        }
        functions = {
            name: self._wrap_c_function(self._wrap_device_function(function))
            for name, function in device_functions.items()
        }
        return SimpleNamespace(AlpDevAlloc=self._wrap_c_function(self._allocate_device), **functions)

    def _wrap_c_function(self, function: Callable[..., None]) -> Callable[..., int]:
        def wrapper(*arguments: Any) -> int:
            self.advance_clock(_CALL_DURATION_S)
            code, self.next_error = self.next_error, None
            try:
                if code is None:
                    function(
                        *(
                            argument.value
                            if isinstance(argument, ctypes.c_long | ctypes.c_ulong)
                            else argument
                            for argument in arguments
                        )
                    )
            except _AlpCallError as error:
                code = error.args[0]
            return code or 0

        return wrapper

    def _wrap_device_function(self, function: Callable[..., None]) -> Callable[..., None]:
        def wrapper(device_id: int, *arguments: Any) -> None:
            _require_condition(self.attached, _REMOVED)
            _require_condition(self.is_connection_valid(device_id), _BAD_DEVICE)
            function(*arguments)

        return wrapper

    def _power_up(self) -> None:
        self._sequences: dict[int, _Sequence] = {}

    def _allocate_device(self, serial_number: int, _flags: int, result: Any) -> None:
        _require_condition(self.attached and serial_number in (0, SERIAL_NUMBER), _NOT_ONLINE)
        _require_condition(self.can_open, _ALLOCATED)
        result._obj.value = self.open()

    def _free_device(self) -> None:
        _require_condition(not self.playing, _NOT_IDLE)
        self.is_open = False
        self._sequences.clear()

    def _inquire_device(self, type_code: int, result: Any) -> None:
        values = {
            2000: SERIAL_NUMBER,
            2002: _BUSY if self.playing else _READY,
            2003: self._memory_image_count - sum(sequence.count for sequence in self._sequences.values()),
            2021: self._dmd_type,
            2057: self._rows,
            2058: self._columns,
        }
        _write_inquiry_result(values, type_code, result)

    def _allocate_sequence(self, bit_depth: int, count: int, result: Any) -> None:
        _require_condition(bit_depth == 1 and count >= 1, _BAD_PARAMETER)
        # First-fit allocation: a sequence needs contiguous memory.
        address = 0
        for other in sorted(self._sequences.values(), key=lambda sequence: sequence.address):
            if other.address - address >= count:
                break
            address = other.address + other.count
        _require_condition(address + count <= self._memory_image_count, _MEMORY_FULL)
        result._obj.value = next(self._ids)
        self._sequences[result._obj.value] = _Sequence(address, count)

    def _free_sequence(self, sequence_id: int) -> None:
        self._get_idle_sequence(sequence_id)
        del self._sequences[sequence_id]

    def _control_sequence(self, sequence_id: int, type_code: int, value: int) -> None:
        allowed = {_DATA_FORMAT: range(4), _BIN_MODE: (_NORMAL, _UNINTERRUPTED)}
        _require_condition(value in allowed.get(type_code, ()), _BAD_PARAMETER)
        self._get_idle_sequence(sequence_id).controls[type_code] = value

    def _set_timing(
        self,
        sequence_id: int,
        illumination_us: int,
        period_us: int,
        delay_us: int,
        pulse_us: int,
        _trigger_us: int,
    ) -> None:
        if delay_us:
            raise DeviceMisuseError("A sync delay is not emulated.")
        sequence = self._get_idle_sequence(sequence_id)
        # A change of mode takes effect only here.
        dark_us = _DARK_PHASE_US if sequence.controls[_BIN_MODE] == _NORMAL else 0
        period_us = period_us or (illumination_us + dark_us if illumination_us else _DEFAULT_PERIOD_US)
        illumination_us = illumination_us if illumination_us and dark_us else period_us - dark_us
        pulse_us = pulse_us or illumination_us
        _require_condition(self._min_period_us <= illumination_us <= period_us - dark_us, _BAD_PARAMETER)
        _require_condition(0 < pulse_us <= period_us <= _MAX_PERIOD_US, _BAD_PARAMETER)
        sequence.dark_phase_us = dark_us
        sequence.period_us = period_us
        sequence.illumination_us = illumination_us
        sequence.pulse_us = pulse_us

    def _inquire_sequence(self, sequence_id: int, type_code: int, result: Any) -> None:
        sequence = self._get_sequence(sequence_id)
        values = {
            2201: sequence.count,
            2203: sequence.period_us,
            2204: sequence.illumination_us,
            2206: sequence.pulse_us,
            2211: self._min_period_us + sequence.dark_phase_us,
            2213: _MAX_PERIOD_US,
        }
        _write_inquiry_result(values, type_code, result)

    def _put_images(self, sequence_id: int, offset: int, count: int, pointer: Any) -> None:
        sequence = self._get_idle_sequence(sequence_id)
        count = count or sequence.count
        data_format = sequence.controls[_DATA_FORMAT]
        _require_condition(0 <= offset < offset + count <= sequence.count, _BAD_PARAMETER)
        packed = data_format in (_BINARY_TOPDOWN, _BINARY_BOTTOMUP)
        row_bytes = self._packed_row_bytes if packed else self._columns
        if row_bytes is None:
            raise DeviceMisuseError("The packed rows of this type of DMD are not documented.")
        size = count * self._rows * row_bytes
        # NumPy keeps a reference to the array on the pointer. The real library cannot check the length.
        if pointer._arr.nbytes != size:
            raise DeviceMisuseError(
                f"{count} images take {size} bytes, but the buffer has {pointer._arr.nbytes}."
            )
        buffer = (ctypes.c_uint8 * size).from_address(pointer.value)
        data = np.frombuffer(buffer, np.uint8).reshape(count, self._rows, row_bytes)
        rows, row_edges = collapse_repeated_slices(
            data[:, ::-1] if data_format == _BINARY_BOTTOMUP else data, axis=1
        )
        if packed:
            bits = np.unpackbits(rows[..., int(self._dmd_type == _SXGA_PLUS) :], axis=2, count=self._columns)
        else:
            bits = rows & 1 if data_format == _LSB_ALIGN else rows >> 7
        self.advance_clock(size / self._bytes_per_s)
        _require_condition(self.attached, _REMOVED)
        sequence.chunks[offset] = MirrorStates.from_distinct_rows(bits, row_edges)
        self.uploaded_bytes += size

    def _start_sequence(self, sequence_id: int) -> None:
        sequence = self._get_sequence(sequence_id)
        if self.playing:
            raise DeviceMisuseError("A sequence started during another would follow it with no rest.")
        offsets = sorted(sequence.chunks)
        chunks = [sequence.chunks[offset] for offset in offsets]
        if [*offsets, sequence.count] != [0, *itertools.accumulate(map(len, chunks))]:
            raise DeviceMisuseError(
                "The sequence was started without each of its images having been uploaded once."
            )
        self._started_id = sequence_id
        self._show_sequence(
            chunks, _START_DELAY_S, sequence.period_us, sequence.pulse_us, sequence.illumination_us
        )

    def _start_looping(self, sequence_id: int) -> None:
        self._start_sequence(sequence_id)
        self.sequence_intervals_s[-1] = self.sequence_intervals_s[-1][0], np.inf

    def _get_sequence(self, sequence_id: int) -> _Sequence:
        _require_condition(sequence_id in self._sequences, _BAD_PARAMETER)
        return self._sequences[sequence_id]

    def _get_idle_sequence(self, sequence_id: int) -> _Sequence:
        _require_condition(not (self.playing and sequence_id == self._started_id), _IN_USE)
        return self._get_sequence(sequence_id)


def _require_condition(condition: bool, code: int) -> None:
    if not condition:
        raise _AlpCallError(code)


def _write_inquiry_result(values: dict[int, int], type_code: int, result: Any) -> None:
    _require_condition(type_code in values, _BAD_PARAMETER)
    result._obj.value = values[type_code]


@contextmanager
def plugged_in(
    bench: Bench,
    *,
    fault: Fault | None = None,
    resolution: int = 128,
    dmd_type: int = 4,
    memory_image_count: int = 43_690,
    bytes_per_s: float = 100e6,
    system: str = "Windows",
    api_directory: str | None = None,
) -> Iterator[EmulatedAlp]:
    """Attach an emulated ViALUX DMD to `bench` for the duration of the context.

    Parameters
    ----------
    bench : Bench
        The simulated optics that the DMD illuminates.
    fault : Fault, optional
        A connection fault to inject.
    resolution : int
        Side of the grid, in pixels, on which the scene is illuminated.
    dmd_type : int
        ALP DMD type code. The default is XGA.
    memory_image_count : int
        Capacity of the board's memory in binary images.
    bytes_per_s : float
        Upload rate.
    system : {"Windows", "Linux"}
        The platform that ALP4lib sees.
    api_directory : str, optional
        Directory of the ALP-4.3 library. The default is the one that the installer creates.
    """
    library_path = f"{api_directory or _API_DIRECTORIES[system]}/{_LIBRARY_FILES[system]}"
    emulator = EmulatedAlp(bench, fault, resolution, dmd_type, memory_image_count, bytes_per_s, library_path)
    package = import_vendor_module("ALP4", "ALP4lib")
    # Only ALP4lib's view of these modules changes.
    with (
        patch.object(package, "ct", SimpleNamespace(**vars(ctypes) | {"CDLL": emulator.load_library})),
        patch.object(package, "platform", SimpleNamespace(system=lambda: system)),
        patch.object(package, "_winreg", _create_registry(), create=True),
    ):
        yield emulator


def _create_registry() -> SimpleNamespace:
    """Return a substitute for `winreg` that holds only the key of ALP-4.3."""

    def open_key(hive: object, name: str) -> nullcontext[None]:
        if name != r"SOFTWARE\ViALUX\ALP-4.3":
            raise FileNotFoundError(name)
        return nullcontext()

    return SimpleNamespace(
        HKEY_LOCAL_MACHINE=object(),
        ConnectRegistry=lambda computer, hive: hive,
        OpenKey=open_key,
        QueryValueEx=lambda key, name: ({"Path": INSTALL_DIRECTORY}[name], 1),
    )
