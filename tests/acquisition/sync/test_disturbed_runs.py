"""Runs during which the light changes: repaired by measuring again, or not verified."""

import numpy as np
import pytest

import solopix
from solopix import Plan
from solopix.acquisition.sync.disturbances import DISTURBANCE_CAUSES, DisturbanceDetector
from solopix.app.cli.main import run_command
from solopix.app.studies.sync_trials import SIGMA_LIMIT, run_trial

# The rig, whether a sync line is wired, and a plan of several blocks.
MODES = {
    "pulses": ("sim-dmd", True, Plan(size=16, count=256, exposure_s=2e-3, warm_up_s=0)),
    "dmd-code": ("sim-dmd", False, Plan(size=16, count=256, exposure_s=2e-3, warm_up_s=0)),
    "patch": ("sim-projector", True, Plan(size=8, count=57, exposure_s=1 / 30, warm_up_s=0)),
    "code": ("sim-projector", False, Plan(size=8, count=57, exposure_s=1 / 30, warm_up_s=0)),
}
FAULTS = ["beam-blocked", "spike", "ambient-step"]
MOVING = {"scene": "moving", "materials": None}


@pytest.fixture
def acquire_run(tmp_path_factory):
    def acquire_in_mode(mode, plan=None, faults=(), photodiodes=2, **bench):
        name, sync, default_plan = MODES[mode]
        rig = solopix.load_rig(name).with_bench(faults=faults)
        detector = rig.detector | {"sync": sync, "photodiodes": photodiodes}
        rig = rig.changed(bench=rig.bench.changed(**bench), detector=detector)
        path = tmp_path_factory.mktemp("runs") / "run"
        return solopix.acquire(default_plan.changed(**plan or {}), rig, path, fast=True)

    return acquire_in_mode


def compute_max_error_sigma(run, clean):
    """The lamp drifts while blocks are repeated, so a gain is fitted first."""
    gain = np.sum(clean.buckets**2) / np.sum(clean.buckets * run.buckets)
    return np.max(np.abs(gain * run.buckets - clean.buckets) / clean.noise)


def count_disturbed_blocks(run):
    return sum(record.cause in DISTURBANCE_CAUSES for record in run.records)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("patterns", "photodiodes"), [("hadamard", 2), ("fourier", 1)])
@pytest.mark.parametrize("mode", MODES)
def test_disturbed_block_is_measured_again(acquire_run, mode, patterns, photodiodes, fault):
    clean, run = (acquire_run(mode, {"patterns": patterns}, faults, photodiodes) for faults in ([], [fault]))
    assert run.summary()["verified"]
    # Greys can cost the clean run a repeat too, and the disturbance may fall in that block.
    assert 1 <= run.summary()["repeated_blocks"] <= clean.summary()["repeated_blocks"] + 3
    assert compute_max_error_sigma(run, clean) < 8


@pytest.mark.parametrize(
    "bench",
    [
        {"beam_blocked_s": 8, "disturbance_at": 0},
        {"beam_blocked_s": 5, "blocked_transmission": 0.6, "disturbance_at": 0},
        {"beam_blocked_s": 5, "blocked_transmission": 1.2, "disturbance_at": 1},
        {"spike_v": -0.1, "spike_s": 0.5},
        {"ambient_step_v": -0.02, "disturbance_at": 1},
    ],
    ids=str,
)
@pytest.mark.parametrize("mode", ["pulses", "patch", "code"])
def test_disturbance_of_any_length_sign_and_time_is_repaired(acquire_run, mode, bench):
    run = acquire_run(mode, **bench)
    assert run.summary()["verified"]
    assert compute_max_error_sigma(run, acquire_run(mode)) < 8


@pytest.mark.parametrize("mode", ["pulses", "code"])
def test_lasting_change_of_level_is_unverified(acquire_run, mode):
    run = acquire_run(mode, beam_blocked_s=1e5, blocked_transmission=0.6)
    assert run.status == "completed"
    assert "the scene or the light changed" in run.warnings[0]


def test_sync_errors_during_a_long_wait_do_not_fail_the_run(acquire_run):
    assert acquire_run("pulses", beam_blocked_s=20, lost_edges=0.01).summary()["verified"]


def test_beam_that_stays_blocked_is_a_fault(acquire_run):
    assert [fault.name for fault in acquire_run("pulses", beam_blocked_s=1e5).faults] == ["no-light"]


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("mode", ["pulses", "patch", "code"])
def test_unpaired_run_is_repaired_but_unverified(acquire_run, mode, fault):
    clean, run = (acquire_run(mode, {"pairs": False}, faults) for faults in ([], [fault]))
    assert not run.summary()["verified"]
    assert "no inverses" in run.warnings[0]
    assert compute_max_error_sigma(run, clean) < 8


@pytest.mark.parametrize(
    ("mode", "plan", "bench"),
    [
        ("pulses", {"size": 64, "count": 410, "frames": 10, "exposure_s": 2e-4}, MOVING),
        ("patch", {"size": 16}, MOVING),
        ("pulses", {"stokes": True, "frames": 4}, {}),
        ("pulses", {"patterns": "fourier"}, {}),
        ("pulses", {"patterns": "haar"}, {}),
        ("pulses", {"patterns": "random-binary"}, {"scatterer": "speckle"}),
        ("pulses", {"exposure_s": 1.5e-4, "frames": 3}, {"mains_v": 0.02}),
        ("pulses", {}, {"time_constant_s": 2e-4}),
        ("pulses", {}, {"drift_per_minute": 0.25}),
    ],
    ids=str,
)
def test_undisturbed_run_repeats_no_block(acquire_run, mode, plan, bench):
    assert count_disturbed_blocks(acquire_run(mode, plan, **bench)) == 0


def test_nonlinear_rig_costs_one_repeat(acquire_run):
    run = acquire_run("pulses", {"frames": 3}, ["auto-brightness"])
    assert count_disturbed_blocks(run) == 1


def test_video_continues_after_the_scene_darkens(acquire_run):
    run = acquire_run("pulses", {"frames": 6}, beam_blocked_s=1e5, blocked_transmission=0.5)
    assert run.bucket_count == 6 * 256
    assert count_disturbed_blocks(run) <= 5


def test_staged_frame_is_repeated_before_the_next_is_staged(acquire_run):
    run = acquire_run("pulses", {"stokes": True, "frames": 2}, ["spike"], disturbance_at=0.49)
    frames = [record.block.frame for record in run.records]
    assert count_disturbed_blocks(run) == 1
    assert frames == sorted(frames)


def test_replay_keeps_the_stored_verdicts(acquire_run, tmp_path, monkeypatch):
    repaired = acquire_run("pulses", faults=["spike"])
    # A run stored before disturbances were checked holds the disturbed block as verified.
    with monkeypatch.context() as patch:
        patch.setattr(DisturbanceDetector, "review_block", lambda self, record, readings, trace: record)
        unchecked = acquire_run("pulses", faults=["spike"])
    assert compute_max_error_sigma(unchecked, repaired) > 100
    for name, run in (("repaired", repaired), ("unchecked", unchecked)):
        replayed = solopix.replay(run, tmp_path / name)
        assert np.array_equal(replayed.buckets, run.buckets)
        assert count_disturbed_blocks(replayed) == count_disturbed_blocks(run)


@pytest.mark.parametrize("seed", range(12))
def test_verified_buckets_of_a_random_rig_are_accurate(seed):
    trial = run_trial(seed)
    assert not trial.verified or trial.max_error_sigma < SIGMA_LIMIT


def test_study_detects_disturbances_if_the_checks_are_disabled(monkeypatch):
    monkeypatch.setattr(DisturbanceDetector, "review_block", lambda self, record, readings, trace: record)
    assert any(trial.max_error_sigma > SIGMA_LIMIT for trial in map(run_trial, range(30)) if trial.verified)


@pytest.mark.parametrize("command", ["acquire", "queue"])
@pytest.mark.parametrize(
    ("flags", "status", "expected"),
    [
        (["--fault", "clipping"], 1, "a fault"),
        (["--fault", "spike"], 0, "1 block(s) measured again: the light changed"),
        (["--no-pairs"], 0, "unverified"),
    ],
)
def test_only_a_fault_exits_with_1(tmp_path, capsys, command, flags, status, expected):
    assert run_command([command, "--size", "8", "--fast", "--out", str(tmp_path / "out"), *flags]) == status
    assert expected in "".join(capsys.readouterr())
