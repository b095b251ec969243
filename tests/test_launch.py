"""The launcher's decisions, with the installers replaced by a recorder."""

import importlib.util
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


class CommandRecorder:
    """Records commands. One that contains a `failing` word fails, and `outputs` maps a word to stdout."""

    def __init__(self):
        self.commands = []
        self.failing = set()
        self.outputs = {}

    def try_command(self, *command):
        self.commands.append(list(map(str, command)))
        return self.failing.isdisjoint(self.commands[-1])

    def read_output(self, *command):
        return next((output for word, output in self.outputs.items() if word in command), "")


@pytest.fixture
def recorder():
    return CommandRecorder()


@pytest.fixture
def launch(recorder, monkeypatch, tmp_path):
    spec = importlib.util.spec_from_file_location("launch", ROOT / "tools" / "launch.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.VENV = tmp_path
    module.try_command = recorder.try_command
    module.read_output = recorder.read_output
    module.ensure_uv = lambda: "uv"
    module.install_system_packages = lambda testing: None
    monkeypatch.delenv("UV_TORCH_BACKEND", raising=False)
    recorder.outputs["--version"] = f"Python {module.PYTHON_VERSION}.0\n"
    return module


def test_python_version_is_the_required_one(launch):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert project["requires-python"].split(",")[0] == f">={launch.PYTHON_VERSION}"


def test_second_start_installs_only_a_new_extra(launch, recorder):
    for extras in ({"hardware"}, {"hardware"}, {"test"}, {"hardware", "test"}):
        launch.ensure_environment(extras, force=False)
    assert [command[1:3] for command in recorder.commands] == [["pip", "install"]] * 2


@pytest.mark.parametrize("version", ["Python 3.11.7", "Python 3.15.1", ""])
def test_venv_of_another_version_is_rebuilt(launch, recorder, version):
    launch.ensure_environment({"hardware"}, force=False)
    recorder.outputs["--version"] = version
    launch.ensure_environment({"hardware"}, force=False)
    assert [command[1] for command in recorder.commands] == ["pip", "venv", "pip"]


def test_failed_python_download_falls_back_to_conda_forge(launch, recorder):
    recorder.failing = {"--managed-python"}
    launch.create_venv("uv")
    _, install, create = recorder.commands
    assert "py-rattler" in install
    assert create[-1] == install[-1]


@pytest.mark.parametrize(("gpus", "backend"), [("GPU 0: NVIDIA RTX", "auto"), ("", "cpu")])
def test_torch_build_follows_the_gpu_and_falls_back_to_the_default_index(launch, recorder, gpus, backend):
    recorder.outputs["nvidia-smi"] = gpus
    recorder.failing = {f"--torch-backend={backend}"}
    launch.install_python_packages("uv", {"hardware"})
    first, second = recorder.commands
    assert "--only-binary=:all:" in first
    assert "--only-binary=:all:" in second
    assert "--torch-backend" not in " ".join(second)


def test_unusable_gpu_is_reported(launch, recorder, capsys):
    recorder.outputs |= {"nvidia-smi": "GPU 0: NVIDIA RTX", "-c": "False\n"}
    launch.install_python_packages("uv", {"hardware"})
    assert "cannot use the NVIDIA GPU" in capsys.readouterr().err


def test_failed_installation_is_retried_on_the_next_start(launch, recorder):
    recorder.failing = {"install"}
    assert launch.main(["demo"]) == 1
    recorder.failing = set()
    recorder.commands.clear()
    launch.ensure_environment({"hardware"}, force=False)
    assert len(recorder.commands) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="run.sh is for POSIX systems")
def test_run_sh_bypasses_a_shim_that_fails_in_the_checkout(tmp_path):
    checkout = tmp_path / "my checkout"
    (checkout / "tools").mkdir(parents=True)
    (checkout / ".python-version").touch()
    (checkout / "run.sh").write_bytes((ROOT / "run.sh").read_bytes())
    (checkout / "tools" / "launch.py").write_text(
        "import sys; print(sys.version, sys.argv[1:])", encoding="utf-8"
    )
    shim = tmp_path / "python3"
    shim.write_text(f'#!/bin/sh\n[ ! -e .python-version ] && exec "{sys.executable}" "$@"', encoding="utf-8")
    shim.chmod(0o755)
    environment = {"PATH": f"{tmp_path}:/usr/bin:/bin"}
    output = subprocess.check_output(["sh", "run.sh", "a b"], cwd=checkout, env=environment, text=True)
    assert output == f"{sys.version} ['a b']\n"
