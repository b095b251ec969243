"""Linear algebra benchmarks: Hadamard inversion, regression and orthonormalization."""

from functools import partial

import numpy as np
import scipy.linalg
from peers_common import (
    NO_NOISE,
    build_operator,
    build_reconstructor,
    format_milliseconds,
    format_ratio,
    load_camera_image,
    print_header,
    print_row,
    time_median_call_s,
)
from threadpoolctl import threadpool_limits

import solopix
from solopix.reconstruction.blind.learned_patterns import learn_patterns
from solopix.reconstruction.blind.regression import RidgeRegression
from solopix.reconstruction.orthonormalize import Orthonormalizer

PAPER_EPOCH_COUNT = 300


def benchmark_inverse() -> None:
    """Time the inversion of a full set. solopix is timed from float64 buckets to a float64 image."""
    import deepinv
    import spyrit.core.meas
    import torch

    print_header("Field", "solopix", "With noise to damp", "deepinv", "SPyRiT", "Speed-up")
    for side in (128, 256, 512):
        ground_truth = load_camera_image(side)
        operator = build_operator("hadamard", side, 1)
        tensor = torch.tensor(ground_truth, dtype=torch.float32)[None, None]
        solve = partial(
            build_reconstructor("inverse", operator).reconstruct_frame,
            operator.forward(ground_truth)[:, None],
        )
        physics = deepinv.physics.SinglePixelCamera(side**2, (1, side, side), ordering="zig_zag")
        with torch.device("meta"):
            # It reserves a pixels × pixels matrix that it never uses: 275 GB at 512².
            spyrit_operator = spyrit.core.meas.HadamSplit2d(
                side, order=torch.ones(side, side, device="cpu"), device="meta"
            )
        spyrit_operator.H1d = torch.nn.Parameter(spyrit.core.torch.walsh_matrix(side), requires_grad=False)
        spyrit_operator.indices = torch.tensor(operator.index, dtype=torch.int32)
        functions = [
            partial(solve, NO_NOISE),
            partial(solve, np.full(1, 1e-3)),
            partial(physics.A_dagger, physics.A(tensor)),
            partial(spyrit_operator.fast_pinv, spyrit_operator.measure_H(tensor)),
        ]
        for function in functions:
            assert np.allclose(np.asarray(function()), ground_truth, atol=1e-3)
        with torch.inference_mode():
            durations_s = list(map(time_median_call_s, functions))
        print_row(
            f"{side}²",
            *map(format_milliseconds, durations_s),
            format_ratio(min(durations_s[2:]) / durations_s[0]),
        )


def benchmark_regression() -> None:
    """Time regression on 500 examples of 32² with 1,024 patterns.

    The time of the paper's update rule is extrapolated from one epoch of BLAS calls.
    """
    from sklearn.linear_model import LinearRegression

    images = solopix.load_images("shapes:500", (32, 32)).astype(float)
    inputs = images.reshape(500, -1)
    buckets = build_operator("random-grey", 32, 1).forward(images)
    learning_rate = 1 / np.sum(inputs**2, 1).max()
    weights = np.zeros((1024, 1024), order="F")

    def run_delta_rule_epoch() -> None:
        for x, y in zip(inputs, buckets, strict=True):
            scipy.linalg.blas.dger(
                learning_rate, y - scipy.linalg.blas.dgemv(1, weights, x), x, a=weights, overwrite_a=True
            )

    peer_s = min(
        time_median_call_s(partial(LinearRegression(fit_intercept=intercept).fit, inputs, buckets))
        for intercept in (True, False)
    )
    with threadpool_limits(1):
        single_thread_s = time_median_call_s(run_delta_rule_epoch)
    rule_s = PAPER_EPOCH_COUNT * min(single_thread_s, time_median_call_s(run_delta_rule_epoch))
    print_header("solopix's job", "Time", "`LinearRegression`", "Speed-up", "The paper's rule", "Speed-up")
    for job, function in {
        "One regression, with its ridge tuned": lambda: RidgeRegression(inputs, buckets).compute_weights(),
        "LRCS's choice among four such": lambda: learn_patterns(images, buckets),
    }.items():
        solopix_s = time_median_call_s(function)
        print_row(
            job,
            format_milliseconds(solopix_s),
            format_milliseconds(peer_s),
            format_ratio(peer_s / solopix_s),
            f"{rule_s:.0f} s",
            format_ratio(rule_s / solopix_s),
        )


def benchmark_orthonormalization() -> None:
    """Time the orthonormalization of random patterns against a QR decomposition."""
    operator = build_operator("random-binary", 64, 0.25)
    solopix_s = time_median_call_s(lambda: Orthonormalizer(operator).get_system(np.arange(operator.count)))
    peer_s = min(
        time_median_call_s(partial(np.linalg.qr, operator.matrix.T.astype(dtype, order=order)))
        for dtype, order in ((float, "F"), (float, "C"), (np.float32, "F"))
    )
    print_header("Patterns", "solopix", "`numpy.linalg.qr`", "Speed-up")
    print_row(
        "1,024 of 64²",
        format_milliseconds(solopix_s),
        format_milliseconds(peer_s),
        format_ratio(peer_s / solopix_s),
    )
