"""A preview of the plan's patterns, with estimates of its duration and disk usage."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QSlider, QWidget

from ....acquisition.plan import Plan
from ....common.directories import get_runs_directory
from ....common.errors import SolopixError
from ....patterns.pattern_set import PatternSet
from ...rigs.config import Rig
from ...rigs.persistent_connection import PersistentConnection
from ..background_task import BackgroundTask
from ..image_view import ImageView
from ..theme import WARNING_STYLE
from ..widgets import create_column, create_label, create_row, format_tooltip, set_layout

_DEBOUNCE_MS = 300


@dataclass(frozen=True)
class _PreviewResult:
    patterns: PatternSet | None = None
    summary: str = ""
    error: str = ""


class PlanPreview(QWidget):
    """One pattern at a time and the plan's estimates, or the reason that the plan is invalid.

    Parameters
    ----------
    get_plan, get_rig : callable
        Return the current plan and rig. They may raise `SolopixError`.
    connection : PersistentConnection
        Supplies the limits of the rig's devices.
    """

    def __init__(
        self, get_plan: Callable[[], Plan], get_rig: Callable[[], Rig], connection: PersistentConnection
    ) -> None:
        super().__init__()
        self._get_plan = get_plan
        self._get_rig = get_rig
        self._connection = connection
        self._patterns: PatternSet | None = None

        height_px = 7 * self.fontMetrics().lineSpacing()
        self.pattern_view = ImageView()
        self.pattern_view.setFixedSize(height_px, height_px)
        self.pattern_view.view_box.setMouseEnabled(False, False)
        self.summary_label = create_label(word_wrap=True)
        self.summary_label.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.pattern_slider = QSlider(Qt.Orientation.Horizontal)
        self.pattern_slider.setToolTip("Select the pattern to preview.")
        self._pattern_label = create_label(muted=True)
        self.setFixedHeight(height_px)
        text_column = create_column(
            self.summary_label, self._pattern_label, self.pattern_slider, expand=self.summary_label
        )
        set_layout(self, create_row(self.pattern_view, text_column))

        self._task = BackgroundTask(daemon=True)
        self._debounce_timer = QTimer(self, singleShot=True, interval=_DEBOUNCE_MS)
        self._debounce_timer.timeout.connect(self._start_refresh)
        self._task.failed.connect(self._show_error)
        self.pattern_slider.valueChanged.connect(self._draw_pattern)

    def schedule_refresh(self) -> None:
        """Recompute the preview once the input has stopped changing."""
        self._debounce_timer.start()
        self.summary_label.setText("Computing…")

    def shut_down(self) -> None:
        """Cancel any pending refresh."""
        self._debounce_timer.stop()
        self._task.shut_down()

    def _start_refresh(self) -> None:
        try:
            plan = self._get_plan()
            rig = self._get_rig()
        except SolopixError as error:
            # Delivered through the task, so that it supersedes a preview that is still being computed.
            self._task.start(partial(str, error), self._show_error)
            return
        self._task.start(partial(self._compute_preview, plan, rig), self._show_preview)

    def _compute_preview(self, plan: Plan, rig: Rig) -> _PreviewResult:
        from ....patterns.build import build_patterns
        from ...measurement.estimate import estimate_run

        patterns = build_patterns(plan)
        sampling_percent = 100 * patterns.count / np.prod(patterns.shape)
        summary = f"{patterns.count} patterns, {sampling_percent:.3g} % sampling"
        device_limits = self._connection.get_cached_devices(rig)
        if device_limits is None:
            return _PreviewResult(patterns, f"{summary}\nConnect the rig to estimate time and disk space.")
        estimate = estimate_run(plan, patterns, device_limits)
        return _PreviewResult(
            patterns, f"{summary}\n{estimate}", estimate.describe_disk_shortage(get_runs_directory())
        )

    def _show_preview(self, result: _PreviewResult) -> None:
        self._patterns = result.patterns
        self.summary_label.setText(result.error or result.summary)
        self.summary_label.setToolTip(format_tooltip(result.error))
        self.summary_label.setStyleSheet(WARNING_STYLE if result.error else "")
        for widget in (self.pattern_view, self._pattern_label, self.pattern_slider):
            widget.setVisible(not result.error)
        self.pattern_slider.setEnabled(self._patterns is not None)
        if self._patterns:
            self.pattern_slider.setRange(1, self._patterns.grouping.group_count)
            self._draw_pattern()

    def _show_error(self, message: str) -> None:
        self._show_preview(_PreviewResult(error=message))

    def _draw_pattern(self) -> None:
        if self._patterns:
            index = self.pattern_slider.value() - 1
            self.pattern_view.show_image(self._patterns.exposures(range(index, index + 1))[0])
            self._pattern_label.setText(f"Pattern {index + 1}")
