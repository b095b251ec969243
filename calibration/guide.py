"""Prompts, messages and plots exchanged between a procedure and the operator."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

PROMPTS = {
    "block-beam": "Block the display's beam, and leave the detectors open.",
    "cover-all": "Cover the detectors.",
    "cover-parallel": "Cover the parallel detector only.",
    "cover-perpendicular": "Uncover the parallel detector, and cover the perpendicular one.",
    "uncover": "Remove all covers.",
    "white-card": "Put a white card in the object's place, large enough for the whole field.",
    "metal": "Put bare metal in the object's place, so that its reflection reaches the detectors.",
    "mirror": "Put a mirror in the object's place, so that its reflection reaches the detectors.",
    "polarizer-45": "Turn the source's polarizer by 45°, if there is one.",
    "polarizer-parallel": "Turn the source's polarizer to the splitter's parallel axis.",
    "polarizer-perpendicular": "Turn the source's polarizer by 90°, to the perpendicular axis.",
    "specimen": "Put the object back, and the polarizer if you turned it.",
    "begin": "{} Begin?",
    "card": "Put {} in place, against the alignment marks.",
}


@dataclass(frozen=True)
class Prompt:
    """A request to the operator. `name` is a key of `PROMPTS`, and `detail` fills its placeholder."""

    name: str
    detail: str = ""

    def __str__(self) -> str:
        return PROMPTS[self.name].format(self.detail)


@dataclass(frozen=True, eq=False)
class Plot:
    """A plot of `curves` against `x`, or of `image` if that is set."""

    title: str
    x_label: str = ""
    y_label: str = ""
    x: np.ndarray = field(default_factory=lambda: np.empty(0))
    curves: Mapping[str, np.ndarray] = field(default_factory=dict)
    image: np.ndarray | None = None


@dataclass(frozen=True)
class Guide:
    """Callbacks for interacting with the operator. A procedure calls them on its own thread."""

    ask: Callable[[Prompt], bool] | None = None
    """Returns True when the action is done, or False to skip it. If None, a real rig is unattended."""
    tell: Callable[[str], None] = lambda message: None
    """Receives progress messages."""
    plot: Callable[[Plot], None] = lambda plot: None
    """Receives plots of intermediate results."""
    tick: Callable[[], None] = lambda: None
    """Called about ten times per second. Raise an exception in it to cancel the procedure."""

    def request_action(self, name: str, detail: str = "") -> bool:
        """Issue the prompt `name`. Return whether the operator performed it."""
        return self.ask is not None and self.ask(Prompt(name, detail))
