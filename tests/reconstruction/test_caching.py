"""Solver caches and other optimisations must not affect results."""

from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch

import solopix
from solopix import Plan
from solopix.reconstruction import tv
from solopix.reconstruction.blind.regression import compute_left_singular_vectors
from solopix.reconstruction.metrics import compute_psnr_db
from solopix.reconstruction.networks import iunet
from solopix.reconstruction.networks.unet import DenseBlock
from solopix.reconstruction.orthonormalize import Orthonormalizer
from solopix.reconstruction.reconstructor import Reconstructor

RANDOM_PLAN = Plan(patterns="random-binary", count=400)
HADAMARD_PLAN = Plan(size=128, ratio=0.05)
NOISE = np.full(1, 0.1)


def build_operator(plan):
    return solopix.build_patterns(plan).operator


def make_reconstructor(operator, method="tv"):
    return Reconstructor(method, "total", operator, None, pattern_count=operator.count, column_count=1)


def simulate_buckets(operator, images):
    buckets = operator.forward(images.astype(float))
    return (buckets + np.random.default_rng(0).normal(0, NOISE, buckets.shape))[..., None]


def truncate_buckets(buckets, count):
    return np.where(np.arange(len(buckets))[:, None] < count, buckets, np.nan)


@pytest.mark.parametrize(
    ("plan", "method"), [(RANDOM_PLAN, "tv"), (HADAMARD_PLAN, "tv"), (RANDOM_PLAN, "iunet")]
)
def test_cached_state_does_not_affect_other_frames_or_counts(plan, method):
    operator = build_operator(plan)
    first_frame, second_frame = simulate_buckets(
        operator, solopix.load_images("shapes:2", plan.shape, seed=4)
    )
    reconstructor = make_reconstructor(operator, method)
    buffer = np.empty_like(first_frame)
    for buckets, missing_count in (
        (first_frame, 0),
        (first_frame, 32),
        (second_frame, 0),
        (second_frame, 64),
        (first_frame, 32),
        (second_frame, 100),
    ):
        buffer[:] = truncate_buckets(buckets, operator.count - missing_count)
        fresh_reconstructor = make_reconstructor(operator, method)
        assert reconstructor.reconstruct_frame(buffer, NOISE) == pytest.approx(
            fresh_reconstructor.reconstruct_frame(buffer, NOISE), abs=2e-3
        )


@pytest.mark.parametrize("plan", [RANDOM_PLAN, HADAMARD_PLAN])
@pytest.mark.parametrize("images", ["shapes:1", "glyphs:1"])
def test_incremental_solve_matches_fresh_solve_in_psnr_and_error_estimate(plan, images):
    operator = build_operator(plan)
    truth = solopix.load_images(images, plan.shape, seed=6)[0]
    buckets = simulate_buckets(operator, truth)
    reconstructor = make_reconstructor(operator)
    for count in range(operator.count - 320, operator.count + 1, 16):
        image = reconstructor.reconstruct_frame(truncate_buckets(buckets, count), NOISE)
        trust = reconstructor.estimate_error(truncate_buckets(buckets, count), NOISE)
    fresh_reconstructor = make_reconstructor(operator)
    assert (
        compute_psnr_db(image, truth)
        > compute_psnr_db(fresh_reconstructor.reconstruct_frame(buckets, NOISE), truth) - 0.1
    )
    assert trust.error == pytest.approx(fresh_reconstructor.estimate_error(buckets, NOISE).error, rel=0.25)


def test_live_error_estimate_reuses_cached_images(monkeypatch):
    operator = build_operator(RANDOM_PLAN)
    buckets = simulate_buckets(operator, solopix.load_images("shapes:1", (32, 32))[0])
    reconstructor = make_reconstructor(operator)
    buckets[368:] = np.random.default_rng(0).permutation(buckets)[368:] * 3
    for count in (368, 384, 400):
        reconstructor.reconstruct_frame(truncate_buckets(buckets, count), NOISE)
    monkeypatch.delattr(tv, "_minimize_tv")
    assert reconstructor.estimate_error(buckets, NOISE).doubt


@pytest.mark.parametrize("size", [(64, 256), (128, 128)])
@pytest.mark.parametrize("order", ["zigzag", "cake-cutting", "random"])
def test_tv_early_stopping_is_close_to_convergence(size, order, monkeypatch):
    operator = build_operator(Plan(size=size, order=order, ratio=0.1))
    truth = solopix.load_images("shapes:1", size, seed=11)[0]
    buckets = simulate_buckets(operator, truth)
    early_stop_db = compute_psnr_db(make_reconstructor(operator).reconstruct_frame(buckets, NOISE), truth)
    monkeypatch.setattr(tv, "_downsample_rows", lambda rows: None)
    monkeypatch.setattr(tv, "_TEXTURE_MARGIN", 1e6)
    monkeypatch.setattr(tv, "_TOLERANCE", 2e-4)
    assert (
        early_stop_db
        > compute_psnr_db(make_reconstructor(operator).reconstruct_frame(buckets, NOISE), truth) - 0.3
    )


def test_error_estimate_includes_unresolved_edges():
    operator = build_operator(HADAMARD_PLAN)
    for truth in solopix.load_images("glyphs:3", HADAMARD_PLAN.shape, seed=8):
        buckets = simulate_buckets(operator, truth)
        reconstructor = make_reconstructor(operator)
        estimated_error = reconstructor.estimate_error(buckets, NOISE).error
        true_error = np.std(reconstructor.reconstruct_frame(buckets, NOISE) - truth) / truth.std()
        assert 0.5 < estimated_error / true_error < 2


def test_orthonormal_systems_stay_valid_when_rows_change():
    operator = build_operator(RANDOM_PLAN.changed(pairs=False))
    orthonormalizer = Orthonormalizer(operator)
    image = np.random.default_rng(0).random((32, 32))
    row_sets = [np.arange(10), np.arange(300), np.arange(150), np.arange(0, 400, 2), np.arange(400)]
    for rows, system in [(rows, orthonormalizer.get_system(rows)) for rows in row_sets]:
        basis = system.rows.matrix
        assert np.allclose(basis @ basis.T, np.eye(len(rows)), atol=1e-5)
        assert np.allclose(
            system.compute_coefficients(operator.forward(image)[rows]), system.rows.forward(image), atol=1e-4
        )
        assert np.allclose(
            system.noise_gain, np.sum(system.compute_coefficients(np.eye(len(rows))) ** 2, axis=1)
        )


def test_frames_with_similar_noise_share_first_stage(monkeypatch):
    calls = []
    first_stage_class = iunet.FirstStage
    monkeypatch.setattr(iunet, "FirstStage", lambda *values: calls.append(0) or first_stage_class(*values))
    operator = build_operator(RANDOM_PLAN)
    reconstructor = make_reconstructor(operator, "iunet")
    for buckets in simulate_buckets(operator, solopix.load_images("shapes:1", (32, 32)).repeat(6, 0)):
        reconstructor.reconstruct_frame(buckets, NOISE)
    assert 1 <= len(calls) <= 2


def test_dense_block_matches_sequential_layers():
    torch.manual_seed(0)
    block = DenseBlock(6, 4, 0.0)
    features = torch.randn(2, 6, 8, 8)
    concatenated = features
    for layer in block.layers:
        concatenated = torch.cat([concatenated, layer(concatenated).relu()], 1)
    expected = features + block.merge(concatenated)
    actual = block(features)
    gradients = (
        torch.autograd.grad(result.square().sum(), list(block.parameters())) for result in (expected, actual)
    )
    assert all(torch.allclose(*pair, atol=1e-3) for pair in zip(*gradients, strict=True))
    assert torch.allclose(actual, expected, atol=1e-5)
    assert torch.allclose(block.eval()(features), expected, atol=1e-5)


def test_rank_bound_does_not_change_singular_values():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(90, 7)) @ rng.normal(size=(7, 60))
    expected_values, expected_vectors = compute_left_singular_vectors(matrix, 1e-10)
    values, vectors = compute_left_singular_vectors(matrix, 1e-10, 7)
    assert values == pytest.approx(expected_values)
    assert np.abs(expected_vectors.T @ vectors) == pytest.approx(np.eye(7), abs=1e-6)


@pytest.mark.parametrize("count", [400, 900])
@pytest.mark.parametrize("method", ["tv", "correlation"])
def test_insufficient_memory_error_suggests_usable_count(method, count, monkeypatch):
    operator = build_operator(RANDOM_PLAN.changed(count=count))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=3_000_000))
    with pytest.raises(
        solopix.SolopixError, match=rf"{count} patterns of 32x32 need .* GB .* hadamard"
    ) as error_info:
        make_reconstructor(operator, method).reconstruct_frame(np.ones((count, 1)), NOISE)
    suggested_count = int(str(error_info.value).partition("count of ")[2].split()[0])
    assert np.isfinite(
        make_reconstructor(operator, method).reconstruct_frame(
            truncate_buckets(np.ones((count, 1)), suggested_count), NOISE
        )
    ).all()


@pytest.mark.parametrize("function", [solopix.reconstruct, solopix.examine])
def test_run_warning_is_attributed_to_caller(function, tmp_path):
    run = solopix.import_run(np.zeros(64), patterns="hadamard", size=8, out=tmp_path / "run")
    with pytest.warns(solopix.RunWarning, match="no image") as caught:
        function(run)
    assert caught[0].filename == __file__
