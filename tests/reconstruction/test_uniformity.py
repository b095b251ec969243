import numpy as np
import pytest

import solopix
from solopix import Plan
from solopix.reconstruction.error_estimate import NO_SIGNAL_WARNING, UNSUPPORTED_WARNING
from solopix.reconstruction.reconstructor import (
    INVENTED_STRUCTURE_WARNING,
    PARTIAL_COVERAGE_WARNING,
    Reconstructor,
)
from solopix.reconstruction.solver import Measurement
from solopix.reconstruction.uniformity import is_constant_within_noise, is_uniform

Y, X = np.mgrid[-1:1:32j, -1:1:32j]
ILLUMINATION = 1.05 - 0.06 * ((Y - 0.2) ** 2 + X**2)
NOISE = 0.15
# The four detector columns of a sample with S1/S0 = 0.3 and S2/S0 = 0.4.
COLUMNS = np.array([0.65, 0.35, 0.7, 0.3])
EXPECTED = {"total": 1, "polarization": 0.3, "s2": 0.4, "s1_normalized": 0.3, "dolp": 0.5, "aop": 26.57}
FAMILIES = [
    *(
        (family, pairs)
        for family in ("hadamard", "fourier", "random-binary", "random-grey")
        for pairs in (True, False)
    ),
    ("haar", True),
]


def build_operator(family="hadamard", ratio=1.0, pairs=True):
    return solopix.build_patterns(Plan(patterns=family, size=32, ratio=ratio, pairs=pairs)).operator


def reconstruct_scene(
    scene, operator, channel="total", flat=None, columns=COLUMNS, method="tv", noise_known=True
):
    buckets = np.outer(operator.forward(scene), columns)
    buckets += np.random.default_rng(0).normal(0, NOISE, buckets.shape)
    noise = np.full(2, NOISE) if noise_known else None
    reconstructor = Reconstructor(
        method, channel, operator, None, pattern_count=operator.count, column_count=4, flat_field=flat
    )
    return reconstructor.reconstruct_frame(buckets, noise), reconstructor.estimate_error(buckets, noise)


@pytest.mark.parametrize("ratio", [0.03, 0.3])
@pytest.mark.parametrize(("family", "pairs"), FAMILIES)
def test_calibrated_uniform_sample_has_no_gradient_or_warning(family, pairs, ratio):
    operator = build_operator(family, ratio, pairs)
    for channel, expected in EXPECTED.items():
        image, estimate = reconstruct_scene(ILLUMINATION, operator, channel, flat=ILLUMINATION)
        assert image.mean() == pytest.approx(expected, rel=0.03), channel
        assert np.ptp(image) < 0.005 * expected, channel
        assert estimate.doubt is None, channel


@pytest.mark.parametrize(("family", "pairs"), FAMILIES)
def test_uncalibrated_shading_cancels_in_ratios(family, pairs):
    operator = build_operator(family, 0.1, pairs)
    for channel in ("s1_normalized", "dolp", "aop"):
        image, estimate = reconstruct_scene(ILLUMINATION, operator, channel)
        assert np.ptp(image) < 1e-9 * EXPECTED[channel], channel
        assert estimate.doubt is None, channel


@pytest.mark.parametrize("method", ["correlation", "inverse", "tv", "iunet"])
def test_unpolarized_uniform_sample_has_no_warning(method):
    operator = build_operator("random-binary", 0.1)
    for channel in ("total", "polarization"):
        _, estimate = reconstruct_scene(
            ILLUMINATION, operator, channel, columns=np.full(4, 0.5), method=method
        )
        assert estimate.doubt is None


@pytest.mark.parametrize("family", ["hadamard", "random-binary"])
def test_imported_uniform_sample_is_constant(family):
    image, estimate = reconstruct_scene(np.ones((32, 32)), build_operator(family, 0.25), noise_known=False)
    assert np.ptp(image) == 0
    assert str(estimate) == "uniform sample"


@pytest.mark.parametrize("channel", EXPECTED)
@pytest.mark.parametrize(("family", "pairs"), FAMILIES)
def test_no_light_is_reported_in_every_channel(family, pairs, channel):
    _, estimate = reconstruct_scene(np.zeros((32, 32)), build_operator(family, 0.1, pairs), channel)
    assert estimate.doubt == NO_SIGNAL_WARNING


def test_object_hidden_by_noise_is_not_reported_as_uniform():
    _, estimate = reconstruct_scene(0.004 * (X > 0), build_operator("random-binary", 0.4))
    assert estimate.doubt == NO_SIGNAL_WARNING


def test_wrong_patterns_are_reported_for_a_low_contrast_object():
    operator = build_operator("random-binary", 0.3)
    scrambled = 1 + 0.05 * np.random.default_rng(1).standard_normal((32, 32))
    assert reconstruct_scene(scrambled, operator)[1].doubt == UNSUPPORTED_WARNING


@pytest.mark.parametrize(
    "structure",
    [0.003 * (X > 0), 0.08 * (np.hypot(X - X[0, 9], Y - Y[9, 0]) == 0), 0.004 * np.cos(30 * X)],
    ids=["edge", "point", "grating"],
)
def test_structure_below_the_pixel_noise_is_not_flattened(structure):
    operator = build_operator()
    noise = np.random.default_rng(0).normal(0, 0.2, operator.count)
    for scene, expected in ((np.ones((32, 32)), True), (1 + structure, False)):
        measurement = Measurement(np.arange(operator.count), operator.forward(scene) + noise, 0.2)
        assert is_constant_within_noise(measurement, operator) is expected


def test_ratios_are_not_clipped():
    for channel, expected in (("s1_normalized", 1.1), ("dolp", np.hypot(1.1, 0.4))):
        image, _ = reconstruct_scene(ILLUMINATION, build_operator(), channel, columns=[1.05, -0.05, 0.7, 0.3])
        assert image == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("scene", [np.ones((32, 32)), 1 + (Y > 0)], ids=["uniform", "unscanned object"])
def test_partial_raster_is_not_reported_as_uniform(scene):
    _, estimate = reconstruct_scene(10 * scene, build_operator("raster", 0.25, pairs=False))
    assert estimate.doubt == PARTIAL_COVERAGE_WARNING


@pytest.mark.parametrize(("contrast", "expected"), [(0, True), (0.3, False)])
def test_raster_object_within_the_bucket_noise_is_not_uniform(contrast, expected):
    operator = build_operator("raster", pairs=False)
    scene = 1 + contrast * ((np.abs(X) < 0.2) | (np.abs(Y) < 0.2))
    buckets = operator.forward(scene) + np.random.default_rng(0).normal(0, NOISE, operator.count)
    measurement = Measurement(np.arange(operator.count), buckets, NOISE)
    assert is_uniform(measurement, measurement, operator) is expected


@pytest.mark.parametrize("ratio", [0.25, 1.0])
def test_s1_behind_diffuser_is_not_reported_as_uniform(ratio):
    """The speckle exceeds the noise in S0, but not in the weaker S1."""
    operator = solopix.build_patterns(
        Plan(patterns="raster", order="random", size=32, ratio=ratio, pairs=False)
    ).operator
    rng = np.random.default_rng(0)
    speckle = rng.exponential(size=(operator.count, 32, 32))
    s0 = np.mean(speckle, axis=(1, 2))
    s1 = np.mean(speckle * 0.1 * (np.hypot(X, Y) < 0.5), axis=(1, 2))
    noise = np.full(2, 0.003)
    buckets = np.stack([s0 + s1, s0 - s1], axis=1) / 2 + noise * rng.standard_normal((operator.count, 2))
    reconstructor = Reconstructor(
        "tv", "polarization", operator, None, pattern_count=operator.count, column_count=2
    )
    assert "not supported by the data" in reconstructor.estimate_error(buckets, noise).doubt


def test_network_returns_constant_image_for_uniform_sample():
    image, estimate = reconstruct_scene(
        np.ones((32, 32)), build_operator("random-binary", 0.1), method="iunet"
    )
    assert np.ptp(image) == 0
    assert image.mean() == pytest.approx(1, rel=0.01)
    assert estimate.uniform


def test_network_that_draws_an_object_on_a_uniform_sample_is_reported(monkeypatch):
    monkeypatch.setattr(
        "solopix.reconstruction.networks.iunet.IunetSolver.solve",
        lambda self, measurement: 1.0 + (np.abs(X) < 0.1),
    )
    _, estimate = reconstruct_scene(ILLUMINATION, build_operator("random-binary", 0.1), method="iunet")
    assert estimate.doubt == INVENTED_STRUCTURE_WARNING


def test_random_patterns_separate_noise_from_a_faint_edge():
    operator = build_operator("random-binary", 0.1)
    # The noise level is underestimated by 10 %, which is within the accuracy of a rig's estimate.
    draws = np.random.default_rng(1).normal(0, 1.1 * NOISE, (100, operator.count))

    def count_constant(scene):
        rows = np.arange(operator.count)
        return sum(
            is_constant_within_noise(Measurement(rows, operator.forward(scene) + draw, NOISE), operator)
            for draw in draws
        )

    assert count_constant(np.ones((32, 32))) >= 97
    assert count_constant(1 + 0.015 * (X > 0)) == 0
