"""Parser and validator of a serial detector's lines: ``COUNTER,READING,READING*CHECKSUM``."""

import operator
import re
from dataclasses import dataclass
from functools import reduce

_MAX_LINE_BYTES = 80
_NUMBER = rb"(-?\d{1,10})"
_SEPARATOR = rb"(?:[ \t]*[,;][ \t]*|[ \t]+)"


class SerialStreamError(Exception):
    """The stream is invalid. The message is a clause that the driver embeds in a `DeviceError`."""


@dataclass(frozen=True)
class LineFormat:
    """The fields of each line."""

    photodiodes: int
    counter: bool
    checksum: bool
    reading_range: range
    """The values that the ADC can produce."""

    @property
    def field_names(self) -> list[str]:
        """Names of the numeric fields, in order."""
        readings = ["READING"] * self.photodiodes
        return ["COUNTER", *readings] if self.counter else readings

    def __str__(self) -> str:
        text = ",".join(self.field_names)
        return f"{text}*XX" if self.checksum else text


class LineParser:
    """Incremental parser of sample lines.

    Data before the first newline is discarded, because a truncated line can look complete. No later line is
    skipped: a corrupt line may be the remainder of any number of samples.
    """

    def __init__(self, line_format: LineFormat) -> None:
        self._format = line_format
        numbers = _SEPARATOR.join([_NUMBER] * len(line_format.field_names))
        self._pattern = re.compile(rb"[ \t]*" + numbers + rb"[ \t]*")
        self._partial_line = b""
        self._aligned = False
        self._counter: int | None = None
        self.samples: list[list[int]] = []
        """Parsed samples that the caller has not yet removed."""
        self.sample_count = 0

    def feed(self, data: bytes) -> None:
        """Parse `data`. Raise `SerialStreamError` at the first invalid line, keeping the earlier samples."""
        *lines, self._partial_line = (self._partial_line + data).split(b"\n")
        for line in lines:
            if self._aligned:
                self.samples.append(self._parse_line(line.removesuffix(b"\r")))
                self.sample_count += 1
            self._aligned = True
        if len(self._partial_line) > _MAX_LINE_BYTES:
            raise SerialStreamError(f"it sent {_quote_line(self._partial_line)} with no line end")

    def _parse_line(self, line: bytes) -> list[int]:
        text, _, checksum = line.rpartition(b"*") if self._format.checksum else (line, b"", b"")
        match = self._pattern.fullmatch(text)
        if match is None:
            raise SerialStreamError(
                f"it sent {_quote_line(line)} where the integers {self._format} were expected"
            )
        if self._format.checksum and checksum.upper() != b"%02X" % reduce(operator.xor, text):
            raise SerialStreamError(f"the line {_quote_line(line)} failed its checksum")
        numbers = list(map(int, match.groups()))
        reading_range = self._format.reading_range
        if self._format.counter:
            previous = self._counter
            self._counter = numbers.pop(0)
            if previous is not None and not _is_next_counter(self._counter, previous):
                raise SerialStreamError(f"its counter went from {previous} to {self._counter}")
        if not all(number in reading_range for number in numbers):
            raise SerialStreamError(
                f"the line {_quote_line(line)} has a reading outside "
                f"{reading_range[0]} to {reading_range[-1]}"
            )
        return numbers


def _is_next_counter(counter: int, previous: int) -> bool:
    """Return whether `counter` follows `previous`. Signed or unsigned counters of 8+ bits may wrap."""
    is_maximum = previous >= 127 and previous & (previous + 1) == 0
    return counter == previous + 1 or (is_maximum and counter in (0, -previous - 1))


def _quote_line(line: bytes) -> str:
    return repr(line[:40]).removeprefix("b")
