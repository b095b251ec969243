"""Loading of ViALUX's ALP library through ALP4lib, and translation of its error codes."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any

from ...common.errors import DeviceError
from ..vendor import import_vendor_module

API_VERSIONS = ("4.1", "4.2", "4.3", "4.4", "5.0", "5.1")

NOT_ONLINE = 1001
ALREADY_ALLOCATED = 1004
MEMORY_FULL = 1007
_UNPLUGGED = "was unplugged or lost power. Check its USB and power cables, and start again"
_OLD_DRIVER = "needs a newer USB driver. Install ViALUX's latest, then switch the DMD off and on"
_ERROR_MESSAGES = {
    NOT_ONLINE: "was not found. Check its USB and power cables, serial_number and api_version",
    1003: _UNPLUGGED,
    ALREADY_ALLOCATED: "is in use. Close the other program that has it open",
    1005: "rejected a parameter. Check that api_version is the one for this model",
    MEMORY_FULL: "has no memory left. Switch it off and on",
    1011: _UNPLUGGED,
    1012: _UNPLUGGED,
    1014: _OLD_DRIVER,
    1019: _OLD_DRIVER,
}


class AlpError(DeviceError):
    """An ALP API failure. `code` is ViALUX's error code."""

    def __init__(self, code: int) -> None:
        message = _ERROR_MESSAGES.get(code, "failed. Switch it off and on")
        super().__init__(f"The ViALUX DMD {message} (ALP error {code}).")
        self.code = code


class AlpLibrary:
    """The ALP library of one API version, bound to one device.

    Parameters
    ----------
    version : str
        One of `API_VERSIONS`.
    directory : str or None
        The API directory or its parent. None selects the installed library.

    Attributes
    ----------
    api
        ALP4lib's device object. Call it only within `translate_errors`.
    constants
        The `ALP4` module, which defines the API's constants.
    """

    def __init__(self, version: str, directory: str | None) -> None:
        self.constants: Any = import_vendor_module("ALP4", "ALP4lib")
        errors = []
        for api_directory in _list_api_directories(self.constants, version, directory):
            try:
                with _suppress_stdout():
                    self.api: Any = self.constants.ALP4(version=version, libDir=api_directory)
                return
            except (OSError, ValueError) as error:
                errors.append(str(error))
        raise DeviceError(
            f"ViALUX's ALP-{version} library cannot be loaded ({'; '.join(errors)}). Install it from ViALUX, "
            "or set api_version and library_folder to the one that is installed."
        )

    @contextmanager
    def translate_errors(self) -> Iterator[Any]:
        """Yield `api`, and convert ALP4lib's exceptions to `AlpError`."""
        try:
            yield self.api
        except self.constants.ALPError as error:
            # ALP4lib keeps only the text of an error.
            code_by_text = {text: code for code, text in self.constants.ALP_ERRORS.items()}
            raise AlpError(code_by_text[str(error)]) from None
        except KeyError as error:
            # ALP4lib raises KeyError for a code that is missing from ALP_ERRORS.
            raise AlpError(error.args[0]) from None

    def allocate_device(self, serial_number: int | None) -> None:
        """Allocate the device with `serial_number`, or the first available one if it is None."""
        with self.translate_errors() as api, _suppress_stdout():
            api.Initialize(serial_number)

    def inquire_device(self, code: int) -> int:
        """Return the device property that the `DevInquire` constant `code` selects."""
        with self.translate_errors() as api:
            return api.DevInquire(code)

    def free_sequence(self, handle: Any) -> None:
        """Free the sequence whose `handle` was returned by `SeqAlloc`."""
        with self.translate_errors() as api, _suppress_stdout():
            api.FreeSeq(handle)

    def free_device(self) -> None:
        """Halt and free the device and its sequences. Errors are ignored: it may have been unplugged."""
        for release in (self.api.Halt, self.api.Free):
            with suppress(AlpError), self.translate_errors():
                release()


def _list_api_directories(package: Any, version: str, library_folder: str | None) -> list[str | None]:
    """Return the values of ALP4lib's `libDir` to try, in order. None selects ALP4lib's default.

    Installers name the API directory in two ways and ALP4lib tries only one, the wrong one for ALP-4.3.
    """
    root = library_folder or _read_install_directory(package, version)
    if root is None:
        return [None]
    subdirectories = [f"{root}/ALP-{version} high-speed API", f"{root}/ALP-{version} API"]
    return [root, *subdirectories] if library_folder else [*subdirectories]


def _read_install_directory(package: Any, version: str) -> str | None:
    """Return the directory that ViALUX's installer wrote to the Windows registry, or None."""
    if package.platform.system() != "Windows":
        return None
    registry = package._winreg
    try:
        with registry.OpenKey(registry.HKEY_LOCAL_MACHINE, rf"SOFTWARE\ViALUX\ALP-{version}") as key:
            return registry.QueryValueEx(key, "Path")[0]
    except OSError:
        return None


def _suppress_stdout() -> redirect_stdout[io.StringIO]:
    """Discard ALP4lib's prints, which would corrupt the command line's output."""
    return redirect_stdout(io.StringIO())
