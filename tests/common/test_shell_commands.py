"""Commands in error messages work as printed."""

import os
import shutil
import subprocess
import sys
import venv
import zipfile

import pytest

from solopix.common import shell_commands
from solopix.common.shell_commands import format_module_command, format_pip_command, quote_executable


@pytest.fixture
def python(tmp_path, monkeypatch):
    """The interpreter of an environment without pip, at a path that needs quoting."""
    directory = tmp_path / "Jo's lab (2)"
    venv.create(directory, symlinks=os.name != "nt")
    executable = directory / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    monkeypatch.setattr(sys, "executable", str(executable))
    return executable


def test_module_command_runs_the_current_interpreter(python):
    output = subprocess.check_output(format_module_command("site"), shell=True, text=True)
    assert "Jo's lab (2)" in output


def test_install_command_works_without_pip_or_uv(python, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pip", None)
    monkeypatch.setattr(shutil, "which", lambda name: None)
    wheel_name = "example-1-py3-none-any.whl"
    with zipfile.ZipFile(tmp_path / wheel_name, "w") as wheel:
        wheel.writestr("example.py", "print('installed')")
        wheel.writestr("example-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: example\nVersion: 1\n")
        wheel.writestr("example-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("example-1.dist-info/RECORD", "")
    for command in format_pip_command("install", "--no-index", wheel_name).split(" and then: "):
        subprocess.run(command, shell=True, cwd=tmp_path, check=True)
    assert subprocess.check_output([python, "-m", "example"], text=True) == "installed\n"


@pytest.mark.parametrize(
    ("has_pip", "expected"),
    [(True, "{} -m pip install hidapi"), (False, "uv pip install hidapi --python {}")],
)
def test_install_command_prefers_pip_to_uv(monkeypatch, has_pip, expected):
    monkeypatch.setattr(shell_commands.importlib.util, "find_spec", lambda name: has_pip)
    monkeypatch.setattr(shutil, "which", lambda name: name)
    assert format_pip_command("install", "hidapi") == expected.format(quote_executable(sys.executable))


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (r"C:\lab\.venv\python.exe", r"C:\lab\.venv\python.exe"),
        (r"C:\Users\Jo Smith\python.exe", r'C:\"Users\Jo Smith\python.exe"'),
        (r"D:\R&D\python.exe", r'D:\"R&D\python.exe"'),
    ],
)
def test_windows_command_never_starts_with_a_quote(monkeypatch, path, expected):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        quoted = quote_executable(path)
    assert quoted == expected
