"""Controls that select a stored run's frame, bucket count and frame averaging."""

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QSlider, QSpinBox, QWidget

from ...acquisition.rolling_mean import MAX_AVERAGED_FRAMES
from ..runs.cursor import RunCursor, RunPosition
from .widgets import create_row


class Scrubber(QWidget):
    """A labelled slider and a spin box that share one 1-based value."""

    def __init__(self, label: str, tooltip: str) -> None:
        super().__init__()
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.spin_box = QSpinBox()
        self.spin_box.setKeyboardTracking(False)
        self.slider.valueChanged.connect(self.spin_box.setValue)
        self.spin_box.valueChanged.connect(self.slider.setValue)
        self.setToolTip(tooltip)
        layout = create_row(label, self.slider, self.spin_box, expand=self.slider)
        self.setLayout(layout)
        layout.setContentsMargins(0, 0, 8, 0)
        self.reset()

    def reset(self, value: int = 1, maximum: int = 1) -> None:
        """Set the value and the maximum without emitting signals."""
        for control in (self.slider, self.spin_box):
            with QSignalBlocker(control):
                control.setRange(1, maximum)
                control.setValue(value)
        self.slider.setPageStep(max(1, maximum // 10))
        self.spin_box.setSuffix(f" of {maximum}")
        self.setEnabled(maximum > 1)


class Timeline(QWidget):
    """The row of controls below the panes."""

    position_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.bucket_scrubber = Scrubber("Buckets", "Reconstruct the displayed run from its first N buckets.")
        self.frame_scrubber = Scrubber("Frame", "Select a frame of the displayed run.")
        self.averaging_spin_box = QSpinBox(minimum=1, maximum=MAX_AVERAGED_FRAMES, suffix=" frame(s)")
        self.averaging_spin_box.setKeyboardTracking(False)
        self.averaging_spin_box.setToolTip(
            "Average the latest N frames for display, live or stored. The run stores every frame."
        )
        layout = create_row(self.bucket_scrubber, self.frame_scrubber, "Average", self.averaging_spin_box)
        self.setLayout(layout)
        layout.setContentsMargins(4, 0, 4, 0)
        layout.setStretch(0, 3)
        layout.setStretch(1, 2)
        for control in (self.bucket_scrubber.slider, self.frame_scrubber.slider, self.averaging_spin_box):
            control.valueChanged.connect(self.position_changed)

    @property
    def averaged_frame_count(self) -> int:
        """The number of frames to average."""
        return self.averaging_spin_box.value()

    def get_position(self) -> RunPosition:
        """Return the selected position in the run."""
        frame_index = self.frame_scrubber.slider.value() - 1
        return RunPosition(frame_index, self.bucket_scrubber.slider.value(), self.averaged_frame_count)

    def set_cursor(self, cursor: RunCursor | None) -> None:
        """Move to the end of the run that `cursor` reads. None disables the sliders, for a live run."""
        if cursor and len(cursor.complete_frames):
            position = cursor.get_last_position()
            self.bucket_scrubber.reset(position.bucket_count, position.bucket_count)
            self.frame_scrubber.reset(position.frame + 1, len(cursor.bucket_counts))
        else:
            self.bucket_scrubber.reset()
            self.frame_scrubber.reset()
