"""Validation of imports: each fault is corrected and named, and clean recordings are left alone."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.linalg
from skimage import data as sample_images
from skimage.transform import downscale_local_mean

import solopix
from solopix.acquisition.storage.schema import Imported
from solopix.app.io import import_run as importing
from solopix.patterns.hadamard import compute_sequencies

SCENE = downscale_local_mean(sample_images.camera() / 255, 16)
MATRIX = np.random.default_rng(1).integers(0, 2, (500, 32, 32))
MATRIX_BUCKETS = np.tensordot(MATRIX, SCENE, 2)


def measure_buckets(scene=SCENE, noise=0.05, **settings):
    plan = solopix.Plan(size=scene.shape, **{"order": "natural"} | settings)
    buckets = solopix.build_patterns(plan).operator.forward(scene)
    return buckets + np.random.default_rng(0).normal(0, noise, len(buckets))


def split_into_pairs(buckets):
    readings = np.column_stack([SCENE.sum() + buckets, SCENE.sum() - buckets]).ravel() / 2
    return readings + np.random.default_rng(2).normal(0, 0.02, len(readings))


def compute_correlation(run, scene=SCENE):
    return np.corrcoef(solopix.reconstruct(run).ravel(), scene.ravel())[0, 1]


def get_adjustments(run):
    return " ".join(run.summary()["adjustments"])


@pytest.fixture
def import_run(tmp_path):
    def import_readings(readings, patterns="hadamard", **settings):
        directory = Path(tempfile.mkdtemp(dir=tmp_path)) / "run"
        return solopix.import_run(readings, patterns=patterns, out=directory, **settings)

    return import_readings


@pytest.mark.parametrize(
    ("family", "order"),
    [
        *(("hadamard", order) for order in ("zigzag", "sequency", "cake-cutting", "row-major", "random")),
        ("fourier", "zigzag"),
        ("haar", "random"),
        ("raster", "random"),
    ],
)
def test_order_is_inferred_and_recorded(import_run, family, order):
    noise = 0.002 if family == "raster" else 0.05
    buckets = measure_buckets(patterns=family, order=order, pairs=family != "raster", noise=noise)
    run = import_run(buckets, family)
    assert run.header.plan.order == order
    assert f"`order={order}`" in get_adjustments(run)
    assert compute_correlation(run) > 0.99


@pytest.mark.parametrize("lag", [-3, -2, -1, 1, 2, 3])
@pytest.mark.parametrize("pairs", [False, True])
def test_lag_is_corrected_and_stored_readings_stay_raw(import_run, lag, pairs):
    buckets = measure_buckets(order="zigzag")
    readings = np.roll(split_into_pairs(buckets) if pairs else buckets, lag)
    run = import_run(readings, pairs=pairs)
    assert f"`lag={lag}`" in get_adjustments(run)
    assert compute_correlation(run) > 0.99
    assert np.array_equal(np.concatenate([values for _, values in run.readings()]).ravel(), readings)


@pytest.mark.parametrize(
    ("readings", "settings", "expected"),
    [
        (-measure_buckets(), {}, "`polarity=negative`"),
        (split_into_pairs(-measure_buckets()), {"pairs": True}, "`inverse_first`"),
        (-split_into_pairs(measure_buckets()), {"pairs": True}, "`polarity=negative`"),
        (measure_buckets(pairs=False), {}, "`pattern_levels=unipolar`"),
        (measure_buckets() + 40, {}, "offset of 40"),
        (measure_buckets() + np.linspace(-20, 20, 1024), {}, "drift"),
        (split_into_pairs(measure_buckets()) * np.linspace(1.1, 0.9, 2048), {"pairs": True}, "drift of 20"),
        (np.where(np.arange(1024) == 77, 9.9e37, measure_buckets()), {}, "1 overloaded"),
        (np.where(np.arange(1024) == 77, 900, measure_buckets()), {}, "1 outlier"),
        (
            np.where(np.arange(2048) == 77, 0, split_into_pairs(measure_buckets())),
            {"pairs": True},
            "1 outlier",
        ),
        (np.roll(MATRIX_BUCKETS, 2), {"patterns": MATRIX}, "`lag=2`"),
        (MATRIX_BUCKETS - MATRIX_BUCKETS.mean(), {"patterns": MATRIX}, "offset"),
        (MATRIX_BUCKETS * np.linspace(0.95, 1.05, 500), {"patterns": MATRIX}, "drift"),
        (np.where(np.arange(500) == 7, 0, MATRIX_BUCKETS), {"patterns": MATRIX}, "1 outlier"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_fault_is_corrected_and_named(import_run, readings, settings, expected):
    run = import_run(readings, **settings)
    assert expected in get_adjustments(run)
    assert compute_correlation(run) > 0.97
    assert solopix.reconstruct(run).mean() == pytest.approx(SCENE.mean(), rel=0.05)


def test_axis_of_square_matrix_is_inferred(import_run):
    scene = downscale_local_mean(SCENE, 2)
    matrix = np.random.default_rng(0).integers(0, 2, (256, 256))
    run = import_run(matrix @ scene.ravel(), matrix.T)
    assert "`pattern_axis=last`" in get_adjustments(run)
    assert compute_correlation(run, scene) > 0.99


def test_sequency_table_is_inferred(import_run):
    walsh = scipy.linalg.hadamard(32)[np.argsort(compute_sequencies(32))]
    run = import_run(walsh @ SCENE @ walsh.T)
    assert "`order=sequency`" in get_adjustments(run)
    assert compute_correlation(run) > 0.999


def test_column_major_recording_with_lag_is_corrected(import_run):
    scene = SCENE[:16]
    run = import_run(np.roll(measure_buckets(scene.T), 1), size="16x32", column_major=True)
    assert compute_correlation(run, scene) > 0.99


def test_outlier_in_one_frame_of_many_is_masked(import_run):
    frames = measure_buckets() + np.random.default_rng(3).normal(0, 0.05, (20, 1024))
    frames[11, 77] = 900
    assert np.argwhere(np.isnan(import_run(frames).buckets)).tolist() == [[11, 77, 0]]


def test_detectors_get_the_same_pattern_levels(import_run):
    buckets = measure_buckets(pairs=False)
    run = import_run(np.column_stack([buckets, buckets + 100]), layout="patterns,channels")
    assert run.buckets[0, :, 1] == pytest.approx(run.buckets[0, :, 0], abs=1)


COLUMNS = np.tile(np.arange(32), (32, 1))
CLEAN_SCENES = {
    "photograph": SCENE,
    "signed": SCENE - 0.6,
    "uniform": np.ones((32, 32)),
    "dark": np.zeros((32, 32)),
    "finest grating": COLUMNS % 2.0,
    "signed grating": COLUMNS % 2 - 0.5,
    "period 3": (COLUMNS.T % 3 == 0) * 1.0,
    "checkerboard": (COLUMNS + COLUMNS.T) % 2.0,
    "sinusoid": 1 + np.cos(2 * np.pi * (5 * COLUMNS + 9 * COLUMNS.T) / 32),
    "point": 1.0 * (COLUMNS == 7) * (COLUMNS.T == 20),
}


@pytest.mark.parametrize("family", ["hadamard", "fourier", "haar", "raster"])
@pytest.mark.parametrize("name", CLEAN_SCENES)
@pytest.mark.parametrize("noise", [0, 0.01])
def test_clean_recording_is_unchanged(import_run, family, name, noise):
    buckets = measure_buckets(CLEAN_SCENES[name], noise, patterns=family, pairs=family != "raster")
    run = import_run(buckets, family)
    assert not get_adjustments(run)
    assert np.array_equal(run.buckets.ravel(), buckets)


@pytest.mark.parametrize(
    ("readings", "settings"),
    [
        (measure_buckets(order="zigzag"), {"order": "natural"}),
        (np.roll(measure_buckets(), 1), {"lag": 0}),
        (-measure_buckets(), {"polarity": "positive"}),
        (measure_buckets() + 40, {"offset": 0}),
        (measure_buckets(pairs=False), {"pattern_levels": "bipolar", "offset": 0}),
        (np.where(np.arange(1024) == 77, 900, measure_buckets()), {"mask_outliers": False}),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_given_setting_wins_with_a_warning(import_run, readings, settings):
    run = import_run(readings, **settings)
    assert np.array_equal(run.buckets.ravel(), readings)
    with pytest.warns(solopix.RunWarning, match="contradicted"):
        solopix.reconstruct(run)


def test_given_corrections_are_applied_without_warning(import_run):
    run = import_run(np.roll(40 - measure_buckets(), 5), lag=5, polarity="negative", offset=40)
    assert not run.warnings
    assert compute_correlation(run) > 0.99


def test_equally_good_candidates_are_listed(import_run, monkeypatch):
    monkeypatch.setattr("solopix.reconstruction.validation.hypotheses._WINNING_NATS", np.inf)
    with pytest.raises(solopix.UsageError, match=r"`order=zigzag` `lag=0`; `order="):
        import_run(measure_buckets(order="zigzag"))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("pairs", [False, True])
def test_dead_detector_is_left_unchanged(import_run, pairs):
    readings = split_into_pairs(2 * MATRIX_BUCKETS - SCENE.sum()) if pairs else MATRIX_BUCKETS
    run = import_run(np.column_stack([readings, 0 * readings])[None], MATRIX, pairs=pairs)
    assert not get_adjustments(run)


def test_order_of_a_large_recording_is_inferred(import_run):
    run = import_run(measure_buckets(sample_images.camera() / 255, order="zigzag"))
    assert get_adjustments(run) == "From the data: the patterns are arranged as for `order=zigzag`."


def test_missing_coarse_patterns_are_reported(import_run):
    buckets = measure_buckets(order="zigzag")
    buckets[1:5] = np.nan
    assert "incomplete" in import_run(buckets, order="zigzag", skip_missing=True).warnings[0]


@pytest.mark.parametrize(
    ("readings", "settings", "message"),
    [
        (np.full(1024, 9.9e37), {}, "overload value"),
        (split_into_pairs(measure_buckets()), {"pairs": True, "offset": 5}, "cancel any offset"),
        (measure_buckets(), {"inverse_first": True}, "needs `pairs`"),
        (measure_buckets(), {"patterns": None, "lag": 1}, "known `patterns`"),
    ],
    ids=range(4),
)
def test_unusable_input_is_refused(import_run, readings, settings, message):
    with pytest.raises(solopix.SolopixError, match=message):
        import_run(readings, **settings)


def test_unknown_order_is_reported(import_run):
    buckets = measure_buckets()
    run = import_run(np.r_[buckets[0], np.random.default_rng(0).permutation(buckets[1:])])
    assert not get_adjustments(run)
    with pytest.warns(solopix.RunWarning, match="unsupported"):
        solopix.reconstruct(run)


def test_recordings_stored_end_to_end_are_refused(import_run):
    buckets = np.concatenate([measure_buckets(np.rot90(SCENE, turns)) for turns in range(4)])
    with pytest.raises(solopix.UsageError, match="4 recordings of 32x32"):
        import_run(buckets)


def test_scene_in_one_strip_is_not_taken_for_several_recordings(import_run):
    scene = np.zeros((64, 64))
    scene[:16] = downscale_local_mean(sample_images.camera() / 255, 8)[20:36]
    assert compute_correlation(import_run(measure_buckets(scene)), scene) > 0.99


def test_replay_keeps_the_corrections(import_run, tmp_path):
    run = import_run(np.roll(-measure_buckets(order="zigzag"), 1))
    assert np.array_equal(solopix.replay(run, tmp_path / "again").buckets, run.buckets, equal_nan=True)


@pytest.mark.parametrize("is_wrong", [False, True])
def test_import_stored_without_validation_changes_only_if_wrong(import_run, monkeypatch, is_wrong):
    buckets = np.roll(measure_buckets(order="zigzag"), 1) if is_wrong else measure_buckets()
    with monkeypatch.context() as patch:
        patch.setattr(importing, "validate_recording", lambda recording, *_: recording)
        patch.setattr(
            "solopix.acquisition.importers.recording.Recording.describe_import",
            lambda recording: Imported(source="file", steps=1),
        )
        directory = import_run(buckets).folder
    run = solopix.open_run(directory)
    assert json.loads((directory / "header.json").read_bytes())["plan"]["order"] == "natural"
    assert not run.verify()
    assert bool(run.warnings) == is_wrong
    assert np.array_equal(run.buckets.ravel(), buckets) != is_wrong
    assert (
        np.corrcoef(run.patterns.operator.adjoint(np.nan_to_num(run.buckets.ravel())).ravel(), SCENE.ravel())[
            0, 1
        ]
        > 0.99
    )


def test_default_plan_behind_a_diffuser_is_not_supported(tmp_path):
    run = solopix.acquire(solopix.Plan(), rig="sim-scatter", out=tmp_path / "run", fast=True)
    with pytest.warns(solopix.RunWarning, match="not supported by the data"):
        solopix.reconstruct(run)


@pytest.mark.parametrize(
    ("key", "patterns"),
    [
        *(
            (f"random_{name}", "random_patterns")
            for name in ("clean", "extra_first", "offset", "mean_subtracted", "dropout", "negative", "drift")
        ),
        *(
            (key, None)
            for key in (
                "zigzag_pairs",
                "row_major_pairs",
                "hadamard_shifted",
                "hadamard_unipolar",
                "hadamard_overload",
            )
        ),
        ("matrix_buckets", "matrix_by_columns"),
    ],
)
def test_reference_case_gives_its_scene(data, import_run, key, patterns):
    cases = np.load(data / "cases" / "cases.npz")
    run = import_run(cases[key], cases[patterns] if patterns else "hadamard", pairs=key.endswith("pairs"))
    assert compute_correlation(run, cases["scene"]) > 0.99
    assert bool(get_adjustments(run)) == (key != "random_clean")


def test_measured_chart_needs_no_order(data, import_run):
    path = data / "measured" / "chart-zigzag.txt"
    pairs = np.array(path.read_text(encoding="ascii").replace(",", ".").split(), float).reshape(-1, 2)
    reference = solopix.build_patterns(solopix.Plan(size=64)).operator.adjoint(pairs[:, 0] - pairs[:, 1])
    assert compute_correlation(import_run(str(path), pairs=True), reference) > 0.99


@pytest.mark.parametrize("lag", [-1, 1])
def test_measured_car_survives_a_shift(data, import_run, lag):
    car = scipy.io.loadmat(data / "measured" / "car.mat")
    buckets = car["data"].ravel().astype(float)
    assert compute_correlation(import_run(np.roll(buckets, lag), car["vecs"]), car["vecs"] @ buckets) > 0.99


def test_measured_pairs_with_varying_sums_are_unchanged(data, import_run):
    table = np.loadtxt(
        data / "measured" / "projector-hadamard-shuffled.csv", delimiter=",", skiprows=1, usecols=(1, 3, 4)
    )
    assert "unsupported" in import_run(table[:, 1:], pairs=True).warnings[0]
    assert not get_adjustments(import_run(table[np.argsort(table[:, 0]), 1:], pairs=True))
