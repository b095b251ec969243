"""Reading of numeric arrays from users' files, which are specified as FILE or FILE:KEY."""

import errno
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import SolopixError, UsageError
from ..validation import check_size, format_suggestion, get_by_name
from .columns import Columns
from .formats import OPENERS, open_text
from .lazy_array import NUMERIC_KINDS, Arrays, Index, StoredArray

ArraySource = str | Path | np.ndarray
ARRAY_SUFFIXES = tuple(OPENERS)
_MAX_LISTED_KEYS = 20


def split_key(source: str | Path) -> tuple[Path, str | None]:
    """Split FILE:KEY into a path and a key. A drive letter or an existing file's name is not split."""
    match = re.fullmatch(r"(.+?\.\w+):(.+)", str(source))
    if match is None or Path(source).exists():
        return Path(source), None
    # On Windows, Path converts the slashes in a key to backslashes.
    return Path(match[1]), match[2].replace("\\", "/")


def list_arrays(path: str | Path) -> dict[str, tuple[int, ...]]:
    """Return the shape of each numeric array in a file, by key. A single unnamed array has the key ""."""
    with _open_file(Path(path), None) as arrays:
        return {key: stored.shape for key, stored in arrays.items()}


@contextmanager
def open_array(source: ArraySource, description: str, decimal: str | None = None) -> Iterator[StoredArray]:
    """Open an array without reading its values.

    Parameters
    ----------
    source
        An array, or FILE[:KEY].
    description
        A plural noun for error messages, such as "buckets". It is also the default key.
    decimal
        The decimal mark of a text file, "point" or "comma". By default it is detected.

    Raises
    ------
    SolopixError
        If the array is absent, ambiguous, unreadable, empty or not numeric.
    """
    with ExitStack() as exit_stack:
        if isinstance(source, np.ndarray):
            if source.dtype.kind not in NUMERIC_KINDS:
                raise SolopixError(f"The {description} are not numbers.")
            stored = StoredArray(source.shape, lambda index: np.asarray(source[index]))
        else:
            path, key = split_key(source)
            arrays = exit_stack.enter_context(_open_file(path, decimal))
            stored = _wrap_read_errors(_select_array(arrays, path, key, description), path)
        if 0 in stored.shape:
            raise SolopixError(f"The {description}{_format_location(source)} are empty.")
        yield stored


def read_array(source: ArraySource, description: str, decimal: str | None = None) -> np.ndarray:
    """Read an array whose values must all be finite. The parameters are those of `open_array`."""
    return check_finite(read_array_with_names(source, description, decimal)[0], source, description)


def read_array_with_names(
    source: ArraySource, description: str, decimal: str | None = None, selection: str | None = None
) -> tuple[np.ndarray, Sequence[str]]:
    """Read an array, which may contain NaN, and its column names.

    Parameters
    ----------
    source, description, decimal
        As for `open_array`.
    selection
        The columns to keep, as for `Columns.parse_selection`. By default, all except time and indices.

    Returns
    -------
    array : numpy.ndarray
        A table with several rows for each value of a "frame" column has shape (frames, rows, columns).
    names : sequence of str
        The names along the last axis. Empty unless the source is real and two-dimensional.
    """
    with open_array(source, description, decimal) as stored:
        check_size(f"The array{_format_location(source)}", stored.shape)
        array = stored.read_all()
    if array.ndim != 2 or np.iscomplexobj(array):
        if selection:
            raise UsageError(
                f"`columns` requires real {description} with two axes, but these have shape {array.shape}."
            )
        return array, ()
    columns = Columns.from_array(stored, array.shape[1])
    if selection:
        indices = columns.parse_selection(selection)
    else:
        indices = columns.find_data_columns(array, is_table=bool(stored.column_names))
    names = [columns.names[index] for index in indices]
    frame_index = columns.find_counter("frame")
    if frame_index is not None and frame_index not in indices:
        return _group_by_frame(array[:, indices], array[:, frame_index], source), names
    if indices != list(range(array.shape[1])):
        return array[:, indices], names
    # Time may also be stored as a row.
    row_indices = Columns([""] * len(array), range(len(array))).find_data_columns(array.T, is_table=False)
    if selection or len(row_indices) == len(array):
        return array, names
    return array[row_indices], names


def check_finite(array: np.ndarray, source: ArraySource, description: str, remedy: str = "") -> np.ndarray:
    """Return `array`, or raise a `SolopixError` that locates its first non-finite value.

    `source` and `description` identify the array in the message, and `remedy` replaces its default advice.
    """
    if array.dtype.kind not in "fc":
        return array
    is_finite = np.isfinite(array)
    if is_finite.all():
        return array
    index = [int(coordinate) for coordinate in np.unravel_index(np.argmin(is_finite), array.shape)]
    position = f"in data row {index[0] + 1} (index {index})" if array.ndim in (1, 2) else f"at index {index}"
    raise SolopixError(
        f"The {description}{_format_location(source)} contain {np.sum(~is_finite)} NaN, empty or infinite "
        f"value(s), the first {position}. {remedy or 'Remove them or measure them again.'}"
    )


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert the various exceptions that libraries raise for an unreadable file into `SolopixError`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (SolopixError, MemoryError):
        raise
    except UnicodeDecodeError as error:
        is_text = OPENERS.get(path.suffix.lower()) is open_text
        problem = "is not UTF-8 text. Save it again as UTF-8" if is_text else f"is damaged: {error}"
        raise SolopixError(f"{path} {problem}.") from None
    except PermissionError:
        raise SolopixError(
            f"Permission to read {path} was denied. Close it in any program that has it open."
        ) from None
    except Exception as error:  # noqa: BLE001 - npTDMS raises plain Exception
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            raise SolopixError(f"The temporary directory has too little space to unpack {path}.") from None
        cause = " ".join(str(error).split()).rstrip(".")[:200] or type(error).__name__
        raise SolopixError(f"{path} is damaged, or its suffix does not match its format: {cause}.") from None


def _format_location(source: ArraySource) -> str:
    return "" if isinstance(source, np.ndarray) else f" in {source}"


def _group_by_frame(rows: np.ndarray, frame_numbers: np.ndarray, source: ArraySource) -> np.ndarray:
    row_counts = np.unique(frame_numbers, return_counts=True)[1]
    if np.ptp(row_counts):
        raise SolopixError(
            f"The frames{_format_location(source)} have from {row_counts.min()} to {row_counts.max()} rows, "
            "but must all have the same number. Remove the incomplete frames."
        )
    rows = rows[np.argsort(frame_numbers, kind="stable")]
    return rows if row_counts[0] == 1 else rows.reshape(len(row_counts), row_counts[0], -1)


@contextmanager
def _open_file(path: Path, decimal: str | None) -> Iterator[Arrays]:
    if not path.is_file():
        raise SolopixError(f"There is no file {path}.")
    if path.suffix.lower() in (".xls", ".xlsx", ".ods"):
        raise UsageError(f"{path} is a spreadsheet. Save its sheet as CSV UTF-8.")
    opener = get_by_name(path.suffix.lower(), OPENERS, "array file type")
    if not path.stat().st_size:
        raise SolopixError(f"{path} is empty.")
    with ExitStack() as exit_stack:
        with translate_read_errors(path):
            arrays = open_text(path, exit_stack, decimal) if opener is open_text else opener(path, exit_stack)
        yield arrays


def _wrap_read_errors(stored: StoredArray, path: Path) -> StoredArray:
    def read_region(index: Index) -> np.ndarray:
        with translate_read_errors(path):
            return stored.read(index)

    return replace(stored, read=read_region)


def _select_array(arrays: Arrays, path: Path, key: str | None, default_key: str) -> StoredArray:
    if not arrays:
        raise SolopixError(f"{path} contains no numeric array. Cells, objects and pickles are not read.")
    if key is not None:
        # MATLAB separates struct fields with a dot, and a key may omit its enclosing groups.
        exact_keys = [name for name in (key, key.strip("/"), key.replace(".", "/")) if name in arrays]
        matches = exact_keys[:1] or [name for name in arrays if name.endswith(f"/{key}")]
    elif default_key in arrays:
        matches = [default_key]
    else:
        group_prefixes = tuple(f"{name}/" for name in arrays)
        matches = [
            name
            for name, stored in arrays.items()
            if math.prod(stored.shape) > 1 and not name.startswith(group_prefixes)
        ] or list(arrays)
    if len(matches) == 1:
        return arrays[matches[0]]
    if "" in arrays:
        raise UsageError(
            f"{path} contains a single array, so it takes no key. Select columns with `columns`."
        )
    problem = "contains several arrays." if key is None or matches else f"has no numeric array named '{key}'."
    hint = format_suggestion(key or "", arrays)
    key_list = ", ".join(list(arrays)[:_MAX_LISTED_KEYS])
    if len(arrays) > _MAX_LISTED_KEYS:
        key_list += " and more"
    raise SolopixError(f"{path} {problem}{hint} Name one as {path.name}:KEY, from: {key_list}.")
