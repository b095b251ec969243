"""Dialogs that write files from stored runs: export, and batch reconstruction."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QWidget

from ....common.channels import CHANNELS, STOKES_CHANNELS
from ....common.directories import make_timestamped_path
from ....common.errors import UsageError
from ....common.io.image_writer import IMAGE_SUFFIXES
from ....common.settings import Settings, setting
from ....patterns.families import ORDERS
from ....reconstruction.methods import METHODS
from ....reconstruction.model import SHIPPED_MODELS
from ....sim_hardware.registry import BUILT_IN_RIGS
from ...io.export_run import EXPORT_FORMATS
from ...rigs.config import list_saved_rigs
from ..forms import SettingsForm
from ..path_field import FormatComboBox, PathField
from .job import JobDialog


class _ReconstructionSettings(Settings):
    method: str | None = setting(None, "Default: the model's method, else total variation.", choices=METHODS)
    channel: str | None = setting(
        None, "Default: the model's channel, else S0.", choices=CHANNELS + STOKES_CHANNELS
    )
    model: str | None = setting(None, "A model file, or the name of a bundled model.")


class _ExportSettings(_ReconstructionSettings):
    images: bool = setting(True, "Include the reconstructed images in a data file, as well as the buckets.")


class _BatchSettings(_ReconstructionSettings):
    count: int | None = setting(None, "Use only the first N buckets.", limits=(1, 2**22))
    order: str | None = setting(None, "The pattern order in which `count` selects buckets.", choices=ORDERS)
    rig: str | None = setting(None, "A rig whose calibration replaces the one stored with each run.")
    window_start: float | None = setting(
        None, "Start of the averaging window, as a fraction of the exposure.", limits=(0, 1)
    )
    window_end: float | None = setting(
        None, "End of the averaging window, as a fraction of the exposure.", limits=(0, 1)
    )
    file_type: str = setting(
        "tif", "The image file format.", choices=[suffix.removeprefix(".") for suffix in IMAGE_SUFFIXES]
    )
    scheduler: str | None = setting(None, "The address of a Dask scheduler.")


class ExportDialog(JobDialog):
    """Exports one run, with `channel` preselected for its images."""

    def __init__(self, parent: QWidget, run_directory: Path, channel: str | None) -> None:
        self._run_directory = run_directory
        self.format_combo = FormatComboBox(EXPORT_FORMATS, run_directory)
        form = SettingsForm(
            _ExportSettings, suggestions={"model": SHIPPED_MODELS}, placeholders={"model": "none"}
        )
        form.add_row("Format", self.format_combo, 0)
        form.set_values({"channel": channel})
        description = "Writes the run with its units and settings."
        title = f"Export {run_directory.name}"
        super().__init__(parent, title, description, form, self.format_combo.path_field)

    def create_job(self) -> Callable[[], str]:
        """Return a job that exports the run."""
        settings = _ExportSettings(**self.form.get_values())
        output_path = self.output_field.get_path()
        if output_path.suffix.lower() == ".csv" or not settings.images:
            # No image is written, so the reconstruction settings do not apply.
            settings = _ExportSettings(images=settings.images)
        arguments = dict(settings) | {"run": self._run_directory, "out": output_path}

        def export_run() -> str:
            saved_path = self.run_in_subprocess(
                "solopix.app.io.export_run:export_run", arguments, report=self.report_progress
            )
            return f"Saved {saved_path}"

        return export_run


class BatchDialog(JobDialog):
    """Reconstructs one or more runs to image files, with `channel` preselected."""

    def __init__(self, parent: QWidget, run_directories: list[Path], channel: str | None) -> None:
        self._run_directories = run_directories
        form = SettingsForm(
            _BatchSettings,
            suggestions={"model": SHIPPED_MODELS, "rig": [*BUILT_IN_RIGS, *map(str, list_saved_rigs())]},
            placeholders={
                "model": "none",
                "count": "all",
                "rig": "stored with each run",
                "scheduler": "this computer",
            },
        )
        form.set_values({"channel": channel})
        description = f"Reconstructs {len(run_directories)} run(s) into a new directory, one file per run."
        output_field = PathField("save", make_timestamped_path("images"))
        super().__init__(parent, "Reconstruct to files", description, form, output_field)

    def create_job(self) -> Callable[[], str]:
        """Return a job that reconstructs the runs."""
        arguments = dict(_BatchSettings(**self.form.get_values()))
        output_directory = self.output_field.get_path()
        averaging_window = arguments.pop("window_start"), arguments.pop("window_end")
        if averaging_window.count(None) == 1:
            raise UsageError("Set both `window_start` and `window_end`, or neither.")
        arguments |= {
            "runs": self._run_directories,
            "out": output_directory,
            "window": None if None in averaging_window else averaging_window,
        }

        def reconstruct_runs() -> str:
            saved_paths = self.run_in_subprocess(
                "solopix.app.imaging.batch:reconstruct_many",
                arguments,
                report=self.report_progress,
                show=self.log_message,
            )
            return f"Saved {len(saved_paths)} image file(s) in {output_directory}"

        return reconstruct_runs
