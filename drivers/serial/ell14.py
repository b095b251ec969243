"""Driver for a wave plate in a Thorlabs Elliptec ELL14 rotation mount."""

import logging
import re

from ...common.errors import DeviceError
from ...common.settings import Settings, setting
from ..clock import Clock
from ..table import Found
from .port import SerialPort, list_usb_ports, require_single_port

logger = logging.getLogger(__name__)

_BAUD_RATE = 9600
_FTDI_VENDOR_ID = 0x0403
_POLL_INTERVAL_S = 0.01
_IDENTIFY_TIMEOUT_S = 1.0
_MOVE_TIMEOUT_S = 4.0
_HOME_TIMEOUT_S = 6.0
_MAX_ATTEMPTS = 3
_RETRY_DELAY_S = 0.5
_DATA_LENGTHS = {"IN": 30, "PO": 8, "GS": 2}

_OK = 0x00
_BUSY = 0x09
_CHECK_CABLE = "Check its ribbon cable and its power."
_CHECK_OBSTRUCTION = "Check that it can turn freely."
_STATUS_MESSAGES = {
    0x01: ("a communication timeout", _CHECK_CABLE),
    0x02: ("a mechanical timeout", _CHECK_OBSTRUCTION),
    0x03: ("an unsupported command", _CHECK_CABLE),
    0x04: ("a value out of range", _CHECK_CABLE),
    0x05: ("that it is isolated", "Switch it off and on."),
    0x07: ("an initialization error", "Switch it off and on."),
    0x08: ("that it is too hot", "Let it cool."),
    0x0A: ("a sensor error", "Keep magnets away from it, and switch it off and on."),
    0x0B: ("a motor error", _CHECK_OBSTRUCTION),
    0x0C: ("a position beyond its travel", "Connect again with home set."),
    0x0D: ("an overcurrent", _CHECK_OBSTRUCTION),
}
# A retry would worsen a thermal error or an overcurrent.
_FATAL_STATUSES = (0x08, 0x0D)


class Ell14Settings(Settings):
    """Settings of an ELL14 mount."""

    port: str | None = setting(None, "Such as COM5 or /dev/ttyUSB0. If not set, the only FTDI serial port.")
    address: str = setting("0", "The mount's address on its bus.", choices=tuple("0123456789ABCDEF"))
    home: bool = setting(True, "Find the home position on connecting.")
    tolerance_deg: float = setting(
        0.05, "Maximum position error; a move that exceeds it is repeated.", unit="°", limits=(0.01, 5)
    )


class _RetryableError(DeviceError):
    """A request failed while the mount was still attached, so a retry may succeed."""


class Ell14:
    """A `WavePlate` in an ELL14 mount.

    The mount replies when a move has ended. The reported position is within a few pulses of the target and is
    not wrapped to one turn. Only absolute moves are sent, because only they are safe to retry.
    """

    def __init__(self, settings: Ell14Settings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        name = settings.port or require_single_port(
            [found.settings["port"] for found in list_attached_devices()], "an ELL14"
        )
        self._port = SerialPort(name, _BAUD_RATE)
        self._description = f"The ELL14 on {name}"
        self._pulses_per_turn = 0
        self._connect()

    def turn_to(self, angle_deg: float, /) -> float:
        """Rotate to `angle_deg` within `tolerance_deg`, and return the reported angle in [0, 360)."""
        try:
            self._port.read()
        except DeviceError:
            # The mount may have been replugged since the last move.
            logger.info("Reopening %s", self._port.name, exc_info=True)
            self._connect()
        pulses_per_turn = self._pulses_per_turn
        request = f"ma{round(angle_deg / 360 * pulses_per_turn) % pulses_per_turn:08X}"
        reached_deg = 0.0
        for _ in range(_MAX_ATTEMPTS):
            pulses = int.from_bytes(
                bytes.fromhex(self._send_request_with_retries(request, "PO", _MOVE_TIMEOUT_S)), signed=True
            )
            reached_deg = pulses % pulses_per_turn * 360 / pulses_per_turn
            if abs((reached_deg - angle_deg + 180) % 360 - 180) <= self._settings.tolerance_deg:
                return reached_deg
        raise DeviceError(
            f"{self._description} stopped at {reached_deg:.2f}° when sent to {angle_deg % 360:g}°. "
            "Check that it can turn freely, or raise tolerance_deg."
        )

    def close(self) -> None:
        """Close the port. Idempotent."""
        self._port.close()

    def _connect(self) -> None:
        self._port.open()
        try:
            identity = self._send_request_with_retries("in", "IN", _IDENTIFY_TIMEOUT_S)
            model, travel, pulses = (
                int(field, 16) for field in (identity[:2], identity[18:22], identity[22:])
            )
            if travel != 360 or pulses == 0:
                raise DeviceError(
                    f"{self._port.name} has an ELL{model} at address {self._settings.address}, "
                    "which is not a rotation mount. Check port and address."
                )
            self._pulses_per_turn = pulses
            if self._settings.home:
                self._send_request_with_retries("ho0", "PO", _HOME_TIMEOUT_S)
        except DeviceError:
            self.close()
            raise

    def _send_request_with_retries(self, request: str, reply_code: str, timeout_s: float) -> str:
        for _ in range(_MAX_ATTEMPTS - 1):
            try:
                return self._send_request(request, reply_code, timeout_s)
            except _RetryableError:
                logger.warning("Retrying ELL14 request %r", request, exc_info=True)
                self._clock.sleep_until(self._clock.now() + _RETRY_DELAY_S)
        return self._send_request(request, reply_code, timeout_s)

    def _send_request(self, request: str, reply_code: str, timeout_s: float) -> str:
        """Send `request` and return the reply's data. Skip lines from buttons, other addresses and noise."""
        address = self._settings.address
        # Discard any late reply to an earlier request.
        self._port.read()
        # A carriage return clears a partial request from the mount's receiver.
        self._port.write(f"\r{address}{request}".encode())
        deadline_s = self._clock.now() + timeout_s
        partial_line = b""
        while self._clock.now() < deadline_s:
            self._clock.sleep_until(self._clock.now() + _POLL_INTERVAL_S)
            *lines, partial_line = (partial_line + self._port.read()).split(b"\n")
            for line in lines:
                match = re.fullmatch(rf"{address}([A-Z]{{2}})([0-9A-F]+)\r?", line.decode("latin-1"))
                if match is None or len(match[2]) != _DATA_LENGTHS.get(match[1]):
                    continue
                if match[1] == reply_code:
                    return match[2]
                if match[1] == "GS" and (status := int(match[2], 16)) not in (_OK, _BUSY):
                    raise self._create_status_error(status)
        raise _RetryableError(
            f"{self._description} did not answer at address {address}. Check its power, port and address."
        )

    def _create_status_error(self, status: int) -> DeviceError:
        cause, remedy = _STATUS_MESSAGES.get(status, ("a fault", "Switch it off and on."))
        error_type = DeviceError if status in _FATAL_STATUSES else _RetryableError
        return error_type(f"{self._description} reports {cause} (status {status:02X}). {remedy}")


def list_attached_devices() -> list[Found]:
    """List the serial ports on FTDI adapters, which the ELL14's interface board uses."""
    return [
        Found(f"An FTDI adapter on {port.device}, which may be an ELL14's", {"port": port.device})
        for port in list_usb_ports()
        if port.vid == _FTDI_VENDOR_ID
    ]
