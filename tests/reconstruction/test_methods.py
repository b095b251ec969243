"""Properties that the reconstruction methods share."""

import numpy as np
import pytest
import skimage.data
import skimage.transform

from solopix.common.channels import CHANNELS
from solopix.common.datasets.glyphs import generate_glyphs
from solopix.patterns.build import build_patterns
from solopix.patterns.operators import DenseOperator
from solopix.patterns.recipe import Recipe
from solopix.reconstruction.blind.lrcs_training import train_lrcs
from solopix.reconstruction.methods import METHODS
from solopix.reconstruction.metrics import compute_psnr_db, score
from solopix.reconstruction.reconstructor import Reconstructor
from solopix.reconstruction.training import TrainingSet, TrainingSettings, Watcher

# The end-to-end networks and the coherent methods have tests of their own.
LIVE_METHODS = [name for name in METHODS if name not in ("wang", "clr", "decnet")]
GLYPH = generate_glyphs(1, (16, 16), seed=99)[0].astype(float)


def build_operator(**values):
    return build_patterns(Recipe(**values)).operator


def reconstruct_image(method, operator, buckets, channel="total", model=None, noise=None):
    buckets = buckets.reshape(operator.count, -1)
    reconstructor = Reconstructor(
        method, channel, operator, model, pattern_count=operator.count, column_count=buckets.shape[1]
    )
    return reconstructor.reconstruct_frame(buckets, noise)


def train_model_if_required(method, operator):
    if method != "lrcs":
        return None
    data = TrainingSet(generate_glyphs(150, operator.shape, seed=0), operator=operator)
    return train_lrcs(data, TrainingSettings(), Watcher())


def compute_correlation(image, truth):
    return np.corrcoef(image.ravel(), truth.ravel())[0, 1]


@pytest.mark.parametrize("channel", CHANNELS)
@pytest.mark.parametrize("method", LIVE_METHODS)
def test_method_reconstructs_each_channel_from_partial_frame(method, channel):
    operator = build_operator(patterns="random-binary", size=16, count=600)
    parallel = 0.2 + 0.1 * GLYPH
    perpendicular = 0.3 + 0.7 * GLYPH
    truth = {
        "parallel": parallel,
        "perpendicular": perpendicular,
        "total": parallel + perpendicular,
        "polarization": parallel - perpendicular,
        "s1_normalized": (parallel - perpendicular) / (parallel + perpendicular),
    }[channel]
    buckets = operator.forward(np.stack([parallel, perpendicular])).T
    buckets[500:] = np.nan
    image = reconstruct_image(method, operator, buckets, channel, train_model_if_required(method, operator))
    is_approximate = method in ("correlation", "differential")
    min_correlation = {"correlation": 0.2, "differential": 0.6}.get(method, 0.95)
    assert compute_correlation(np.nan_to_num(image), truth) > min_correlation
    assert np.nanmean(image) == pytest.approx(truth.mean(), rel=0.25 if is_approximate else 0.03)


@pytest.mark.parametrize("pairs", [True, False])
@pytest.mark.parametrize("family", ["hadamard", "fourier", "raster", "random-grey"])
@pytest.mark.parametrize("method", ["orthonormal", "inverse", "tv"])
def test_full_noise_free_set_reconstructs_exactly(method, family, pairs):
    operator = build_operator(patterns=family, size=16, pairs=pairs)
    image = reconstruct_image(method, operator, operator.forward(GLYPH), noise=np.zeros(1))
    assert image == pytest.approx(GLYPH, abs=2e-3)


def test_tv_reaches_31_db_on_camera_from_1024_random_grey_patterns():
    camera = skimage.transform.resize(skimage.data.camera(), (64, 64), anti_aliasing=True)
    operator = build_operator(patterns="random-grey", size=64, count=1024, pairs=False)
    assert compute_psnr_db(reconstruct_image("tv", operator, operator.forward(camera)), camera) >= 31


@pytest.mark.parametrize("scale", [1e-9, -1.0, 1e9])
@pytest.mark.parametrize("method", LIVE_METHODS)
def test_image_scales_linearly_with_buckets(method, scale):
    operator = build_operator(patterns="random-binary", size=16, count=100)
    buckets = operator.forward(GLYPH) + np.random.default_rng(0).normal(0, 0.1, 100)
    model = train_model_if_required(method, operator)
    baseline = reconstruct_image(method, operator, 1e3 * buckets, model=model) / 1e3
    assert reconstruct_image(method, operator, buckets * scale, model=model) / scale == pytest.approx(
        baseline, abs=0.01
    )


@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize("family", ["hadamard", "random-binary"])
@pytest.mark.parametrize("method", LIVE_METHODS)
def test_few_buckets_or_dark_scene_give_bounded_image(method, family, count):
    operator = build_operator(patterns=family, size=16, count=64)
    model = train_model_if_required(method, operator)
    for scene in (GLYPH, 0 * GLYPH):
        buckets = np.where(np.arange(64) < count, operator.forward(scene), np.nan)
        assert (
            np.abs(reconstruct_image(method, operator, buckets, model=model, noise=np.full(1, 0.01))).max()
            < 50
        )


@pytest.mark.parametrize("method", ["correlation", "orthonormal", "inverse", "tv", "iunet"])
def test_black_first_pattern_gives_zero_image(method):
    stack = np.random.default_rng(0).random((4, 16, 16)) * np.arange(4)[:, None, None]
    buckets = np.array([0.01, np.nan, np.nan, np.nan])
    assert not reconstruct_image(method, DenseOperator(stack), buckets, noise=np.full(1, 0.01)).any()


def test_tv_estimates_weight_from_noisy_buckets():
    operator = build_operator(size=32)
    truth = generate_glyphs(1, (32, 32), seed=5)[0]
    buckets = operator.forward(truth) + np.random.default_rng(0).normal(0, 4, 1024)
    orthonormal_db, tv_db = (
        compute_psnr_db(reconstruct_image(method, operator, buckets), truth)
        for method in ("orthonormal", "tv")
    )
    assert tv_db > orthonormal_db + 4


def test_inverse_suppresses_noise_that_orthonormal_amplifies():
    operator = build_operator(patterns="random-binary", size=16)
    buckets = operator.forward(GLYPH) + np.random.default_rng(0).normal(0, 0.5, 256)
    orthonormal_db, inverse_db = (
        compute_psnr_db(reconstruct_image(method, operator, buckets), GLYPH)
        for method in ("orthonormal", "inverse")
    )
    assert inverse_db > orthonormal_db + 3


def test_duplicate_patterns_do_not_change_image(tmp_path):
    lit = np.random.default_rng(0).random((60, 16, 16)) < 0.5
    images = []
    for name, stack in (("once", lit), ("twice", np.concatenate([lit, lit[:30]]))):
        np.save(tmp_path / f"{name}.npy", stack)
        operator = build_operator(patterns=str(tmp_path / f"{name}.npy"))
        images.append(reconstruct_image("orthonormal", operator, operator.forward(GLYPH)))
    assert images[0] == pytest.approx(images[1], abs=1e-4)


def test_tv_weights_noise_of_nearly_duplicate_patterns():
    rng = np.random.default_rng(0)
    stack = rng.random((40, 16, 16))
    operator = DenseOperator(
        np.concatenate([stack, stack[rng.integers(40, size=80)] + rng.normal(0, 1e-3, (80, 16, 16))])
    )
    buckets = operator.forward(GLYPH) + rng.normal(0, 0.3, 120)
    baseline = reconstruct_image(
        "tv", operator.select_rows(np.arange(40)), buckets[:40], noise=np.full(1, 0.3)
    )
    assert (
        compute_psnr_db(reconstruct_image("tv", operator, buckets, noise=np.full(1, 0.3)), GLYPH)
        > compute_psnr_db(baseline, GLYPH) - 0.3
    )


def test_score_is_invariant_to_gain_and_offset_but_not_inversion():
    assert score(3 * GLYPH - 1, GLYPH).psnr_db > 100
    assert score(-GLYPH, GLYPH).psnr_db < 12
