"""The ViALUX driver's exposure rate from preloaded patterns, and its agreement with a slow run.

Run: python benchmarks/dmd_throughput.py

The whole engine runs with the real ViALUX and NI drivers on their emulators, three channels at 133,333 S/s.

Rate: the exposures of all frames but the first, over the simulated time from the end of the first frame
until the devices are closed. Markers, gaps, USB commands and repeated blocks count as time, but not as
exposures. Computation takes no simulated time.

Error: the largest difference of any one bucket, in any of those frames and on either detector, from the
same bucket at 1 ms per exposure. Nothing is averaged or rescaled. A Hadamard bucket may be zero, so its
error is relative to that detector's largest bucket; an unpaired random bucket's is relative to itself.
On the quiet bench the detectors' noise and the lamp's drift are off, since with them no two runs agree at
any speed; every other imperfection stays. The dark bench also has no mains flicker.
"""

from solopix import Plan
from solopix.app.studies.throughput_trials import measure_dmd_throughput

HADAMARD = Plan(size=64, frames=11)
RANDOM = Plan(patterns="random-binary", pairs=False, size=64, count=8192, frames=11)
CASES = (
    (HADAMARD, 5e-6, "quiet"),
    (HADAMARD, 2e-6, "quiet"),
    (HADAMARD, 2e-6, "default"),
    (HADAMARD.changed(size=32), 2e-6, "quiet"),
    (RANDOM, 2e-6, "quiet"),
    (RANDOM, 1e-6, "dark"),
)


def main() -> None:
    """Print one row for each case."""
    print("patterns       size  time constant  bench    exposures/s    error  first upload  later uploads")
    for plan, time_constant_s, bench_name in CASES:
        result = measure_dmd_throughput(plan, time_constant_s, bench_name)
        print(
            f"{plan.patterns:<14} {plan.shape[0]:>4}  {time_constant_s * 1e6:>10g} us  "
            f"{bench_name:<7}  {result.exposures_per_s:>11,.0f}  {result.error:>7.3%}  "
            f"{result.first_upload_s:>10.2f} s  {result.later_upload_s:>11.2f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
