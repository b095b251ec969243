import pytest

import solopix
from solopix.app.runs.run import annotate, read_run_info


def test_annotating_during_and_after_a_run_changes_no_data_file(tmp_path):
    directory = tmp_path / "run"
    session = solopix.start(
        solopix.Plan(size=8, frames=0, specimen="leaf", notes="dry"), out=directory, fast=True
    )
    try:
        annotate(directory, notes='wet, 5 µl\n"twice"')
        assert read_run_info(directory).status == "running"
    finally:
        session.stop()
    run = session.wait()
    assert (run.specimen, run.notes) == ("leaf", 'wet, 5 µl\n"twice"')
    original_contents = {
        path: path.read_bytes() for path in directory.iterdir() if path.name != "notes.jsonl"
    }
    annotate(directory, specimen="oak leaf")
    annotate(directory, notes="")
    run_info = read_run_info(directory)
    summary = solopix.open_run(directory).summary()
    assert (run_info.specimen, run_info.notes, run_info.status) == ("oak leaf", "", "stopped")
    assert (summary["specimen"], summary["notes"]) == ("oak leaf", "")
    assert original_contents == {path: path.read_bytes() for path in original_contents}


def test_truncated_edit_does_not_affect_adjacent_edits(tmp_path):
    run = solopix.acquire(solopix.Plan(size=8), out=tmp_path / "run", fast=True)
    annotate(run.folder, notes="first")
    annotate(run.folder, notes="second")
    path = run.folder / "notes.jsonl"
    path.write_bytes(path.read_bytes()[:-9])
    annotate(run.folder, specimen="coin")
    assert (run.notes, run.specimen) == ("first", "coin")
    assert [str(damage) for damage in run.verify()] == ["notes.jsonl has lost the edit in line 2"]


def test_annotating_a_non_run_directory_is_rejected(tmp_path):
    with pytest.raises(solopix.SolopixError, match="not a run"):
        annotate(tmp_path, notes="lost")
    assert not list(tmp_path.iterdir())
