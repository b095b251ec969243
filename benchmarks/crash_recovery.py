"""Measure the data loss when `solopix acquire` is killed at a random time after its directory appears.

python benchmarks/crash_recovery.py [KILLS [FIRST_SEED]]
"""

import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from solopix.app.studies.crash_trials import CrashTrialResult, run_crash_trial

# Arguments and maximum delay in seconds. Short plans end within the delay, so that kills also occur while
# a run is being created or finished.
SCENARIOS = (
    ("--rig sim-dmd --size 32 --frames 0", 3.0),
    ("--rig sim-dmd --size 16", 1.0),
    ("--rig sim-dmd --size 64 --patterns fourier --frames 0", 3.0),
    ("--rig sim-projector --size 8 --exposure-s 0.0167 --frames 0", 4.0),
    ("--rig sim-dmd --size 8", 0.02),
)
CONCURRENT_TRIALS = 4


def run_seeded_trial(seed: int) -> CrashTrialResult:
    """Run the scenario and the delay that `seed` selects."""
    arguments, max_delay_s = SCENARIOS[seed % len(SCENARIOS)]
    result = run_crash_trial(arguments, np.random.default_rng(seed).uniform(0, max_delay_s))
    if result.error:
        print(f"seed {seed}: {result.error}", file=sys.stderr)
    return result


def main(kill_count: int = 100, first_seed: int = 0) -> None:
    """Print a table of the results by run status."""
    with ThreadPoolExecutor(CONCURRENT_TRIALS) as pool:
        results = list(pool.map(run_seeded_trial, range(first_seed, first_seed + kill_count)))
    print("| Status after the kill | Runs | Intact | Maximum loss |\n|---|---|---|---|")
    for status, count in Counter(result.status for result in results).most_common():
        group = [result for result in results if result.status == status]
        intact_count = sum(result.is_intact for result in group)
        max_loss_s = max(result.lost_time_s for result in group)
        print(f"| {status} | {count} | {intact_count} | {max_loss_s:.2f} s |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
