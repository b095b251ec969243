"""Pin the keys of each driver's table in a rig file.

After adding a driver or a setting, add it to driver_keys.json. Never remove or rename a released key.
"""

import json
import pkgutil
from pathlib import Path

from solopix.drivers.table import DRIVERS
from solopix.sim_hardware.registry import SIMULATED_DRIVERS

EXPECTED = json.loads((Path(__file__).parent / "driver_keys.json").read_text(encoding="utf-8"))


def test_every_driver_table_has_pinned_keys():
    keys = {
        name: sorted(pkgutil.resolve_name(driver.settings).model_fields)
        for name, driver in (DRIVERS | SIMULATED_DRIVERS).items()
    }
    assert keys == EXPECTED
