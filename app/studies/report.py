"""Rendering of a study's tables as Markdown, each with a grid of sample images."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...common.filesystem import write_atomically
from .cells import Cell, Table, TableEntry

_METRIC_FORMATS = {
    "psnr_db": ("PSNR (dB)", ".2f"),
    "ssim": ("SSIM", ".3f"),
    "correlation": ("Mean correlation", ".3f"),
    "least_correlation": ("Minimum correlation", ".3f"),
    "train_s": ("Training (s)", ".1f"),
    "solve_ms": ("Time per image (ms)", ".1f"),
}
_IMAGES_PER_CELL = 5


def write_table(table: Table, output_directory: Path) -> str:
    """Write the table's figures to `output_directory`, and return its Markdown section."""
    parts = [
        f"## {table.title}",
        *("\n".join(_iter_table_lines(table, metric, output_directory)) for metric in table.metrics),
    ]
    cells = [entry.source for entry in table.entries if isinstance(entry.source, Cell)]
    parts += dict.fromkeys(
        f"Refused: {note}" for cell in cells if (note := cell.load_result(output_directory).note)
    )
    _draw_image_grid(table, output_directory)
    parts.append(f"![Images]({table.name}.png)")
    if table.plot_curves:
        _draw_curves(table, output_directory)
        parts.append(f"![Curves]({table.name}-curves.png)")
    return "\n\n".join(parts)


def _get_metric_value(entry: TableEntry, metric: str, output_directory: Path) -> float | None:
    if isinstance(entry.source, Cell):
        return entry.source.load_result(output_directory).metrics.get(metric)
    return entry.source if metric == "psnr_db" else None


def _iter_table_lines(table: Table, metric: str, output_directory: Path) -> Iterator[str]:
    label, number_format = _METRIC_FORMATS[metric]
    values = {
        (entry.row, entry.column, entry.variant): _get_metric_value(entry, metric, output_directory)
        for entry in table.entries
    }
    rows, columns = (list(dict.fromkeys(key[axis] for key in values)) for axis in (0, 1))
    rows = sorted(rows, key=lambda row: int(row) if row.isdigit() else 0)
    variants = dict.fromkeys(key[2] for key, value in values.items() if value is not None)
    yield f"{label}: {' / '.join(variants)}\n" if len(variants) > 1 else f"{label}:\n"
    yield f"| {table.row_label} | {' | '.join(columns)} |"
    yield "|" + "|".join("---" for _ in [table.row_label, *columns]) + "|"
    for row in rows:
        row_values = ([values.get((row, column, variant)) for variant in variants] for column in columns)
        texts = (
            " / ".join("–" if value is None else f"{value:{number_format}}" for value in cell)
            for cell in row_values
        )
        yield f"| {row} | {' | '.join(texts)} |"


def _draw_image_grid(table: Table, output_directory: Path) -> None:
    from matplotlib.figure import Figure

    samples = {
        (f"{table.row_label} {entry.row}, {entry.variant}".strip(", "), entry.column): sample_images[
            :, :_IMAGES_PER_CELL
        ]
        for entry in table.entries
        if isinstance(entry.source, Cell)
        and (sample_images := entry.source.load_result(output_directory).images).size
    }
    rows, columns = (list(dict.fromkeys(key[axis] for key in samples)) for axis in (0, 1))
    figure = Figure((2 + 2.3 * len(columns), 0.5 * len(rows) + 0.9), layout="constrained")
    grid = figure.subplots(
        len(rows) + 1, len(columns), squeeze=False, subplot_kw={"xticks": [], "yticks": []}
    )
    for axes in grid.flat:
        axes.set_frame_on(False)
    for (row, column), (truths, sample_images) in samples.items():
        for row_index, images in ((0, truths), (rows.index(row) + 1, sample_images)):
            grid[row_index, columns.index(column)].imshow(np.hstack(images), cmap="gray", vmin=0, vmax=1)
    for axes, row in zip(grid[:, 0], ["true", *rows], strict=True):
        axes.set_ylabel(row, rotation=0, ha="right", va="center", fontsize=9)
    for axes, column in zip(grid[0], columns, strict=True):
        axes.set_title(column, fontsize=10)
    with write_atomically(output_directory / f"{table.name}.png") as file:
        figure.savefig(file, format="png")


def _draw_curves(table: Table, output_directory: Path) -> None:
    from matplotlib.figure import Figure

    metrics = [metric for metric in table.metrics if metric in ("psnr_db", "ssim")]
    figure = Figure((5 * len(metrics), 3.6), layout="constrained")
    for axes, metric in zip(figure.subplots(1, len(metrics), squeeze=False)[0], metrics, strict=True):
        curves: dict[str, list[tuple[int, float | None]]] = {}
        for entry in table.entries:
            curves.setdefault(entry.column, []).append(
                (int(entry.row), _get_metric_value(entry, metric, output_directory))
            )
        for label, points in curves.items():
            axes.plot(*zip(*points, strict=True), ".-", label=label)
        axes.set(xlabel=table.row_label, ylabel=_METRIC_FORMATS[metric][0], xscale="log")
    figure.axes[0].legend(fontsize="x-small")
    with write_atomically(output_directory / f"{table.name}-curves.png") as file:
        figure.savefig(file, format="png")
