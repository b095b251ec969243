"""The demonstration: a steel digit on stone, visible only in polarization."""

from ...calibration.run_corrections import RunCorrections
from ...patterns.build import build_patterns, resolve_recipe
from ..measurement.presets import DEMO_PRESET_NAME, PRESETS
from ..rigs.config import Rig
from .live_messages import LiveSource


def create_demo_source(rig: Rig) -> LiveSource:
    """Describe the demonstration's run on `rig`, so that the panes can prepare before it starts."""
    plan, _ = resolve_recipe(PRESETS[DEMO_PRESET_NAME].plan)
    patterns = build_patterns(plan)
    return LiveSource(plan, patterns.count, 2, patterns.compute_checksum(), rig, RunCorrections(2))
