"""The studies of Xu et al. (2023), whose text gives no numerical results for comparison."""

from collections.abc import Iterator
from typing import Any

from .cells import Cell, StudyOptions, Table, TableEntry

_PATTERN_COUNTS = (41, 62, 82, 123, 164, 205, 246, 1024)
_FAMILIES = {
    "random": ("random-binary", "natural"),
    "Hadamard, random rows": ("hadamard", "random"),
    "Hadamard, low sequency": ("hadamard", "zigzag"),
}
# The grid needs one network for each cell, so each is trained for a tenth of the default steps.
_GRID_STEPS = 150
_QUICK_STEPS = 10
_SHORT_TRAINING_LABEL = f"fast recipe, {_GRID_STEPS} steps"
_METRICS = ("psnr_db", "ssim")


def build_tables(options: StudyOptions) -> Iterator[Table]:
    """Yield the tables of the paper's figures, and those comparing pattern designs and recipes."""

    def make_network_cell(family: str, count: int, steps: int | None = _GRID_STEPS, **values: Any) -> Cell:
        patterns, order = _FAMILIES.get(family, (family, "natural"))
        workload = {"steps": _QUICK_STEPS, "images": 400, "tests": 10} if options.quick else {"steps": steps}
        return Cell.from_function(
            "solopix.app.studies.polarization_cells:evaluate_iunet",
            patterns=patterns,
            order=order,
            count=count,
            data=options.data,
            **workload,
            **values,
        )

    def make_linear_cell(
        method: str, percent: int, channel: str = "polarization", brighter: float = 0.0
    ) -> Cell:
        values = {"method": method, "ratio": percent / 100, "channel": channel, "brighter": brighter}
        return Cell.from_function(
            "solopix.app.studies.polarization_cells:evaluate_linear_method",
            **values,
            data=options.data,
            side=32 if options.quick else 64,
        )

    scenes = {"Sp": ("polarization", 0.0), "St": ("total", 0.0), "St, steel 10 % brighter": ("total", 0.1)}
    methods = ("correlation", "orthonormal")
    entries = [
        TableEntry(row, method, "", make_linear_cell(method, 100, *scene))
        for row, scene in scenes.items()
        for method in methods
    ]
    yield Table("figure3", "Figure 3: full sampling, no network", "Channel", entries, _METRICS)
    entries = [
        TableEntry(str(percent), method, "", make_linear_cell(method, percent))
        for percent in (80, 60, 40, 20, 10)
        for method in methods
    ]
    yield Table(
        "figure4", "Figure 4: falling ratio, no network", "Ratio (%)", entries, _METRICS, plot_curves=True
    )

    counts, max_count = ((62,), 62) if options.quick else (_PATTERN_COUNTS, 1024)
    entries = [
        TableEntry(str(count), family, _SHORT_TRAINING_LABEL, make_network_cell(family, count))
        for count in counts
        for family in _FAMILIES
    ]
    yield Table(
        "figure6",
        "Figures 5 and 6: random against Hadamard patterns",
        "Patterns",
        entries,
        _METRICS,
        plot_curves=True,
    )
    entries = [
        TableEntry(
            row,
            f"{max_count} random",
            _SHORT_TRAINING_LABEL,
            make_network_cell("random", max_count, channel=channel, brighter=brighter),
        )
        for row, (channel, brighter) in scenes.items()
    ]
    yield Table("control", "Figure 5: the total channel as a control", "Channel", entries, _METRICS)

    reference_count = 62 if options.quick else 246
    entries = [
        TableEntry(
            name,
            f"{reference_count} random",
            "fast recipe",
            make_network_cell("random", reference_count, None, objects=name),
        )
        for name in ("digits", "letters", "Chinese")
    ]
    yield Table("figure8", "Figure 8: unseen characters", "Objects", entries, _METRICS)
    entries = [
        TableEntry(
            materials.replace(",", " on "),
            f"{count} random",
            _SHORT_TRAINING_LABEL,
            make_network_cell("random", count, materials=materials),
        )
        for materials in ("steel,stone", "steel,wood", "stone,wood")
        for count in dict.fromkeys((62, max_count))
    ]
    yield Table("figure9", "Figure 9: unseen materials", "Materials", entries, _METRICS)
    noise_conditions = {"noise-free": {}, "default noise": {"noisy": True}}
    entries = [
        TableEntry(f"62 {family}", column, _SHORT_TRAINING_LABEL, make_network_cell(family, 62, **noise))
        for family in ("random", "designed")
        for column, noise in noise_conditions.items()
    ]
    yield Table("designed", "Designed against random patterns", "Patterns", entries, _METRICS)
    entries = [
        TableEntry(
            f"{count} random", column, name, make_network_cell("random", count, None, **values, **noise)
        )
        for count in dict.fromkeys((62, reference_count))
        for column, noise in noise_conditions.items()
        for name, values in (("paper's recipe", {"recipe": "paper"}), ("fast recipe", {}))
    ]
    entries.append(
        TableEntry(
            "62 random, no inverses",
            "noise-free",
            "fast recipe",
            make_network_cell("random", 62, None, pairs=False),
        )
    )
    yield Table("recipes", "Both recipes in full", "Patterns", entries, (*_METRICS, "train_s"))
