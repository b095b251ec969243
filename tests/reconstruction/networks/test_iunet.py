"""IU-net training, the shipped models, and designed patterns."""

import numpy as np
import pytest

import solopix
from solopix import Plan, TrainingSettings, Watcher
from solopix.app.studies.polarization_cells import evaluate_method
from solopix.app.studies.shipped_model_trials import (
    count_blank_outcomes,
    measure_digit_psnr_db,
    measure_warning_rates,
)

PLAN = Plan(patterns="random-binary", size=16, count=40)
TRAINING_IMAGES, TEST_IMAGES = (
    solopix.load_images(f"glyphs:{count}", (16, 16), seed=count) for count in (600, 20)
)


def measure_psnr_db(method, model, plan=PLAN, **scene):
    return evaluate_method(
        method, model, solopix.build_patterns(plan).operator, TEST_IMAGES, **scene
    ).metrics["psnr_db"]


@pytest.mark.parametrize(("recipe", "min_improvement_db"), [("fast", 5), ("paper", 1)])
def test_recipe_outperforms_tv_independently_of_materials(recipe, min_improvement_db):
    snapshots = []
    settings = TrainingSettings(recipe=recipe, steps=80 if recipe == "fast" else 250)
    model = solopix.train(
        "iunet", TRAINING_IMAGES, like=PLAN, settings=settings, watcher=Watcher(show=snapshots.append)
    )
    assert len(snapshots) == 20
    assert snapshots[-1].images.shape == (2, 6, 16, 16)
    assert snapshots[-1].loss < snapshots[0].loss
    assert snapshots[-1].validation_db > 12
    baseline_db = measure_psnr_db("iunet", model)
    assert baseline_db > measure_psnr_db("tv", None) + min_improvement_db
    assert measure_psnr_db("iunet", model, materials="stone,wood") == pytest.approx(baseline_db, abs=0.1)
    with pytest.raises(solopix.SolopixError, match="trained for other patterns"):
        measure_psnr_db("iunet", model, PLAN.changed(seed=1))


def test_resumed_training_gives_identical_weights(tmp_path):
    def train_model(out, report=lambda done, total: None):
        settings = TrainingSettings(steps=6, batch=2)
        return solopix.train(
            "iunet", TRAINING_IMAGES[:60], settings=settings, out=out, watcher=Watcher(report)
        )

    def interrupt_training(done, total):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_model(tmp_path / "model", interrupt_training)
    resumed = train_model(tmp_path / "model")
    uninterrupted = train_model(None)
    assert all(np.array_equal(resumed.arrays[name], values) for name, values in uninterrupted.arrays.items())


def test_shipped_models_total_at_most_10_mb():
    from solopix.reconstruction.model import SHIPPED_MODELS

    assert sum(path.stat().st_size for path in SHIPPED_MODELS.values()) <= 10e6


@pytest.mark.parametrize(("count", "min_psnr_db"), [(62, 23), (246, 31)])
def test_characters_model_generalizes_to_unseen_patterns(data, count, min_psnr_db):
    assert measure_digit_psnr_db(str(data), "iunet", count, image_count=30) > min_psnr_db


def test_characters_model_flags_out_of_distribution_objects(data):
    rates = measure_warning_rates(
        str(data), solopix.load_model("characters"), seed_count=1, images_per_seed=10
    )
    assert rates["digits"] <= 0.1
    assert rates["fashion-mnist"] >= 0.7


def test_characters_model_never_draws_on_a_blank_scene_without_warning():
    counts = count_blank_outcomes(solopix.load_model("characters"), seed_count=2, images_per_seed=20)
    assert counts["structured"] == 0
    assert counts["constant"] >= 36


def test_characters_model_is_flagged_if_it_draws_on_a_blank_scene(monkeypatch):
    # Bypass the constant fit, so that the network's own output is assessed.
    monkeypatch.setattr("solopix.reconstruction.reconstructor.is_constant_within_noise", lambda *_: False)
    counts = count_blank_outcomes(solopix.load_model("characters"), seed_count=1, images_per_seed=10)
    assert counts["warned"] == 10


def test_designed_patterns_are_binary_stored_and_outperform_random(tmp_path):
    plan = PLAN.changed(patterns="designed")
    exposures = solopix.build_patterns(plan).exposures()
    assert set(np.unique(exposures)) == {0, 255}
    assert np.array_equal(solopix.build_patterns(plan.changed(count=9)).exposures(), exposures[:18])
    assert measure_psnr_db("tv", None, plan) > measure_psnr_db("tv", None) + 2

    np.save(images_path := tmp_path / "images.npy", TRAINING_IMAGES)
    run = solopix.acquire(plan.changed(design_images=str(images_path)), out=tmp_path / "run", fast=True)
    images_path.unlink()
    image = solopix.reconstruct(run.folder, channel="polarization")
    assert np.corrcoef(image.ravel(), run.true_image("polarization").ravel())[0, 1] > 0.85
    assert np.array_equal(solopix.replay(run.folder, tmp_path / "again").buckets, run.buckets)
