"""Least-squares fitting of a gain and an offset."""

import numpy as np
import pytest

from solopix.reconstruction.gain_offset import (
    fit_gain_and_offset,
    match_gain_and_offset,
    restore_gain_and_offset,
)

IMAGE = np.random.default_rng(0).random((8, 8))


def test_fit_matches_weighted_least_squares():
    responses, flat, values, weight = np.random.default_rng(1).random((4, 20))
    expected = np.linalg.lstsq(np.c_[responses, flat] * weight[:, None], values * weight)[0]
    assert np.array(fit_gain_and_offset(responses, flat, values, weight)) == pytest.approx(expected)


@pytest.mark.parametrize(("flat_scale", "expected"), [(0, [5, 0]), (1e-16, [5, 0]), (2, [1, 2])])
def test_fit_of_dependent_columns_has_minimum_norm(flat_scale, expected):
    responses = IMAGE.ravel()
    actual = fit_gain_and_offset(responses, flat_scale * responses, 5 * responses)
    assert np.array(actual) == pytest.approx(expected, abs=1e-9)


def test_restore_fits_each_image_separately():
    patterns = np.random.default_rng(1).random((20, 64))
    expected = np.stack([3 * IMAGE - 1, -IMAGE.T + 2])
    images = np.stack([IMAGE, IMAGE.T])
    responses, values = (stack.reshape(2, -1) @ patterns.T for stack in (images, expected))
    scaled, residuals = restore_gain_and_offset(images, responses, patterns.sum(1), values)
    assert scaled == pytest.approx(expected)
    assert residuals == pytest.approx(np.zeros((2, 20)), abs=1e-9)


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_match_is_independent_of_units_and_ignores_nan(scale):
    target = IMAGE.copy()
    target[0] = np.nan
    assert match_gain_and_offset(scale * (IMAGE + 100), target) == pytest.approx(IMAGE)


@pytest.mark.parametrize("source", [-IMAGE, np.zeros((8, 8)), np.full((8, 8), 0.1)])
def test_match_of_inverted_or_uniform_image_is_target_mean(source):
    assert match_gain_and_offset(source, IMAGE) == pytest.approx(np.full((8, 8), IMAGE.mean()))
