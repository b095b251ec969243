"""Compare solopix with other libraries, on the same data and threads.

Run: python benchmarks/peers.py [JOB...]

It prints a Markdown table for each job, and needs the `peers` extra. By default it runs every job, in about
four minutes.
"""

import pkgutil
import sys
import warnings

JOBS = {
    "tv": "peers_tv:benchmark_tv",
    "inverse": "peers_linear:benchmark_inverse",
    "regression": "peers_linear:benchmark_regression",
    "orthonormalize": "peers_linear:benchmark_orthonormalization",
    "block": "peers_live:benchmark_incremental_update",
    "iunet": "peers_iunet:benchmark_iunet",
    "video": "peers_live:benchmark_video",
}

if __name__ == "__main__":
    if unknown_jobs := [job for job in sys.argv[1:] if job not in JOBS]:
        sys.exit(f"There is no job '{unknown_jobs[0]}'. Choose from: {', '.join(JOBS)}.")
    warnings.simplefilter("ignore")
    for job in sys.argv[1:] or JOBS:
        print(f"\n## {job}\n", flush=True)
        pkgutil.resolve_name(JOBS[job])()
