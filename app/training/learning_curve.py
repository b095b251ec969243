"""The learning curve of LRCS, which shows when enough examples have been collected."""

import logging
import warnings
from dataclasses import dataclass, field

import numpy as np

from ...calibration.guide import Guide, Plot
from ...common.errors import SolopixError
from ...reconstruction.blind.learned_patterns import is_object, learn_patterns
from ...reconstruction.training import TrainingSet
from ..runs.run import Run
from .dataset import load_training_set
from .progress import plot_patterns

_logger = logging.getLogger(__name__)
_EVALUATED_COUNTS = (10, 25, 50, 75, 100, 150, 200, 300, 400, 500, 750, 1000, 1500, 2000, 3000, 5000)


@dataclass
class LearningCurve:
    """Held-out error and effective rank against the number of examples. New points are sent to `guide`."""

    guide: Guide
    example_counts: list[int] = field(default_factory=list)
    held_out_error: list[float] = field(default_factory=list)
    """As a fraction of the buckets' variation."""
    effective_rank: list[float] = field(default_factory=list)

    @property
    def next_example_count(self) -> float:
        """The number of examples at the next point; infinite after the last one."""
        last_count = max(self.example_counts, default=0)
        return next((count for count in _EVALUATED_COUNTS if count > last_count), np.inf)

    def update_from_run(self, run: Run, final: bool = False) -> None:
        """Call `update` with the examples that `run` holds so far."""
        # The run's own progress already reports its warnings.
        with warnings.catch_warnings(action="ignore"):
            self.update(load_training_set(run), final)

    def update(self, data: TrainingSet, final: bool = True) -> None:
        """Compute, report and plot each new point for which `data` has enough examples.

        With `final`, a point for all of `data` is added too. White cards do not count as examples.
        """
        cumulative_counts = np.cumsum(is_object(data.images))
        available_count = int(cumulative_counts[-1])
        counts = {count for count in _EVALUATED_COUNTS if count <= available_count}
        if final:
            counts.add(available_count)
        last_count = max(self.example_counts, default=0)
        patterns = None
        for count in sorted(count for count in counts if count > last_count):
            frame_count = int(np.searchsorted(cumulative_counts, count)) + 1
            try:
                learned = learn_patterns(*data.take_first(frame_count).get_examples("lrcs"))
            except SolopixError as error:
                _logger.info("No learning curve point at %d examples: %s", count, error)
                continue
            patterns = learned.patterns
            self.example_counts.append(count)
            self.held_out_error.append(learned.held_out_error)
            self.effective_rank.append(learned.effective_rank)
            self.guide.tell(
                f"{count} examples: held-out error {learned.held_out_error:.1%}, "
                f"effective rank {learned.effective_rank:.0f} of {len(patterns)} patterns."
            )
        if patterns is not None:
            self._send_plots(patterns)

    def _send_plots(self, patterns: np.ndarray) -> None:
        counts = np.array(self.example_counts)
        errors = {"error": 100 * np.array(self.held_out_error)}
        ranks = {"rank": np.array(self.effective_rank)}
        self.guide.plot(Plot("Held-out error", "Examples", "% of the buckets' variation", counts, errors))
        self.guide.plot(Plot("Effective rank", "Examples", "Patterns", counts, ranks))
        self.guide.plot(plot_patterns(patterns))
