"""Common logic of DMDs with on-board pattern memory: upload, start, wait and reconnection."""

import hashlib
import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..common.errors import DeviceError, UsageError
from ..common.images import Shape
from ..common.settings import setting
from .base import DisplayInfo, Sequence, Shown, WaitCallback
from .clock import Clock, sleep_until_cancellable
from .field import FieldSettings, Placement

logger = logging.getLogger(__name__)

_DEFAULT_EXPOSURE_S = 1e-3
_CALLBACK_INTERVAL_S = 0.1
_END_POLL_INTERVAL_S = 2e-4
_END_TIMEOUT_S = 1.0
# Weight of the configured upload rate in the running estimate, in seconds of measured upload.
_UPLOAD_PRIOR_WEIGHT_S = 0.1


class DmdSettings(FieldSettings):
    """Settings common to DMDs with on-board pattern memory."""

    latency_s: float = setting(
        0.03, "Maximum delay from the start command to the first exposure.", unit="s", limits=(1e-3, 1)
    )


@dataclass(frozen=True)
class DmdLimits:
    """Geometry, timing limits and memory capacity of a DMD."""

    mirror_shape: Shape
    max_exposures: int
    """Maximum number of exposures in one sequence."""
    min_period_us: int
    max_period_us: int
    dark_us: int = 0
    cached_exposures: int = 0


@dataclass(frozen=True, eq=False)
class DmdSequence:
    """A sequence that has been validated against a board's limits."""

    cells: np.ndarray
    """(count, height, width) of 0 and 255, flipped as the mirrors show them."""
    placement: Placement
    period_us: int
    digest: bytes
    """SHA-256 of the exposures and their shape. It does not depend on `period_us`."""


class DmdBoard(Protocol):
    """A connection to a DMD controller. After a `DeviceError`, only `close` is called."""

    @property
    def limits(self) -> DmdLimits:
        """The board's geometry and limits."""
        ...

    def has_sequence(self, dmd_sequence: DmdSequence, /) -> bool:
        """Return whether the sequence is completely stored on the board."""
        ...

    def count_upload_bytes(self, dmd_sequence: DmdSequence, /) -> int:
        """Return the number of bytes that an upload of the sequence transfers."""
        ...

    def reserve_memory(self, dmd_sequence: DmdSequence, playing: bool, /) -> bool:
        """Allocate board memory. Return False if the sequence that is playing must end first."""
        ...

    def upload_sequence(self, dmd_sequence: DmdSequence, /) -> Iterator[tuple[int, int]]:
        """Upload the sequence, yielding (sent bytes, total bytes). The caller may stop at any yield."""
        ...

    def arm_sequence(self, dmd_sequence: DmdSequence, /) -> None:
        """Prepare the sequence once the previous one has ended, so that `start_sequence` is one command."""
        ...

    def start_sequence(self) -> None:
        """Start the armed sequence."""
        ...

    def is_playing(self) -> bool:
        """Return whether a sequence is playing."""
        ...

    def enter_idle(self) -> None:
        """Stop playback and put the mirrors in their idle state."""
        ...

    def close(self) -> None:
        """Release the board. Never raises."""
        ...


class Dmd:
    """A `Display` on a `DmdBoard`.

    The host starts each sequence, because a board's own queue leaves no interval between sequences. The end
    time is computed from the start time, so it does not depend on when the host polls.

    Parameters
    ----------
    settings : DmdSettings
        Field and latency.
    clock : Clock
        The rig clock.
    connect : callable
        Opens a board connection. It is called again after a failure.
    upload_bytes_per_s : float
        Initial estimate of the upload rate, refined by each upload.
    """

    def __init__(
        self, settings: DmdSettings, clock: Clock, connect: Callable[[], DmdBoard], upload_bytes_per_s: float
    ) -> None:
        self._settings = settings
        self._clock = clock
        self._connect = connect
        self._uploaded_bytes = upload_bytes_per_s * _UPLOAD_PRIOR_WEIGHT_S
        self._uploaded_s = _UPLOAD_PRIOR_WEIGHT_S
        self._pending: deque[Shown] = deque()
        self._playing = self._closed = False
        self._idle_since_s = clock.now()
        self._board: DmdBoard | None = connect()
        limits = self._limits = self._board.limits
        try:
            area = settings.get_field_area(limits.mirror_shape)
        except UsageError:
            self.close()
            raise
        self.info = DisplayInfo(
            pixels=area[2:],
            area=area,
            binary=True,
            min_exposure_s=limits.min_period_us / 1e6,
            default_exposure_s=max(_DEFAULT_EXPOSURE_S, 3 * limits.min_period_us / 1e6),
            max_exposures=limits.max_exposures,
            latency_s=settings.latency_s,
            dark_s=limits.dark_us / 1e6,
            kept_exposures=limits.cached_exposures,
        )

    def upload_estimate_s(self, sequence: Sequence, /) -> float:
        """Return the estimated upload time in seconds, or 0 if `sequence` is stored on the board."""
        dmd_sequence = self._prepare_sequence(sequence)
        with self._use_board() as board:
            total_bytes = 0 if board.has_sequence(dmd_sequence) else board.count_upload_bytes(dmd_sequence)
        return total_bytes * self._uploaded_s / self._uploaded_bytes

    def play(self, sequence: Sequence, on_wait: WaitCallback, /) -> None:
        """Upload `sequence` if necessary, wait for the previous one to end, and start it."""
        dmd_sequence = self._prepare_sequence(sequence)
        with self._use_board() as board:
            upload_s = 0.0
            if not board.has_sequence(dmd_sequence):
                upload_s = self._upload_sequence(board, dmd_sequence, on_wait)
            self._wait_for_sequence_end(board, on_wait)
            board.arm_sequence(dmd_sequence)
            sleep_until_cancellable(self._clock, self._idle_since_s + sequence.rest_s, on_wait)
            start_s = self._clock.now()
            board.start_sequence()
        self._playing = True
        end_s = start_s + len(dmd_sequence.cells) * dmd_sequence.period_us / 1e6
        self._pending.append(Shown(np.array([start_s, end_s]), upload_s))

    def wait(self, on_wait: WaitCallback, /) -> Shown:
        """Block until the oldest pending sequence has ended, and return its start and end times."""
        if len(self._pending) == 1:
            with self._use_board() as board:
                self._wait_for_sequence_end(board, on_wait)
        return self._pending.popleft()

    def ensure_stopped(self) -> None:
        """Discard pending sequences and enter idle. A board that fails to do so is disconnected."""
        try:
            if self._board:
                self._board.enter_idle()
        except DeviceError:
            # Raising would mask the error that ended the run. Patterns never loop, so playback ends anyway.
            logger.warning("The DMD failed to enter idle; disconnecting", exc_info=True)
            self._disconnect_board()
        self._clear_pending()

    def close(self) -> None:
        """Release the board. Idempotent."""
        self._closed = True
        self._disconnect_board()

    def _prepare_sequence(self, sequence: Sequence) -> DmdSequence:
        exposures = sequence.exposures
        limits = self._limits
        period_us = round(sequence.exposure_s * 1e6)
        if not 1 <= len(exposures) <= limits.max_exposures:
            raise UsageError(
                f"A sequence of {len(exposures)} exposures is outside this DMD's range of 1 to "
                f"{limits.max_exposures}."
            )
        if not limits.min_period_us <= period_us <= limits.max_period_us:
            raise UsageError(
                f"exposure_s is {sequence.exposure_s:g}, outside this DMD's range of "
                f"{limits.min_period_us / 1e6:g} to {limits.max_period_us / 1e6:g} s."
            )
        # 255 overflows to 0, so only intermediate levels exceed 1.
        if (exposures + np.uint8(1)).max() > 1:
            raise UsageError(
                "The exposures contain grey levels, but a DMD is binary. Dither them to 0 and 255."
            )
        placement = self._settings.compute_placement(exposures.shape[1:], limits.mirror_shape)
        digest = hashlib.sha256(repr(exposures.shape).encode())
        digest.update(np.packbits(exposures).data)
        return DmdSequence(self._settings.apply_flips(exposures), placement, period_us, digest.digest())

    def _upload_sequence(self, board: DmdBoard, dmd_sequence: DmdSequence, on_wait: WaitCallback) -> float:
        while not board.reserve_memory(dmd_sequence, self._playing):
            self._wait_for_sequence_end(board, on_wait)
        start_s = next_callback_s = self._clock.now()
        total_bytes = 0
        for sent_bytes, total_bytes in board.upload_sequence(dmd_sequence):
            if self._clock.now() >= next_callback_s or sent_bytes == total_bytes:
                on_wait(sent_bytes / total_bytes)
                next_callback_s = self._clock.now() + _CALLBACK_INTERVAL_S
        upload_s = self._clock.now() - start_s
        self._uploaded_bytes += total_bytes
        self._uploaded_s += upload_s
        return upload_s

    def _wait_for_sequence_end(self, board: DmdBoard, on_wait: WaitCallback) -> None:
        if not self._playing:
            return

        def poll_board(uploaded_fraction: float | None) -> None:
            on_wait(uploaded_fraction)
            board.is_playing()

        end_s = self._pending[-1].times_s[-1]
        latest_end_s = end_s + self._settings.latency_s
        sleep_until_cancellable(self._clock, end_s, poll_board)
        while board.is_playing():
            if self._clock.now() > latest_end_s + _END_TIMEOUT_S:
                raise DeviceError(
                    f"The DMD is still busy {_END_TIMEOUT_S:g} s after its sequence should have ended. "
                    "Switch it off and on."
                )
            self._clock.sleep_until(self._clock.now() + _END_POLL_INTERVAL_S)
        self._playing = False
        self._idle_since_s = min(self._clock.now(), latest_end_s)

    @contextmanager
    def _use_board(self) -> Iterator[DmdBoard]:
        """Yield the board. With no sequence pending, first reconnect one that failed or was replugged."""
        if self._closed:
            raise DeviceError("The DMD has been closed. Connect to it again.")
        if self._board and not self._pending:
            with suppress(DeviceError), self._disconnect_on_failure():
                self._board.is_playing()
        with self._disconnect_on_failure():
            if self._board is None:
                logger.info("Reconnecting to the DMD")
                self._board = self._connect()
                if self._board.limits != self._limits:
                    raise DeviceError("A different DMD model is now attached. Connect to the rig again.")
            yield self._board

    @contextmanager
    def _disconnect_on_failure(self) -> Iterator[None]:
        try:
            yield
        except DeviceError:
            self._disconnect_board()
            raise

    def _disconnect_board(self) -> None:
        board, self._board = self._board, None
        if board:
            board.close()
        self._clear_pending()

    def _clear_pending(self) -> None:
        self._pending.clear()
        self._playing = False
        self._idle_since_s = self._clock.now()
