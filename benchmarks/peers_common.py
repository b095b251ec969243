"""The test image, timing and table formatting that the peer benchmarks share."""

import time
from collections.abc import Callable

import numpy as np
import skimage.data
import skimage.transform

import solopix
from solopix.patterns.operators import Operator
from solopix.reconstruction.reconstructor import Reconstructor

NO_NOISE = np.zeros(1)
# Longer than idle BLAS and OpenMP threads busy-wait, which would slow the next library.
_COOLDOWN_S = 0.15


def load_camera_image(side: int) -> np.ndarray:
    """Return the (side, side) "camera" image, on which nothing in solopix was tuned."""
    return skimage.transform.resize(skimage.data.camera(), (side, side), anti_aliasing=True)


def build_operator(family: str, side: int, ratio: float) -> Operator:
    """Return the operator of a pattern `family` for a square field, at the sampling `ratio`."""
    return solopix.build_patterns(solopix.Plan(patterns=family, size=side, ratio=ratio)).operator


def format_case(family: str, side: int, ratio: float) -> str:
    """Return the table label of a case."""
    return f"{side}², {family}, {100 * ratio:g} %"


def build_reconstructor(method: str, operator: Operator) -> Reconstructor:
    """Return a single-detector reconstructor for `operator`."""
    return Reconstructor(method, "total", operator, None, pattern_count=operator.count, column_count=1)


def time_call_s(function: Callable[[], object]) -> float:
    """Return the wall-clock duration of one call of `function`."""
    start_s = time.perf_counter()
    function()
    return time.perf_counter() - start_s


def time_median_call_s(function: Callable[[], object], budget_s: float = 0.4) -> float:
    """Return the median duration of at least three calls, after a warm-up call."""
    time.sleep(_COOLDOWN_S)
    function()
    durations_s = []
    while len(durations_s) < 3 or sum(durations_s) < budget_s:
        durations_s.append(time_call_s(function))
    return float(np.median(durations_s))


def format_milliseconds(seconds: float) -> str:
    """Format `seconds` as milliseconds."""
    return f"{_format_number(1e3 * seconds)} ms"


def format_ratio(ratio: float) -> str:
    """Format `ratio` as a speed-up factor."""
    return f"{_format_number(ratio)}×"


def print_row(*cells: object) -> None:
    """Print a row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*names: str) -> None:
    """Print the header of a Markdown table."""
    print_row(*names)
    print("", *("---" for _ in names), "", sep="|")


def _format_number(value: float) -> str:
    if value >= 10:
        return f"{value:,.0f}"
    return f"{value:.1f}" if value >= 1 else f"{value:.2f}"
