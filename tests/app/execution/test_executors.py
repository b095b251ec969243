"""Batches and studies, locally and on a real Dask cluster that listens only on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest

import solopix as api
from solopix.app.execution import dask
from solopix.app.execution.executors import execute_tasks
from solopix.app.execution.tasks import BatchTask
from solopix.app.imaging.batch import reconstruct_many

LOOPBACK_FLAGS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_until(condition):
    deadline_s = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.05)


class Cluster:
    def __init__(self, directory):
        self.directory = directory
        self.workers = []
        self.scheduler = self._start_process("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")

    def _start_process(self, role, *flags):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *LOOPBACK_FLAGS, *flags]
        environment = os.environ | {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1"}
        with (self.directory / "log").open("ab") as log:
            return subprocess.Popen(command, cwd=self.directory, env=environment, stdout=log, stderr=log)

    @property
    def address(self):
        path = self.directory / "scheduler.json"
        wait_until(lambda: path.exists() and path.read_bytes().endswith(b"}"))
        return json.loads(path.read_bytes())["address"]

    def ensure_workers(self, count):
        from distributed import Client

        self.workers = [worker for worker in self.workers if worker.poll() is None]
        while len(self.workers) < count:
            self.workers.append(self._start_process("worker", self.address, "--no-nanny", "--nthreads", "2"))
        with Client(self.address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(count, 120)
        return self.address


def kill_process_tree(process):
    """On Windows, a virtual environment's python starts the real one as its child."""
    if process.poll() is None:
        for child in psutil.Process(process.pid).children(recursive=True):
            child.kill()
        process.kill()
        process.wait()


@contextmanager
def start_cluster(directory):
    pytest.importorskip("distributed")
    cluster = Cluster(directory)
    try:
        yield cluster
    finally:
        for process in (*cluster.workers, cluster.scheduler):
            kill_process_tree(process)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with start_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("runs")
    for index in range(4):
        faults = ["clipping"] if index == 1 else []
        rig = api.load_rig().with_bench(f"glyph:{index}", "steel,stone", faults)
        api.acquire(api.Plan(size=8), rig, directory / f"run{index}", fast=True)
    return directory


def test_invalid_run_does_not_stop_local_or_cluster_batch(solopix, runs, cluster):
    shutil.copytree(runs, "runs")
    for path in list(Path("runs/run2").iterdir()):
        path.unlink()
    for out, flags in (("local", ""), ("remote", f"--scheduler {cluster.ensure_workers(2)}")):
        output = solopix(f"reconstruct runs/run* --method inverse --out {out} {flags}", 1)
        assert sorted(path.stem for path in Path(out).iterdir()) == ["run0", "run1", "run3"]
        assert output.out.count("inverse, total, 8x8") == 3
        assert "run1: clipping" in output.err
        assert "run2 is not a run" in output.err
        assert "1 of 4 runs gave no image" in output.err.splitlines()[-1]
    for path in Path("local").iterdir():
        assert np.load(Path("remote", path.name)) == pytest.approx(np.load(path), rel=1e-9)


def test_batch_adds_to_output_directory_without_overwriting(runs, tmp_path):
    first = api.open_run(runs / "run0")
    second = runs / "run1"
    reconstruct_many([first], tmp_path, "inverse", file_type="png")
    with pytest.raises(api.SolopixError, match=r"run0\.png already exists"):
        reconstruct_many([second, first], tmp_path, "inverse", file_type="png")
    with pytest.raises(api.UsageError, match="2 runs are named run1"):
        reconstruct_many([second, tmp_path / "RUN1"], tmp_path)
    with pytest.warns(api.RunWarning, match="clipping"):
        [saved] = reconstruct_many([second], tmp_path, "inverse", file_type="png")
    assert saved.path == tmp_path / "run1.png"
    assert "clipping" in saved.warnings[0]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["run0.png", "run1.png"]


def test_task_is_retried_after_worker_is_killed(runs, cluster, tmp_path):
    pid_path = tmp_path / "pid"
    address = cluster.ensure_workers(2)

    class BlockingRun(api.Run):
        @property
        def image_buckets(self):
            if not pid_path.exists():
                pid_path.write_text(str(os.getpid()), encoding="ascii")
                time.sleep(600)
            return super().image_buckets

    killed = []

    def kill_worker(done, total):
        if not killed and pid_path.exists() and pid_path.read_bytes():
            killed.append(psutil.Process(int(pid_path.read_bytes())))
            killed[0].kill()

    batch = [BlockingRun(runs / "run0"), runs / "run2", runs / "run3"]
    saved = reconstruct_many(batch, tmp_path / "out", "inverse", scheduler=address, report=kill_worker)
    assert killed
    assert [image.run.name for image in saved] == ["run0", "run2", "run3"]
    for image in saved:
        assert np.load(image.path) == pytest.approx(api.reconstruct(image.run, "inverse"), rel=1e-9)


def test_cluster_study_matches_local_study(solopix, cluster):
    digits = api.load_images("glyphs:20", (28, 28))
    np.savez("mnist.npz", test=digits)
    local_page = solopix("reproduce figure3 --quick --data . --out local").out
    cluster_page = solopix(
        f"reproduce figure3 --quick --data . --out remote --scheduler {cluster.ensure_workers(1)}"
    ).out
    assert "| Sp | " in local_page
    assert cluster_page == local_page


def test_worker_with_different_files_is_rejected(cluster, tmp_path, monkeypatch):
    # Relative, so that it names another file for the worker, as on a machine without a shared disk.
    monkeypatch.chdir(tmp_path)
    Path("header.json").write_bytes(b"client")
    (cluster.directory / "header.json").write_bytes(b"worker")
    with pytest.raises(api.SolopixError, match="does not see the same"):
        list(execute_tasks([BatchTask(os.getpid, Path("header.json"))], cluster.ensure_workers(1)))


def test_worker_survives_and_reports_import_error(cluster, tmp_path):
    # Only pytest can import this file.
    with pytest.raises(api.SolopixError, match="No module named"):
        list(execute_tasks([BatchTask(partial(wait_until, os.getpid), tmp_path)], cluster.ensure_workers(1)))
    assert all(worker.poll() is None for worker in cluster.workers)


def test_task_that_kills_workers_does_not_affect_other_tasks(cluster, tmp_path):
    functions = [partial(os._exit, 1), partial(abs, -1)]
    address = cluster.ensure_workers(2)

    def restart_worker(done, total):
        if all(worker.poll() is not None for worker in cluster.workers):
            cluster.ensure_workers(1)

    results = dict(
        execute_tasks([BatchTask(function, tmp_path) for function in functions], address, restart_worker)
    )
    assert "died" in str(results[0].error)
    assert results[1].value == 1


def test_progress_is_reported_while_a_result_is_unavailable(cluster, tmp_path, monkeypatch):
    fetch_result = dask._fetch_result
    is_fetching = threading.Event()
    was_reported = threading.Event()

    def fetch_after_a_report(future):
        is_fetching.set()
        assert was_reported.wait(30)
        return fetch_result(future)

    def report(done, total):
        if is_fetching.is_set():
            was_reported.set()

    monkeypatch.setattr(dask, "_fetch_result", fetch_after_a_report)
    results = dict(execute_tasks([BatchTask(partial(abs, -1), tmp_path)], cluster.ensure_workers(1), report))
    assert results[0].value == 1


def test_batch_waits_for_workers_until_scheduler_dies(tmp_path, monkeypatch):
    monkeypatch.setattr("solopix.app.execution.dask._NO_WORKERS_WARNING_DELAY_S", 0)
    with start_cluster(tmp_path) as cluster, pytest.warns(match="no workers") as caught:

        def kill_scheduler(done, total):
            if caught:
                kill_process_tree(cluster.scheduler)

        with pytest.raises(api.SolopixError, match="was lost"):
            list(execute_tasks([BatchTask(os.getpid, tmp_path)], cluster.address, kill_scheduler))


def test_unreachable_scheduler_is_named_in_error(solopix, runs, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("solopix.app.execution.dask._CONNECT_TIMEOUT_S", 0.3)
    shutil.copytree(runs / "run0", "run")
    with socket.socket() as silent_socket:
        silent_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent_socket.getsockname()[1]}"
        for _ in ("refused", "accepted and ignored"):
            message = solopix(f"reconstruct run --out x.npy --scheduler {address}", 1).err
            assert f"No Dask scheduler answers at {address}" in message
            assert message.count("\n") == 1
            silent_socket.listen()
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert "pip install" in solopix(f"reconstruct run --out x.npy --scheduler {address}", 1).err
    assert "must be like" in solopix("reconstruct run --out x.npy --scheduler ''", 2).err


def test_local_commands_open_no_socket_and_import_neither_dask_nor_torch(tmp_path):
    script = """
import sys
sys.addaudithook(lambda event, values: event in ("socket.bind", "socket.connect") and print("SOCKET", values))
from solopix.app.cli.main import run_command
for line in ("acquire --size 8 --fast --out a", "replay a --out b", "reconstruct a b --out images"):
    assert run_command(line.split()) == 0
print(*sys.modules)
"""
    words = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()
    assert "solopix.app.execution.local" in words
    assert not {"SOCKET", "solopix.app.execution.dask", "distributed", "torch"} & set(words)
