"""Reproduction of a paper's tables."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from ...common.filesystem import check_path_unused, write_atomically
from ...common.progress import ProgressCallback
from ...common.validation import check_name
from ..execution.executors import execute_tasks
from ..execution.tasks import BatchTask
from . import polarization_tables, regression_tables
from .cells import Cell, StudyOptions, Table
from .report import write_table

PAPERS: dict[str, Callable[[StudyOptions], Iterator[Table]]] = {
    "regression": regression_tables.build_tables,
    "polarization": polarization_tables.build_tables,
}
_QUICK_NOTE = (
    "Quick mode: few cells, few test images and barely trained networks. It only checks the code paths."
)


def reproduce(
    study: str,
    out: str | Path = "reproduced",
    *,
    data: str | Path | None = None,
    quick: bool = False,
    scheduler: str | None = None,
    report: ProgressCallback | None = None,
) -> Path:
    """Compute a paper's tables, or one table, and write them as a Markdown page.

    Parameters
    ----------
    study
        "regression", "polarization", or the name of one table.
    out
        The output directory. Cells already cached there are reused, so repeating a call resumes it.
    data
        The directory of the image sets; by default SOLOPIX_DATA. With neither, they are downloaded.
    quick
        Compute only a few cells, with little training.
    scheduler
        The address of a Dask cluster, whose workers must see `out` and `data` at the same paths.
    report
        Called with the completed and total numbers of cells.

    Returns
    -------
    Path
        The Markdown page.
    """
    data = data or os.environ.get("SOLOPIX_DATA") or None
    options = StudyOptions(None if data is None else str(Path(data).resolve()), quick)
    papers = {name: list(tables(options)) for name, tables in PAPERS.items()}
    studies = papers | {table.name: [table] for tables in papers.values() for table in tables}
    tables = studies[check_name(study, studies, "study")]
    output_directory = Path(out)
    if not (output_directory / "cells").is_dir():
        check_path_unused(output_directory)
    (output_directory / "cells").mkdir(parents=True, exist_ok=True)
    cells = dict.fromkeys(
        entry.source for table in tables for entry in table.entries if isinstance(entry.source, Cell)
    )
    # First compute the cells that no other process has locked, so that several can share a study.
    for wait in (False, True):
        _compute_missing_cells(list(cells), output_directory.resolve(), wait, scheduler, report)
    sections = [f"# {study}", "All results are simulated."]
    if quick:
        sections.append(_QUICK_NOTE)
    sections += (write_table(table, output_directory) for table in tables)
    page = output_directory / (f"{study}-quick.md" if quick else f"{study}.md")
    with write_atomically(page) as file:
        file.write(("\n\n".join(sections) + "\n").encode())
    return page


def _compute_missing_cells(
    cells: list[Cell],
    output_directory: Path,
    wait: bool,
    scheduler: str | None,
    report: ProgressCallback | None,
) -> None:
    missing = [cell for cell in cells if not cell.get_path(output_directory).exists()]
    if not missing:
        return
    tasks = [
        BatchTask(partial(_compute_cell, cell, output_directory, wait), output_directory / "cells")
        for cell in missing
    ]
    cached_count = len(cells) - len(missing)
    report_overall = report and (lambda done, total: report(cached_count + done, cached_count + total))
    with closing(execute_tasks(tasks, scheduler, report_overall)) as results:
        for _, result in results:
            if result.error:
                raise result.error


def _compute_cell(cell: Cell, output_directory: Path, wait: bool) -> None:
    try:
        with FileLock(cell.get_path(output_directory).with_suffix(".lock"), timeout=-1 if wait else 0):
            if not cell.get_path(output_directory).exists():
                cell.compute_result(output_directory)
    except Timeout:
        return
