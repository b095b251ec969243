"""The Quality tab: image quality against the number of buckets."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLabel, QWidget

from ...runs.cursor import RunCursor, RunPosition
from ..background_task import BackgroundTask
from ..line_plot import LinePlot, format_legend
from ..widgets import ElidedLabel, create_button, create_column, create_row
from .area import PaneArea

if TYPE_CHECKING:
    from ...imaging.series import QualityCurve

_HINT = "Plots the image quality of the displayed run against the number of buckets."


class QualityPanel(QWidget):
    """Plots PSNR, SSIM and the estimated error of each pane's method."""

    _progress_reported = Signal(str)
    _curve_computed = Signal(int, object)

    def __init__(self, area: PaneArea) -> None:
        super().__init__()
        self._area = area
        self._task = BackgroundTask()
        self.quality_curves: list[QualityCurve] = []
        self.compute_button = create_button(
            "Compute", "Reconstruct with each pane's method at 12 bucket counts."
        )
        self.cancel_button = create_button("Cancel", on_click=self._task.cancel)
        self.status = ElidedLabel(_HINT)
        self._legend = QLabel()
        self.plots = [LinePlot("Buckets", name) for name in ("PSNR (dB)", "SSIM", "Est. error (%)")]
        toolbar = create_row(
            self.compute_button, self.cancel_button, self.status, self._legend, expand=self.status
        )
        layout = create_column(toolbar, create_row(*self.plots))
        self.setLayout(layout)
        layout.setContentsMargins(4, 4, 4, 4)
        self._progress_reported.connect(self.status.setText)
        self._curve_computed.connect(self._plot_curve)
        self._task.failed.connect(self.status.setText)
        self._task.ended.connect(lambda: self.cancel_button.setEnabled(False))
        self.cancel_button.setEnabled(False)

    def start_computation(self, cursor: RunCursor, position: RunPosition) -> None:
        """Start computing a curve for each pane that has an image, for the frame at `position`."""
        from ...imaging.series import compute_quality_curve

        panes = [pane for pane in self._area.panes if pane.request and pane.displayed_image is not None]
        jobs = [(pane.title, pane.request, pane.menu.reference) for pane in panes]

        def emit_progress(title: str, completed_count: int, total_count: int) -> None:
            self._progress_reported.emit(f"{title}: {completed_count} of {total_count}…")

        def compute_curves() -> None:
            for index, (title, request, reference) in enumerate(jobs):
                assert request
                image = reference.image if reference else None
                report_progress = partial(emit_progress, title)
                self._curve_computed.emit(
                    index,
                    compute_quality_curve(
                        cursor, request, position, image, report_progress, self._task.check_cancelled
                    ),
                )

        self._reset_plots([pane.base_title for pane in panes])
        self.cancel_button.setEnabled(True)
        self._task.start(compute_curves, lambda _: self._show_summary(cursor.describe_position(position)))

    def clear_curves(self) -> None:
        """Cancel any computation and clear the curves, so that they are not attributed to the next run."""
        if self._task.running:
            self._task.start(lambda: None, lambda _: self.clear_curves())
        self._reset_plots([])
        self.status.setText(_HINT)

    def shut_down(self) -> None:
        """Cancel any computation and wait for it to end."""
        self._task.shut_down()

    def _reset_plots(self, names: list[str]) -> None:
        self.quality_curves = []
        self._legend.setText(format_legend(names))
        for plot in self.plots:
            plot.create_curves(names, show_legend=False)

    def _plot_curve(self, index: int, quality: QualityCurve) -> None:
        if index != len(self.quality_curves) or index >= len(self.plots[0].curves):
            return
        self.quality_curves.append(quality)
        for plot, values in zip(
            self.plots, (quality.psnr_db, quality.ssim, 100 * quality.error), strict=True
        ):
            if np.isfinite(values).any():
                plot.curves[index].setData(quality.bucket_counts, values)

    def _show_summary(self, frame_label: str) -> None:
        references = " or ".join(dict.fromkeys(quality.reference_name for quality in self.quality_curves))
        suffix = f", for {frame_label}" if frame_label else ""
        self.status.setText(
            f"Scored against {references}{suffix}." if references else "No pane has an image."
        )
