"""Driver for ViALUX DMDs, through ALP4lib.

Sequences stay in board memory until they are evicted, least recently shown first, so later frames need no
upload. ALP4lib's `Wait` has no timeout and its `ProjInquire` passes the wrong arguments, so the driver polls
`ALP_DEV_STATE` instead. "Picture" is ViALUX's term for one binary image of a sequence.
"""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from ...common.errors import DeviceError
from ...common.images import format_shape
from ...common.settings import setting
from ..clock import Clock
from ..dmd import Dmd, DmdLimits, DmdSequence, DmdSettings
from ..table import Found
from ..vendor import import_vendor_module
from .library import ALREADY_ALLOCATED, API_VERSIONS, MEMORY_FULL, AlpError, AlpLibrary
from .row_packing import RowFormat

# ALP4lib has no name for this value of ALP_DEV_STATE.
_ALP_DEV_BUSY = 1100
# A SeqPut call cannot be interrupted. This size takes about 0.1 s over USB 2.
_UPLOAD_CHUNK_BYTES = 2**22


class AlpSettings(DmdSettings):
    """Settings of a ViALUX DMD."""

    api_version: str = setting(
        "4.3", "Version of the ALP library supplied with the DMD.", choices=API_VERSIONS, label="API version"
    )
    library_folder: str | None = setting(
        None, "The library's API directory; found automatically if not set.", label="Library directory"
    )
    serial_number: int | None = setting(
        None, "Serial number of the DMD; the first available one if not set.", limits=(1, 2**31 - 1)
    )
    packed_row_bytes: int | None = setting(
        None, "Bytes in a packed row, padding included; from the DMD's type if not set.", limits=(1, 4096)
    )
    upload_bytes_per_s: float = setting(
        100e6,
        "Upload rate assumed for time estimates until an upload has been measured.",
        unit="B/s",
        limits=(1e3, 1e10),
        label="Upload rate",
    )


class Alp(Dmd):
    """A ViALUX DMD. With `looping`, a sequence repeats until it is stopped and `wait` must not be called."""

    def __init__(self, settings: AlpSettings, clock: Clock, looping: bool = False) -> None:
        super().__init__(settings, clock, lambda: _AlpBoard(settings, looping), settings.upload_bytes_per_s)


@dataclass
class _StoredSequence:
    handle: Any
    """The ctypes object that `SeqAlloc` returned. `FreeSeq` rejects an equal integer."""
    remaining_count: int
    """Number of images not yet uploaded. A cancelled upload resumes from this count."""
    period_us: int | None = None


class _AlpBoard:
    """The `DmdBoard` of a ViALUX controller."""

    def __init__(self, settings: AlpSettings, looping: bool) -> None:
        self._looping = looping
        library = self._library = AlpLibrary(settings.api_version, settings.library_folder)
        self._constants = library.constants
        # Least recently shown first.
        self._stored: OrderedDict[bytes, _StoredSequence] = OrderedDict()
        self._armed_digest = b""
        library.allocate_device(settings.serial_number)
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            dmd_type = library.api.DMDType.value
            mirror_shape = (library.api.nSizeY, library.api.nSizeX)
            if dmd_type == self._constants.ALP_DMDTYPE_DISCONNECT:
                raise DeviceError(
                    "The ViALUX board has no DMD attached. Switch it off and check the flex cable."
                )
            self._row_format = RowFormat.from_dmd_type(dmd_type, mirror_shape, settings.packed_row_bytes)
            self.enter_idle()
            # Half of the memory, so that the next sequence can be uploaded while one plays.
            max_exposures = library.inquire_device(self._constants.ALP_AVAIL_MEMORY) // 2
            self.limits = DmdLimits(
                mirror_shape,
                max_exposures,
                *self._query_period_limits_us(),
                cached_exposures=2 * max_exposures,
            )
            on_failure.pop_all()

    def has_sequence(self, sequence: DmdSequence, /) -> bool:
        return sequence.digest in self._stored and not self._stored[sequence.digest].remaining_count

    def count_upload_bytes(self, sequence: DmdSequence, /) -> int:
        return len(sequence.cells) * self._row_format.image_bytes

    def reserve_memory(self, sequence: DmdSequence, playing: bool, /) -> bool:
        count = len(sequence.cells)
        while sequence.digest not in self._stored:
            try:
                self._stored[sequence.digest] = _StoredSequence(self._allocate_sequence(count), count)
            except AlpError as error:
                # Memory may be fragmented, so only an allocation attempt shows whether the sequence fits.
                if error.code != MEMORY_FULL or not self._stored:
                    raise
                evicted_digest = next(
                    (key for key in self._stored if not (playing and key == self._armed_digest)), None
                )
                if evicted_digest is None:
                    return False
                self._library.free_sequence(self._stored.pop(evicted_digest).handle)
        return True

    def upload_sequence(self, sequence: DmdSequence, /) -> Iterator[tuple[int, int]]:
        stored = self._stored[sequence.digest]
        image_bytes = self._row_format.image_bytes
        total_bytes = stored.remaining_count * image_bytes
        while stored.remaining_count:
            yield total_bytes - stored.remaining_count * image_bytes, total_bytes
            offset = len(sequence.cells) - stored.remaining_count
            chunk = sequence.cells[offset : offset + max(1, _UPLOAD_CHUNK_BYTES // image_bytes)]
            data = self._row_format.encode_images(chunk, sequence.placement)
            with self._library.translate_errors() as api:
                api.SeqPut(data, stored.handle, PicOffset=offset, PicLoad=len(chunk))
            stored.remaining_count -= len(chunk)
        yield total_bytes, total_bytes

    def arm_sequence(self, sequence: DmdSequence, /) -> None:
        stored = self._stored[sequence.digest]
        period_us = sequence.period_us
        if stored.period_us != period_us:
            with self._library.translate_errors() as api:
                # The default sync pulse spans the whole picture time, which leaves no edges to count.
                api.SetTiming(stored.handle, pictureTime=period_us, synchPulseWidth=period_us // 2)
            stored.period_us = period_us
        self._armed_digest = sequence.digest
        self._stored.move_to_end(self._armed_digest)

    def start_sequence(self) -> None:
        handle = self._stored[self._armed_digest].handle
        with self._library.translate_errors() as api:
            api.Run(handle, loop=self._looping)

    def is_playing(self) -> bool:
        return self._library.inquire_device(self._constants.ALP_DEV_STATE) == _ALP_DEV_BUSY

    def enter_idle(self) -> None:
        with self._library.translate_errors() as api:
            api.Halt()

    def close(self) -> None:
        self._library.free_device()

    def _allocate_sequence(self, count: int) -> Any:
        constants = self._constants
        data_format = (
            constants.ALP_DATA_BINARY_TOPDOWN if self._row_format.packed else constants.ALP_DATA_MSB_ALIGN
        )
        with self._library.translate_errors() as api:
            handle = api.SeqAlloc(nbImg=count, bitDepth=1)
            api.SeqControl(constants.ALP_DATA_FORMAT, data_format, handle)
            # ALP_BIN_MODE takes effect at the next SetTiming call.
            api.SeqControl(constants.ALP_BIN_MODE, constants.ALP_BIN_UNINTERRUPTED, handle)
        return handle

    def _query_period_limits_us(self) -> tuple[int, int]:
        """Query the limits on a temporary sequence, because they depend on its binary mode."""
        handle = self._allocate_sequence(1)
        with self._library.translate_errors() as api:
            api.SetTiming(handle)
            min_period_us = api.SeqInquire(self._constants.ALP_MIN_PICTURE_TIME, handle)
            max_period_us = api.SeqInquire(self._constants.ALP_MAX_PICTURE_TIME, handle)
        self._library.free_sequence(handle)
        return min_period_us, max_period_us


def list_attached_devices(library_folder: str | None = None) -> list[Found]:
    """List the DMDs of each ALP version in `library_folder`, or of each installed one if it is None."""
    # A missing package would otherwise be reported as a missing library.
    import_vendor_module("ALP4", "ALP4lib")
    devices = []
    library_count = 0
    for version in API_VERSIONS:
        try:
            devices += _list_devices_of_version(version, library_folder)
            library_count += 1
        except DeviceError:
            continue
    if not library_count:
        location = f" in {library_folder}" if library_folder else ""
        raise DeviceError(
            f"No ViALUX ALP library was found{location}. Install the one that came with the DMD, "
            "or set library_folder in the rig's device table to its API directory."
        )
    return devices


def _list_devices_of_version(version: str, library_folder: str | None) -> list[Found]:
    """Enumerate devices by allocating each available one, because the ALP API has no listing function."""
    devices = []
    library_settings = {"api_version": version}
    if library_folder:
        library_settings["library_folder"] = library_folder
    with ExitStack() as allocated:
        while True:
            library = AlpLibrary(version, library_folder)
            try:
                library.allocate_device(None)
                allocated.callback(library.free_device)
                serial_number = library.inquire_device(library.constants.ALP_DEVICE_NUMBER)
            except AlpError as error:
                if error.code == ALREADY_ALLOCATED and not devices:
                    return [Found("ViALUX DMD, in use", library_settings)]
                return devices
            mirror_shape = format_shape((library.api.nSizeY, library.api.nSizeX))
            settings = library_settings | {"serial_number": serial_number}
            devices.append(Found(f"ViALUX DMD {serial_number}, {mirror_shape} mirrors", settings))
