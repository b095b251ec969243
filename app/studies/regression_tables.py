"""The tables of Jiao et al. (2020), with their published PSNRs in dB."""

from collections.abc import Iterator
from typing import Any

from .cells import Cell, StudyOptions, Table, TableEntry

_DATASET_LABELS = {"mnist": "MNIST", "fashion-mnist": "Fashion-MNIST", "cifar100": "CIFAR-100"}
_PATTERN_COUNT_BY_RATIO = {"0.05": 51, "0.2": 205, "0.4": 410, "1": 1024}
_TRPE_EXAMPLE_COUNTS = (50, 100, 200, 500, 2000, 5000)
_PUBLISHED_TRPE_DB = {
    "mnist": ((17.44, 19.44, 22.45, 27.30), (11.58, 11.67, 12.05, 13.02, 13.70, 21.35)),
    "fashion-mnist": ((15.86, 17.72, 19.81, 22.95), (11.14, 12.19, 15.33, 17.47, 19.35, 20.61)),
    "cifar100": ((15.82, 17.38, 18.96, 21.58), (7.41, 8.30, 10.11, 11.85, 12.70, 10.72)),
}
_PUBLISHED_BLIND_DB = {
    ("lrcs", "mnist"): {
        50: (14.24, 16.80, 17.58, 18.35),
        100: (15.15, 18.71, 20.09, 21.34),
        200: (15.54, 20.20, 22.15, 24.21),
        500: (15.30, 21.01, 23.60, 26.43),
    },
    ("wang", "mnist"): {
        50: (11.97, 11.62, 12.25, 11.59),
        100: (12.87, 12.63, 12.88, 12.66),
        200: (13.10, 13.21, 13.26, 13.15),
        500: (13.28, 13.33, 13.31, 13.29),
        2000: (15.56, 14.74, 17.15, 15.25),
        5000: (17.31, 19.37, 20.19, 19.79),
    },
    ("lrcs", "cifar100"): {
        200: (14.78, 16.50, 17.19, 17.32),
        500: (15.03, 17.63, 18.90, 19.29),
        1000: (14.97, 18.09, 20.12, 21.48),
    },
    ("wang", "cifar100"): {
        200: (10.21, 10.86, 10.64, 10.64),
        500: (10.94, 11.19, 11.02, 11.01),
        1000: (10.87, 11.20, 10.94, 10.94),
        5000: (12.69, 13.32, 12.22, 11.08),
    },
}
_NETWORKS = ("wang", "decnet")
# Training a network fully takes minutes, so that is done only for one small and one large set.
_FULL_TRAINING_EXAMPLE_COUNTS = (200, 5000)
_QUICK_EXAMPLE_COUNT = 200
_QUICK_STEPS = 100
_QUICK_RATIOS = ("0.05", "0.4")
_METHOD_LABELS = {"lrcs": "LRCS", "wang": "Wang's Net", "clr": "CLR", "decnet": "DecNet"}


def build_tables(options: StudyOptions) -> Iterator[Table]:
    """Yield the paper's tables 1 to 8 and its figure 11."""
    for number, (dataset, published) in enumerate(_PUBLISHED_TRPE_DB.items(), 1):
        entries = [
            entry
            for method, published_values in zip(("clr", "decnet"), published, strict=True)
            for example_count, published_db in zip(
                _TRPE_EXAMPLE_COUNTS, (*published_values, None, None), strict=False
            )
            for entry in _iter_entries(
                options, _METHOD_LABELS[method], published_db, method, dataset, example_count, optics="trpe"
            )
        ]
        yield Table(f"table{number}", f"Table {number}: TRPE, {_DATASET_LABELS[dataset]}", "K", entries)
    yield _build_intensity_table(options)
    for number, ((method, dataset), published) in enumerate(_PUBLISHED_BLIND_DB.items(), 5):
        rows = published | ({} if method in _NETWORKS else {5000: (None,) * len(_PATTERN_COUNT_BY_RATIO)})
        entries = [
            entry
            for example_count, published_values in rows.items()
            for (ratio, count), published_db in zip(
                _PATTERN_COUNT_BY_RATIO.items(), published_values, strict=True
            )
            for entry in _iter_entries(
                options, f"ratio {ratio}", published_db, method, dataset, example_count, optics=count
            )
            if ratio in _QUICK_RATIOS or not options.quick
        ]
        yield Table(
            f"table{number}",
            f"Table {number}: {_METHOD_LABELS[method]}, {_DATASET_LABELS[dataset]}",
            "K",
            entries,
        )
    card_entries = [
        TableEntry(
            _METHOD_LABELS[method],
            f"ratio {ratio}",
            "default",
            _make_cards_cell(options, method, example_count, ratio),
        )
        for method, example_count in (
            ("lrcs", 200),
            ("wang", _QUICK_EXAMPLE_COUNT if options.quick else 5000),
        )
        for ratio in (("0.05",) if options.quick else ("0.05", "0.4"))
    ]
    title = "Figure 11: trained on simulated buckets, and tested on cards measured on sim-projector"
    yield Table("figure11", title, "Method", card_entries, ("correlation", "least_correlation", "psnr_db"))


def _iter_entries(
    options: StudyOptions,
    column: str,
    published: float | None,
    method: str,
    dataset: str,
    example_count: int,
    optics: str | int,
) -> Iterator[TableEntry]:
    if options.quick and example_count != _QUICK_EXAMPLE_COUNT:
        return
    if published is not None:
        yield TableEntry(str(example_count), column, "published", published)
        yield TableEntry(
            str(example_count),
            column,
            "paper's recipe",
            _make_simulated_cell(options, method, dataset, example_count, optics, "paper"),
        )
    if example_count in _FULL_TRAINING_EXAMPLE_COUNTS or (method not in _NETWORKS and published is not None):
        yield TableEntry(
            str(example_count),
            column,
            "default",
            _make_simulated_cell(options, method, dataset, example_count, optics, "fast"),
        )


def _build_intensity_table(options: StudyOptions) -> Table:
    example_count = _QUICK_EXAMPLE_COUNT if options.quick else 5000
    entries = [
        TableEntry(
            row,
            _METHOD_LABELS[method],
            "default",
            _make_simulated_cell(options, method, "mnist", example_count, optics, "fast"),
        )
        for row, optics in (("complex field", "trpe"), ("intensity alone", "intensity"))
        for method in ("clr", "decnet")
    ]
    return Table(
        "table4", f"Table 4: what each needs of the ciphertext, MNIST, K = {example_count}", "Input", entries
    )


def _make_simulated_cell(
    options: StudyOptions, method: str, dataset: str, example_count: int, optics: str | int, recipe: str
) -> Cell:
    values = {"method": method, "images": dataset, "pairs": example_count, "optics": optics, "recipe": recipe}
    return Cell.from_function(
        "solopix.app.studies.regression_cells:evaluate_on_simulated_buckets",
        **values,
        **_get_workload(options, method),
    )


def _make_cards_cell(options: StudyOptions, method: str, example_count: int, ratio: str) -> Cell:
    values = {"method": method, "pairs": example_count, "count": _PATTERN_COUNT_BY_RATIO[ratio]}
    return Cell.from_function(
        "solopix.app.studies.regression_cells:evaluate_on_acquired_cards",
        **values,
        **_get_workload(options, method),
    )


def _get_workload(options: StudyOptions, method: str) -> dict[str, Any]:
    steps = _QUICK_STEPS if options.quick and method in _NETWORKS else None
    return {"data": options.data, "steps": steps, "tests": 10 if options.quick else 200}
