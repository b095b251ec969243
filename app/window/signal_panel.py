"""The Signals tab: the current pattern, the detector traces and the buckets."""

import numpy as np
from PySide6.QtWidgets import QHBoxLayout, QWidget

from ...acquisition.storage.schema import Header
from .image_view import ImageView
from .line_plot import LinePlot
from .widgets import create_column

_TRACE_POINT_COUNT = 1500
_TRACE_EXPOSURE_COUNT = 40


class SignalPanel(QWidget):
    """Plots of an acquisition's input and output."""

    def __init__(self) -> None:
        super().__init__()
        self.pattern_view = ImageView()
        self.trace_plot = LinePlot("Time relative to the latest sample (s)", "Detectors (V)")
        self.bucket_plot = LinePlot("Pattern index", "Bucket")
        self._bucket_count = 0
        layout = QHBoxLayout(self)
        layout.setContentsMargins(4, 4, 4, 4)
        layout.addLayout(create_column("Pattern", self.pattern_view, expand=self.pattern_view), 2)
        layout.addWidget(self.trace_plot, 6)
        layout.addWidget(self.bucket_plot, 6)
        self.reset(detector_count=2)

    def reset(self, detector_count: int) -> None:
        """Clear the plots, and create one curve in each for every detector."""
        self._bucket_count = 0
        self.pattern_view.show_image(None)
        self.trace_plot.reset(detector_count)
        self.bucket_plot.reset(detector_count)

    def show_samples(self, counts: np.ndarray, header: Header) -> None:
        """Plot the last exposures of `counts`, ADC values of shape (samples, channels), in volts."""
        detector = header.detector
        if not (detector and header.timing):
            return
        duration_s = _TRACE_EXPOSURE_COUNT * header.timing.exposure_s
        counts = counts[-round(duration_s * detector.sample_rate_hz) :, : detector.photodiodes]
        # Min-max decimation preserves spikes and clipped peaks.
        bin_width = max(1, 2 * len(counts) // _TRACE_POINT_COUNT)
        bin_starts = np.arange(0, len(counts), bin_width)
        minima = np.minimum.reduceat(counts, bin_starts)
        maxima = np.maximum.reduceat(counts, bin_starts)
        envelope = np.stack([minima, maxima], axis=1).reshape(-1, detector.photodiodes)
        volts = envelope * np.array(detector.volts_per_count[: detector.photodiodes])
        times_s = (bin_starts.repeat(2) - len(counts)) / detector.sample_rate_hz
        self.trace_plot.set_data(times_s, volts)

    def show_buckets(self, buckets: np.ndarray) -> None:
        """Plot `buckets` of shape (patterns, columns); complex values by their magnitude."""
        # A Stokes measurement has four columns; plot the two of its first frame.
        buckets = buckets[:, :2]
        if np.iscomplexobj(buckets):
            buckets = np.abs(buckets)
        self.bucket_plot.set_data(np.arange(len(buckets)), buckets)
        if len(buckets) != self._bucket_count:
            self._bucket_count = len(buckets)
            self.bucket_plot.getViewBox().setXRange(0, len(buckets), padding=0.01)
