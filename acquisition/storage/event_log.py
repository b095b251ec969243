"""Reading of a run's event log, which distinguishes a tail truncated by a crash from later corruption."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from . import schema
from .checksummed_jsonl import decode_line
from .schema import Damage, Status

Event = dict[str, Any]

# Other readers hold the lock briefly too, and must not be mistaken for a writer.
_LOCK_TIMEOUT_S = 0.1


@dataclass
class RunCounters:
    """A run's totals. Each checkpoint stores them, so they can be read from the tail of the log alone."""

    frame_count: int = 0
    bucket_count: int = 0
    has_problems: bool = False

    def add_event(self, event: Event) -> None:
        """Update the totals with one logged event."""
        if "patterns" in event:
            self.frame_count = max(self.frame_count, event["frame"] + 1)
            self.bucket_count += event["patterns"][1]
        if event["event"] == "fault" or (event.get("verdict") == "unverified" and event["cause"]):
            self.has_problems = True

    def to_dict(self) -> dict[str, Any]:
        """Return the counters of a `checkpoint` event. The keys are part of the file format."""
        return {"frames": self.frame_count, "buckets": self.bucket_count, "problems": self.has_problems}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> RunCounters:
        """Deserialize the result of `to_dict`."""
        return cls(
            frame_count=stored["frames"], bucket_count=stored["buckets"], has_problems=stored["problems"]
        )


class EventLog:
    """The valid events of a run's log, and any damage that it has.

    Parameters
    ----------
    directory : Path
        The run directory.
    tail_bytes : int, optional
        Read only the events within this many bytes of the end of the log.
    """

    def __init__(self, directory: Path, tail_bytes: int | None = None) -> None:
        marker_path = directory / schema.UNFINISHED
        # Checked before the log is read, so that a run that ends in between is not reported as interrupted.
        self.unfinished = marker_path.exists()
        self._has_writer = self.unfinished and _is_locked(directory / schema.LOCK)
        with (directory / schema.EVENTS).open("rb") as file:
            start_offset = file.seek(max(0, file.seek(0, os.SEEK_END) - tail_bytes) if tail_bytes else 0)
            start_offset += len(file.readline()) if start_offset else 0
            lines = file.read().splitlines(keepends=True)
        self.unfinished |= marker_path.exists()

        decoded = [decode_line(line) if line.endswith(b"\n") else None for line in lines]
        if self.unfinished:
            # A crash can leave invalid lines only after the last checkpoint.
            synced_count = _count_checkpointed_events(decoded)
            if None in decoded[synced_count:]:
                decoded = decoded[: decoded.index(None, synced_count)]
        self.events: list[Event] = []
        self.damage: list[Damage] = []
        self._end_offsets: list[int] = []
        self._collect_events(decoded, lines, start_offset)

    @property
    def status(self) -> Status:
        """The logged outcome, or else "running" or "interrupted"."""
        return self._outcome_event.get("status", "running" if self._has_writer else "interrupted")

    @property
    def cause(self) -> str:
        """The logged cause of the outcome, or ""."""
        return self._outcome_event.get("cause", "")

    @property
    def size_bytes(self) -> int:
        """The file offset of the end of the last valid event."""
        return self._end_offsets[-1] if self._end_offsets else 0

    @property
    def synced_event_count(self) -> int:
        """The number of events whose data is on the disk even after a power failure."""
        return _count_checkpointed_events(self.events) if self.unfinished else len(self.events)

    def truncate_events(self, count: int) -> None:
        """Discard all but the first `count` events, in memory only."""
        del self.events[count:], self._end_offsets[count:]

    @property
    def _outcome_event(self) -> Event:
        return self.events[-1] if self.events and self.events[-1]["event"] == "outcome" else {}

    def _collect_events(self, decoded: list[Event | None], lines: list[bytes], start_offset: int) -> None:
        expected_line = None if start_offset else 1
        end_offset = start_offset
        has_invalid_line = False
        for event, line in zip(decoded, lines, strict=False):
            end_offset += len(line)
            if event is None or (expected_line and event["line"] < expected_line):
                has_invalid_line = True
                continue
            if expected_line and event["line"] > expected_line:
                last_missing = event["line"] - 1
                span = (
                    f"line {expected_line}"
                    if last_missing == expected_line
                    else f"lines {expected_line} to {last_missing}"
                )
                self._add_damage(f"has lost {span}")
            elif has_invalid_line:
                self._add_damage(f"has invalid text before line {event['line']}")
            self.events.append(event)
            self._end_offsets.append(end_offset)
            expected_line = event["line"] + 1
            has_invalid_line = False
        if not self.unfinished and not self._outcome_event:
            self._add_damage(f"has lost its end, from line {expected_line or 1} on")
        elif has_invalid_line:
            self._add_damage(f"has invalid text after line {(expected_line or 1) - 1}")

    def _add_damage(self, finding: str) -> None:
        self.damage.append(Damage(schema.EVENTS, finding))


def _count_checkpointed_events(events: list[Event | None] | list[Event]) -> int:
    """Return the number of events up to and including the last checkpoint."""
    for index in reversed(range(len(events))):
        if (event := events[index]) and event["event"] == "checkpoint":
            return index + 1
    return 0


def _is_locked(path: Path) -> bool:
    if not path.exists():
        return False
    try:
        with FileLock(path, timeout=_LOCK_TIMEOUT_S, thread_local=False):
            return False
    except Timeout:
        return True
    except OSError:  # A read-only copy cannot have a writer.
        return False
