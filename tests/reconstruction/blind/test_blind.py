"""LRCS, CLR and the end-to-end networks, on simulated buckets."""

import numpy as np
import pytest

import solopix
from solopix import EncodingSettings, TrainingSettings, Watcher
from solopix.app.studies import regression_cells
from solopix.reconstruction.metrics import compute_psnr_db
from solopix.reconstruction.reconstructor import Reconstructor

TRAINING_IMAGES, TEST_IMAGES = (
    solopix.load_images(f"glyphs:{count}", (16, 16), seed=count) for count in (150, 12)
)
PATTERNS, OTHER_PATTERNS = np.random.default_rng(0).random((2, 100, 256))


def simulate_buckets(images, patterns=PATTERNS):
    return images.reshape(len(images), -1) @ patterns.T


def make_reconstructor(model):
    return Reconstructor(
        model.method, "total", None, model, pattern_count=model.pattern_count, column_count=1
    )


def reconstruct_frames(model, frames):
    return np.stack(list(map(make_reconstructor(model).reconstruct_frame, frames[..., None])))


def compute_mean_psnr_db(images, truths=TEST_IMAGES):
    return np.mean(list(map(compute_psnr_db, images, truths, strict=True)))


@pytest.fixture(scope="module")
def lrcs_model():
    return solopix.train("lrcs", TRAINING_IMAGES, buckets=simulate_buckets(TRAINING_IMAGES))


def test_lrcs_default_recipe_outperforms_paper_recipe(lrcs_model):
    paper_model = solopix.train(
        "lrcs",
        TRAINING_IMAGES,
        buckets=simulate_buckets(TRAINING_IMAGES),
        settings=TrainingSettings(recipe="paper"),
    )
    default_db, paper_db = (
        compute_mean_psnr_db(reconstruct_frames(model, simulate_buckets(TEST_IMAGES)))
        for model in (lrcs_model, paper_model)
    )
    assert paper_db > 15
    assert default_db > paper_db + 3


@pytest.mark.parametrize(("gain", "offset"), [(1, 40), (3e-3, 0.02), (-250, 1e4), (1.6, 0)])
def test_lrcs_tolerates_unknown_gain_and_offset(lrcs_model, gain, offset):
    baseline_db = compute_mean_psnr_db(reconstruct_frames(lrcs_model, simulate_buckets(TEST_IMAGES)))
    assert compute_mean_psnr_db(
        reconstruct_frames(lrcs_model, gain * simulate_buckets(TEST_IMAGES) + offset) / gain
    ) > min(baseline_db - 4, 26)


def test_lrcs_reconstructs_dark_objects_on_bright_background():
    cards = 0.8 - 0.7 * TRAINING_IMAGES
    stray_light = 20 * OTHER_PATTERNS[:, 0]
    model = solopix.train("lrcs", cards, buckets=simulate_buckets(cards) + stray_light)
    assert (
        compute_mean_psnr_db(
            reconstruct_frames(model, simulate_buckets(0.8 - 0.7 * TEST_IMAGES) + stray_light),
            0.8 - 0.7 * TEST_IMAGES,
        )
        > 27
    )


def test_lrcs_warns_on_buckets_of_other_patterns(lrcs_model):
    warnings = [
        [
            make_reconstructor(lrcs_model).check_model_fit(frame[:, None])
            for frame in simulate_buckets(TEST_IMAGES, patterns)
        ]
        for patterns in (PATTERNS, OTHER_PATTERNS)
    ]
    assert not any(warnings[0])
    assert all("has moved" in warning for warning in warnings[1])


def test_lrcs_rejects_misaligned_training_examples():
    with pytest.raises(solopix.SolopixError, match="do not predict their buckets"):
        solopix.train("lrcs", TRAINING_IMAGES, buckets=np.roll(simulate_buckets(TRAINING_IMAGES), 1, 0))


@pytest.mark.parametrize("count", [4, 29, 30])
def test_lrcs_trains_on_few_examples(count):
    model = solopix.train("lrcs", TRAINING_IMAGES, buckets=simulate_buckets(TRAINING_IMAGES), count=count)
    assert (
        compute_mean_psnr_db(
            reconstruct_frames(model, simulate_buckets(TRAINING_IMAGES[:4])), TRAINING_IMAGES[:4]
        )
        > 13
    )


@pytest.mark.parametrize(
    ("dataset", "example_count", "optics", "method", "min_psnr_db"),
    [
        ("mnist", 50, 51, "lrcs", 14.24 + 1.5),
        ("mnist", 200, 410, "lrcs", 22.15 + 3),
        ("cifar100", 200, 205, "lrcs", 16.50 + 4),
        ("mnist", 50, "trpe", "clr", 17.44),
        ("fashion-mnist", 500, "trpe", "clr", 22.95),
    ],
)
def test_paper_table_cells_reach_minimum_psnr(
    data, tmp_path, dataset, example_count, optics, method, min_psnr_db
):
    result = regression_cells.evaluate_on_simulated_buckets(
        method, dataset, example_count, optics, "fast", str(data), None, 200, tmp_path / "c"
    )
    assert result.metrics["psnr_db"] > min_psnr_db


@pytest.mark.parametrize("masks", [2, 3])
def test_phase_encoding_conserves_energy_and_decorrelates_object(masks):
    fields = solopix.encrypt(TEST_IMAGES, EncodingSettings(masks=masks))
    assert np.linalg.norm(fields, axis=1) == pytest.approx(np.linalg.norm(TEST_IMAGES, axis=(1, 2)))
    assert abs(np.corrcoef(np.abs(fields).ravel(), TEST_IMAGES.ravel())[0, 1]) < 0.15
    # The third mask changes only the phase.
    two_mask_fields = solopix.encrypt(TEST_IMAGES, EncodingSettings(masks=2))
    assert np.abs(fields) == pytest.approx(np.abs(two_mask_fields))
    assert np.allclose(fields, two_mask_fields) == (masks == 2)


def test_wang_tolerates_unknown_gain_and_offset():
    model = solopix.train(
        "wang",
        TRAINING_IMAGES,
        buckets=simulate_buckets(TRAINING_IMAGES),
        settings=TrainingSettings(steps=200),
    )
    baseline = reconstruct_frames(model, simulate_buckets(TEST_IMAGES))
    rescaled = reconstruct_frames(model, 2e-3 * simulate_buckets(TEST_IMAGES) + 0.3)
    assert (
        compute_mean_psnr_db(baseline) > compute_mean_psnr_db(TRAINING_IMAGES.mean(0) + 0 * TEST_IMAGES) + 3
    )
    assert all(
        np.corrcoef(a.ravel(), b.ravel())[0, 1] > 0.95 for a, b in zip(baseline, rescaled, strict=True)
    )


def test_resumed_training_gives_identical_weights(tmp_path):
    def train_model(out, watcher=None, seed=0):
        settings = TrainingSettings(steps=40, batch=8, seed=seed)
        return solopix.train(
            "wang",
            TRAINING_IMAGES,
            buckets=simulate_buckets(TRAINING_IMAGES),
            settings=settings,
            out=out,
            watcher=watcher,
        )

    def interrupt_training(done, total):
        if done == 17:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_model(tmp_path / "model", Watcher(interrupt_training))
    with pytest.raises(solopix.SolopixError, match="other images or settings"):
        train_model(tmp_path / "model", seed=1)
    steps = []
    resumed = train_model(tmp_path / "model", Watcher(lambda done, total: steps.append(done)))
    uninterrupted = train_model(None)
    assert steps[0] == 18
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert all(np.array_equal(resumed.arrays[name], values) for name, values in uninterrupted.arrays.items())
