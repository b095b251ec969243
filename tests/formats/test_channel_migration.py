"""The files in channels-1 were written by solopix 0.1.0, in which `dolp` was S1/S0."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import solopix
from solopix import Plan
from solopix.acquisition.storage.header import parse_header, read_header_values

FIXTURES = Path(__file__).parent / "channels-1"


@pytest.fixture
def run_directory(tmp_path):
    return shutil.copytree(FIXTURES / "run", tmp_path / "run")


def test_stored_run_is_migrated_without_damage():
    run = solopix.open_run(FIXTURES / "run")
    assert run.header.plan.stop_channel == "s1_normalized"
    assert not run.verify()
    assert parse_header(run.folder, read_header_values(run.folder)) == run.header


def test_s1_normalized_is_the_released_dolp():
    with pytest.warns(solopix.RunWarning, match="stopped"):
        image = solopix.reconstruct(FIXTURES / "run", "orthonormal", channel="s1_normalized")
    np.testing.assert_allclose(image.clip(-1, 1), np.load(FIXTURES / "dolp.npy"), atol=1e-4)


def test_sealed_header_copy_is_migrated(run_directory):
    (run_directory / "header.json").unlink()
    assert solopix.open_run(run_directory).header.plan.stop_channel == "s1_normalized"


def test_stored_run_resumes_and_replays(run_directory, tmp_path):
    run = solopix.resume(run_directory, fast=True)
    assert run.status == "completed"
    assert not run.verify()
    assert json.loads((run_directory / "header.json").read_bytes())["plan"]["stop_channel"] == "dolp"
    assert solopix.replay(run, tmp_path / "replay").header.plan.stop_channel == "s1_normalized"


def test_plan_file_is_migrated_with_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="'dolp' is read as 's1_normalized'"):
        plan = Plan.from_toml(FIXTURES / "plan.toml")
    assert plan.stop_channel == "s1_normalized"
    plan.to_toml(tmp_path / "plan.toml")
    assert Plan.from_toml(tmp_path / "plan.toml") == plan


def test_new_plan_rejects_dolp():
    with pytest.raises(solopix.UsageError, match="s1_normalized"):
        Plan(stop_at_error=0.1, stop_channel="dolp")


@pytest.mark.parametrize("channel", ["dolp", "s1_normalized"])
def test_models_cannot_store_a_renamed_channel(channel):
    with pytest.raises(solopix.UsageError, match=channel):
        solopix.train("lrcs", "glyphs:20", like=Plan(size=8), channel=channel)
