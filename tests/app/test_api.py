"""The names that `solopix` exports."""

import subprocess
import sys

import pytest

import solopix


def test_every_name_in_the_stub_resolves():
    assert {"Plan", "acquire", "reconstruct"} <= set(solopix.__all__)
    assert [getattr(solopix, name).__name__ for name in solopix.__all__] == solopix.__all__


def test_unknown_name_raises_attribute_error():
    with pytest.raises(AttributeError, match="reconstrukt"):
        _ = solopix.reconstrukt


def test_importing_the_package_imports_no_submodule():
    script = "import sys, solopix; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert [name for name in modules if name.startswith(("solopix", "numpy"))] == ["solopix"]
