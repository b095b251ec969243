"""Pin the keys that solopix writes, so that renaming an attribute cannot change a file format unnoticed.

After adding a key on purpose, add it to stored_keys.json. Never remove or respell a released key.
"""

import json
import re
from pathlib import Path

import h5py
import numpy as np
import pytest
import safetensors
import scipy.io

import solopix
from solopix.acquisition.blocks import Block, BlockRecord
from solopix.acquisition.storage.schema import Fault, Header
from solopix.calibration.result import Calibration
from solopix.calibration.resume_check import ReferenceComparison

DIRECTORY = Path(__file__).parent
EXPECTED = json.loads((DIRECTORY / "stored_keys.json").read_text(encoding="utf-8"))
IMAGES = np.random.default_rng(0).random((40, 8, 8))


def assert_keys(name, keys):
    assert sorted(set(keys)) == EXPECTED[name]


def read_safetensors(path):
    """Return the metadata, and the array names with each layer index replaced by N."""
    with safetensors.safe_open(path, framework="numpy") as file:
        return file.metadata(), [re.sub(r"\b\d+\b", "N", name) for name in file.keys()]  # noqa: SIM118


def train_model(method, recipe, path, watcher=None):
    settings = solopix.TrainingSettings(recipe=recipe, steps=2, batch=2)
    if method == "clr":
        source = {"buckets": np.fft.fft2(IMAGES).reshape(len(IMAGES), -1)}
    else:
        source = {"like": solopix.Plan(size=8)}
    solopix.train(method, IMAGES, out=path, settings=settings, watcher=watcher, **source)


def test_header_schema_has_pinned_keys():
    schema = Header.model_json_schema()
    tables = schema["$defs"].values()
    assert_keys("header", schema["properties"])
    assert_keys("header tables", (key for table in tables for key in table.get("properties", ())))


def test_rig_file_has_pinned_keys():
    tables = solopix.load_rig(DIRECTORY / "rig-1.toml").model_dump()
    assert_keys("rig", tables)
    assert_keys("rig bench", tables["bench"])
    assert_keys("rig calibration", Calibration.model_fields)


def test_run_events_have_pinned_keys(tmp_path):
    run = solopix.acquire(solopix.Plan(size=8), DIRECTORY / "rig-1.toml", tmp_path / "run", fast=True)
    assert_keys("events", (f"{event['event']}.{key}" for event in run.events for key in event))
    assert_keys("run summary", run.summary())


def test_fault_and_resume_events_have_pinned_keys():
    assert Fault("a", "b", "c").to_dict() == {"name": "a", "evidence": "b", "remedy": "c"}
    assert ReferenceComparison(1.0, 2.0).to_dict() == {"light_ratio": 1.0, "scatter": 2.0}


def test_block_record_round_trips_through_json():
    record = BlockRecord(Block(1, 2, 3, "probe", 4), "unverified", "cause", (5, 6), 7.0, 8.0, (9.0,), 10.0)
    assert BlockRecord.from_dict(json.loads(json.dumps(record.to_dict()))) == record


def test_check_summary_has_pinned_keys():
    assert_keys("check summary", solopix.check(plan=solopix.Plan(size=8), fast=True).to_dict())


def test_exports_have_pinned_keys(tmp_path):
    for suffix in ("npz", "mat", "h5"):
        solopix.export_run(DIRECTORY / "run-1-pulses", tmp_path / f"run.{suffix}")
    with np.load(tmp_path / "run.npz") as stored:
        assert_keys("npz export", stored.files)
        assert_keys("npz export metadata", json.loads(str(stored["metadata"])))
    assert_keys("mat export", (name for name, _, _ in scipy.io.whosmat(tmp_path / "run.mat")))
    with h5py.File(tmp_path / "run.h5") as root:
        assert_keys("hdf5 export", [*root, *root.attrs])


@pytest.mark.parametrize("recipe", ["fast", "paper"])
@pytest.mark.parametrize("method", ["lrcs", "clr", "iunet", "wang", "decnet"])
def test_model_has_pinned_array_and_detail_keys(method, recipe, tmp_path):
    train_model(method, recipe, tmp_path / "model")
    metadata, array_names = read_safetensors(tmp_path / "model")
    header = json.loads(metadata["solopix"])
    details = header["details"]
    nested = [f"{name}.{key}" for name, table in details.items() if isinstance(table, dict) for key in table]
    history = [f"history.{key}" for entry in details.get("history", ()) for key in entry]
    assert_keys("model header", header)
    assert_keys(f"{method} {recipe} arrays", array_names)
    assert_keys(f"{method} {recipe} details", [*details, *nested, *history])


def test_checkpoint_has_pinned_keys_and_identity(tmp_path):
    def interrupt_training(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_model("wang", "fast", tmp_path / "model", solopix.Watcher(interrupt_training))
    metadata, array_names = read_safetensors(tmp_path / "model.checkpoint")
    assert_keys("checkpoint arrays", array_names)
    assert_keys("checkpoint progress", json.loads(metadata["progress"]))
    assert metadata["identity"].endswith(
        " Schedule(steps=2, batch=2, learning_rate=0.0015, style='annealed')"
        " TrainingSettings(recipe='fast', steps=2, batch=2, learning_rate=None, bfloat16=False, seed=0)"
    )
