"""The synchronisers on generated signals, independent of the simulated bench."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from solopix.acquisition.blocks import BLACK, WHITE, Block, group_exposures
from solopix.acquisition.sync.base import SyncContext
from solopix.acquisition.sync.edges import compute_sliding_means
from solopix.acquisition.sync.markers import CodeSync
from solopix.acquisition.sync.signal import Trace
from solopix.acquisition.sync.trigger import LineSync
from solopix.acquisition.timing import Timing
from solopix.drivers.base import DetectorInfo, DisplayInfo
from solopix.patterns.pattern_set import ExposureGrouping

RATE_HZ = 10e3
NOISE_V = 1e-3
FIRST_FLIP_SAMPLE = 2000
deterministic = settings(max_examples=100, derandomize=True, database=None, deadline=None)


class Signal:
    """One block of pairs, as a card would sample it: the light, and a pulse for each exposure."""

    def __init__(self, seed, groups, period, delay, sign):
        self.rng = np.random.default_rng(seed)
        self.period = period
        self.start = FIRST_FLIP_SAMPLE + delay
        self.sign = sign
        # The levels differ enough that any two swapped readings are detected.
        levels = 0.2 + 0.25 * self.rng.permutation(groups) / groups
        self.pairs = np.column_stack([levels, 1 - levels])
        self.context = SyncContext(
            DisplayInfo((8, 8), True, 1e-4, 1e-3, 4096, latency_s=0.03),
            DetectorInfo(RATE_HZ, 1, True, (1e-4, 1e-4), (-5, 5)),
            Timing(period / RATE_HZ, (0.25, 0.85)),
            ExposureGrouping.from_pattern_count(groups, pairs=True),
            is_binary=True,
        )

    def read_block(self, sync, block, shown=None, pulsed=None):
        """`shown` gives the exposure in each time slot, and `pulsed` whether each has a pulse."""
        slots = block.get_slots(2)
        flips = (FIRST_FLIP_SAMPLE, round(FIRST_FLIP_SAMPLE + len(slots) * self.period))
        light = np.select([slots == WHITE, slots == BLACK], [1, 0], self.pairs.ravel()[slots])
        light = light if shown is None else light[shown]
        first, stop = sync.get_sample_span(block, flips)
        slot, phase = np.divmod((np.arange(first, stop) - self.start) / self.period, 1)
        slot = np.where((slot >= 0) & (slot < len(light)), slot, -1).astype(int)
        pulses = np.r_[np.ones(len(light)) if pulsed is None else pulsed, 0][slot] * (phase < 0.5)
        volts = self.sign * np.column_stack([np.r_[light, 0][slot], 3.3 * pulses])
        return sync.read_block(block, flips, Trace(volts + self.rng.normal(0, NOISE_V, volts.shape), first))

    def matches_readings(self, block, readings):
        measured = self.sign * group_exposures(readings, block.get_slots(2), 2)[..., 0]
        return np.abs(measured - self.pairs).max() < 5 * NOISE_V


signals = st.builds(
    Signal,
    st.integers(0, 1000),
    st.integers(2, 30),
    st.floats(10, 40),
    st.floats(0, 290),
    st.sampled_from([1, -1]),
)
fractions = st.floats(0, 1, exclude_max=True)


@deterministic
@given(signals)
def test_pulses_match_every_reading_to_its_exposure(signal):
    block = Block(0, 0, len(signal.pairs), "bracketed")
    record, readings = signal.read_block(LineSync(signal.context, patch=False), block)
    assert record.verdict == "verified"
    assert signal.matches_readings(block, readings)
    assert record.start == pytest.approx(signal.start, abs=1)


@deterministic
@given(signals, st.lists(fractions, min_size=1, max_size=4), st.booleans())
def test_block_with_lost_pulses_is_rejected_even_if_the_count_is_right(signal, lost, keeps_count):
    block = Block(0, 0, len(signal.pairs), "bracketed")
    count = len(block.get_slots(2))
    pulsed = np.ones(count)
    # Only a train that keeps its first pulse is distinguishable from a complete one that starts later.
    first = 1 if keeps_count else 0
    pulsed[[first + int(fraction * (count - first)) for fraction in lost]] = 0
    if keeps_count:
        pulsed = np.r_[pulsed, np.ones(int(count - pulsed.sum()))]
    shown = np.minimum(np.arange(len(pulsed)), count - 1)
    record, readings = signal.read_block(LineSync(signal.context, patch=False), block, shown, pulsed)
    assert record.verdict == "rejected"
    assert readings is None


def create_probed_sync(signal):
    sync = CodeSync(signal.context)
    assert signal.read_block(sync, Block(0, 0, 0, "probe"))[0].verdict == "verified"
    return sync, Block(0, 0, len(signal.pairs), sync.layout)


@deterministic
@given(signals)
def test_code_sync_locates_a_block_within_four_attempts(signal):
    sync, block = create_probed_sync(signal)
    attempts = (signal.read_block(sync, block) for _ in range(4))
    readings = next(readings for record, readings in attempts if record.verdict == "verified")
    assert signal.matches_readings(block, readings)


@deterministic
@given(signals, st.none() | fractions, st.none() | fractions)
def test_lost_or_repeated_exposure_is_never_verified_with_a_wrong_reading(signal, lost, repeated):
    sync, block = create_probed_sync(signal)
    shown = np.arange(len(block.get_slots(2)))
    if repeated is not None:
        shown = np.sort(np.r_[shown, int(repeated * len(shown))])
    if lost is not None:
        shown = np.delete(shown, int(lost * len(shown)))
    record, readings = signal.read_block(sync, block, shown)
    assert record.verdict != "verified" or signal.matches_readings(block, readings)


@deterministic
@given(st.floats(-80, 120), st.integers(1, 60), st.floats(0.1, 50))
def test_sliding_means_equal_trace_means(first, count, length):
    line = np.random.default_rng(0).random(70)
    expected = Trace(line[:, None], 0).compute_means(first + np.arange(count), length)[:, 0]
    assert compute_sliding_means(line, first, count, length) == pytest.approx(expected, abs=1e-9)
