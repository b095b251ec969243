"""Queues and sweeps, from the command line and from Python."""

from pathlib import Path

import pytest

import solopix as api
from solopix.app.measurement.sweep import parse_sweep_values


def open_runs(directory):
    return {path.name: api.open_run(path) for path in sorted(Path(directory).iterdir())}


def test_plans_are_swept_over_every_combination(solopix):
    api.Plan(size=8, count=10).to_toml(Path("small.toml"))
    api.Plan(size=16).to_toml(Path("large.toml"))
    solopix("queue small.toml large.toml --sweep ratio=0.25,0.5 --sweep detector.range_v=5,10 --fast --out q")
    runs = open_runs("q")
    assert [run.bucket_count for run in runs.values()] == [16, 16, 32, 32, 64, 64, 128, 128]
    assert runs["004-small_ratio=0.5_detector.range_v=10"].header.detector.limits_v == (-10, 10)


def test_failed_run_does_not_stop_the_queue(solopix):
    command = "queue --size 8 --exposure-s 0.01 --sweep bench.unplugged_after_s=0.5,100 --fast --out q"
    assert "1 of 2 runs failed" in solopix(command, status=1).err
    assert [run.status for run in open_runs("q").values()] == ["failed", "completed"]


@pytest.mark.parametrize(
    ("sweep", "expected_message"),
    [
        ("exposure=0.1", "exposure_s"),
        ("size=8,12", "Run 2 (size=12)"),
        ("exposure_s=0.001,0.00001", "shortest"),
        ("ratio", "NAME=VALUES"),
        ("ratio=1:0:0.1", "do not lead"),
        ("seed=0:1e9:1", "10000"),
    ],
)
def test_invalid_sweep_is_rejected_before_measuring(solopix, sweep, expected_message):
    assert expected_message in solopix(f"queue --sweep {sweep} --fast --out q", status=2).err
    assert not Path("q").exists()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.1:0.3:0.1", ["0.1", "0.2", "0.3"]),
        ("90:0:-45", ["90", "45", "0"]),
        ("steel,stone; steel,wood", ["steel,stone", "steel,wood"]),
        ("glyph:A, glyph:B", ["glyph:A", "glyph:B"]),
    ],
)
def test_sweep_values_parse_as_list_or_inclusive_range(text, expected):
    assert parse_sweep_values(text) == expected
