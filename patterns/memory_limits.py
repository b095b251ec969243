"""Size and memory checks for dense pattern matrices."""

import psutil

from ..common.errors import SolopixError, UsageError
from ..common.images import Shape, format_shape

# 2 GB as a matrix of doubles.
_MAX_ENTRIES = 2**28
_MATRIX_FREE_ADVICE = "hadamard or fourier patterns, for which tv needs no matrix"


def check_set_size(count: int, shape: Shape, family: str) -> None:
    """Raise `UsageError` if `count` dense patterns of `shape` exceed a fixed limit.

    The limit does not depend on the machine, so a plan that is valid on one is valid on all.
    """
    pixel_count = shape[0] * shape[1]
    if count * pixel_count > _MAX_ENTRIES:
        raise UsageError(
            f"{count} {family} patterns of {format_shape(shape)} need a matrix of "
            f"{count * pixel_count * 8 / 1e9:.1f} GB. Use a count of {_MAX_ENTRIES // pixel_count} or less, "
            f"or {_MATRIX_FREE_ADVICE}."
        )


def check_memory(count: int, shape: Shape, required_bytes: int) -> None:
    """Raise `SolopixError` if an operation on `count` dense patterns needs more memory than is free.

    The message suggests a smaller count, assuming that `required_bytes` grows at least linearly with it.
    """
    free_bytes = psutil.virtual_memory().available
    if required_bytes > free_bytes:
        raise SolopixError(
            f"{count} patterns of {format_shape(shape)} need {required_bytes / 1e9:.1f} GB of memory, but "
            f"{free_bytes / 1e9:.1f} GB is free. Use a count of {count * free_bytes // required_bytes} or "
            f"less, a smaller size, or {_MATRIX_FREE_ADVICE}."
        )
