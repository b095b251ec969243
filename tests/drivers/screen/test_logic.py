"""Screen selection, field layout and vsync pacing (which Xvfb lacks), on a simulated clock."""

import math

import numpy as np
import pytest

from solopix.common.errors import DeviceError, UsageError
from solopix.drivers.screen.client import ScreenInfo
from solopix.drivers.screen.composer import BitPlaneComposer, GreyComposer
from solopix.drivers.screen.driver import ScreenSettings, resolve_screen_number
from solopix.drivers.screen.frame_pacing import TimerPacer, VsyncPacer
from solopix.drivers.screen.messages import Box, FrameSequence
from solopix.drivers.screen.player import FramePlayer
from solopix.sim_hardware.clock import SimulatedClock

REFRESH_S = 1 / 59.94


class FakeMonitor:
    """Flips return shortly after the next refresh. Flips whose index is in `missed` are one refresh late."""

    def __init__(self):
        self.clock = SimulatedClock(math.inf)
        self.missed = set()
        self.drawn = None
        self.shown = []
        self._rng = np.random.default_rng(0)

    def draw_frame(self, frames, index):
        self.drawn = int(frames.images[index, 0, 0])

    def flip(self):
        refresh = self.clock.now() // REFRESH_S + 1 + (len(self.shown) in self.missed)
        self.clock.sleep_until(refresh * REFRESH_S + self._rng.uniform(1e-5, 1e-3))
        self.shown.append(self.drawn)


def make_frames(values, refreshes=1, rest_s=0.0):
    return FrameSequence(np.array(values, np.uint8).reshape(-1, 1, 1), Box(0, 0, 1, 1), refreshes, rest_s)


def play_sequences(sequences, missed=()):
    """Return the value shown at each flip, and each sequence's flip times in refreshes from the first."""
    monitor = FakeMonitor()
    replies = []
    player = FramePlayer(
        monitor.draw_frame, VsyncPacer(monitor.flip, monitor.clock), replies.append, make_frames([0])
    )
    monitor.shown = []
    monitor.missed = set(missed)
    for queued in sequences:
        player.enqueue_frames(queued)
    for _ in range(10):
        player.present_frame()
    flips_s = [np.array(reply.values["flips_s"]) for reply in replies if reply.kind == "shown"]
    return monitor.shown, [np.rint((times_s - flips_s[0][0]) / REFRESH_S).tolist() for times_s in flips_s]


def test_refresh_period_is_measured_despite_missed_refreshes():
    monitor = FakeMonitor()
    monitor.missed = {5, 50, 51, 100}
    assert 1 / VsyncPacer(monitor.flip, monitor.clock).refresh_s == pytest.approx(59.94, abs=0.02)


@pytest.mark.parametrize("flip_s", [1e-4, 1 / 60])
def test_unsynchronized_flips_are_rejected(flip_s):
    clock = SimulatedClock(math.inf)
    with pytest.raises(DeviceError, match="do not wait"):
        VsyncPacer(lambda: clock.sleep_until(clock.now() + flip_s), clock)


def test_timer_pacer_does_not_accumulate_delays():
    clock = SimulatedClock(math.inf)
    delays_s = iter([0.001, 0.03, 0.15, 0.001])
    pacer = TimerPacer(lambda: clock.sleep_until(clock.now() + next(delays_s)), clock, 10)
    assert [pacer.flip(pacer.predict_next_flip_s()) for _ in range(4)] == pytest.approx(
        [0.101, 0.23, 0.45, 0.501]
    )


def test_sequences_play_consecutively_then_idle():
    shown, flips = play_sequences([make_frames([1, 2], 2), make_frames([3, 4, 5])])
    assert shown == [1, 1, 2, 2, 3, 4, 5, 0, 0, 0]
    assert flips == [[0, 2, 4], [4, 5, 6, 7]]


def test_rest_interval_shows_idle_frame():
    shown, flips = play_sequences([make_frames([1]), make_frames([2], rest_s=2.5 * REFRESH_S)])
    assert shown[:6] == [1, 0, 0, 0, 2, 0]
    assert flips == [[0, 1], [4, 5]]


def test_missed_refresh_does_not_lengthen_exposure():
    assert play_sequences([make_frames([1, 2], 3)], missed=[1])[1] == [[0, 3, 6]]


def test_late_flip_is_reported_and_exposure_keeps_full_length():
    assert play_sequences([make_frames([1, 2], 3)], missed=[3])[1] == [[0, 4, 7]]


def make_screens(*main_flags):
    return [ScreenInfo(number, "any", 1280, 800, main) for number, main in enumerate(main_flags, 1)]


def test_secondary_screen_is_default():
    assert resolve_screen_number(None, make_screens(True, False)) == 2
    assert resolve_screen_number(None, make_screens(False, True)) == 1
    assert resolve_screen_number(1, make_screens(True, False)) == 1


@pytest.mark.parametrize(
    ("number", "main_flags", "cause"),
    [
        (None, [True, True], "extend the desktop"),
        (None, [True, False, False], "Set screen to"),
        (3, [True, False], "no screen 3.*screen 2"),
    ],
)
def test_ambiguous_or_missing_screen_is_rejected(number, main_flags, cause):
    with pytest.raises(DeviceError, match=cause):
        resolve_screen_number(number, make_screens(*main_flags))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"field_left_px": 63}, "overlaps"),
        ({"patch_px": 500}, "room for 266"),
        ({"lightcrafter": True}, "syncs by code"),
    ],
)
def test_invalid_patch_settings_are_rejected(settings, cause):
    with pytest.raises(UsageError, match=cause):
        GreyComposer(ScreenSettings(patch="top-left", **settings), (800, 1280), REFRESH_S)


@pytest.mark.parametrize(
    ("settings", "field"),
    [({"field_left_px": 64}, (0, 64, 800, 1216)), ({"field_top_px": 64}, (64, 0, 736, 1280))],
)
def test_field_outside_patch_is_unchanged(settings, field):
    assert (
        GreyComposer(ScreenSettings(patch="top-left", **settings), (800, 1280), REFRESH_S).idle_frames.box
        == field
    )


@pytest.mark.parametrize(("exposures", "end_s"), [(25, 6.025), (48, 6.6)])
def test_lightcrafter_times_exclude_unused_planes(exposures, end_s):
    composer = BitPlaneComposer(ScreenSettings(lightcrafter=True), (1140, 912), 0.6)
    assert composer.compute_exposure_times_s(np.array([5.4, 6, 6.6]), exposures) == pytest.approx(
        [5.4, end_s]
    )
