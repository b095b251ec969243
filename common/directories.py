"""Default directories for runs, reports, rigs, caches and logs. SOLOPIX_HOME overrides them all."""

import itertools
import os
from datetime import datetime
from pathlib import Path

import platformdirs


def get_runs_directory() -> Path:
    """Return the default directory for runs and reports."""
    home = os.environ.get("SOLOPIX_HOME")
    return Path(home) / "runs" if home else platformdirs.user_documents_path() / "solopix"


def get_rigs_directory() -> Path:
    """Return the directory for the user's rig files."""
    home = os.environ.get("SOLOPIX_HOME")
    return Path(home) / "rigs" if home else platformdirs.user_config_path("solopix", appauthor=False)


def get_cache_directory() -> Path:
    """Return the directory for downloads and cached models."""
    home = os.environ.get("SOLOPIX_HOME")
    return Path(home) / "cache" if home else platformdirs.user_cache_path("solopix", appauthor=False)


def get_log_directory() -> Path:
    """Return the directory for the log file."""
    home = os.environ.get("SOLOPIX_HOME")
    return Path(home) / "logs" if home else platformdirs.user_log_path("solopix", appauthor=False)


def make_timestamped_path(prefix: str, suffix: str = "") -> Path:
    """Return an unused path PREFIX-DATE-TIME in the runs directory."""
    return find_unused_path(get_runs_directory(), f"{prefix}-{datetime.now():%Y%m%d-%H%M%S}", suffix)


def find_unused_path(directory: Path, stem: str, suffix: str) -> Path:
    """Return the first of STEM, STEM-2, STEM-3, ... with `suffix` that does not exist in `directory`."""
    names = (f"{stem}-{number}{suffix}" if number > 1 else f"{stem}{suffix}" for number in itertools.count(1))
    return next(path for name in names if not (path := directory / name).exists())
