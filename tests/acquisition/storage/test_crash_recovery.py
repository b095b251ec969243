"""Recovery from kills, signals and I/O errors during a run, mostly in real subprocesses."""

import errno
import itertools
import multiprocessing
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import solopix
from solopix import Plan
from solopix.acquisition.storage import writer
from solopix.app.imaging.live import LiveReconstructor
from solopix.app.imaging.live_messages import LiveRequest, LiveSource
from solopix.app.rigs.connection import Devices
from solopix.app.runs.run import read_run_info
from solopix.app.studies.crash_trials import MonitoredAcquisition, is_run_intact, run_crash_trial
from solopix.common import filesystem
from solopix.drivers import sleep_inhibitor
from solopix.drivers.clock import SystemClock
from solopix.sim_hardware.bench import Bench

requires_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals or limits")
ACQUIRE_COMMAND = [sys.executable, "-m", "solopix", "acquire", "--fast", "--size", "32", "--out"]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture
def start_acquisition(tmp_path):
    acquisitions = []

    def start_process(flags):
        acquisitions.append(MonitoredAcquisition(flags, tmp_path / "run"))
        return acquisitions[-1]

    yield start_process
    for acquisition in acquisitions:
        acquisition.process.kill()


def assert_resumes(run):
    resumed = solopix.resume(run, fast=True)
    assert resumed.status == "completed"
    assert not resumed.verify()
    assert (
        resumed.bucket_count
        == resumed.buckets[..., 0].size
        == run.header.pattern_count * run.header.plan.frames
    )
    is_measured = ~np.isnan(run.buckets)
    assert np.array_equal(resumed.buckets[: run.frame_count][is_measured], run.buckets[is_measured])


@pytest.mark.parametrize("delay_s", [0.05, 1.0])
def test_killed_run_keeps_its_samples(start_acquisition, tmp_path, delay_s):
    acquisition = start_acquisition("--size 32 --frames 0")
    wait_until(lambda: acquisition.sample_count >= delay_s * acquisition.sample_rate_hz)
    assert solopix.open_run(tmp_path / "run").status == read_run_info(tmp_path / "run").status == "running"
    acquisition.process.kill()
    acquisition.wait_for_exit()
    run = solopix.open_run(tmp_path / "run")
    run_info = read_run_info(tmp_path / "run")
    assert (run.status, run.bucket_count) == (run_info.status, run_info.bucket_count)
    assert run.status == "interrupted"
    assert acquisition.compute_lost_time_s(run) <= 1
    assert is_run_intact(run, tmp_path / "replay")


def test_killed_projector_run_keeps_its_samples():
    result = run_crash_trial("--rig sim-projector --size 8 --exposure-s 0.0167 --frames 0", delay_s=1.5)
    assert (result.status, result.is_intact) == ("interrupted", True)
    assert result.lost_time_s <= 1


def test_run_is_read_only_until_its_writer_is_killed(start_acquisition, tmp_path):
    acquisition = start_acquisition("--size 32 --frames 8")
    directory = tmp_path / "run"
    wait_until(lambda: acquisition.sample_count and solopix.open_run(directory).bucket_count)
    with pytest.raises(solopix.SolopixError, match="already exists"):
        solopix.acquire(Plan(size=8), out=directory, fast=True)
    with pytest.raises(solopix.SolopixError, match="is running"):
        solopix.resume(directory, fast=True)
    with pytest.raises(solopix.SolopixError, match="written by another program"):
        writer.RunWriter.reopen(solopix.open_run(directory))
    acquisition.process.kill()
    acquisition.wait_for_exit()
    assert_resumes(solopix.open_run(directory))


def test_samples_are_written_while_the_engine_is_blocked(tmp_path):
    rig = solopix.load_rig()
    samples_path = tmp_path / "run" / "samples.bin"

    def wait_for_samples(live):
        size = samples_path.stat().st_size
        wait_until(lambda: samples_path.stat().st_size > size + 60_000)
        return True

    with Devices(rig, bench=Bench(rig.bench, SystemClock())) as devices:
        run = solopix.acquire(
            Plan(size=8, warm_up_s=0), devices, samples_path.parent, stop_rule=wait_for_samples
        )
    assert run.status == "completed"
    assert not run.verify()


def test_directory_created_while_devices_connect_is_not_modified(tmp_path, monkeypatch):
    def create_directory_and_compute_timing(devices, plan, original=Devices.compute_timing):
        (tmp_path / "run").mkdir()
        (tmp_path / "run" / "existing").touch()
        return original(devices, plan)

    monkeypatch.setattr(Devices, "compute_timing", create_directory_and_compute_timing)
    with pytest.raises(solopix.SolopixError, match="already exists"):
        solopix.acquire(Plan(size=8), out=tmp_path / "run", fast=True)
    assert [path.name for path in (tmp_path / "run").iterdir()] == ["existing"]


@requires_posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_signal_stops_the_display_without_data_loss(start_acquisition, tmp_path, name):
    # A background job ignores SIGINT, and the child process would inherit that.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    acquisition = start_acquisition("--size 32 --frames 0")
    signal.signal(signal.SIGINT, previous_handler)
    wait_until(
        lambda: acquisition.is_displaying and acquisition.sample_count > 0.3 * acquisition.sample_rate_hz
    )
    acquisition.process.send_signal(getattr(signal, name))
    assert acquisition.wait_for_exit()[0] == 0
    assert not acquisition.is_displaying
    run = solopix.open_run(tmp_path / "run")
    assert (run.status, run.sample_count, run.verify()) == ("stopped", acquisition.sample_count, [])


def test_unplugged_detector_stops_the_display_without_data_loss(start_acquisition, tmp_path):
    acquisition = start_acquisition("--size 32 --frames 0 --fault unplugged")
    status, stderr = acquisition.wait_for_exit()
    run = solopix.open_run(tmp_path / "run")
    assert status == 1
    assert "unplugged" in stderr
    assert "unplugged" in run.cause
    assert not acquisition.is_displaying
    assert (run.status, run.sample_count, run.verify()) == ("failed", acquisition.sample_count, [])


def test_uncaught_exception_in_a_script_stops_its_run(tmp_path):
    script = (
        "import sys, time, solopix\n"
        "session = solopix.start(solopix.Plan(size=8, frames=0), out=sys.argv[1], fast=True)\n"
        "while not session.progress.measured: time.sleep(0.01)\n"
        "1 / 0"
    )
    result = subprocess.run([sys.executable, "-c", script, tmp_path / "run"], capture_output=True, timeout=60)
    run = solopix.open_run(tmp_path / "run")
    assert b"ZeroDivisionError" in result.stderr
    assert run.status == "stopped"
    assert run.bucket_count


def test_run_continues_after_the_solver_process_is_killed(tmp_path):
    initial_children = set(multiprocessing.active_children())
    session = solopix.start(Plan(size=8, frames=0), out=tmp_path / "run", fast=True)
    reconstructor = LiveReconstructor(
        LiveRequest(LiveSource.from_header(session.header, None), "inverse", "total", None)
    )
    try:
        wait_until(lambda: set(multiprocessing.active_children()) - initial_children)
        for process in set(multiprocessing.active_children()) - initial_children:
            process.kill()
        reconstructor.submit_buckets(session.live.buckets(), session.live.noise, None)
        wait_until(lambda: reconstructor.result.failed)
        measured = session.progress.measured
        wait_until(lambda: session.progress.measured > measured + 64)
    finally:
        session.stop()
        reconstructor.close()
    summary = session.wait().summary()
    assert summary["status"] == "stopped"
    assert summary["verified"]


def test_windows_sleep_is_inhibited_during_a_run(tmp_path, monkeypatch):
    requested_states = []
    states_during_run = []
    kernel32 = SimpleNamespace(SetThreadExecutionState=lambda flags: requested_states.append(flags.value))
    monkeypatch.setattr(sleep_inhibitor, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(sleep_inhibitor.ctypes, "windll", SimpleNamespace(kernel32=kernel32), raising=False)
    solopix.acquire(
        Plan(size=8),
        out=tmp_path / "run",
        fast=True,
        stop_rule=lambda live: states_during_run.extend(requested_states),
    )
    assert (states_during_run, requested_states) == ([0x80000003], [0x80000003, 0x80000000])


def test_save_retries_while_its_file_is_locked(tmp_path, monkeypatch):
    pending_errors = [PermissionError(errno.EACCES, "Access is denied")] * 2

    def replace_after_errors(source, target, original=Path.replace):
        if pending_errors:
            raise pending_errors.pop()
        return original(source, target)

    monkeypatch.setattr(filesystem, "_RETRY_DELAYS_S", (0, 0))
    monkeypatch.setattr(Path, "replace", replace_after_errors)
    solopix.load_rig().to_toml(tmp_path / "rig.toml")
    assert [path.name for path in tmp_path.iterdir()] == ["rig.toml"]
    assert not pending_errors


def assert_disk_space_failure(result, directory, cause):
    assert result.returncode == 1
    assert cause in result.stderr
    assert len(result.stderr.splitlines()) == 1
    run = solopix.open_run(directory)
    assert run.status == "failed"
    assert cause in run.cause
    assert run.bucket_count
    assert not run.verify()
    assert_resumes(run)


def test_full_disk_fails_the_run_and_keeps_its_data(tmp_path):
    (disk := tmp_path / "disk").mkdir()

    def run_on_small_disk(shell_command):
        script = f"mount -t tmpfs -o size=400k tmpfs disk || exit 99; {shell_command}"
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script]
        return subprocess.run(command, cwd=disk.parent, capture_output=True, text=True)

    if not shutil.which("unshare") or run_on_small_disk("true").returncode:
        pytest.skip("a small private disk cannot be mounted here")
    result = run_on_small_disk(
        f"{shlex.join(ACQUIRE_COMMAND)} disk/run; status=$?; cp -r disk/run .; exit $status"
    )
    assert_disk_space_failure(result, tmp_path / "run", "No space left")


@requires_posix
def test_file_size_limit_fails_the_run_and_keeps_its_data(tmp_path):
    command = ["sh", "-c", f"ulimit -f 500; {shlex.join(ACQUIRE_COMMAND)} run"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert_disk_space_failure(result, tmp_path / "run", "File too large")


def test_partial_write_at_any_point_leaves_a_valid_run(tmp_path, monkeypatch):
    class FailingFile:
        def __init__(self, file):
            self.file = file

        def __getattr__(self, name):
            return getattr(self.file, name)

        def write(self, data):
            nonlocal remaining_writes
            remaining_writes -= 1
            if remaining_writes:
                return self.file.write(data)
            self.file.write(data[: len(data) // 2])
            raise OSError(errno.ENOSPC, "No space left on device")

    def open_failing_file(append_only_file, path, original=writer.AppendOnlyFile.__init__):
        original(append_only_file, path)
        append_only_file._file = FailingFile(append_only_file._file)

    monkeypatch.setattr(writer.AppendOnlyFile, "__init__", open_failing_file)
    remaining_writes = 0
    plan = Plan(size=8, frames=2, warm_up_s=0)
    statuses = set()
    reference = solopix.acquire(plan, out=tmp_path / "reference", fast=True)
    for write_index in itertools.count(1):
        remaining_writes = write_index
        directory = tmp_path / str(write_index)
        try:
            solopix.acquire(plan, out=directory, fast=True)
            if remaining_writes > 0:
                break
        except solopix.SolopixError as error:
            assert "No space left" in str(error)
        if directory.exists():
            statuses.add((run := solopix.open_run(directory)).status)
            assert not run.verify()
            assert np.array_equal(run.buckets, reference.buckets[: run.frame_count])
            common_count = min(run.sample_count, reference.sample_count)
            assert not common_count or np.array_equal(
                run.counts(0, common_count), reference.counts(0, common_count)
            )
            assert run.status != "completed" or run.bucket_count == 128
    # A failed write of the final idle samples is harmless, and the outcome event itself may fail.
    assert write_index > 10
    assert statuses - {"completed", "interrupted"} == {"failed"}
