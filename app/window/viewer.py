"""The display of a live or stored run: signals, panes, analysis tabs and timeline."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSplitter, QTabWidget, QWidget

from ..imaging.live_messages import LiveSource
from ..measurement.session import Session
from .log_view import LogView
from .menus import VIEWER_TAB_TITLES
from .panes.area import PaneArea
from .panes.quality_panel import QualityPanel
from .panes.roi_panel import RoiPanel
from .runner import LoadedRun
from .signal_panel import SignalPanel
from .timeline import Timeline
from .widgets import create_column, set_layout


class Viewer(QWidget):
    """The right-hand side of the main window."""

    def __init__(self) -> None:
        super().__init__()
        self.pane_area = PaneArea()
        self.signal_panel = SignalPanel()
        self.log = LogView()
        self.timeline = Timeline()
        self.roi_panel = RoiPanel(self.pane_area)
        self.quality_panel = QualityPanel(self.pane_area)
        self._loaded_run: LoadedRun | None = None
        self._drawn_counts: tuple[int, int] | None = None

        self.tabs = QTabWidget(documentMode=True)
        self.tabs.tabBar().setDrawBase(False)
        pages = (self.signal_panel, self.roi_panel, self.quality_panel, self.log)
        for page, title in zip(pages, VIEWER_TAB_TITLES, strict=True):
            self.tabs.addTab(page, title)
        self.splitter = QSplitter(Qt.Orientation.Vertical)
        self.splitter.addWidget(self.tabs)
        self.splitter.addWidget(self.pane_area)
        self.splitter.setCollapsible(1, False)
        self.splitter.setStretchFactor(0, 1)
        self.splitter.setStretchFactor(1, 3)
        set_layout(self, create_column(self.splitter, self.timeline, expand=self.splitter))

        self.timeline.position_changed.connect(self._show_timeline_position)
        self.quality_panel.compute_button.clicked.connect(self._compute_quality)

    def attach_session(self, session: Session) -> None:
        """Clear the display and prepare it for the live data of `session`."""
        self._loaded_run = None
        self._drawn_counts = None
        self.signal_panel.reset(session.header.detectors)
        self.timeline.set_cursor(None)
        self.quality_panel.clear_curves()
        self.pane_area.set_run(LiveSource.from_header(session.header, session.pattern_stack), session.scene)

    def draw_live_data(self, session: Session) -> None:
        """Plot the latest signals of `session`, and pass any new buckets to the panes."""
        live_data = session.live
        if self.signal_panel.isVisible():
            self.signal_panel.pattern_view.show_image(live_data.get_exposure_at(session.clock.now()))
            if (counts := live_data.get_recent_counts()) is not None:
                self.signal_panel.show_samples(counts, session.header)
        bucket_count = session.progress.measured
        averaged_frame_count = self.timeline.averaged_frame_count
        if (bucket_count, averaged_frame_count) == self._drawn_counts:
            return
        self._drawn_counts = bucket_count, averaged_frame_count
        buckets, noise = live_data.get_averaged_buckets(averaged_frame_count)
        if bucket_count:
            self.signal_panel.show_buckets(buckets)
            self.pane_area.submit_buckets(buckets, noise)

    def show_run(self, loaded_run: LoadedRun, keep_live_images: bool) -> None:
        """Display a stored run. With `keep_live_images`, the panes are not cleared in the meantime."""
        self._loaded_run = loaded_run
        header = loaded_run.run.header
        self.quality_panel.clear_curves()
        if not keep_live_images:
            self.signal_panel.reset(header.detectors)
            self.pane_area.set_run(loaded_run.source, loaded_run.scene)
        if loaded_run.tail_counts is not None:
            self.signal_panel.show_samples(loaded_run.tail_counts, header)
        self.timeline.set_cursor(loaded_run.cursor)
        self._show_timeline_position()

    def shut_down(self) -> None:
        """Stop the background reconstructions."""
        self.quality_panel.shut_down()
        self.pane_area.shut_down()

    def _show_timeline_position(self) -> None:
        if not (self._loaded_run and len(self._loaded_run.cursor.complete_frames)):
            return
        cursor = self._loaded_run.cursor
        position = self.timeline.get_position()
        buckets, noise = cursor.get_buckets(position)
        self.signal_panel.pattern_view.show_image(cursor.get_exposure(position))
        self.signal_panel.show_buckets(buckets)
        self.pane_area.submit_buckets(buckets, noise)

    def _compute_quality(self) -> None:
        if self._loaded_run:
            self.quality_panel.start_computation(self._loaded_run.cursor, self.timeline.get_position())
