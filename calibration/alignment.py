"""A static test pattern and live detector readings, for aligning the optics."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from ..acquisition.stream import SampleStream
from ..common.validation import get_by_name
from .monitors import compute_clipped_fraction
from .unsynchronized_recorder import UnsynchronizedRecorder, compute_tapered_mean, create_hold_sequence

_HOLD_S = 0.2


def _draw_crosshair(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return a crosshair with a border, and a block in the top left corner that reveals mirroring."""
    lines = np.isin(rows, (0, 31, 32, 63)) | np.isin(columns, (0, 31, 32, 63))
    return lines | ((rows < 8) & (columns < 16))


TEST_PATTERNS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "white": lambda rows, columns: rows + columns >= 0,
    "black": lambda rows, columns: rows + columns < 0,
    "crosshair": _draw_crosshair,
    "checkerboard": lambda rows, columns: (rows // 8 + columns // 8) % 2 == 0,
}


@dataclass(frozen=True)
class MeterReading:
    """One live reading of the detectors, and whether any of its samples clipped."""

    volts: tuple[float, ...]
    """One value per detector, minus its dark offset if that is calibrated."""
    clipping: bool

    @property
    def balance(self) -> float | None:
        """(parallel − perpendicular) / their sum. None with one detector or a zero sum."""
        if len(self.volts) < 2 or not sum(self.volts):
            return None
        return float(np.clip((self.volts[0] - self.volts[1]) / sum(self.volts), -1, 1))


def draw_test_pattern(name: str) -> np.ndarray:
    """Return the entry `name` of `TEST_PATTERNS` as a (64, 64) uint8 image."""
    return get_by_name(name, TEST_PATTERNS, "test pattern")(*np.ogrid[:64, :64]) * np.uint8(255)


def stream_meter_readings(
    recorder: UnsynchronizedRecorder,
    get_pattern_name: Callable[[], str],
    dark_v: tuple[float, ...] | None,
    unmixing: np.ndarray,
) -> Iterator[MeterReading]:
    """Yield about five readings per second until the generator is closed.

    Parameters
    ----------
    recorder
        The display, detector and clock to use.
    get_pattern_name
        Returns a key of `TEST_PATTERNS`. It is called before each reading.
    dark_v
        The offset to subtract from each detector, if calibrated.
    unmixing
        (detectors, detectors) gain and crosstalk correction.
    """
    display = recorder.display
    info = recorder.detector.info
    stream = SampleStream(recorder.detector, recorder.clock)

    def on_wait(uploaded: float | None) -> None:
        recorder.check_cancelled()
        stream.collect_chunks()

    def queue_pattern() -> None:
        display.play(
            create_hold_sequence(draw_test_pattern(get_pattern_name())[None], _HOLD_S, display.info), on_wait
        )

    with ExitStack() as cleanup:
        cleanup.callback(stream.stop)
        cleanup.callback(display.ensure_stopped)
        stream.start()
        queue_pattern()
        while True:
            # One sequence is always queued, so that a screen never returns to its idle level.
            queue_pattern()
            times_s = display.wait(on_wait).times_s
            start, stop = stream.wait_for_sample_indices(times_s[[0, -1]], on_wait)
            # Only the second half is averaged, which excludes the previous image.
            trace = stream.wait_for_trace((start + stop) // 2, stop, times_s[-1], on_wait)
            stream.discard_before(times_s[0])
            volts = trace.volts[:, : info.photodiodes]
            corrected_v = unmixing @ (compute_tapered_mean(volts) - np.array(dark_v or 0.0))
            yield MeterReading(tuple(corrected_v.tolist()), bool(compute_clipped_fraction(volts, info).any()))
