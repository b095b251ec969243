"""Recording of slowly displayed images. It needs no sync, so it also works on a faulty rig."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from ..acquisition.stream import SampleStream
from ..acquisition.sync.signal import Trace
from ..drivers.base import Detector, Display, DisplayInfo, Sequence
from ..drivers.clock import Clock


@dataclass(frozen=True, eq=False)
class Recording:
    """The detector samples recorded during a sequence of images."""

    trace: Trace
    flip_samples: np.ndarray
    """(images + 1,) sample indices of each image's reported start, and of the sequence's end."""
    sample_rate_hz: float
    photodiode_count: int

    def get_samples_v(self, image_index: int, start_s: float, stop_s: float) -> np.ndarray:
        """Return the (samples, photodiodes) from `start_s` to `stop_s` after the flip to `image_index`."""
        start, stop = self.flip_samples[image_index] + np.array([start_s, stop_s]) * self.sample_rate_hz
        return self.trace.get_samples(start, stop)[:, : self.photodiode_count]

    def compute_levels_v(self, start_s: float, stop_s: float) -> np.ndarray:
        """Return the (images, photodiodes) tapered means from `start_s` to `stop_s` after each flip."""
        return np.array(
            [
                compute_tapered_mean(self.get_samples_v(index, start_s, stop_s))
                for index in range(len(self.flip_samples) - 1)
            ]
        )


@dataclass(frozen=True)
class UnsynchronizedRecorder:
    """Records with the display's reported flip times. `check_cancelled` raises to abort a recording."""

    display: Display
    detector: Detector
    clock: Clock
    check_cancelled: Callable[[], None]

    def record_images(self, images: np.ndarray, hold_s: float, after_s: float = 0.0) -> Recording:
        """Show (count, h, w) uint8 `images` for about `hold_s` each, then sample for `after_s` more."""
        info = self.detector.info
        sequence = create_hold_sequence(images, hold_s, self.display.info)

        def on_wait(uploaded: float | None) -> None:
            self.check_cancelled()
            stream.collect_chunks()

        stream = SampleStream(self.detector, self.clock)
        with ExitStack() as cleanup:
            cleanup.callback(stream.stop)
            cleanup.callback(self.display.ensure_stopped)
            stream.start()
            self.display.play(sequence, on_wait)
            times_s = self.display.wait(on_wait).times_s
            flips = np.array(stream.wait_for_sample_indices(times_s, on_wait), float)
            stop = int(flips[-1] + after_s * info.sample_rate_hz)
            trace = stream.wait_for_trace(0, stop, times_s[-1] + after_s, on_wait)
        flips = np.interp(np.linspace(0, 1, len(images) + 1), np.linspace(0, 1, len(flips)), flips)
        return Recording(trace, flips, info.sample_rate_hz, info.photodiodes)


def create_hold_sequence(images: np.ndarray, hold_s: float, display: DisplayInfo) -> Sequence:
    """Return a sequence that shows each image for at least `hold_s`, within the display's constraints."""
    if display.refresh_s is None:
        return Sequence(images, hold_s)
    refresh_count = int(np.ceil(hold_s / display.refresh_s - 1e-6))
    if display.exposures_per_refresh == 1:
        return Sequence(images, refresh_count * display.refresh_s)
    return Sequence(images.repeat(refresh_count * display.exposures_per_refresh, 0), display.min_exposure_s)


def compute_tapered_mean(volts: np.ndarray) -> np.ndarray:
    """Return the Hann-weighted mean along axis 0, which rejects mains and colour flicker."""
    return np.average(volts, axis=0, weights=np.hanning(len(volts) + 2)[1:-1])
