"""Dialogs that write files from the panes: a figure, and a video."""

from collections.abc import Callable
from string import ascii_lowercase

from PySide6.QtWidgets import QComboBox, QWidget

from ....acquisition.rolling_mean import MAX_AVERAGED_FRAMES
from ....common.errors import SolopixError
from ....common.settings import Settings, setting
from ...imaging.series import save_video
from ...io.figures import FigurePanel
from ...runs.cursor import RunCursor
from ...runs.run import Run
from ...runs.summary import list_warnings
from ..forms import SettingsForm
from ..labels import get_choice_label
from ..panes.pane import Pane
from ..path_field import FormatComboBox
from .job import JobDialog

_FIGURE_FORMATS = {".png": "Bitmap", ".svg": "Vector, for editing", ".pdf": "Vector"}
_VIDEO_FORMATS = {".tif": "Stack of 32-bit floats", ".gif": "Animation", ".npy": "NumPy"}


class _FigureSettings(Settings):
    width_mm: float = setting(
        170.0, "Width of the whole figure; a journal column is about 85 mm.", unit="mm", limits=(30, 500)
    )
    dpi: int = setting(600, "Resolution of a PNG file.", unit="dpi", limits=(50, 1200), label="Resolution")


class _VideoSettings(Settings):
    average: int = setting(1, "Length of the moving average.", unit="frames", limits=(1, MAX_AVERAGED_FRAMES))
    step: int = setting(1, "Save every Nth frame.", unit="frames", limits=(1, 10**6))


class FigureDialog(JobDialog):
    """Saves the panes' current images as one figure.

    Parameters
    ----------
    parent : QWidget
        The main window.
    panes : list of Pane
        Those without an image are left out.
    run : Run
        The displayed run.
    frame_label : str
        Names the displayed frames in the footnote; empty for a single-frame run.
    """

    def __init__(self, parent: QWidget, panes: list[Pane], run: Run, frame_label: str) -> None:
        notes = []
        if run.header.simulated:
            notes.append("Simulated.")
        if frame_label:
            notes.append(f"{frame_label.capitalize()}.")
        notes += list_warnings(run)
        self._subfigures: list[FigurePanel] = []
        for pane in panes:
            if pane.displayed_image is None or not pane.result:
                continue
            # A warning about an image must accompany it into the figure.
            if warning := pane.warning_banner.text():
                notes.append(f"({ascii_lowercase[len(self._subfigures)]}) {warning}")
            title = f"{pane.title}\n{pane.result.buckets} buckets"
            self._subfigures.append(FigurePanel(title, pane.displayed_image, pane.levels, pane.colour_table))
        self._footnote = " ".join(notes)

        base_path = run.folder.with_name(f"{run.folder.name}-figure")
        self.format_combo = FormatComboBox(_FIGURE_FORMATS, base_path)
        form = SettingsForm(_FigureSettings)
        form.add_row("Format", self.format_combo, 0)
        description = f"Saves the {len(self._subfigures)} image(s) with their current colour maps and levels."
        super().__init__(parent, "Save figure", description, form, self.format_combo.path_field)

    def create_job(self) -> Callable[[], str]:
        """Return a job that renders the figure."""
        output_path = self.output_field.get_path()
        arguments = dict(_FigureSettings(**self.form.get_values())) | {
            "panels": self._subfigures,
            "path": output_path,
            "footnote": self._footnote,
        }

        def write_figure() -> str:
            self.run_in_subprocess("solopix.app.io.figures:save_figure", arguments)
            return f"Saved {output_path}"

        return write_figure


class VideoDialog(JobDialog):
    """Reconstructs every complete frame of a run with one pane's method, channel and model.

    Parameters
    ----------
    parent : QWidget
        The main window.
    panes : list of Pane
        Those with an image are offered.
    cursor : RunCursor
        Reads the run's frames.
    averaged_frame_count : int
        The initial length of the moving average.

    Raises
    ------
    SolopixError
        If no pane has an image.
    """

    def __init__(
        self, parent: QWidget, panes: list[Pane], cursor: RunCursor, averaged_frame_count: int
    ) -> None:
        self._cursor = cursor
        self._requests = [pane.request for pane in panes if pane.request and pane.displayed_image is not None]
        if not self._requests:
            raise SolopixError("No pane has an image to save as a video. Add a pane, and wait for its image.")
        self.pane_combo = QComboBox()
        for request in self._requests:
            method = get_choice_label("method", request.method)
            channel = get_choice_label("channel", request.channel)
            self.pane_combo.addItem(f"{method}, {channel}")
        self.pane_combo.setCurrentIndex(len(self._requests) - 1)
        run_directory = cursor.run.folder
        base_path = run_directory.with_name(f"{run_directory.name}-video")
        self.format_combo = FormatComboBox(_VIDEO_FORMATS, base_path)
        form = SettingsForm(_VideoSettings)
        form.add_row("Pane", self.pane_combo, 0)
        form.add_row("Format", self.format_combo, 1)
        form.set_values({"average": averaged_frame_count})
        description = (
            f"Reconstructs the {len(cursor.complete_frames)} complete frame(s) of {run_directory.name}."
        )
        super().__init__(parent, "Save video", description, form, self.format_combo.path_field)

    def create_job(self) -> Callable[[], str]:
        """Return a job that reconstructs and writes the frames."""
        request = self._requests[self.pane_combo.currentIndex()]
        output_path = self.output_field.get_path()
        settings = _VideoSettings(**self.form.get_values())

        def write_video() -> str:
            warnings = save_video(
                self._cursor,
                request,
                output_path,
                settings.average,
                settings.step,
                self.report_progress,
                self.task.check_cancelled,
            )
            for warning in warnings:
                self.log_warning(warning)
            return f"Saved {output_path}"

        return write_video
