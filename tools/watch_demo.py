"""Run `solopix demo` until every pane has an image of all the buckets, then close it as Ctrl+C does."""

import signal
import sys
import threading
import time
from pathlib import Path
from unittest.mock import patch

import solopix
from solopix.app.cli.main import run_command
from solopix.app.imaging.live import LiveReconstructor
from solopix.app.imaging.live_messages import LiveRequest
from solopix.app.measurement.presets import DEMO_PRESET_NAME, PRESETS

TIMEOUT_S = 240


def main() -> str | int:
    """Run the demo, and return its exit status or an error message."""
    if not Path(solopix.__file__).is_relative_to(sys.prefix):
        return f"This is not an installed copy: {solopix.__file__}"
    reconstructors: dict[tuple[str, str], LiveReconstructor] = {}
    original_init = LiveReconstructor.__init__
    finished = threading.Event()
    preset = PRESETS[DEMO_PRESET_NAME]

    def initialize_and_register(reconstructor: LiveReconstructor, request: LiveRequest) -> None:
        original_init(reconstructor, request)
        reconstructors[request.method, request.channel] = reconstructor

    def interrupt_when_finished() -> None:
        deadline_s = time.monotonic() + TIMEOUT_S
        while time.monotonic() < deadline_s:
            results = [reconstructor.result for reconstructor in list(reconstructors.values())]
            if sum(result.buckets == preset.plan.count for result in results) == len(preset.panes):
                finished.set()
            if finished.is_set() or any(result.failed for result in results):
                break
            time.sleep(0.2)
        for (method, channel), reconstructor in reconstructors.items():
            print(
                f"{method}, {channel}: {reconstructor.result.buckets} buckets. {reconstructor.result.message}"
            )
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=interrupt_when_finished, daemon=True).start()
    with patch.object(LiveReconstructor, "__init__", initialize_and_register):
        status = run_command(["demo"])
    return status if finished.is_set() else "The demo did not reconstruct all its images."


if __name__ == "__main__":
    sys.exit(main())
