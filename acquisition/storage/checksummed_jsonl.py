"""JSON Lines in which each object ends with a CRC-32 of its own text."""

import json
import zlib
from typing import Any

_CHECKSUM_FIELD = b',"seal":"%08x"}'
_CHECKSUM_BYTES = len(_CHECKSUM_FIELD % 0)


def encode_line(values: dict[str, Any]) -> bytes:
    """Return `values` as one line, with the checksum under the key "seal"."""
    text = json.dumps(values, separators=(",", ":")).encode()[:-1]
    return text + _CHECKSUM_FIELD % zlib.crc32(text) + b"\n"


def decode_line(line: bytes) -> dict[str, Any] | None:
    """Return the object in `line`, or None if its checksum fails. CRLF line endings are accepted."""
    line = line.rstrip(b"\r\n")
    text = line[:-_CHECKSUM_BYTES]
    if not text or line[-_CHECKSUM_BYTES:] != _CHECKSUM_FIELD % zlib.crc32(text):
        return None
    return json.loads(text + b"}")
