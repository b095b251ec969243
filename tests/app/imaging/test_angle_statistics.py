import numpy as np
import pytest

import solopix
from solopix.app.imaging.statistics import (
    compute_contrast_to_noise,
    compute_region_statistics,
    sample_line_profile,
    subtract_angles,
)
from solopix.common.angles import wrap_angles

WHOLE_IMAGE = (0, 0, 32, 32)


def create_angles(mean_deg, seed=0):
    return wrap_angles(mean_deg + np.random.default_rng(seed).normal(0, 2, (32, 32)))


@pytest.mark.parametrize("mean_deg", [0, 45, 89, 90, -88])
def test_region_statistics_are_circular(mean_deg):
    statistics = compute_region_statistics(create_angles(mean_deg), WHOLE_IMAGE, "aop")
    assert wrap_angles(statistics.mean - mean_deg) == pytest.approx(0, abs=0.2)
    assert statistics.standard_deviation == pytest.approx(2, abs=0.1)


def test_contrast_to_noise_uses_the_shorter_arc():
    region, background = (
        compute_region_statistics(create_angles(mean), WHOLE_IMAGE, "aop") for mean in (87, -87)
    )
    assert compute_contrast_to_noise(region, background) == pytest.approx(3, abs=0.2)


def test_profile_is_continuous_at_90_degrees():
    angles = create_angles(90)
    angles[5, 9] = np.nan
    _, values = sample_line_profile(angles, (5, 0), (5, 31), "aop")
    assert np.nanmax(values) - np.nanmin(values) < 12
    assert np.isnan(values).any()


def test_reference_angles_are_resampled_as_vectors():
    reference = np.tile([89.0, -89.0], (8, 4))
    reference[:2, :2] = np.nan
    expected = np.full((4, 4), -2.0)
    expected[0, 0] = np.nan
    np.testing.assert_allclose(subtract_angles(np.full((4, 4), 88.0), reference), expected)


def test_angle_score_is_circular_and_counts_an_offset():
    truth = np.full((32, 32), 90.0)
    score = solopix.score(create_angles(90), truth, "aop")
    assert score.psnr_db == pytest.approx(20 * np.log10(90 / 2), abs=0.3)
    assert solopix.score(-truth, truth, "aop").ssim == pytest.approx(1)
    assert solopix.score(truth - 9, truth, "aop").psnr_db == pytest.approx(20)
