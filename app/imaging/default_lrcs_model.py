"""A default LRCS model for characters, trained on demand so that a pane works without a user's model."""

import hashlib
import tempfile
from importlib.metadata import version
from pathlib import Path

from ...acquisition.plan import Plan
from ...common.datasets.glyphs import generate_glyphs
from ...common.directories import get_cache_directory
from ...common.progress import ProgressCallback
from ...patterns.pattern_set import PatternSet
from ...reconstruction.blind.lrcs_training import train_lrcs
from ...reconstruction.model import Model, load_model
from ...reconstruction.training import TrainingSet, TrainingSettings, Watcher
from ..rigs.config import Rig
from ..training.collect import start_collecting
from ..training.dataset import load_training_set

_CARD_COUNT = 250
# With more exposures per frame, simulating the cards would take minutes.
_MAX_EXPOSURES = 4096


def train_default_lrcs(
    plan: Plan, patterns: PatternSet, rig: Rig | None, report: ProgressCallback
) -> tuple[Model, str]:
    """Return a model trained on glyph cards, and a short description of its training.

    On a simulated DMD rig the cards are acquired and the model is cached. Otherwise their buckets are
    computed from the nominal patterns.
    """
    cards = generate_glyphs(_CARD_COUNT, patterns.shape, seed=0)
    exposure_count = patterns.grouping.group_count * patterns.grouping.steps
    is_simulated_dmd = rig is not None and rig.display["driver"] == "sim-dmd"
    if rig is None or not is_simulated_dmd or exposure_count > _MAX_EXPOSURES:
        data = TrainingSet(cards, operator=patterns.operator)
        return _train_without_tuning(data, Watcher(report)), "Learned: glyphs, nominal patterns"

    plan = plan.changed(
        exposure_s=None,
        stokes=False,
        stop_at_error=None,
        wave_plate_deg=None,
        keep_samples=False,
        warm_up_s=0,
        frames=1,
        specimen="",
        notes="",
    )
    rig = rig.with_bench(scene="white")
    cache_key = (
        f"{version('solopix')} {patterns.compute_checksum()} {plan.model_dump_json()} {rig.model_dump_json()}"
    )
    path = get_cache_directory() / f"lrcs-{hashlib.sha256(cache_key.encode()).hexdigest()[:16]}.safetensors"
    if not path.exists():
        with tempfile.TemporaryDirectory() as directory:
            session = start_collecting(cards, plan, rig, Path(directory) / "cards", fast=True)
            run = session.wait(lambda progress: report(min(progress.frame, _CARD_COUNT), _CARD_COUNT))
            _train_without_tuning(load_training_set(run), Watcher()).save(path)
    return load_model(path), f"Learned: {_CARD_COUNT} simulated cards"


def _train_without_tuning(data: TrainingSet, watcher: Watcher) -> Model:
    """Tuning dominates the training time, and its weights would fit the cards, not the pane's object."""
    return train_lrcs(data, TrainingSettings(), watcher, tune=False)
