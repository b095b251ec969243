"""Edge detection on a sync line."""

import numpy as np

# A line whose swing is below this multiple of its noise carries no signal.
_MIN_SWING_SIGMA = 16
# Golden-ratio positions in [0, 1), which cannot alias with a periodic signal. 512 suffice for a median.
_SUBSAMPLE_POSITIONS = np.sort(np.arange(512) * (5**0.5 - 1) / 2 % 1)


def find_edges(line: np.ndarray, levels: tuple[float, float] | None) -> tuple[np.ndarray, np.ndarray]:
    """Find where a signal crosses between two levels. Hysteresis rejects noise and ringing.

    Parameters
    ----------
    line
        (samples,) signal.
    levels
        Its low and high level, or None if it has none.

    Returns
    -------
    positions, is_rising
        (edges,) fractional sample indices, and the direction of each edge.
    """
    if levels is None or levels[0] == levels[1]:
        return np.empty(0), np.empty(0, bool)
    middle = (levels[0] + levels[1]) / 2
    swing = levels[1] - levels[0]
    hysteresis = 0.2 * abs(swing)
    states = (line > middle + hysteresis).view(np.int8) - (line < middle - hysteresis).view(np.int8)
    # Only the first and last sample of each high or low interval matter.
    transitions = np.flatnonzero(states[1:] != states[:-1])
    boundaries = np.column_stack([transitions, transitions + 1]).ravel()
    boundaries = boundaries[states[boundaries] != 0]
    changes = np.flatnonzero(np.diff(states[boundaries]))
    before, after = boundaries[changes], boundaries[changes + 1]
    start, end = (line[before] - middle) / swing, (line[after] - middle) / swing
    return before + (after - before) * start / (start - end), end > 0


def estimate_logic_levels(line: np.ndarray) -> tuple[float, float] | None:
    """Return the low and high level of a (samples,) logic signal, or None if it holds only noise."""
    if len(line) < 8:
        return None
    # A 3-point median filter, so that a single spike sets neither level.
    left, centre, right = line[:-2], line[1:-1], line[2:]
    filtered = np.maximum(np.minimum(left, centre), np.minimum(np.maximum(left, centre), right))
    is_high = line > (filtered.min() + filtered.max()) / 2
    if not is_high.any():
        return None
    low = _compute_upper_median(_take_subsample(line[~is_high]))
    high = _compute_upper_median(_take_subsample(line[is_high]))
    residuals = _take_subsample(line) - np.where(_take_subsample(is_high), high, low)
    noise = 1.4826 * _compute_upper_median(np.abs(residuals))
    return (low, high) if high - low > _MIN_SWING_SIGMA * noise else None


def find_pulse_starts(line: np.ndarray) -> np.ndarray:
    """Return the positions of the edges at which a (samples,) logic signal leaves its idle level."""
    return select_leading_edges(find_edges(line, estimate_logic_levels(line))[0], len(line))


def select_leading_edges(positions: np.ndarray, sample_count: int) -> np.ndarray:
    """Return the alternate edges that leave the idle level, which is that of the longest interval."""
    return positions[np.argmax(np.diff(np.r_[0, positions, sample_count])) % 2 :: 2]


def fit_edge_spacing(positions: np.ndarray) -> tuple[float, float, float]:
    """Fit evenly spaced edges. Return the start, the period and the largest residual, all in samples."""
    indices = np.arange(len(positions))
    centred = indices - indices.mean()
    period = centred @ (positions - positions[0]) / (centred @ centred)
    start = positions.mean() - period * indices.mean()
    return float(start), float(period), float(np.abs(positions - start - period * indices).max())


def compute_sliding_means(line: np.ndarray, first: float, count: int, length: float) -> np.ndarray:
    """Return `count` means over `length` samples, starting at `first`, `first + 1`, and so on.

    `first` and `length` may be fractional. `line` is zero beyond its ends.
    """
    start, start_fraction = divmod(first + 0.5, 1)
    width, end_fraction = divmod(start_fraction + length, 1)
    start, width = int(start), int(width)
    padded = np.zeros(count + width)
    inside = line[max(start, 0) : max(start + len(padded), 0)]
    padded[max(-start, 0) :][: len(inside)] = inside
    sums = np.cumsum(padded)
    # The cumulative sums hold whole samples, so the partial samples at both ends are corrected.
    return (
        sums[width:]
        - sums[:count]
        + (1 - start_fraction) * padded[:count]
        - (1 - end_fraction) * padded[width:]
    ) / length


def _take_subsample(values: np.ndarray) -> np.ndarray:
    if len(values) <= len(_SUBSAMPLE_POSITIONS):
        return values
    return values[(_SUBSAMPLE_POSITIONS * len(values)).astype(int)]


def _compute_upper_median(values: np.ndarray) -> float:
    return float(np.sort(values)[len(values) // 2])
