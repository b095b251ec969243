import numpy as np
import pytest

import solopix
from solopix.sim_hardware.settings import IDEAL_BENCH_SETTINGS


def acquire_run(output_directory, rig="sim-dmd", plan=None, **bench):
    rig = solopix.load_rig(rig)
    plan = plan or solopix.Plan(patterns="random-binary", size=16, count=256)
    return solopix.acquire(plan, rig.changed(bench=rig.bench.changed(**bench)), output_directory, fast=True)


def get_pattern_readings(run):
    return np.concatenate([values[record.block.get_slots(2) >= 0] for record, values in run.readings()])


@pytest.mark.parametrize("rig", ["sim-dmd", "sim-projector"])
def test_reading_noise_is_3e_4_of_total(tmp_path, rig):
    first, second = (
        get_pattern_readings(acquire_run(tmp_path / f"{seed}", rig, seed=seed)) for seed in (1, 2)
    )
    noise = (first - second).std(axis=0) / np.sqrt(2)
    assert noise / first.sum(axis=1).mean() == pytest.approx([3e-4, 3e-4], rel=0.2)


def test_same_seed_gives_identical_samples(tmp_path):
    first, second = (acquire_run(tmp_path / name, seed=3) for name in "ab")
    common_count = min(first.sample_count, second.sample_count)
    assert np.array_equal(first.counts(0, common_count), second.counts(0, common_count))
    assert np.array_equal(first.buckets, second.buckets)


def test_lamp_drifts_1_percent_per_minute(tmp_path):
    run = acquire_run(tmp_path / "run", "sim-projector", solopix.Plan(size=32, count=400))
    times_s, white_levels = np.transpose(
        [(record.start / 20e3, (values[0] - values[1]).sum()) for record, values in run.readings()]
    )
    assert np.polyfit(times_s / 60, white_levels / white_levels[0], 1)[0] == pytest.approx(-0.01, rel=0.1)


@pytest.mark.parametrize(("material", "m22"), [("steel", 0.975), ("stone", 0.385), ("wood", 0.215)])
def test_ideal_bench_s1_follows_m22_and_wave_plate_angle(tmp_path, material, m22):
    for angle_deg, expected in ((0, m22), (22.5, 0), (45, -m22)):
        plan = solopix.Plan(size=8, wave_plate_deg=angle_deg)
        run = acquire_run(
            tmp_path / f"{angle_deg}", plan=plan, materials=f"{material},{material}", **IDEAL_BENCH_SETTINGS
        )
        assert solopix.reconstruct(run, "inverse", channel="s1_normalized") == pytest.approx(
            expected, abs=0.005
        )


def test_steel_on_stone_has_only_polarization_contrast(tmp_path):
    run = acquire_run(tmp_path / "run", plan=solopix.Plan(size=16))
    total, polarization = (
        solopix.reconstruct(run, "inverse", channel=channel) for channel in ("total", "polarization")
    )
    assert total.std() < 0.03 * total.mean()
    assert solopix.score(polarization, run.true_image("polarization")).psnr_db > 28


def test_speckle_decorrelates_reconstruction_from_scene(tmp_path):
    run = acquire_run(tmp_path / "run", "sim-scatter", solopix.Plan(patterns="random-binary", size=16))
    image = solopix.reconstruct(run, "tv", channel="polarization")
    assert abs(np.corrcoef(image.ravel(), run.true_image("polarization").ravel())[0, 1]) < 0.3


def test_moving_target_moves_between_frames(tmp_path):
    plan = solopix.Plan(size=8, frames=12, exposure_s=0.003)
    frames = solopix.reconstruct(
        acquire_run(tmp_path / "run", plan=plan, scene="moving", materials=None), "inverse"
    )
    first, last = (np.unravel_index(frame.argmax(), (8, 8)) for frame in frames[[0, -1]])
    assert first[1] >= 5 > last[1]
    assert last[0] >= 5
