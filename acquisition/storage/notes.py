"""A run's notes and specimen name. Edits go to a separate file, so they cannot corrupt the data."""

from contextlib import closing, suppress
from pathlib import Path

from ...common.errors import SolopixError
from ..plan import Plan
from . import schema
from .append_only_file import AppendOnlyFile
from .checksummed_jsonl import decode_line, encode_line
from .header import read_header_values
from .schema import Damage


def annotate(folder: str | Path, *, notes: str | None = None, specimen: str | None = None) -> None:
    """Replace a run's notes or specimen name, during or after the run. Earlier values stay in the file.

    Parameters
    ----------
    folder : str or Path
        The run directory.
    notes, specimen : str, optional
        The new text. None leaves it unchanged.

    Raises
    ------
    SolopixError
        If `folder` is not a run, a text is too long, or the file cannot be written.
    """
    directory = Path(folder)
    read_header_values(directory)
    edit = {name: text for name, text in {"notes": notes, "specimen": specimen}.items() if text is not None}
    if not edit:
        return
    Plan().changed(**edit)  # Validates the lengths.
    path = directory / schema.NOTES
    try:
        with closing(AppendOnlyFile(path)) as file:
            # A leading separator starts a new line even if a crash truncated the previous edit.
            separator = b"\n" if file.size else b""
            file.append(separator + encode_line(edit).rstrip())
            file.flush_to_disk()
    except OSError as error:
        with suppress(OSError):
            if not path.stat().st_size:
                path.unlink()
        raise SolopixError(f"Cannot save the notes of {directory}: {error.strerror}.") from None


def _read_edits(directory: Path) -> list[dict[str, str] | None]:
    """Return the edits, oldest first, with None for each that fails its checksum."""
    path = directory / schema.NOTES
    return [decode_line(line) for line in path.read_bytes().split(b"\n")] if path.exists() else []


def verify_notes(directory: Path) -> list[Damage]:
    """Return a `Damage` for each edit that fails its checksum."""
    damaged_lines = (
        line_number for line_number, edit in enumerate(_read_edits(directory), 1) if edit is None
    )
    return [Damage(schema.NOTES, f"has lost the edit in line {line_number}") for line_number in damaged_lines]


def read_latest_annotations(directory: Path, plan: Plan) -> dict[str, str]:
    """Return "specimen" and "notes": the values in `plan`, with the valid edits applied."""
    annotations = {"specimen": plan.specimen, "notes": plan.notes}
    for edit in _read_edits(directory):
        annotations |= edit or {}
    return annotations
