"""A dead worker's pipe fails differently on each platform. Every form must give the same error."""

import multiprocessing.context

import numpy as np
import pytest

from solopix.app.execution.process import run_in_process
from solopix.app.imaging.live import LiveReconstructor
from solopix.common.errors import SolopixError

CONNECTION = type(multiprocessing.Pipe()[0])
PROCESS = multiprocessing.context.SpawnProcess


def inject_error(monkeypatch, owner, method, error_type):
    def raise_error(*arguments):
        raise error_type

    monkeypatch.setattr(owner, method, raise_error)


@pytest.mark.parametrize(
    ("owner", "method", "error_type"),
    [
        (CONNECTION, "poll", BrokenPipeError),
        (CONNECTION, "recv", ConnectionResetError),
        (CONNECTION, "recv", EOFError),
        (PROCESS, "start", BrokenPipeError),
    ],
)
def test_job_reports_dead_worker(monkeypatch, owner, method, error_type):
    inject_error(monkeypatch, owner, method, error_type)
    with pytest.raises(SolopixError, match="process ended"):
        run_in_process("os:getpid", {}, {}, lambda: None, print)


def test_callback_error_is_not_reported_as_dead_worker():
    def raise_error():
        raise PermissionError

    with pytest.raises(PermissionError):
        run_in_process("os:getpid", {}, {}, raise_error, print)


@pytest.mark.parametrize(
    ("owner", "method"), [(CONNECTION, "poll"), (CONNECTION, "send"), (PROCESS, "start")]
)
def test_live_image_reports_dead_worker(monkeypatch, owner, method):
    inject_error(monkeypatch, owner, method, BrokenPipeError)
    with pytest.raises(SolopixError, match="process ended"):
        LiveReconstructor("unused request").solve(np.zeros((4, 1)), None, lambda: None)
