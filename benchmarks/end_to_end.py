"""Duration of each main job, on a small and a large input, through Python, the command line and the window.

Run: python benchmarks/end_to_end.py

Times are in seconds. Python's is for a second call. The command line's includes start-up. The window's is
from opening a run until a pane shows its image: first in a new pane, then after a run with other patterns.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import solopix

SIZES = {"32x32, 400 random": ("random-binary", 32, 400), "256x256, 6554 Hadamard": ("hadamard", 256, 6554)}
COLUMN_COUNT = 4


def time_call_s(function: Callable[[], object]) -> float:
    """Return the wall-clock duration of one call of `function`."""
    start_s = time.perf_counter()
    function()
    return time.perf_counter() - start_s


def time_command_s(command_line: str) -> float:
    """Return the duration of a solopix command in a new process."""
    return time_call_s(
        lambda: subprocess.run(
            [sys.executable, "-m", "solopix", *command_line.split()], check=True, capture_output=True
        )
    )


def time_window_s(run_directory: Path, method: str) -> tuple[float, float]:
    """Return the time to display a run in a new pane, and in a pane that showed another run."""
    from PySide6.QtWidgets import QApplication

    from solopix.app.window.main_window import MainWindow

    def open_run(run: Path) -> None:
        window.open_run(run)
        while not (window.run and window.run.folder == run and pane.is_up_to_date and pane.result.buckets):
            application.processEvents()
            time.sleep(0.005)

    application = QApplication.instance() or QApplication([])
    window = MainWindow()
    window.viewer.pane_area.set_panes([(method, "polarization", None)])
    (pane,) = window.viewer.pane_area.panes
    first_s, _, later_s = (
        time_call_s(partial(open_run, run)) for run in (run_directory, Path("other"), run_directory)
    )
    window.stop_and_close()
    return first_s, later_s


def print_row(job: str, *seconds: float) -> None:
    """Print a Markdown table row, with empty cells after the last of `seconds`."""
    cells = [f"{value:.2g}" for value in seconds] + [""] * (COLUMN_COUNT - len(seconds))
    print("|", " | ".join([job, *cells]), "|", flush=True)


def main() -> None:
    """Time every job, in the current directory."""
    solopix.acquire(solopix.Plan(size=16), out="other", fast=True)
    print(f"--help: {time_command_s('--help'):.2g} s. info: {time_command_s('info other'):.2g} s.")
    for name, (family, size, count) in SIZES.items():
        plan = solopix.Plan(patterns=family, size=size, count=count)
        run = Path(f"run{size}")
        flags = f"--patterns {family} --size {size} --count {count} --fast"
        solopix.acquire(plan.changed(count=8), fast=True)
        print_row(
            f"acquire, {name}",
            time_call_s(partial(solopix.acquire, plan, out=run, fast=True)),
            time_command_s(f"acquire {flags}"),
        )
        for method in ("inverse", "tv", "iunet"):
            solve = partial(solopix.reconstruct, run, method, channel="polarization")
            command_line = (
                f"reconstruct {run} --method {method} --channel polarization --out {method}{size}.png"
            )
            print_row(
                f"{method}, {name}",
                [time_call_s(solve) for _ in range(2)][1],
                time_command_s(command_line),
                *time_window_s(run, method),
            )
        export = partial(solopix.export_run, run, f"{run}.h5")
        print_row(
            f"export to HDF5, {name}",
            time_call_s(export),
            time_command_s(f"export {run} --out {run}-again.h5"),
        )
    for job, rig in (("check", "sim-projector"), ("calibrate", "sim-projector")):
        function = partial(getattr(solopix, job), solopix.load_rig(rig), fast=True)
        print_row(f"{job}, {rig}", time_call_s(function), time_command_s(f"{job} --rig {rig} --fast"))
    for size in (32, 64):
        plan = solopix.Plan(patterns="random-binary", size=size, count=400)
        collect = partial(solopix.collect, plan=plan, rig="sim-scatter", out=f"training{size}", fast=True)
        flags = f"--rig sim-scatter --patterns random-binary --size {size} --count 400 --fast"
        print_row(
            f"collect 200 examples, {size}x{size}", time_call_s(collect), time_command_s(f"collect {flags}")
        )
        train = partial(solopix.train, "lrcs", run=f"training{size}")
        print_row(
            f"train lrcs, {size}x{size}",
            time_call_s(train),
            time_command_s(f"train lrcs --run training{size} --out lrcs{size}"),
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary_directory:
        os.environ["SOLOPIX_HOME"] = temporary_directory
        os.chdir(temporary_directory)
        main()
