"""Each pattern order, checked against its definition using the rendered exposures."""

import numpy as np
import pytest
import scipy.linalg
import scipy.ndimage

from solopix.patterns.build import build_patterns
from solopix.patterns.recipe import Recipe

SIZES = [(8, 8), (8, 16), (32, 16)]


def render_signs(order, size, **settings):
    return np.where(
        build_patterns(Recipe(order=order, size=size, pairs=False, **settings)).exposures(), 1, -1
    )


def count_sign_changes(rows):
    return np.count_nonzero(np.diff(rows), axis=-1)


@pytest.mark.parametrize("size", SIZES)
def test_natural_order_equals_sylvester_matrix(size):
    pixel_count = size[0] * size[1]
    assert np.array_equal(
        render_signs("natural", size).reshape(pixel_count, -1), scipy.linalg.hadamard(pixel_count)
    )


@pytest.mark.parametrize("size", SIZES)
def test_sequency_row_k_has_k_sign_changes(size):
    pixel_count = size[0] * size[1]
    assert np.array_equal(
        count_sign_changes(render_signs("sequency", size).reshape(pixel_count, -1)), np.arange(pixel_count)
    )


@pytest.mark.parametrize("size", SIZES)
def test_zigzag_order_matches_jpeg_scan(size):
    patterns = render_signs("zigzag", size)
    path = np.column_stack([count_sign_changes(patterns[:, :, 0]), count_sign_changes(patterns[:, 0])])
    assert path[:7].tolist() == [[0, 0], [0, 1], [1, 0], [2, 0], [1, 1], [0, 2], [0, 3]]
    assert (np.diff(path.sum(1)) >= 0).all()
    assert np.abs(np.diff(path, axis=0)).max() == 1


@pytest.mark.parametrize("size", SIZES)
def test_cake_cutting_order_sorts_by_region_count(size):
    region_counts = [
        sum(scipy.ndimage.label(pattern == sign)[1] for sign in (1, -1))
        for pattern in render_signs("cake-cutting", size)
    ]
    assert region_counts == sorted(region_counts)


@pytest.mark.parametrize("order", ["sequency", "zigzag", "cake-cutting", "random"])
def test_order_is_permutation_of_natural_order(order):
    assert np.array_equal(
        np.unique(render_signs(order, (8, 16)), axis=0), np.unique(render_signs("natural", (8, 16)), axis=0)
    )


def test_random_order_depends_on_seed_and_starts_with_white():
    first = render_signs("random", 16, seed=1)
    second = render_signs("random", 16, seed=2)
    assert (first[0] == 1).all()
    assert np.mean((first == second).all((1, 2))) < 0.05


def test_fourier_zigzag_order_sorts_by_frequency():
    rows = build_patterns(Recipe(patterns="fourier", size=16)).operator.adjoint(np.eye(256))
    peaks = np.abs(np.fft.fft2(rows)).reshape(256, -1).argmax(1)
    radius = np.hypot(*np.meshgrid(np.fft.fftfreq(16), np.fft.fftfreq(16))).ravel()[peaks]
    assert (np.diff(radius) >= -1e-12).all()


def test_haar_order_is_coarse_to_fine():
    exposures = build_patterns(Recipe(patterns="haar", size=16)).exposures()
    areas = np.count_nonzero(exposures.reshape(256, -1), axis=1)
    assert areas.tolist() == [256] * 4 + [64] * 12 + [16] * 48 + [4] * 192
