"""Training reports its device, and avoids a GPU that cannot run PyTorch's kernels."""

import pytest
import torch

import solopix
from solopix import Plan, TrainingSettings
from solopix.app.execution.process import run_in_process
from solopix.reconstruction.networks.trainer import describe_device, select_device

ARGUMENTS = {
    "images": "glyphs:40",
    "like": Plan(patterns="random-binary", size=16, count=40),
    "settings": TrainingSettings(recipe="paper", steps=1, batch=2),
}


def test_network_training_prints_and_records_its_device(capsys):
    model = solopix.train("wang", **ARGUMENTS)
    assert capsys.readouterr().err == f"Training on {describe_device(select_device())}.\n"
    assert model.details["device"] == select_device().type


def test_training_in_a_subprocess_forwards_its_device():
    messages = []
    run_in_process(
        "solopix.app.window.process_jobs:train_with_callbacks",
        ARGUMENTS | {"method": "lrcs"},
        {"report": lambda done, total: None, "show": lambda snapshot: None},
        lambda: None,
        messages.append,
    )
    assert "Trained on the CPU (lrcs uses no GPU)." in messages


def test_gpu_without_kernels_falls_back_to_the_cpu(monkeypatch):
    def raise_cuda_error(*arguments, **options):
        raise RuntimeError("CUDA error: no kernel image is available\nDebugging advice")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", raise_cuda_error)
    with pytest.warns(UserWarning, match="run on the CPU: CUDA error: no kernel image is available$"):
        assert select_device().type == "cpu"
