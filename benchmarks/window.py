"""The window's responsiveness. Without a screen, run it under xvfb-run.

python benchmarks/window.py                  opening, event-loop delays, and a list of 2,000 runs
python benchmarks/window.py --minutes 30     also tracks the memory use of a long run
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil

TIMER_INTERVAL_MS = 5
RUN_COUNT = 2000
PANES = (
    ("tv", "total", None),
    ("tv", "polarization", None),
    ("lrcs", "polarization", None),
    ("iunet", "polarization", "characters"),
)
# Each script exits after its first paint.
EXIT_SCRIPT = "import os; a.processEvents(); w.repaint(); os._exit(0)"
BASELINE_SCRIPT = (
    "import pyqtgraph as pg; a = pg.mkQApp(); "
    f"w = pg.PlotWidget(); w.resize(1350, 720); w.show(); {EXIT_SCRIPT}"
)
SOLOPIX_SCRIPT = (
    "import solopix.app.cli.main; from PySide6.QtWidgets import QApplication; a = QApplication([]); "
    f"from solopix.app.window.main_window import MainWindow; w = MainWindow(); w.show(); {EXIT_SCRIPT}"
)


def benchmark_startup() -> None:
    """Time start-up to the first paint, against a bare pyqtgraph window."""
    times_s = {BASELINE_SCRIPT: [], SOLOPIX_SCRIPT: []}
    for _ in range(7):
        for script, durations_s in times_s.items():
            start_s = time.perf_counter()
            subprocess.run([sys.executable, "-c", script], check=True)
            durations_s.append(time.perf_counter() - start_s)
    baseline_s, solopix_s = map(np.median, times_s.values())
    print(
        f"Opening: {solopix_s:.2f} s, and {baseline_s:.2f} s for a bare pyqtgraph window: "
        f"{solopix_s / baseline_s:.2f}×"
    )


def measure_delays_ms(is_finished: Callable[[], object]) -> np.ndarray:
    """Run the event loop until `is_finished()`, and return the delay of each timer tick."""
    from PySide6.QtCore import QEventLoop, Qt, QTimer

    loop = QEventLoop()
    tick_times_s = [time.perf_counter()]

    def record_tick() -> None:
        tick_times_s.append(time.perf_counter())
        if is_finished():
            loop.quit()

    timer = QTimer(interval=TIMER_INTERVAL_MS, timerType=Qt.TimerType.PreciseTimer, timeout=record_tick)
    timer.start()
    loop.exec()
    timer.stop()
    return np.maximum(1e3 * np.diff(tick_times_s) - TIMER_INTERVAL_MS, 0)


def create_timeout(seconds: float) -> Callable[[], bool]:
    """Return a predicate that becomes true after `seconds`."""
    deadline_s = time.monotonic() + seconds
    return lambda: time.monotonic() > deadline_s


def benchmark_streaming(home: Path, minutes: int) -> None:
    """Measure event-loop delays and memory use with four panes, at 400 kS/s."""
    import solopix
    from solopix.app.window.main_window import MainWindow

    rig = solopix.load_rig()
    rig.changed(detector=rig.detector | {"sample_rate_hz": 400e3 // 3}).to_toml(home / "fast.toml")
    window = MainWindow()
    window.show()
    window.rig_panel.select_rig(str(home / "fast.toml"))
    window.viewer.pane_area.set_panes(PANES)
    window.plan_panel.show_plan(solopix.Plan(patterns="random-binary", size=64, count=400, frames=0))
    window.start_run()
    measure_delays_ms(lambda: all(pane.displayed_image is not None for pane in window.viewer.pane_area.panes))
    process = psutil.Process()
    draw_counts = Counter(dict.fromkeys(range(len(PANES)), 0))
    for index, pane in enumerate(window.viewer.pane_area.panes):
        pane.drawn.connect(lambda index=index: draw_counts.update([index]))
    delays_ms = []
    memory_bytes = []
    for _ in range(minutes):
        delays_ms.append(measure_delays_ms(create_timeout(60)).astype(np.float32))
        memory_bytes.append([process.memory_info().rss, sum(p.memory_info().rss for p in process.children())])
    session = window.runner.session
    all_delays_ms = np.concatenate(delays_ms)
    print(
        f"Four panes and 400 kS/s for {minutes} min: "
        f"delays of {np.median(all_delays_ms):.1f} ms at the median, "
        f"{np.percentile(all_delays_ms, 99):.1f} at 99 % and {all_delays_ms.max():.0f} at most."
    )
    print(f"{session.progress.frame} frames. Warnings: {session.progress.warnings or 'none'}.")
    print(
        f"Each pane's images per second: {np.round(np.divide(list(draw_counts.values()), 60 * minutes), 1)}"
    )
    for name, values in zip(("the window", "the panes"), np.transpose(memory_bytes) / 1e6, strict=True):
        print(f"MB of {name}, by the minute: {' '.join(f'{value:.0f}' for value in values)}")
    window.stop_and_close()


def benchmark_browsing(home: Path) -> None:
    """Time listing, searching and scrolling a directory of many runs."""
    import solopix
    from solopix.app.window.main_window import MainWindow

    run = solopix.acquire(solopix.Plan(keep_samples=False), out=home / "one", fast=True)
    for index in range(RUN_COUNT):
        shutil.copytree(run.folder, home / "many" / f"run-{index}")
    window = MainWindow()
    window.show()
    browser = window.browser
    browser.root_directory = home / "many"
    start_s = time.perf_counter()
    window.tabs.setCurrentWidget(browser)
    delays_ms = measure_delays_ms(lambda: len(browser.model.listings) == RUN_COUNT)
    listed_s = time.perf_counter() - start_s
    start_s = time.perf_counter()
    browser.search_edit.setText("run-19 hadamard")
    browser.repaint()
    searched_s = time.perf_counter() - start_s
    browser.search_edit.clear()
    scroll_bar = browser.list_view.verticalScrollBar()
    scroll_delays_ms = measure_delays_ms(
        lambda: scroll_bar.setValue(scroll_bar.value() + 5) or scroll_bar.value() == scroll_bar.maximum()
    )
    print(
        f"{RUN_COUNT} runs: listed in {listed_s:.1f} s with delays of at most {delays_ms.max():.0f} ms, "
        f"searched in {1e3 * searched_s:.0f} ms, "
        f"scrolled with delays of {np.percentile(scroll_delays_ms, 99):.0f} ms at 99 %."
    )
    window.stop_and_close()


def main() -> None:
    """Run the benchmarks named on the command line."""
    from PySide6.QtWidgets import QApplication

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=["opening", "streaming", "browsing"])
    parser.add_argument("--minutes", type=int, default=1)
    arguments = parser.parse_args()
    QApplication([])
    with tempfile.TemporaryDirectory() as directory:
        os.environ["SOLOPIX_HOME"] = directory
        jobs = {
            "opening": benchmark_startup,
            "streaming": lambda: benchmark_streaming(Path(directory), arguments.minutes),
            "browsing": lambda: benchmark_browsing(Path(directory)),
        }
        for name in arguments.jobs:
            jobs[name]()


if __name__ == "__main__":
    main()
