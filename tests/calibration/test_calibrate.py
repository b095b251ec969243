import shutil

import pytest

import solopix
from solopix import Guide, Plan
from solopix.app.studies.calibration_trials import (
    create_linear_rig,
    measure_calibration_errors,
    measure_fourier_psnr_db,
)
from solopix.sim_hardware.registry import BUILT_IN_RIGS


def create_rig(name="sim-dmd", **bench):
    rig = solopix.load_rig(name)
    return rig.changed(bench=rig.bench.changed(**bench))


def compute_mean_s1_normalized(run):
    return solopix.reconstruct(run, "inverse", channel="s1_normalized").mean()


@pytest.mark.parametrize("seed", range(3))
def test_calibration_errors_are_within_limits_on_random_benches(seed):
    limits = {"gain ratio": 0.01, "gamma": 0.05, "delay (ms)": 1, "s1_normalized": 0.02}
    errors = measure_calibration_errors(seed)
    for name, error in errors.items():
        assert error < limits[name], name


def test_calibrated_projector_matches_linear_projector_psnr():
    rig = create_rig("sim-projector", gamma=2.8)
    linear_db = measure_fourier_psnr_db(create_linear_rig(rig))
    rig = solopix.calibrate(rig, fast=True)
    assert measure_fourier_psnr_db(rig, calibrate_first=False) > linear_db - 1
    # Four phase steps cancel most of a gamma error; three do not.
    with_table_db, without_table_db = (
        measure_fourier_psnr_db(variant, calibrate_first=False, phase_steps=3)
        for variant in (rig, rig.changed(calibration=rig.calibration.changed(gamma_table=None)))
    )
    assert with_table_db > without_table_db + 5


def test_calibration_recovers_bench_parameters():
    rig = create_rig("sim-projector", white_v=0.3, plate_zero_deg=7, polarizer_deg=0, time_constant_s=1e-3)
    rig = solopix.calibrate(rig, fast=True)
    calibration = rig.calibration
    assert rig.detector["range_v"] == 1
    assert calibration.dark_v == pytest.approx((0.02, -0.012), abs=1e-3)
    assert calibration.plate_zero_deg == pytest.approx(7, abs=0.2)
    assert calibration.refresh_s == pytest.approx(1 / 59.94, rel=2e-4)
    assert calibration.time_constant_s == pytest.approx(1e-3, rel=0.2)


def test_calibration_shortens_exposure_and_corrects_flat_field(tmp_path):
    rig = create_rig("sim-projector", unevenness=0.4, scene="white")
    before = solopix.acquire(Plan(size=8), rig, tmp_path / "before", fast=True)
    after = solopix.acquire(Plan(size=8), solopix.calibrate(rig, fast=True), tmp_path / "after", fast=True)
    assert after.header.timing.exposure_s == pytest.approx(1 / 60, rel=1e-3)
    assert after.summary()["verified"]
    assert after.summary()["calibration"]
    assert not before.summary()["calibration"]
    uneven, even = (solopix.reconstruct(run, "inverse") for run in (before, after))
    assert uneven.std() > 0.05 * uneven.mean()
    assert even.std() < 0.01 * even.mean()


def test_saved_calibration_preserves_comments_and_rejects_changed_settings(tmp_path):
    path = shutil.copyfile(BUILT_IN_RIGS["sim-dmd"], tmp_path / "rig.toml")
    path.write_text("# µ-bench\n" + path.read_text("utf-8"), "utf-8")
    solopix.calibrate(path, fast=True)
    rig = solopix.calibrate(path, fast=True)
    assert solopix.load_rig(path) == rig
    assert path.read_text("utf-8").startswith("# µ-bench")
    with pytest.raises(solopix.SolopixError, match=r"sample_rate_hz was 50000\.0 and is 20000"):
        solopix.acquire(rig=rig.changed(detector=rig.detector | {"sample_rate_hz": 20e3}), fast=True)


def test_failed_calibration_does_not_modify_rig_file(tmp_path):
    path = shutil.copyfile(BUILT_IN_RIGS["sim-dmd"], tmp_path / "rig.toml")
    text = path.read_text("utf-8") + "modulated = false\n"
    path.write_text(text, "utf-8")
    with pytest.raises(solopix.SolopixError, match="no-modulation"):
        solopix.calibrate(path, fast=True)
    assert path.read_text("utf-8") == text


def test_skipped_steps_leave_fields_unset():
    calibration = solopix.calibrate(create_rig(), Guide(ask=lambda prompt: False), fast=True).calibration
    assert (calibration.flat, calibration.gain_ratio, calibration.dark_v) == (None, None, None)
    assert calibration.exposure_s


@pytest.mark.parametrize("flipped", [False, True])
def test_aim_fits_field_to_object(tmp_path, flipped):
    rig = create_rig(scene="glyph:F", materials=None, scene_area=(0.1, 0.55, 0.3, 0.3))
    rig = rig.changed(display=rig.display | {"flip_horizontal": flipped})
    lit_fractions = []
    for name, variant in (("whole", rig), ("aimed", solopix.calibrate(rig, aim=True, fast=True))):
        run = solopix.acquire(Plan(size=32), variant, tmp_path / name, fast=True)
        image = solopix.reconstruct(run, "inverse")
        lit = image > image.max() / 2
        lit_fractions.append(lit.mean())
    assert lit_fractions[1] > 3 * lit_fractions[0]
    assert lit[1:-1, 1:-1].sum() == lit.sum()


def test_aim_without_object_keeps_field():
    rig = create_rig(scene="white")
    rig = rig.changed(display=rig.display | {"field_height_px": 256})
    assert solopix.calibrate(rig, aim=True, fast=True).display == rig.display


def test_reprocess_applies_new_calibration_without_modifying_run(tmp_path):
    rig = create_rig(gain_ratio=0.7, scene="white", materials="stone,stone")
    run = solopix.acquire(Plan(size=8), rig, tmp_path / "run", fast=True)
    original_files = {path: path.read_bytes() for path in run.folder.iterdir()}
    calibrated = solopix.calibrate(rig, fast=True)
    assert compute_mean_s1_normalized(run) > 0.5
    assert compute_mean_s1_normalized(solopix.reprocess(run, calibrated)) == pytest.approx(0.385, abs=0.01)
    assert original_files == {path: path.read_bytes() for path in run.folder.iterdir()}
    with pytest.raises(solopix.SolopixError, match="other settings"):
        solopix.reprocess(run, solopix.calibrate("sim-projector", fast=True))


def test_reprocess_applies_new_averaging_window(tmp_path):
    run = solopix.acquire(Plan(size=8), create_rig(time_constant_s=1.5e-4), tmp_path / "run", fast=True)
    assert solopix.reprocess(run, window=run.header.timing.window).buckets == pytest.approx(run.buckets)
    reprocessed = solopix.reprocess(run, window=(0.7, 0.9))
    with pytest.warns(solopix.RunWarning, match="still changing"):
        images = [
            solopix.reconstruct(variant, "inverse", channel="parallel") for variant in (run, reprocessed)
        ]
    default_db, settled_db = (solopix.score(image, run.true_image("parallel")).psnr_db for image in images)
    assert settled_db > default_db + 1
