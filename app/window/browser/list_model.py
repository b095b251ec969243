"""The list model of stored runs, with thumbnails generated on demand."""

from collections import OrderedDict
from pathlib import Path
from typing import Any

from PySide6.QtCore import QAbstractListModel, QModelIndex, QPersistentModelIndex, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QPixmap

from ....acquisition.storage.run_info import RunInfo
from ...execution.process import run_in_process
from ...imaging.thumbnails import get_thumbnail_path
from ...runs.catalog import CatalogEntry
from ..background_task import BackgroundTask
from ..widgets import format_tooltip

THUMBNAIL_SIZE = QSize(48, 48)
_THUMBNAIL_BATCH_SIZE = 24
_THUMBNAIL_CACHE_SIZE = 500
_DEBOUNCE_MS = 200
_WARNING_COLOUR = "#e0603c"

_ModelIndex = QModelIndex | QPersistentModelIndex


class RunListModel(QAbstractListModel):
    """One row for each run. A missing thumbnail is generated when its row is first painted."""

    _thumbnail_generated = Signal(Path)

    def __init__(self) -> None:
        super().__init__()
        self.listings: list[CatalogEntry] = []
        self.thumbnails_paused = False
        """Set during an acquisition, so that thumbnails do not compete with it for CPU time."""
        self._thumbnail_cache: OrderedDict[Path, QPixmap] = OrderedDict()
        self._requested_thumbnails: dict[Path, RunInfo] = {}
        self._attempted_paths: set[Path] = set()
        self._placeholder = QPixmap(THUMBNAIL_SIZE)
        self._placeholder.fill(QColor(128, 128, 128, 50))
        self._task = BackgroundTask()
        self._debounce_timer = QTimer(self, singleShot=True, interval=_DEBOUNCE_MS)
        self._debounce_timer.timeout.connect(self._generate_thumbnails)
        self._task.ended.connect(self._debounce_timer.start)
        self._thumbnail_generated.connect(self._request_repaint)

    def set_listings(self, listings: list[CatalogEntry]) -> None:
        """Replace all rows."""
        self.beginResetModel()
        self.listings = listings
        self.endResetModel()

    def shut_down(self) -> None:
        """Stop generating thumbnails."""
        self._debounce_timer.stop()
        self._task.shut_down()

    def rowCount(self, /, parent: _ModelIndex | None = None) -> int:
        """Return the number of runs."""
        return len(self.listings)

    def data(self, index: _ModelIndex, /, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        """Return a row's text, thumbnail, tooltip or text colour."""
        listing = self.listings[index.row()]
        metadata = listing.info
        if role == Qt.ItemDataRole.DisplayRole:
            return "\n".join(" ".join(line.splitlines()) for line in listing.description_lines)
        if role == Qt.ItemDataRole.DecorationRole:
            thumbnail = self.get_thumbnail(metadata) if metadata else None
            return thumbnail or self._placeholder
        if role == Qt.ItemDataRole.ToolTipRole:
            return format_tooltip("\n".join([*listing.description_lines, metadata.notes if metadata else ""]))
        if role == Qt.ItemDataRole.ForegroundRole:
            has_problems = not metadata or metadata.has_problems or metadata.status == "failed"
            return QColor(_WARNING_COLOUR) if has_problems else None
        return None

    def get_thumbnail(self, metadata: RunInfo) -> QPixmap | None:
        """Return a run's thumbnail. If it does not exist yet, request it and return None."""
        path = get_thumbnail_path(metadata)
        if path in self._thumbnail_cache:
            return self._thumbnail_cache[path]
        if path.exists():
            return self._load_thumbnail(path)
        if path not in self._attempted_paths and metadata.status != "running":
            # Reinsert the request, to move it to the end.
            self._requested_thumbnails.pop(path, None)
            self._requested_thumbnails[path] = metadata
            if not self._debounce_timer.isActive():
                self._debounce_timer.start()
        return None

    def _load_thumbnail(self, path: Path) -> QPixmap:
        pixmap = QPixmap(str(path)).scaled(THUMBNAIL_SIZE * 2, Qt.AspectRatioMode.KeepAspectRatio)
        pixmap.setDevicePixelRatio(2)
        self._thumbnail_cache[path] = pixmap
        if len(self._thumbnail_cache) > _THUMBNAIL_CACHE_SIZE:
            self._thumbnail_cache.popitem(last=False)
        return pixmap

    def _generate_thumbnails(self) -> None:
        if self._task.running or not self._requested_thumbnails:
            return
        if self.thumbnails_paused:
            self._debounce_timer.start()
            return
        # The most recent requests are for the rows that are visible now.
        batch = dict(list(self._requested_thumbnails.items())[-_THUMBNAIL_BATCH_SIZE:])
        self._requested_thumbnails = {}
        self._attempted_paths |= batch.keys()
        self._task.start(
            lambda: run_in_process(
                "solopix.app.imaging.thumbnails:create_thumbnails",
                {"runs": list(batch.values())},
                {"on_finished": self._thumbnail_generated.emit},
                self._task.check_cancelled,
                lambda warning: None,
            )
        )

    def _request_repaint(self) -> None:
        if self.listings:
            self.dataChanged.emit(self.index(0), self.index(0), [Qt.ItemDataRole.DecorationRole])
