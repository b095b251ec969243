"""User-facing errors. Each message is one line that names the cause and, if known, the remedy."""


class SolopixError(Exception):
    """Base class of errors that are reported to the user without a traceback."""


class UsageError(SolopixError):
    """A name is unknown, a setting is out of range, or settings contradict each other."""


class DeviceError(SolopixError):
    """A device is missing, rejected a setting, or failed."""


def describe_memory_error(error: MemoryError) -> str:
    """Return the user-facing message for a failed allocation, with NumPy's details if there are any."""
    details = f" ({error})" if str(error) else ""
    return f"There is not enough memory{details}. Reduce `size` or `count`, or use hadamard patterns."
