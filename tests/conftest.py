"""Options and fixtures for all tests."""

import os
import sys
from pathlib import Path

import pytest

if sys.platform == "linux" and not os.environ.get("DISPLAY"):
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")


def pytest_addoption(parser):
    parser.addoption("--rig", help="Run the drivers' contract tests on the devices of this rig file.")


@pytest.fixture(autouse=True)
def isolate_home_directory(tmp_path_factory, monkeypatch):
    """Keep runs, logs and cached models out of the user's directories."""
    monkeypatch.setenv("SOLOPIX_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture(scope="session")
def data():
    """Return the directory of reference data, or skip the test if there is none."""
    directory = os.environ.get("SOLOPIX_DATA")
    if not directory:
        pytest.skip("SOLOPIX_DATA does not name a directory of reference data")
    return Path(directory)
