import pytest

import solopix
from solopix import Guide, Plan
from solopix.app.studies.calibration_trials import DIAGNOSABLE_FAULTS, run_check_trials


def find_fault_names(rig, guide=None, plan=None):
    return {fault.name for fault in solopix.check(rig, plan, guide, fast=True).faults}


@pytest.mark.parametrize("rig", ["sim-dmd", "sim-projector", "sim-scatter"])
def test_built_in_rigs_have_no_faults(rig):
    report = solopix.check(rig, fast=True)
    assert not report.faults
    assert not report.unchecked
    assert report.rig_time_s < 60


@pytest.mark.parametrize("fault", DIAGNOSABLE_FAULTS)
def test_single_fault_is_reported_exactly(fault):
    assert find_fault_names(solopix.load_rig("sim-projector").with_bench(faults=[fault])) == {fault}


@pytest.mark.parametrize(
    ("rig", "faults"),
    [
        ("sim-projector", {"clipping", "drift"}),
        ("sim-dmd", {"mains-flicker"}),
        ("sim-dmd", {"channel-crosstalk"}),
        ("sim-dmd", {"mains-flicker", "slow-detector"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "+".join(sorted(value)),
)
def test_fault_combinations_are_reported_exactly(rig, faults):
    assert find_fault_names(solopix.load_rig(rig).with_bench(faults=sorted(faults))) == faults


@pytest.mark.parametrize("seed", range(3))
def test_diagnosis_is_exact_on_random_benches(seed):
    assert all(trial.is_exact for trial in run_check_trials(seed))


def test_skipped_prompts_are_reported_as_unchecked():
    rig = solopix.load_rig().with_bench(faults=["unpolarized-source"])
    report = solopix.check(rig, guide=Guide(ask=lambda prompt: False), fast=True)
    assert not report.faults
    assert "metal" in " ".join(report.unchecked)
    assert "in what could be checked" in report.format_verdict()


@pytest.mark.parametrize("rig", ["sim-dmd", "sim-projector"])
def test_reported_snr_and_duration_match_run(rig, tmp_path):
    plan = Plan(size=16, warm_up_s=0)
    report = solopix.check(rig, plan, fast=True)
    with solopix.Devices(solopix.load_rig(rig), fast=True) as devices:
        solopix.acquire(plan, devices, tmp_path / "run")
        assert report.expected_s == pytest.approx(devices.clock.now(), rel=0.2, abs=0.3)
    # Each of two detectors has a noise of 3e-4 of their total.
    assert report.snr_db == pytest.approx(67.4, abs=3)


def test_calibration_clears_correctable_faults():
    rig = solopix.load_rig("sim-projector").with_bench(faults=["nonlinear-display", "slow-detector"])
    assert find_fault_names(solopix.calibrate(rig, fast=True)) == set()


def test_html_report_escapes_rig_name(tmp_path):
    rig = solopix.load_rig().with_bench(faults=["drift"]).changed(name="<b>µ</b>")
    html = solopix.write_report(solopix.check(rig, fast=True), tmp_path / "check.html").read_text("utf-8")
    assert "&lt;b&gt;µ" in html
    assert "<b>" not in html
    assert "<svg" in html
    assert "warm up" in html
