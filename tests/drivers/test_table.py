"""Import paths in the driver registry, which no static check resolves."""

from pkgutil import resolve_name

import pytest

from solopix.common.settings import Settings
from solopix.drivers.table import DRIVERS


@pytest.mark.parametrize("driver", DRIVERS.values(), ids=DRIVERS)
def test_import_paths_resolve(driver):
    assert issubclass(resolve_name(driver.settings), Settings)
    assert isinstance(resolve_name(driver.device), type)
    assert callable(resolve_name(driver.discover))
