"""Exposures per second on `sim-projector`, at one refresh each and with no sync line.

Run: python benchmarks/projector_throughput.py

The 2,048 exposures of a 32x32 Hadamard run are counted. The time is the simulated clock's, from connecting
until the run has ended. It includes the pulse test, the probe, markers and repeated blocks.
"""

import numpy as np

from solopix.app.studies.throughput_trials import measure_projector_throughput

SEED_COUNT = 20

if __name__ == "__main__":
    for fraction in (0, 0.01):
        rates = [measure_projector_throughput(fraction, seed) for seed in range(SEED_COUNT)]
        print(f"{fraction:.0%} bad refreshes: median {np.median(rates):.1f}, minimum {min(rates):.1f}")
