"""Accuracy of `check` and `calibrate` on random simulated benches, whose true values they cannot access.

Run: python benchmarks/calibration_study.py [BENCHES]

Each bench is checked with no fault, one fault and two, and is then calibrated. Faults vary in severity.
"""

import sys

import numpy as np

import solopix
from solopix.app.studies.calibration_trials import (
    create_linear_rig,
    measure_calibration_errors,
    measure_fourier_loss_db,
    measure_fourier_psnr_db,
    run_check_trials,
)


def report_check_accuracy(seeds: range) -> None:
    """Print each misdiagnosis, the detection rates and the longest duration."""
    healthy, single, double = zip(*map(run_check_trials, seeds), strict=True)
    for seed, *trials in zip(seeds, healthy, single, double, strict=True):
        for trial in trials:
            if not trial.is_exact:
                print(f"  bench {seed}: {trial.injected} reported as {trial.reported}")
    print(
        f"false positives on healthy benches: {sum(not trial.is_exact for trial in healthy)} of {len(seeds)}"
    )
    for label, trials in (("one fault", single), ("two faults", double)):
        detected_count = sum(trial.is_detected for trial in trials)
        exact_count = sum(trial.is_exact for trial in trials)
        print(f"{label}: detected in {detected_count} of {len(seeds)}, and nothing else in {exact_count}")
    print(f"longest check: {max(trial.rig_time_s for trial in healthy + single + double):.0f} s", flush=True)


def report_calibration_errors(seeds: range) -> None:
    """Print the median and maximum error of each calibrated quantity."""
    errors = list(map(measure_calibration_errors, seeds))
    for name in ("gain ratio", "gamma", "delay (ms)", "s1_normalized"):
        values = [error[name] for error in errors if name in error]
        if values:
            print(f"{name}: median error {np.median(values):.4f}, largest {max(values):.4f}", flush=True)


def report_fourier_quality(seeds: range) -> None:
    """Print the PSNR of Fourier imaging with and without the calibrated gamma table."""
    rig = solopix.load_rig("sim-projector").changed(calibration=None)
    print(
        "Fourier on sim-projector: "
        f"{measure_fourier_psnr_db(rig, calibrate_first=False):.1f} dB uncalibrated, "
        f"{measure_fourier_psnr_db(rig):.1f} calibrated, "
        f"{measure_fourier_psnr_db(create_linear_rig(rig)):.1f} linear"
    )
    losses_db = np.array([measure_fourier_loss_db(seed) for seed in seeds])
    print(
        f"on {len(losses_db)} random benches: median loss {np.median(losses_db):.2f} dB, "
        f"largest {losses_db.max():.2f}, over 1 dB on {np.count_nonzero(losses_db > 1)}"
    )


if __name__ == "__main__":
    for report in (report_check_accuracy, report_calibration_errors, report_fourier_quality):
        report(range(int(sys.argv[1]) if sys.argv[1:] else 100))
