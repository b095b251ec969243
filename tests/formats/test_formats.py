"""Files stored by each released format must keep opening without loss. They are never regenerated."""

import errno
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import scipy.io

import solopix
from solopix.reconstruction import model

DIRECTORY = Path(__file__).parent
RUN_NAMES = ["run-1-pulses", "run-1-code", "run-1-imported", "run-1-resumed"]


@pytest.mark.parametrize("name", RUN_NAMES)
def test_stored_run_gives_its_buckets(name, tmp_path):
    run = solopix.open_run(DIRECTORY / name)
    expected = np.load(DIRECTORY / "expected-1.npz")[name]
    assert run.status == "completed"
    assert not run.verify()
    assert run.buckets == pytest.approx(expected, rel=1e-9, abs=1e-12)
    assert solopix.replay(run, tmp_path / "replay").buckets == pytest.approx(expected, rel=1e-6, abs=1e-9)


def test_stored_annotations_override_the_plan():
    run = solopix.open_run(DIRECTORY / "run-1-resumed")
    assert (run.specimen, run.notes) == ("F, 5 µm", "Stopped once.\nResumed.")


def test_stored_model_reconstructs_the_scene():
    run = solopix.open_run(DIRECTORY / "run-1-pulses")
    image = solopix.reconstruct(run, model=DIRECTORY / "lrcs-1.safetensors")
    assert np.corrcoef(image.ravel(), run.true_image("total").ravel())[0, 1] > 0.95


def test_stored_rig_acquires_a_verified_run(tmp_path):
    run = solopix.acquire(solopix.Plan(size=8), DIRECTORY / "rig-1.toml", tmp_path / "run", fast=True)
    assert run.summary()["verified"]
    assert run.header.detector.sample_rate_hz == 10_000
    assert run.summary()["calibration"]


def test_rig_format_version_defaults_to_1(tmp_path):
    rig = solopix.load_rig(DIRECTORY / "rig-1.toml")
    rig.to_toml(saved := tmp_path / "rig.toml")
    text = saved.read_text(encoding="utf-8")
    assert text.startswith("format_version = 1\n")
    saved.write_text(text.partition("\n")[2], encoding="utf-8")
    assert solopix.load_rig(saved) == rig


def open_newer_run(directory):
    (directory / "header.json").write_text('{"format_version": 99, "lasers": 3}', encoding="utf-8")
    return solopix.open_run(directory)


def open_newer_model(directory):
    safetensors.numpy.save_file({}, directory / "model", {"solopix": '{"format_version": 99}'})
    return solopix.load_model(directory / "model")


def open_newer_rig(directory):
    (directory / "rig.toml").write_text("lasers = 3\nformat_version = 99\n[camera]", encoding="utf-8")
    return solopix.load_rig(directory / "rig.toml")


@pytest.mark.parametrize("open_newer", [open_newer_run, open_newer_model, open_newer_rig])
def test_newer_format_version_is_reported_before_unknown_keys(open_newer, tmp_path):
    with pytest.raises(solopix.SolopixError, match=r"format version 99, from a newer solopix.*Upgrade"):
        open_newer(tmp_path)


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
        lambda data: data.replace(b"[8, 8]", b"[4, 8]"),
    ],
    ids=["array", "header"],
)
def test_damaged_model_is_rejected(corrupt, tmp_path):
    (tmp_path / "model").write_bytes(corrupt((DIRECTORY / "lrcs-1.safetensors").read_bytes()))
    with pytest.raises(solopix.SolopixError, match="fails its checksum"):
        solopix.load_model(tmp_path / "model")


def test_oversized_model_is_neither_read_nor_written(tmp_path, monkeypatch):
    loaded = solopix.load_model(DIRECTORY / "lrcs-1.safetensors")
    monkeypatch.setattr(model, "MAX_BYTES", 1000)
    for operation in (lambda: loaded.save(tmp_path / "model"), lambda: solopix.load_model(loaded.name)):
        with pytest.raises(solopix.SolopixError, match="over a model's limit"):
            operation()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "load, name", [(solopix.load_model, "lrcs-1.safetensors"), (solopix.load_rig, "rig-1.toml")]
)
def test_failed_save_keeps_the_old_file(load, name, tmp_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    loaded = load(DIRECTORY / name)
    path = tmp_path / name
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match=name):
        (getattr(loaded, "save", None) or loaded.to_toml)(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@pytest.mark.skipif(not shutil.which("octave-cli"), reason="GNU Octave is not installed")
def test_documented_matlab_readers_match_python(tmp_path):
    manual = (DIRECTORY.parents[1] / "docs" / "files.md").read_text(encoding="utf-8")
    for code in re.findall(r"```matlab\n(.*?)```", manual, re.DOTALL):
        (tmp_path / f"{re.search(r'= (read_[a-z]+)', code)[1]}.m").write_text(code, encoding="utf-8")
    calls = [
        f"[b{index}, v{index}] = read_run('{DIRECTORY / name}');" for index, name in enumerate(RUN_NAMES)
    ]
    calls.append(f"[arrays, info] = read_model('{DIRECTORY / 'lrcs-1.safetensors'}');")
    script = " ".join([*calls, "save -v7 out.mat"])
    subprocess.run(["octave-cli", "--eval", script], cwd=tmp_path, check=True)
    octave_values = scipy.io.loadmat(tmp_path / "out.mat", simplify_cells=True)
    for index, name in enumerate(RUN_NAMES):
        run = solopix.open_run(DIRECTORY / name)
        # The lamp drifts by 0.3 % in these, and the MATLAB reader does not correct it.
        buckets = octave_values[f"b{index}"].reshape(run.buckets.shape) @ run.corrections.unmixing.T
        assert buckets == pytest.approx(run.buckets, rel=5e-3)
        if run.sample_count:
            assert np.array_equal(
                octave_values[f"v{index}"], run.counts() * run.header.detector.volts_per_count
            )
    stored = solopix.load_model(DIRECTORY / "lrcs-1.safetensors")
    assert octave_values["info"]["method"] == stored.method
    assert all(
        np.array_equal(octave_values["arrays"][name.replace(".", "_")], array.squeeze())
        for name, array in stored.arrays.items()
    )
