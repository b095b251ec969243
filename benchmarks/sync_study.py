"""Seeded runs on faulty simulated rigs: is a bucket ever out of sync or disturbed, yet verified?

python benchmarks/sync_study.py [RUNS [FIRST_SEED [RESULTS.jsonl]]]

Each trial is appended to the results file, so an interrupted study can be resumed.
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from solopix.app.studies.sync_trials import DISTURBANCES, SIGMA_LIMIT, SyncTrial, run_trial

MILD_FAULT_RATE = 0.01


def run_trials(seeds: range, results_path: Path | None) -> Iterator[SyncTrial]:
    """Yield each seed's trial, from `results_path` if it is already stored there."""
    if results_path is None:
        yield from map(run_trial, seeds)
        return
    with results_path.open("a+", encoding="utf-8") as file:
        file.seek(0)
        stored = {values["seed"]: SyncTrial(**values) for values in map(json.loads, file)}
        for seed in seeds:
            if seed not in stored:
                stored[seed] = run_trial(seed)
                print(json.dumps(asdict(stored[seed])), file=file, flush=True)
            yield stored[seed]


def main(run_count: int, first_seed: int, results_path: Path | None) -> None:
    """Print each notable trial, and then the totals."""
    trials = []
    for trial in run_trials(range(first_seed, first_seed + run_count), results_path):
        trials.append(trial)
        is_unfinished = trial.fault_rate <= MILD_FAULT_RATE and not (trial.completed and trial.verified)
        if is_unfinished or (trial.verified and trial.max_error_sigma > 6):
            print(trial, flush=True)
    errors = [trial.max_error_sigma for trial in trials if trial.verified]
    over_limit_count = sum(error > SIGMA_LIMIT for error in errors)
    mild = [trial for trial in trials if trial.fault_rate <= MILD_FAULT_RATE]
    print(f"{run_count} runs, {sum(trial.repeat_count for trial in trials)} blocks measured again")
    print(f"{len(errors)} verified, {over_limit_count} of them over {SIGMA_LIMIT} sigma")
    print(f"largest error in a verified run: {max(errors, default=0):.1f} sigma")
    print(f"with up to 1 % bad: {sum(trial.completed for trial in mild)} of {len(mild)} completed")
    for name in DISTURBANCES:
        drawn = [trial for trial in trials if trial.disturbance == name]
        print(
            f"{name}: {sum(trial.verified for trial in drawn)} of {len(drawn)} verified, "
            f"{sum(trial.disturbance_repeat_count > 0 for trial in drawn)} repeated a block as disturbed"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("run_count", type=int, nargs="?", default=1000)
    parser.add_argument("first_seed", type=int, nargs="?", default=0)
    parser.add_argument("results_path", type=Path, nargs="?")
    main(**vars(parser.parse_args()))
