"""Time to come within 0.3 dB of the converged TV image, from noise-free buckets.

solopix is timed for its whole default call, with its own stopping rule. Each peer is stopped by an oracle, at
the first iteration that reaches the target PSNR, with the best of a grid of settings. Set-up is not timed.
Peers work in float32 on a problem of unit variance, with the flat component removed. Each is run twice: on
the raw patterns (for Hadamard, two matrix products), and on solopix's orthonormal rows.
"""

import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from unittest.mock import patch

import deepinv
import numpy as np
import pylops
import pyproximal
import scipy.linalg
import torch
from peers_common import (
    NO_NOISE,
    build_operator,
    build_reconstructor,
    format_case,
    format_milliseconds,
    format_ratio,
    load_camera_image,
    print_header,
    print_row,
    time_call_s,
    time_median_call_s,
)
from pyproximal.optimization.primaldual import PrimalDual

from solopix.patterns.operators import DenseOperator, LinearMap, Operator, gather_entries, scatter_entries
from solopix.reconstruction.metrics import compute_psnr_db
from solopix.reconstruction.orthonormalize import Orthonormalizer, remove_flat_component

CASES = (
    ("random-binary", 32, 0.4),
    ("random-binary", 64, 0.25),
    ("hadamard", 128, 0.1),
    ("hadamard", 256, 0.1),
)
TOLERANCE_DB = 0.3
REFERENCE_ITERATIONS = 2000
TIMEOUT_S = 0.3

Solver = Callable[[int], np.ndarray]
"""Returns the image after a given number of iterations."""


@dataclass(frozen=True, eq=False)
class Problem:
    """A normalized reconstruction problem, as given to a peer."""

    rows: LinearMap
    """The operator, scaled to unit norm."""
    orthonormal: bool
    values: np.ndarray
    compute_quality_db: Callable[[np.ndarray], float]

    @classmethod
    def from_ground_truth(cls, rows: LinearMap, orthonormal: bool, ground_truth: np.ndarray) -> Problem:
        """Simulate noise-free buckets, remove their flat component and scale them to unit variance."""
        values = rows.forward(ground_truth)
        flat = rows.forward(np.ones_like(ground_truth))
        level = flat @ values / (flat @ flat)
        detail = remove_flat_component(values, flat)
        scale = np.linalg.norm(detail) / math.sqrt(ground_truth.size)
        return cls(
            rows,
            orthonormal,
            (detail / scale).astype(np.float32),
            lambda image: compute_psnr_db(level + scale * image.reshape(ground_truth.shape), ground_truth),
        )

    @property
    def initial_image(self) -> np.ndarray:
        """The back-projection of the buckets."""
        return self.rows.adjoint(self.values)

    def as_pylops(self) -> pylops.LinearOperator:
        """Return the rows as a float32 PyLops operator."""
        rows = self.rows
        return pylops.FunctionOperator(
            lambda image: rows.forward(image.reshape(rows.shape).astype(np.float32, copy=False)),
            lambda values: rows.adjoint(values.astype(np.float32, copy=False)).ravel(),
            len(self.values),
            math.prod(rows.shape),
            dtype="float32",
        )


class SeparableHadamard:
    """Hadamard rows applied in the usual way, as two matrix products."""

    def __init__(self, side: int, index: np.ndarray) -> None:
        self.shape = (side, side)
        self._index = index
        self._matrix = (scipy.linalg.hadamard(side) / math.sqrt(side)).astype(np.float32)

    def forward(self, image: np.ndarray) -> np.ndarray:
        """Return the selected coefficients of `image`."""
        return gather_entries(self._matrix @ image @ self._matrix, self._index)

    def adjoint(self, values: np.ndarray) -> np.ndarray:
        """Return the image with the coefficients `values`."""
        return self._matrix @ scatter_entries(values, self._index, self.shape) @ self._matrix


class Projection(pyproximal.ProxOperator):
    """Projection onto the images that satisfy orthonormal rows. PyProximal's `AffineSet` is slower."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.as_pylops(), False)
        self._values = problem.values

    def __call__(self, x: np.ndarray) -> float:
        """Return the indicator function at a feasible point."""
        return 0.0

    def prox(self, x: np.ndarray, tau: float) -> np.ndarray:
        """Return the projection of `x`."""
        return x + self.Op.rmatvec(self._values - self.Op.matvec(x))


def create_primal_dual_solver(problem: Problem, step: float, weight: float | None = None) -> Solver:
    """Return a primal-dual solver. With a `weight`, the rows are stacked under the gradient.

    They then need not be orthonormal.
    """
    initial_image = problem.initial_image.ravel()
    linear_operator = pylops.Gradient(problem.rows.shape, edge=False, kind="forward", dtype="float32")
    data_term = Projection(problem)
    norms = pyproximal.L21(ndim=2)
    squared_norm_bound = 8.0
    if weight:
        linear_operator = pylops.VStack([linear_operator, weight * problem.as_pylops()], dtype="float32")
        exact = pyproximal.L2(b=weight * problem.values, sigma=1e4)
        norms = pyproximal.VStack([norms, exact], nn=[2 * len(initial_image), len(problem.values)])
        data_term = pyproximal.Box(-1e9, 1e9)
        squared_norm_bound = 8 + 0.8 * weight**2
    return lambda count: PrimalDual(
        data_term, norms, linear_operator, initial_image, step, 1 / (squared_norm_bound * step), niter=count
    )


def iterate_pyproximal_solvers(problem: Problem) -> Iterator[Solver]:
    """Yield a primal-dual solver for each setting in the grid."""
    for step, weight in product(
        (0.25, 0.35, 0.5, 0.18, 0.12, 0.08, 0.05), [None] if problem.orthonormal else (4, 2, 8)
    ):
        yield create_primal_dual_solver(problem, step, weight)


def iterate_pylops_solvers(problem: Problem) -> Iterator[Solver]:
    """Yield a split Bregman solver for each setting in the grid."""
    initial_image = problem.initial_image.ravel()
    shape = problem.rows.shape
    derivatives = [pylops.FirstDerivative(shape, axis, kind="forward", dtype="float32") for axis in (0, 1)]
    for mu, threshold, inner_iteration_count in product((30, 300), (0.3, 1), (3, 8)):
        solve = partial(
            pylops.optimization.sparsity.splitbregman,
            problem.as_pylops(),
            problem.values,
            derivatives,
            x0=initial_image,
            niter_inner=1,
            mu=mu,
            epsRL1s=[threshold] * 2,
            iter_lim=inner_iteration_count,
        )
        yield lambda count, solve=solve: solve(niter_outer=count)[0]


def iterate_deepinv_solvers(problem: Problem) -> Iterator[Solver]:
    """Yield an ADMM or FISTA solver for each setting in the grid."""
    rows = problem.rows
    values = torch.from_numpy(problem.values)[None]
    physics = deepinv.physics.LinearPhysics(
        A=lambda x, **_: torch.from_numpy(rows.forward(x[0, 0].numpy()))[None],
        A_adjoint=lambda y, **_: torch.from_numpy(rows.adjoint(y[0].numpy()))[None, None],
        max_iter=4,
    )
    if problem.orthonormal:
        physics.prox_l2 = lambda z, y, gamma, **_: z + physics.A_adjoint(y - physics.A(z)) / (1 + 1 / gamma)

    def solve(name: str, step: float, threshold: float, inner_iteration_count: int, count: int) -> np.ndarray:
        prior = deepinv.optim.TVPrior(n_it_max=inner_iteration_count)
        prior.TVModel.tau = 0.3
        model = deepinv.optim.optim_builder(
            name,
            prior=prior,
            data_fidelity=deepinv.optim.L2(),
            max_iter=count,
            early_stop=False,
            params_algo={"stepsize": step, "lambda": threshold / step, "a": 3},
        )
        with torch.no_grad():
            return model(values, physics).numpy()

    for threshold, inner_iteration_count in product((0.3, 0.1, 0.03), (3, 8)):
        yield partial(solve, "ADMM", 1e3, threshold, inner_iteration_count)
    for threshold in (0.03, 0.01):
        yield partial(solve, "FISTA", 1.0, threshold, 3)


def find_minimum_iterations(
    solve: Solver, is_acceptable: Callable[[np.ndarray], bool], timeout_s: float
) -> int | None:
    """Return about the fewest iterations that give an acceptable image, or None after `timeout_s`."""
    insufficient_count = 0
    count = 4
    start_s = time.perf_counter()
    while not is_acceptable(solve(count)):
        if (elapsed_s := time.perf_counter() - start_s) > timeout_s:
            return None
        insufficient_count = count
        count = min(2 * count, math.ceil(1.2 * count * timeout_s / elapsed_s))
        start_s = time.perf_counter()
    while count - insufficient_count > max(1, count // 16):
        middle = (insufficient_count + count) // 2
        if is_acceptable(solve(middle)):
            count = middle
        else:
            insufficient_count = middle
    return count


def time_fastest_solver_s(solvers: Iterator[Solver], problem: Problem, target_db: float) -> float:
    """Return the shortest time to reach `target_db`, or infinity if every solver times out."""
    fastest_s = math.inf
    fastest_call = None
    for solve in solvers:
        count = find_minimum_iterations(
            solve, lambda image: problem.compute_quality_db(image) >= target_db, min(fastest_s, TIMEOUT_S)
        )
        if count and (seconds := min(time_call_s(partial(solve, count)) for _ in range(2))) < fastest_s:
            fastest_s = seconds
            fastest_call = partial(solve, count)
    return time_median_call_s(fastest_call) if fastest_call else math.inf


def create_problems(operator: Operator, ground_truth: np.ndarray) -> dict[str, Problem]:
    """Return the problem on the raw patterns and on orthonormal rows, by table label."""
    if isinstance(operator, DenseOperator):
        norm = math.sqrt(np.linalg.eigvalsh(operator.matrix @ operator.matrix.T)[-1])
        raw_rows = DenseOperator((operator.matrix / norm).astype(np.float32).reshape(operator.stack.shape))
    else:
        raw_rows = SeparableHadamard(len(ground_truth), operator.index)
    orthonormal_rows = Orthonormalizer(operator).get_system(np.arange(operator.count)).rows
    return {
        "the patterns": Problem.from_ground_truth(
            raw_rows, not isinstance(operator, DenseOperator), ground_truth
        ),
        "solopix's rows": Problem.from_ground_truth(orthonormal_rows, True, ground_truth),
    }


def time_first_call_s(cache_directory: str) -> float:
    """Return the duration of a new process's first reconstruction, with this Numba cache."""
    script = (
        "from peers_common import *; operator = build_operator('hadamard', 128, 0.1); "
        "buckets = operator.forward(load_camera_image(128))[:, None]; "
        "print(time_call_s(lambda: build_reconstructor('tv', operator).reconstruct_frame(buckets, NO_NOISE)))"
    )
    return float(
        subprocess.check_output(
            [sys.executable, "-c", script],
            cwd=sys.path[0],
            env=os.environ | {"NUMBA_CACHE_DIR": cache_directory},
        )
    )


def measure_solopix(operator: Operator, ground_truth: np.ndarray) -> tuple[float, list[float]]:
    """Return the PSNR, and the durations of a repeated call, a first call and one that estimates noise."""
    buckets = operator.forward(ground_truth)[:, None]
    solver = build_reconstructor("tv", operator)
    return compute_psnr_db(solver.reconstruct_frame(buckets, NO_NOISE), ground_truth), [
        time_median_call_s(lambda: solver.reconstruct_frame(buckets, NO_NOISE)),
        time_median_call_s(lambda: build_reconstructor("tv", operator).reconstruct_frame(buckets, NO_NOISE)),
        time_median_call_s(lambda: solver.reconstruct_frame(buckets)),
    ]


def time_with_oracle_stop_s(operator: Operator, ground_truth: np.ndarray, target_db: float) -> float:
    """Return the duration of a solopix call that is stopped at `target_db`, as the peers are."""
    solve = partial(
        build_reconstructor("tv", operator).reconstruct_frame,
        operator.forward(ground_truth)[:, None],
        NO_NOISE,
    )
    for count in range(2, 1000):
        with patch("solopix.reconstruction.tv._MAX_ITERATIONS", count):
            if compute_psnr_db(solve(), ground_truth) >= target_db:
                return time_median_call_s(solve)
    return math.inf


def benchmark_tv() -> None:
    """Time TV reconstruction against PyProximal, PyLops and deepinv."""
    print_header("Case", "Converged", "solopix", "Time", "First call", "Noise not given", "Stopped early")
    comparison_rows = []
    for case in CASES:
        ground_truth = load_camera_image(case[1])
        operator = build_operator(*case)
        problems = create_problems(operator, ground_truth)
        exact = problems["solopix's rows"]
        halfway_db, converged_db = (
            exact.compute_quality_db(create_primal_dual_solver(exact, 0.15)(count))
            for count in (REFERENCE_ITERATIONS // 2, REFERENCE_ITERATIONS)
        )
        assert abs(converged_db - halfway_db) < 0.02, "the reference has not converged"
        quality_db, solopix_s = measure_solopix(operator, ground_truth)
        assert quality_db >= converged_db - TOLERANCE_DB, "solopix stopped too soon"
        oracle_s = time_with_oracle_stop_s(operator, ground_truth, converged_db - TOLERANCE_DB)
        print_row(
            format_case(*case),
            f"{converged_db:.2f} dB",
            f"{quality_db:.2f} dB",
            *map(format_milliseconds, (*solopix_s, oracle_s)),
        )
        for problem_name, problem in problems.items():
            peers_s = [
                time_fastest_solver_s(iterate_solvers(problem), problem, converged_db - TOLERANCE_DB)
                for iterate_solvers in (
                    iterate_pyproximal_solvers,
                    iterate_pylops_solvers,
                    iterate_deepinv_solvers,
                )
            ]
            cells = [
                format_milliseconds(seconds)
                if seconds < math.inf
                else f"over {format_milliseconds(TIMEOUT_S)}"
                for seconds in peers_s
            ]
            ratios = (
                format_ratio(min(*peers_s, TIMEOUT_S) / seconds) for seconds in (solopix_s[0], oracle_s)
            )
            comparison_rows.append((format_case(*case), problem_name, *cells, *ratios))
    print()
    print_header("Case", "Operator given", "PyProximal", "PyLops", "deepinv", "Speed-up", "Stopped early")
    for cells in comparison_rows:
        print_row(*cells)
    with tempfile.TemporaryDirectory() as cache_directory:
        compiling_s, loading_s = (time_first_call_s(cache_directory) for _ in range(2))
    print(f"\nA process's first call takes {loading_s:.2f} s, and {compiling_s:.1f} s once after installing.")
