"""Inhibition of Windows system sleep and display blanking during a run."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_ES_CONTINUOUS = 0x80000000
_ES_SYSTEM_REQUIRED = 0x1
_ES_DISPLAY_REQUIRED = 0x2


@contextmanager
def inhibit_sleep() -> Iterator[None]:
    """Inhibit sleep within the context. Windows binds the request to the calling thread."""
    _set_execution_state(_ES_SYSTEM_REQUIRED | _ES_DISPLAY_REQUIRED)
    try:
        yield
    finally:
        _set_execution_state(0)


def _set_execution_state(flags: int) -> None:
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetThreadExecutionState(ctypes.c_uint32(_ES_CONTINUOUS | flags))
