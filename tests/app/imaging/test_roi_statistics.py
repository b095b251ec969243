import numpy as np
import pytest

from solopix.app.imaging.statistics import (
    compute_contrast_to_noise,
    compute_region_statistics,
    sample_line_profile,
)
from solopix.reconstruction.gain_offset import match_gain_and_offset

IMAGE = np.arange(24.0).reshape(4, 6)


def test_region_statistics_use_the_sample_standard_deviation():
    statistics = compute_region_statistics(IMAGE, (1, 2, 2, 3))
    assert statistics.mean == 12
    assert statistics.standard_deviation == pytest.approx(np.sqrt(58 / 5))
    assert statistics.pixel_count == 6


def test_region_statistics_skip_non_finite_pixels():
    image = np.array([[1, np.nan], [np.inf, 3]])
    assert compute_region_statistics(image, (0, 0, 2, 2)).mean == 2
    assert compute_region_statistics(image, (0, 0, 1, 2)) is None


def test_contrast_to_noise_matches_its_definition():
    image = np.array([[9.0, 11.0], [0.0, 4.0]])
    region, background = (compute_region_statistics(image, (row, 0, 1, 2)) for row in (0, 1))
    assert compute_contrast_to_noise(region, background) == pytest.approx(8 / np.sqrt(5))
    assert compute_contrast_to_noise(background, region) == pytest.approx(8 / np.sqrt(5))


def test_contrast_to_noise_is_infinite_without_noise():
    image = np.array([[1.0, 1.0], [0.0, 0.0]])
    assert (
        compute_contrast_to_noise(*(compute_region_statistics(image, (row, 0, 1, 2)) for row in (0, 1)))
        == np.inf
    )


def test_profile_visits_every_pixel_in_order_without_interpolation():
    distances, values = sample_line_profile(IMAGE, (2.5, 5.5), (2.5, 0.5))
    assert list(dict.fromkeys(values)) == [17, 16, 15, 14, 13, 12]
    assert distances[[0, -1]].tolist() == [0, 5]


def test_profile_reaches_the_image_corner():
    distances, values = sample_line_profile(IMAGE, (0, 0), (4, 6))
    assert values[[0, -1]].tolist() == [0, 23]
    assert distances[-1] == pytest.approx(np.sqrt(52))


def test_reference_is_fitted_but_never_inverted():
    assert match_gain_and_offset(0.1 * IMAGE + 7, IMAGE) == pytest.approx(IMAGE)
    assert match_gain_and_offset(-IMAGE, IMAGE) == pytest.approx(np.full_like(IMAGE, 11.5))
