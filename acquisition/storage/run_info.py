"""A run's metadata for listings, read quickly from its header and the tail of its log."""

from dataclasses import dataclass
from pathlib import Path

from ..plan import Plan
from .event_log import EventLog, RunCounters
from .header import parse_header, read_header_values
from .notes import read_latest_annotations
from .reader import StoredRun
from .schema import Status

# A finished run ends with a checkpoint and its outcome; any other has a checkpoint in its last second.
_TAIL_SIZES_BYTES = (2**10, 2**16)


@dataclass(frozen=True)
class RunInfo:
    """The metadata and totals of a run."""

    directory: Path
    created: str
    """ISO 8601, with the time zone."""
    status: Status
    specimen: str
    notes: str
    plan: Plan
    simulated: bool
    source: str
    """The rig's name, or the file that was imported."""
    frame_count: int
    bucket_count: int
    has_problems: bool
    """Whether a fault or an unverified block was logged. Most damage is found only by opening the run."""


def read_run_info(directory: str | Path) -> RunInfo:
    """Read a run's metadata. Raise `SolopixError` if `directory` is not a readable run."""
    directory = Path(directory)
    values = read_header_values(directory)
    if values and (tail := _read_log_tail(directory)):
        header = parse_header(directory, values)
        log, counters = tail
        damage = log.damage
    else:
        run = StoredRun(directory)
        header = run.header
        log = run.log
        counters = run.counters
        damage = run.damage
    return RunInfo(
        directory=directory,
        created=header.created,
        status=log.status,
        plan=header.plan,
        simulated=header.simulated,
        source=header.source,
        frame_count=counters.frame_count,
        bucket_count=counters.bucket_count,
        has_problems=counters.has_problems or bool(damage),
        **read_latest_annotations(directory, header.plan),
    )


def _read_log_tail(directory: Path) -> tuple[EventLog, RunCounters] | None:
    for tail_bytes in _TAIL_SIZES_BYTES:
        log = EventLog(directory, tail_bytes)
        counters = None
        for event in log.events:
            if event["event"] == "checkpoint":
                counters = RunCounters.from_dict(event)
            elif counters:
                counters.add_event(event)
        if counters:
            return log, counters
    return None
