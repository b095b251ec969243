import numpy as np
import pytest

import solopix
from solopix.sim_hardware.disturbances import Disturbance, apply_disturbances
from solopix.sim_hardware.step_signals import StepSignal


def test_disturbance_changes_detectors_only_while_active():
    light = StepSignal(np.array([0.0, 2.0]), np.array([[1.0, 0.5, 1.0], [0.2, 0.1, 0.0]]))
    disturbed = apply_disturbances(light, [Disturbance(1, 3, transmission=0.5, offset=0.1)], end_s=4)
    expected = [[1, 0.5, 1], [0.6, 0.35, 1], [0.2, 0.15, 0], [0.2, 0.1, 0]]
    assert disturbed.sample_levels(np.array([0.5, 1.5, 2.5, 3.5])) == pytest.approx(np.array(expected))


@pytest.mark.parametrize("fault", ["beam-blocked", "spike", "ambient-step"])
@pytest.mark.parametrize(("rig", "count"), [("sim-dmd", 1), ("sim-dmd", 256), ("sim-projector", 4)])
def test_disturbance_occurs_once_per_run(tmp_path, rig, count, fault):
    plan = solopix.Plan(size=16, count=count, warm_up_s=0)
    with solopix.Devices(solopix.load_rig(rig).with_bench(faults=[fault]), fast=True) as devices:
        solopix.acquire(plan, devices, tmp_path / "run")
        assert len(devices.bench.disturbances) == 1
