import numpy as np
import pytest
from PIL import Image

import solopix
from solopix.app.imaging import series
from solopix.app.imaging.live_messages import LiveRequest, LiveSource
from solopix.app.runs.cursor import RunCursor

FRAMES = np.random.default_rng(0).random((5, 8, 8))


def ignore_arguments(*arguments):
    pass


@pytest.fixture
def cursor(tmp_path):
    plan = solopix.Plan(size=8, order="natural")
    buckets = solopix.build_patterns(plan).operator.forward(FRAMES)
    return RunCursor(solopix.import_run(buckets, patterns="hadamard", size=8, out=tmp_path / "run"))


@pytest.fixture
def live_request(cursor):
    return LiveRequest(LiveSource.from_header(cursor.run.header, None), "orthonormal", "total", None)


def test_video_applies_the_moving_average_and_frame_step(cursor, live_request, tmp_path):
    series.save_video(cursor, live_request, tmp_path / "video.npy", 2, 2, ignore_arguments, ignore_arguments)
    expected = [FRAMES[0], FRAMES[1:3].mean(0), FRAMES[3:5].mean(0)]
    np.testing.assert_allclose(np.load(tmp_path / "video.npy"), expected, atol=1e-5)


def test_animation_duration_scales_with_the_frame_step(cursor, live_request, tmp_path):
    series.save_video(cursor, live_request, tmp_path / "video.gif", 1, 3, ignore_arguments, ignore_arguments)
    with Image.open(tmp_path / "video.gif") as animation:
        assert animation.n_frames == 2
        assert animation.info["duration"] == 300


def test_oversized_video_is_rejected(cursor, live_request, tmp_path, monkeypatch):
    monkeypatch.setattr(series, "_MAX_VIDEO_BYTES", 1000)
    with pytest.raises(solopix.SolopixError, match=r"5 frames take .* over the limit"):
        series.save_video(
            cursor, live_request, tmp_path / "video.tif", 1, 1, ignore_arguments, ignore_arguments
        )
    assert not (tmp_path / "video.tif").exists()


def test_cancelled_video_writes_no_file(cursor, live_request, tmp_path):
    def cancel_at_third_frame(completed_count, total_count):
        if completed_count == 2:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        series.save_video(
            cursor, live_request, tmp_path / "video.tif", 1, 1, cancel_at_third_frame, ignore_arguments
        )
    assert not (tmp_path / "video.tif").exists()


def test_quality_curve_scores_against_the_reference(cursor, live_request):
    curve = series.compute_quality_curve(
        cursor, live_request, cursor.get_last_position(), FRAMES[-1], ignore_arguments, ignore_arguments
    )
    assert curve.reference_name == "the reference"
    assert curve.bucket_counts[-1] == 64
    assert curve.psnr_db[0] < 15
    assert curve.psnr_db[-1] > 80
