"""The log file of the command line, the window and their worker processes."""

import logging
import os
import platform
import subprocess
import sys
import threading
from importlib.metadata import version
from pathlib import Path

import pytest
from PySide6.QtGui import QDesktopServices

from solopix.app.execution import log_file
from solopix.app.execution.log_file import get_log_path, log_to_file
from solopix.app.execution.process import run_in_process
from solopix.common.errors import SolopixError

logger = logging.getLogger("solopix.test")

WRITER_SCRIPT = """
import logging, sys
from solopix.app.execution import log_file
log_file.MAX_LOG_BYTES = int(sys.argv[2])
with log_file.log_to_file(log_file.get_log_path()):
    for index in range(100):
        logging.getLogger("solopix.test").info("%s-%03d", sys.argv[1], index)
"""


def read_log():
    return get_log_path().read_text(encoding="utf-8")


def test_command_logs_version_platform_arguments_warnings_and_traceback(solopix):
    solopix("acquire --size 8 --fault clipping --notes µ --fast --out run", 1)
    log = read_log()
    assert get_log_path().is_relative_to(os.environ["SOLOPIX_HOME"])
    assert f"solopix {version('solopix')}" in log
    assert platform.platform() in log
    assert "Command: solopix acquire --size 8 --fault clipping --notes 'µ'" in log
    assert any("WARNING" in line and "clipping" in line for line in log.splitlines())
    assert "Traceback" in log
    assert "SolopixError: The run has a fault" in log


def test_handler_is_removed_after_a_command(solopix):
    solopix("info missing", 1)
    assert [type(handler) for handler in logging.getLogger("solopix").handlers] == [logging.NullHandler]


def test_help_names_the_log_file(solopix):
    assert str(get_log_path()) in solopix("--help").out


def test_unwritable_log_directory_does_not_stop_a_run(solopix):
    # A file in place of the directory, since permissions do not restrict an administrator.
    get_log_path().parent.touch()
    output = solopix("acquire --size 8 --fast --out run")
    assert "completed" in output.out
    assert "Logging error" not in output.err


def test_library_installs_only_a_null_handler_and_writes_no_log(tmp_path):
    script = (
        "import logging, solopix; solopix.acquire(solopix.Plan(size=8), out='run', fast=True); "
        "print(logging.getLogger('solopix').handlers, logging.root.handlers)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output == "[<NullHandler (NOTSET)>] []\n"
    assert not get_log_path().parent.exists()


def test_worker_process_logs_its_traceback():
    with log_to_file(get_log_path()), pytest.raises(SolopixError):
        run_in_process("json:loads", {"s": "{"}, {}, lambda: None, print)
    worker_records = [line for line in read_log().splitlines() if " ERROR [" in line]
    assert any(f"[{os.getpid()}]" not in line for line in worker_records)
    assert "json.decoder.JSONDecodeError" in read_log()


def test_uncaught_exception_in_a_thread_is_logged(monkeypatch):
    forwarded = []
    monkeypatch.setattr(threading, "excepthook", forwarded.append)
    with log_to_file(get_log_path()):
        thread = threading.Thread(target=lambda: 1 / 0)
        thread.start()
        thread.join()
    assert "ZeroDivisionError" in read_log()
    assert len(forwarded) == 1


def test_concurrent_processes_lose_no_record_across_a_rotation():
    # The 300 records of 55 to 62 bytes fill this once.
    writers = [subprocess.Popen([sys.executable, "-c", WRITER_SCRIPT, name, "12000"]) for name in "abc"]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    text = get_log_path().with_suffix(".1.log").read_text(encoding="utf-8") + read_log()
    messages = sorted(line.split()[-1] for line in text.splitlines())
    assert messages == [f"{name}-{index:03d}" for name in "abc" for index in range(100)]


def test_rotation_bounds_the_total_size(monkeypatch):
    monkeypatch.setattr(log_file, "MAX_LOG_BYTES", 1000)
    with log_to_file(get_log_path()):
        for index in range(200):
            logger.info("record %d", index)
    assert sum(path.stat().st_size for path in get_log_path().parent.iterdir()) < 2300
    assert read_log().endswith("record 199\n")


def test_records_are_kept_while_the_file_cannot_be_renamed(monkeypatch):
    def deny_rename(source, target):
        raise PermissionError("The file is open in another process")

    monkeypatch.setattr(log_file, "MAX_LOG_BYTES", 100)
    monkeypatch.setattr(Path, "replace", deny_rename)
    with log_to_file(get_log_path()):
        for index in range(10):
            logger.info("record %d", index)
    assert len(read_log().splitlines()) == 10


def test_window_logs_errors_and_opens_the_log_directory(window, user, monkeypatch, tmp_path):
    opened_urls = []
    monkeypatch.setattr(QDesktopServices, "openUrl", opened_urls.append)
    with log_to_file(get_log_path()):
        window.open_run(tmp_path / "missing")
        user.wait_until(window.banner.text)
    assert "Traceback" in read_log()
    assert str(tmp_path / "missing") in read_log()
    user.click_menu_item(window.commands["show_log_file"])
    assert [Path(url.toLocalFile()) for url in opened_urls] == [get_log_path().parent]
    assert str(get_log_path()) in window.viewer.log.toPlainText()
