"""Translation of NI-DAQmx errors into one-line messages with a cause and a remedy."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ...common.errors import DeviceError
from ...common.shell_commands import format_module_command
from ..vendor import import_vendor_module

PROPERTY_NOT_SUPPORTED = -200452

_UNPLUGGED = "{device} was unplugged or lost power. Plug it in, wait for its LED, and start again."
_ERROR_MESSAGES = {
    -200279: "{device}'s buffer overflowed, and samples were lost. Lower sample_rate_hz or raise buffer_s.",
    -200361: "{device}'s input FIFO overflowed, and samples were lost. Use a USB port with no hub, "
    "or lower sample_rate_hz.",
    -200284: "{device} has stopped sending samples. Plug it in again, and start again.",
    -200019: "{device} cannot convert this fast. Lower sample_rate_hz.",
    -200081: "{device} cannot scan these channels this fast. Lower sample_rate_hz.",
    -200077: "{device} rejected a setting ({detail}). Check range_v, terminal and sample_rate_hz.",
    -50103: "{device} is in use by another program. Close that, or NI MAX's test panel, and start again.",
    -200220: "NI-DAQmx has no device named {device}. Plug it in, and check its name with: solopix devices",
    -200170: "{device} lacks one of these channels ({detail}). Check channels and sync_channel.",
    -88705: "{device} is configured but absent. Plug it in, or start the NI Device Loader service.",
    -88709: _UNPLUGGED,
    -88710: _UNPLUGGED,
    -201003: _UNPLUGGED,
    -50405: "The USB transfer from {device} was aborted. Plug it in again, with no hub, and start again.",
}


@contextmanager
def translate_daq_errors(device: str) -> Iterator[None]:
    """Convert nidaqmx exceptions to `DeviceError`, with `device` as the card's name in the message."""
    errors = import_vendor_module("nidaqmx.errors", "nidaqmx")
    try:
        yield
    except errors.DaqError as error:
        template = _ERROR_MESSAGES.get(
            error.error_code, "{device} failed: {detail}. Try its self-test in NI MAX."
        )
        text = template.format(device=device, detail=_summarize_error(error))
        raise DeviceError(f"{text} (NI error {error.error_code})") from None
    except errors.DaqNotSupportedError:
        raise DeviceError(f"NI-DAQmx does not run on {sys.platform}. Use the card from Windows.") from None
    except errors.DaqFunctionNotSupportedError:
        raise DeviceError("The NI-DAQmx driver is too old. Update it from ni.com/downloads.") from None
    except errors.DaqNotFoundError:
        raise DeviceError(
            f"The NI-DAQmx driver is not installed. Run: {format_module_command('nidaqmx', 'installdriver')}"
        ) from None
    except (errors.Error, OSError) as error:
        raise DeviceError(
            f"The NI-DAQmx driver does not work ({_summarize_error(error)}). Install it again from "
            "ni.com/downloads."
        ) from None


def _summarize_error(error: Exception) -> str:
    """Reduce NI's multi-line message to its first sentence and the lines that name the invalid value."""
    first_line, *other_lines = str(error).strip().splitlines() or [type(error).__name__]
    prefixes = ("Property", "Requested Value", "Possible Values", "Maximum Value", "Physical Channel Name")
    return "; ".join(
        [first_line.split(". ")[0].rstrip("."), *(line for line in other_lines if line.startswith(prefixes))]
    )
