"""Dialogs for jobs that need no run: pattern export, image encryption and published studies."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QWidget

from ....acquisition.plan import Plan
from ....common.directories import get_runs_directory, make_timestamped_path
from ....common.settings import Settings, setting
from ....patterns.recipe import parse_size
from ....sim_hardware.settings import EncodingSettings
from ...io.patterns import FILE_TYPES
from ..forms import SettingsForm
from ..path_field import PathField
from .image_set_selector import ImageSetSelector
from .job import JobDialog


class _PatternExportSettings(Settings):
    display: str | None = setting(None, "Enlarge and centre for a display of HxW pixels.", unit="pixels")
    binary: bool = setting(False, "Dither greyscale patterns, for a DMD.")
    file_type: str = setting("png", "The image file format.", choices=FILE_TYPES)


class _EncodeJobSettings(EncodingSettings):
    size: str | None = setting(None, "Field size, N or HxW. Default: the image size.", unit="pixels")
    fit: str | None = setting(
        None, "How images of another size are adjusted.", choices=("pad", "resize"), label="Size adjustment"
    )
    count: int | None = setting(None, "Use only the first N images.", limits=(1, 10**7))


class _StudySettings(Settings):
    study: str = setting("regression", "All of a paper's studies, or one table, such as table5.")
    quick: bool = setting(False, "Compute only a few small cells, as a smoke test.")
    data: str | None = setting(None, "A directory of the image sets. By default they are downloaded.")
    scheduler: str | None = setting(None, "The address of a Dask scheduler.")


class PatternsDialog(JobDialog):
    """Exports the exposures of `plan` as image files."""

    def __init__(self, parent: QWidget, plan: Plan) -> None:
        self._plan = plan
        description = "Writes the plan's exposures into a new directory as numbered images."
        form = SettingsForm(_PatternExportSettings, placeholders={"display": "the pattern size"})
        output_field = PathField("save", make_timestamped_path("patterns"))
        super().__init__(parent, "Export patterns", description, form, output_field)

    def create_job(self) -> Callable[[], str]:
        """Return a job that writes the images."""
        settings = _PatternExportSettings(**self.form.get_values())
        output_directory = self.output_field.get_path()
        display_shape = parse_size(settings.display) if settings.display else None
        arguments = dict(settings) | {"recipe": self._plan, "out": output_directory, "display": display_shape}

        def export_patterns() -> str:
            exposure_count = self.run_in_subprocess(
                "solopix.app.io.patterns:export_patterns", arguments, report=self.report_progress
            )
            return f"Saved {exposure_count} exposures in {output_directory}"

        return export_patterns


class EncodeDialog(JobDialog):
    """Encrypts a set of images by simulated random-phase encoding."""

    def __init__(self, parent: QWidget) -> None:
        self.image_selector = ImageSetSelector()
        form = SettingsForm(_EncodeJobSettings)
        form.add_row("Images", self.image_selector, 0)
        description = "Encrypts images by simulated random-phase encoding, as buckets for CLR and DecNet."
        output_field = PathField("save", make_timestamped_path("fields", ".npy"))
        super().__init__(parent, "Encrypt images", description, form, output_field)

    def create_job(self) -> Callable[[], str]:
        """Return a job that encodes the images."""
        arguments = dict(_EncodeJobSettings(**self.form.get_values()))
        settings = EncodingSettings(**{name: arguments.pop(name) for name in EncodingSettings.model_fields})
        arguments |= {
            "images": self.image_selector.get_source(),
            "out": self.output_field.get_path(),
            "settings": settings,
        }
        return partial(self.run_in_subprocess, "solopix.app.io.phase_encoding:encode_images", arguments)


class ReproduceDialog(JobDialog):
    """Recomputes the tables of a published study."""

    def __init__(self, parent: QWidget) -> None:
        form = SettingsForm(
            _StudySettings,
            suggestions={"study": ("regression", "polarization")},
            placeholders={"data": "download", "scheduler": "this computer"},
        )
        description = "Recomputes a paper's tables, which can take hours. After Cancel, Start resumes."
        output_field = PathField("directory", get_runs_directory() / "reproduced")
        super().__init__(parent, "Reproduce a study", description, form, output_field)
        self.start_button.setText("Start")

    def create_job(self) -> Callable[[], str]:
        """Return a job that runs the study and shows its report."""
        arguments = dict(_StudySettings(**self.form.get_values())) | {"out": self.output_field.get_path()}

        def reproduce_study() -> str:
            report_path = self.run_in_subprocess(
                "solopix.app.studies.reproduce:reproduce", arguments, report=self.report_progress
            )
            self.log_message(report_path.read_text(encoding="utf-8"))
            return f"Saved {report_path}"

        return reproduce_study
