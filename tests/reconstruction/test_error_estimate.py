"""Error estimates and warnings about unsupported images."""

import numpy as np
import pytest

import solopix
from solopix import Plan
from solopix.reconstruction.error_estimate import NO_SIGNAL_WARNING, UNSUPPORTED_WARNING
from solopix.reconstruction.reconstructor import Reconstructor

IMAGES = solopix.load_images("shapes:8", (32, 32), seed=3).astype(float)


def build_operator_and_reconstructor(method, model=None, **plan):
    operator = solopix.build_patterns(Plan(**plan)).operator
    return operator, Reconstructor(
        method, "total", operator, model, pattern_count=operator.count, column_count=1
    )


@pytest.mark.parametrize(
    ("method", "plan", "noise"),
    [
        ("tv", {"patterns": "random-binary", "count": 100}, 0),
        ("tv", {"patterns": "random-binary", "count": 500}, 0.5),
        ("tv", {"patterns": "random-grey", "count": 300, "pairs": False}, 0),
        ("inverse", {"patterns": "random-binary", "count": 700}, 0),
        ("iunet", {"patterns": "random-binary", "count": 200}, 0.3),
        ("inverse", {"count": 200}, 0),
        ("inverse", {}, 2),
        ("tv", {"patterns": "haar", "count": 256}, 0),
        ("tv", {"patterns": "fourier", "count": 150}, 0.1),
    ],
    ids=str,
)
def test_error_estimate_tracks_true_error(method, plan, noise):
    operator, reconstructor = build_operator_and_reconstructor(method, **plan)
    rng = np.random.default_rng(0)
    ratios = []
    for truth in IMAGES:
        buckets = (operator.forward(truth) + rng.normal(0, noise, operator.count))[:, None]
        true_error = np.std(reconstructor.reconstruct_frame(buckets, np.full(1, noise)) - truth) / truth.std()
        ratios.append(reconstructor.estimate_error(buckets, np.full(1, noise)).error / true_error)
    assert 0.65 < np.median(ratios) < 1.5
    assert 0.3 < min(ratios) < max(ratios) < 3


@pytest.mark.parametrize("method", ["correlation", "inverse", "tv", "iunet"])
def test_shuffled_buckets_and_blank_scenes_are_flagged(method):
    operator, reconstructor = build_operator_and_reconstructor(method, patterns="random-binary", count=400)
    rng = np.random.default_rng(0)
    noise = np.full(1, 0.1)
    shuffled = rng.permutation(operator.forward(IMAGES[0]))[:, None]
    assert reconstructor.estimate_error(shuffled, noise).doubt not in (None, NO_SIGNAL_WARNING)
    dark = rng.normal(0, 0.1, (400, 1))
    assert reconstructor.estimate_error(dark, noise).doubt == NO_SIGNAL_WARNING


def test_tv_behind_diffuser_warns_of_unsupported_image(tmp_path):
    plan = Plan(patterns="random-binary", count=400)
    with pytest.warns(solopix.RunWarning, match=UNSUPPORTED_WARNING):
        solopix.reconstruct(
            solopix.acquire(plan, "sim-scatter", tmp_path / "a", fast=True), channel="polarization"
        )
    result = solopix.examine(
        solopix.acquire(plan, "sim-dmd", tmp_path / "b", fast=True), channel="polarization"
    )
    assert result.trust.doubt is None
    assert 0.01 < result.trust.error < 0.3


def test_reordered_subset_of_measured_car_is_not_flagged(data, tmp_path):
    run = solopix.import_run(
        f"{data}/measured/car.mat:data", patterns="hadamard", size=32, out=tmp_path / "car"
    )
    trust = solopix.examine(run, "tv", count=256, order="zigzag").trust
    assert trust.doubt is None
    assert trust.error < 0.4


def test_lrcs_estimates_error_with_learned_patterns():
    training_images, test_images = (
        solopix.load_images(f"glyphs:{count}", (32, 32), seed=count) for count in (100, 8)
    )
    plan = Plan(patterns="random-grey", count=300, pairs=False)
    operator, reconstructor = build_operator_and_reconstructor(
        "lrcs", solopix.train("lrcs", training_images, like=plan), **dict(plan)
    )
    for truth, buckets in zip(test_images, operator.forward(test_images)[..., None], strict=True):
        true_error = np.std(reconstructor.reconstruct_frame(buckets) - truth) / truth.std()
        # The estimate includes the uncertainty of the learned patterns, so it is biased upwards.
        assert 0.6 < reconstructor.estimate_error(buckets).error / true_error < 5


def test_acquisition_stops_at_target_error(tmp_path):
    counts = []
    for target_error in (0.4, 0.1):
        plan = Plan(
            patterns="random-binary",
            count=900,
            exposure_s=0.005,
            stop_at_error=target_error,
            stop_channel="polarization",
        )
        run = solopix.acquire(plan, out=tmp_path / str(target_error), fast=True)
        image = solopix.reconstruct(run, channel="polarization")
        truth = run.true_image("polarization")
        assert run.status == "completed"
        assert np.sqrt(1 - np.corrcoef(image.ravel(), truth.ravel())[0, 1] ** 2) < 1.3 * target_error
        counts.append(run.bucket_count)
    assert counts[0] < counts[1] < 900
