"""Simulation of the manual actions that a procedure's prompts request."""

import numpy as np

from .bench import Bench
from .scenes import make_scene

_DETECTOR_TRANSMISSIONS = {"cover-all": (0, 0), "cover-parallel": (0, 1), "cover-perpendicular": (1, 0)}
_TARGET_MATERIALS = {"white-card": None, "metal": "steel,steel", "mirror": "mirror,mirror"}
_POLARIZER_DEG = {"polarizer-parallel": 0, "polarizer-perpendicular": 90}
# The accuracy of a manually set polarizer.
_MAX_ANGLE_ERROR_DEG = 1.0


class SimulatedOperator:
    """Applies the action of each prompt to `bench`."""

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._rng = np.random.default_rng([bench.settings.seed, 5])

    def perform_action(self, prompt_name: str) -> None:
        """Reset the covers, beam block and polarizer, then perform the action `prompt_name`."""
        bench = self._bench
        optics = bench.optics
        bench.detector_transmission = np.array(_DETECTOR_TRANSMISSIONS.get(prompt_name, (1, 1)), float)
        bench.beam_blocked = prompt_name == "block-beam"
        optics.polarizer_deg = bench.settings.polarizer_deg
        angle_error_deg = self._rng.uniform(-_MAX_ANGLE_ERROR_DEG, _MAX_ANGLE_ERROR_DEG)
        if prompt_name in _POLARIZER_DEG:
            optics.polarizer_deg = _POLARIZER_DEG[prompt_name] + angle_error_deg
        elif prompt_name == "polarizer-45":
            optics.polarizer_deg += 45 + angle_error_deg
        elif prompt_name in _TARGET_MATERIALS:
            optics.set_scene(make_scene("white"), _TARGET_MATERIALS[prompt_name])
        elif prompt_name == "specimen":
            optics.restore_specimen()
