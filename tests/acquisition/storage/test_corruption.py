"""Reading of corrupt and truncated runs."""

import json
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import solopix
from solopix import Plan
from solopix.acquisition.storage import schema, writer
from solopix.app.runs.run import annotate, read_run_info

FILE_NAMES = [
    "header.json",
    "events.jsonl",
    "samples.bin",
    "readings.bin",
    "patterns.npy",
    "scene.npy",
    "notes.jsonl",
]
hypothesis_settings = settings(max_examples=100, derandomize=True, database=None, deadline=None)
fractions = st.floats(0, 1, exclude_max=True)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("original")
    np.save(directory / "custom.npy", np.random.default_rng(0).random((250, 8, 8)) < 0.5)
    rig = solopix.load_rig()
    rig = rig.changed(detector=rig.detector | {"sample_rate_hz": 10e3})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer, "_CHECKPOINT_INTERVAL_S", 0)
        run = solopix.acquire(
            Plan(patterns=str(directory / "custom.npy"), frames=2), rig, directory / "run", fast=True
        )
    annotate(run.folder, notes="second try")
    assert sorted(path.name for path in run.folder.iterdir()) == sorted(FILE_NAMES)
    assert not run.verify()
    return run


@contextmanager
def copy_run(run, **changes):
    """Yield a temporary copy of `run`. Each keyword names a file stem and a function of its bytes."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = shutil.copytree(run.folder, Path(temporary_directory) / "copy")
        for stem, change in changes.items():
            (path,) = directory.glob(f"{stem}.*")
            path.write_bytes(change(path.read_bytes()))
        yield directory


def flip_bit(fraction, bit=0):
    def corrupt_data(data):
        offset = int(fraction * len(data))
        return data[:offset] + bytes([data[offset] ^ 1 << bit]) + data[offset + 1 :]

    return corrupt_data


def truncate_data(fraction):
    return lambda data: data[: int(fraction * len(data))]


def zero_tail(fraction):
    return lambda data: truncate_data(fraction)(data).ljust(len(data), b"\0")


def assert_no_wrong_bucket(opened, run):
    is_measured = ~np.isnan(opened.buckets)
    assert is_measured[..., 0].sum() == opened.bucket_count
    # Without its first block, a frame is normalized to a slightly later lamp level.
    assert opened.buckets[is_measured] == pytest.approx(
        run.buckets[: opened.frame_count][is_measured], rel=1e-3
    )


corruptions = st.one_of(
    st.builds(flip_bit, fractions, st.integers(0, 7)),
    st.builds(truncate_data, st.floats(0.01, 0.99)),
    st.builds(zero_tail, st.floats(0, 0.99)),
    st.binary(min_size=1).map(lambda extra_bytes: lambda data: data + b"?" + extra_bytes),
)


@hypothesis_settings
@given(file=st.sampled_from(FILE_NAMES), change=corruptions)
def test_damage_to_any_file_is_found_and_never_gives_a_wrong_bucket(run, file, change):
    with copy_run(run, **{Path(file).stem: change}) as directory:
        try:
            opened = solopix.open_run(directory)
        except solopix.SolopixError as error:
            assert file == "header.json"
            assert "newer solopix" in str(error)
            return
        damaged_files = {damage.file for damage in opened.verify()}
        if file == "header.json" and not damaged_files:
            # Only whitespace or the spelling of a number changed.
            assert json.loads((directory / file).read_bytes()) == run.events[0]["header"]
        else:
            assert damaged_files == {file}
        assert opened.header == run.header
        if file == "patterns.npy":
            with pytest.raises(solopix.SolopixError, match=r"patterns\.npy fails"):
                solopix.reconstruct(opened)
        else:
            assert_no_wrong_bucket(opened, run)


@hypothesis_settings
@given(
    log_fraction=st.floats(0, 1), corrupt=st.sampled_from([truncate_data, zero_tail]), tail_fraction=fractions
)
def test_power_failure_keeps_the_data_up_to_the_last_checkpoint(run, log_fraction, corrupt, tail_fraction):
    def corrupt_log_tail(data):
        first_line, newline, remainder = data.partition(b"\n")
        return first_line + newline + corrupt(log_fraction)(remainder)

    lines = corrupt_log_tail((run.folder / "events.jsonl").read_bytes()).split(b"\n")[:-1]
    events = list(map(json.loads, lines))
    checkpoint_index = max(
        (index for index, event in enumerate(events) if event["event"] == "checkpoint"), default=0
    )
    synced_row_count = max(
        (sum(event["readings"]) for event in events[:checkpoint_index] if "readings" in event), default=0
    )

    def corrupt_unsynced_readings(data):
        return data[: 16 * synced_row_count] + corrupt(tail_fraction / 4)(data[16 * synced_row_count :])

    with copy_run(run, events=corrupt_log_tail, readings=corrupt_unsynced_readings) as directory:
        (directory / "unfinished").touch()
        opened = solopix.open_run(directory)
        assert opened.status == ("completed" if len(events) == len(run.events) else "interrupted")
        assert opened.bucket_count >= events[checkpoint_index].get("buckets", 0)
        assert not opened.verify()
        assert_no_wrong_bucket(opened, run)


def test_corrupt_reading_is_located_omitted_and_restored_by_replay(run, tmp_path):
    with copy_run(run, readings=flip_bit(0.999)) as directory:
        first = run.records[-1].block.first
        with pytest.warns(solopix.RunWarning, match=f"frame 1, patterns {first} to 249"):
            solopix.reconstruct(directory)
        assert solopix.open_run(directory).bucket_count == 250 + first
        replayed = solopix.replay(directory, tmp_path / "replay")
    assert replayed.status == "completed"
    assert np.array_equal(replayed.buckets, run.buckets)


def test_corrupt_sample_is_located_and_never_used(run, tmp_path):
    with copy_run(run, samples=flip_bit(0.5)) as directory:
        spans = (event["samples"] for event in run.get_events("checkpoint"))
        first, count = next(span for span in spans if sum(span) > run.sample_count // 2)
        opened = solopix.open_run(directory)
        location = f"samples {first} to {first + count - 1}"
        summary = opened.summary()
        assert summary["damaged"]
        assert not summary["verified"]
        assert location in summary["warnings"][0]
        assert np.array_equal(opened.counts(0, first), run.counts(0, first))
        with pytest.raises(solopix.SolopixError, match=location):
            solopix.replay(directory, tmp_path / "replay")
        with pytest.raises(solopix.SolopixError, match=location):
            _ = solopix.Run(directory, window=(0.3, 0.8)).buckets


def test_edited_header_is_reported_and_ignored(run):
    with (
        copy_run(run, header=lambda data: data.replace(b'"pairs": true', b'"pairs": false')) as directory,
        pytest.warns(solopix.RunWarning, match=r"changed at plan\.pairs"),
    ):
        assert np.array_equal(solopix.reconstruct(directory), solopix.reconstruct(run))


def test_missing_log_line_is_reported_by_the_run_and_its_replay(run, tmp_path):
    line = run.get_events("block")[1]["line"]

    def remove_line(data):
        lines = data.splitlines(True)
        return b"".join(lines[: line - 1] + lines[line:])

    with copy_run(run, events=remove_line) as directory:
        assert solopix.open_run(directory).warnings == [f"damaged: events.jsonl has lost line {line}."]
        assert f"has lost line {line}" in solopix.replay(directory, tmp_path / "replay").warnings[0]


@pytest.mark.parametrize("file", sorted({*FILE_NAMES} - {"notes.jsonl"}))
def test_missing_file_is_named(run, file):
    with copy_run(run) as directory:
        (directory / file).unlink()
        try:
            assert {damage.file for damage in solopix.open_run(directory).verify()} == {file}
        except solopix.SolopixError as error:
            assert "events.jsonl is missing" in str(error)
            assert file == "events.jsonl"


def test_crlf_line_endings_are_not_damage(run):
    def convert_to_crlf(data):
        return data.replace(b"\n", b"\r\n")

    with copy_run(run, header=convert_to_crlf, events=convert_to_crlf, notes=convert_to_crlf) as directory:
        assert not solopix.open_run(directory).verify()
        assert read_run_info(directory).bucket_count == 500


@pytest.mark.parametrize("fraction", [1, 0.7, 0.3])
def test_run_info_matches_the_opened_run(run, fraction):
    with copy_run(run, events=truncate_data(fraction)) as directory:
        run_info = read_run_info(directory)
        opened = solopix.open_run(directory)
    assert (run_info.status, run_info.frame_count, run_info.bucket_count) == (
        opened.status,
        opened.frame_count,
        opened.bucket_count,
    )
    assert (run_info.has_problems, run_info.notes, run_info.source) == (fraction < 1, "second try", "sim-dmd")


def test_run_info_detects_a_fault_from_the_log_tail(tmp_path):
    rig = solopix.load_rig().with_bench(faults=["clipping"])
    run = solopix.acquire(Plan(size=8, patterns="fourier", frames=8), rig, tmp_path / "run", fast=True)
    log = run.folder / "events.jsonl"
    log.write_bytes(bytes(log.stat().st_size - 1024) + log.read_bytes()[-1024:])
    run_info = read_run_info(run.folder)
    assert (run_info.status, run_info.frame_count, run_info.bucket_count, run_info.has_problems) == (
        "completed",
        8,
        512,
        True,
    )


def test_oversized_requests_are_rejected_before_any_file_is_created(run, tmp_path, monkeypatch):
    with pytest.raises(solopix.UsageError, match="Use 4,096 frames or fewer"):
        solopix.acquire(Plan(size=512, frames=5000), out=tmp_path / "run", fast=True)
    with pytest.raises(solopix.UsageError, match="over the limit of 100,000"):
        annotate(run.folder, notes="x" * 100_001)
    assert not list(tmp_path.iterdir())
    monkeypatch.setattr(schema, "MAX_BUCKETS", 300)
    with pytest.raises(solopix.SolopixError, match="buckets_between"):
        _ = solopix.open_run(run.folder).buckets
    last_frame = solopix.open_run(run.folder).buckets_between(1, 2)
    monkeypatch.undo()
    assert np.array_equal(last_frame, run.buckets[1:])
