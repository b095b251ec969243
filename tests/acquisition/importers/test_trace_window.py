"""Estimation of a trace's averaging window and delay."""

import re

import numpy as np
import pytest
import scipy.linalg
import scipy.ndimage
import scipy.signal
from typer.testing import CliRunner

import solopix
from solopix.app.cli.main import app

OVERSAMPLING = 8
SCENE = scipy.ndimage.gaussian_filter(np.random.default_rng(0).random((16, 16)), 1).ravel()
PATTERNS = scipy.linalg.hadamard(256) > 0
READINGS = (PATTERNS @ SCENE / SCENE.sum())[:, None]


def generate_trace(
    readings,
    *,
    period=40.37,
    duty=1.0,
    delay=0.0,
    time_constant=0.0,
    sync_duty=0.5,
    jitter=0.0,
    noise=0.0,
    hum=0.0,
    offset=0.0,
    padding=(9.3, 9.3),
    hold=(False, False),
    modulation=(1.0,),
    invert_sync=False,
    seed=0,
):
    """Return (samples, detectors + 1), with the sync line last.

    `readings` is (exposures, detectors). Times are in exposures, except `period`, which is in samples.
    `hold` keeps the first pattern displayed before the sequence and the last one after it. `modulation`
    gives the relative intensity of equal parts of an exposure, as with a colour wheel.
    """
    rng = np.random.default_rng(seed)
    count = len(readings)
    times = (
        np.arange(round((count + sum(padding)) * period) * OVERSAMPLING) / OVERSAMPLING / period - padding[0]
    )
    onsets = np.arange(count) + delay + rng.uniform(-jitter, jitter, count)
    indices = (np.searchsorted(onsets, times, "right") - 1).clip(0)
    phases = times - onsets[indices]
    is_lit = (phases >= 0) & ((phases < duty) | ((duty == 1) & (indices < count - 1)))
    is_lit |= (hold[0] & (phases < 0)) | (hold[1] & (indices == count - 1))
    gains = np.take(modulation, (phases * len(modulation)).astype(int), mode="wrap")
    light = readings[indices] * (is_lit * gains)[:, None]
    if time_constant:
        decay = np.exp(-1 / (time_constant * period * OVERSAMPLING))
        light = scipy.signal.lfilter([1 - decay], [1, -decay], light - light[0], axis=0) + light[0]
    times = times[::OVERSAMPLING]
    light = light[::OVERSAMPLING] + offset + hum * np.sin(0.9 * times)[:, None]
    is_high = (times >= 0) & (times < count) & (times % 1 < sync_duty)
    sync = np.where(is_high != invert_sync, 3.3, 0) + rng.normal(0, 0.01, len(times))
    return np.column_stack([light + rng.normal(0, noise, light.shape), sync])


@pytest.fixture
def import_trace(tmp_path):
    """Import blind, so that the buckets are the readings."""
    return lambda trace, **options: solopix.import_run(
        trace=trace, sync_column=trace.shape[1] - 1, out=tmp_path / "run", **options
    )


def compute_error(buckets, expected):
    """Return the RMS error after fitting gain and offset, relative to the standard deviation."""
    return np.sqrt(max(0, 1 - np.corrcoef(buckets.ravel(), expected.ravel())[0, 1] ** 2))


def get_reported_delay(run):
    (summary,) = run.header.imported.adjustments
    direction, delay = re.search(r"(lags|leads) the sync by ([\d.]+)", summary).groups()
    return float(delay) if direction == "lags" else -float(delay)


@pytest.mark.parametrize("duty", [0.1, 0.5, 0.8, 1])
@pytest.mark.parametrize("delay", [-3.3, -0.6, 0, 0.2, 0.6, 1, 4.5])
def test_window_follows_duty_cycle_and_delay(import_trace, duty, delay):
    run = import_trace(generate_trace(READINGS, duty=duty, delay=delay, noise=1e-4))
    assert compute_error(run.buckets, READINGS) < 0.005
    assert get_reported_delay(run) == pytest.approx(delay, abs=0.05)


@pytest.mark.parametrize(
    "fault",
    [
        {"time_constant": 0.05},
        {"time_constant": 0.3},
        {"time_constant": 0.3, "duty": 0.5},
        {"time_constant": 1},
        {"jitter": 0.1},
        {"jitter": 0.05, "duty": 0.2, "time_constant": 0.04, "period": 200},
        {"invert_sync": True, "sync_duty": 0.8},
        {"hum": 2e-4, "duty": 0.4},
        {"offset": -3},
        {"hold": (True, False)},
        {"hold": (False, True)},
        {"modulation": (1, 0.5, 0.1, 0.8)},
        {"period": 8.3},
        {"period": 700.2},
    ],
    ids=str,
)
def test_delayed_trace_with_fault_gives_its_readings(import_trace, fault):
    run = import_trace(generate_trace(READINGS, delay=1.4, noise=1e-4, **fault))
    assert compute_error(run.buckets, READINGS) < 0.03


def test_delayed_pairs_on_two_detectors_give_their_buckets(import_trace):
    pairs = np.column_stack([READINGS, 1 - READINGS]).reshape(-1, 1) * [1, -0.01]
    # Without `polarity`, validation would correct the sign of the inverted second detector.
    trace = generate_trace(pairs, delay=2.7, duty=0.8)
    run = import_trace(trace, patterns="hadamard", pairs=True, polarity="positive")
    assert run.buckets[0] == pytest.approx((2 * READINGS - 1) * [1, -0.01], abs=1e-6)


def test_detector_without_signal_does_not_affect_the_window(import_trace):
    trace = generate_trace(READINGS * [1, 0], delay=0.6, noise=1e-4)
    trace[:, 1] *= 1e4
    assert compute_error(import_trace(trace).buckets[..., 0], READINGS) < 0.005


@pytest.mark.parametrize("noise", [0.001, 0.03])
@pytest.mark.parametrize("hold", [(False, False), (True, True)], ids=str)
@pytest.mark.parametrize("padding", [(0.3, 0.1), (60, 60)], ids=str)
def test_clean_trace_has_less_noise_than_with_a_60_percent_window(import_trace, noise, hold, padding):
    run = import_trace(generate_trace(READINGS, noise=noise, hold=hold, padding=padding, sync_duty=0.2))
    assert np.std(run.buckets[0] - READINGS) < noise / np.sqrt(0.6 * 40.37)


def test_display_that_never_idles_is_not_shifted(import_trace):
    trace = generate_trace(READINGS, noise=1e-4, padding=(50, 50))
    looped = generate_trace(np.r_[READINGS[-50:], READINGS, READINGS[:50]], padding=(0, 0))
    trace[:, 0] = looped[:, 0]
    assert compute_error(import_trace(trace).buckets, READINGS) < 0.005


def test_ambiguous_delay_lists_candidate_windows(import_trace):
    trace = generate_trace(READINGS, delay=3, hold=(True, True))
    with pytest.raises(solopix.UsageError, match=r"Set `window`.* 3\.\d+ to 3\.\d+"):
        import_trace(trace)
    assert import_trace(trace, window=(3.2, 3.9)).buckets[0] == pytest.approx(READINGS)


def test_trace_that_ends_before_the_delayed_light_is_rejected(import_trace):
    with pytest.raises(solopix.SolopixError, match="ends before its last exposure"):
        import_trace(generate_trace(READINGS, delay=2, padding=(9, 0.5)))


def test_trace_of_noise_reports_the_default_window(import_trace):
    run = import_trace(generate_trace(0 * READINGS, noise=1))
    assert "0.250 to 0.850" in run.header.imported.adjustments[0]


def test_window_flag_overrides_the_estimate_and_reports_the_conflict(tmp_path):
    np.save(tmp_path / "trace.npy", generate_trace(READINGS))
    arguments = ["--trace", str(tmp_path / "trace.npy"), "--out", str(tmp_path / "run"), "--sync-column", "1"]
    result = CliRunner().invoke(app, ["import", *arguments, "--window", "-0.8", "-0.2"])
    assert "although the trace indicates 0.0" in result.stderr
    assert solopix.Run(tmp_path / "run").buckets[0, 1:] == pytest.approx(READINGS[:-1])


@pytest.mark.parametrize("window", [(0.9, 0.3), (0, 1.5), "0.3", (25, 85)], ids=str)
def test_invalid_window_is_rejected(import_trace, window):
    with pytest.raises(solopix.UsageError, match="window"):
        import_trace(generate_trace(READINGS), window=window)


def test_missing_samples_omit_only_their_exposure(import_trace):
    trace = generate_trace(READINGS, period=40, padding=(5, 5))
    trace[40 * 15 + 30] = np.nan
    with pytest.raises(solopix.SolopixError, match=r"row 631 .*`skip_missing`"):
        import_trace(trace)
    expected = np.where(np.arange(256)[:, None] == 10, np.nan, READINGS)
    assert import_trace(trace, skip_missing=True).buckets[0] == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("name", ["trace_duty_80", "trace_delayed"])
def test_case_traces_give_the_scene(data, import_trace, name):
    cases = np.load(data / "cases" / "cases.npz")
    image = solopix.reconstruct(import_trace(cases[name], patterns=cases["unipolar_patterns"]))
    assert np.corrcoef(image.ravel(), cases["scene"].ravel())[0, 1] > 0.98
