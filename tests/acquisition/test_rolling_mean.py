import numpy as np
import pytest

from solopix.acquisition.rolling_mean import RollingMean, average_frames

FRAMES = np.random.default_rng(0).random((5, 4, 2))
NOISE = np.array([1.0, 2.0])
COLUMNS = slice(0, 2)


def test_rolling_mean_averages_the_latest_frames_of_each_bucket():
    rolling_mean = RollingMean(np.full((4, 2), np.nan), 3)
    rolling_mean.add_buckets(slice(0, 2), COLUMNS, FRAMES[0, :2])
    mean, noise = rolling_mean.compute_mean(NOISE)
    assert np.isnan(mean[2:]).all()
    assert noise == pytest.approx(NOISE)

    rolling_mean.add_buckets(slice(2, 4), COLUMNS, FRAMES[0, 2:])
    for frame in FRAMES[1:4]:
        rolling_mean.add_buckets(slice(0, 4), COLUMNS, frame)
    rolling_mean.add_buckets(slice(0, 2), COLUMNS, FRAMES[4, :2])
    mean, noise = rolling_mean.compute_mean(NOISE)
    assert mean == pytest.approx(np.vstack([FRAMES[2:, :2].mean(0), FRAMES[1:4, 2:].mean(0)]))
    assert noise == pytest.approx(NOISE / np.sqrt(3))


def test_average_of_stored_frames_ignores_unmeasured_buckets():
    frames = FRAMES.copy()
    frames[0, 1] = np.nan
    frames[:, 3] = np.nan
    mean, noise = average_frames(frames, NOISE)
    assert mean[0] == pytest.approx(FRAMES[:, 0].mean(0))
    assert mean[1] == pytest.approx(FRAMES[1:, 1].mean(0))
    assert np.isnan(mean[3]).all()
    assert noise == pytest.approx(NOISE / 2)
    assert average_frames(frames, None)[1] is None
