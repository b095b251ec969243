"""IU-net inference on one image, compared with the same weights in plain eager float32 torch."""

from functools import partial
from unittest.mock import patch

import numpy as np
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
    time_median_call_s,
)

import solopix
from solopix.reconstruction.networks.iunet import Refiner
from solopix.reconstruction.networks.trainer import load_weights, to_tensor
from solopix.reconstruction.networks.unet import DenseBlock

CASES = (("random-binary", 32, 0.25), ("random-binary", 64, 0.06), ("hadamard", 128, 0.02))


def forward_eagerly(block: DenseBlock, features: torch.Tensor) -> torch.Tensor:
    """Evaluate a dense block in the textbook way, with a concatenation after each layer."""
    concatenated = features
    for layer in block.layers:
        concatenated = torch.cat([concatenated, layer(concatenated).relu()], 1)
    return features + block.merge(concatenated)


def benchmark_iunet() -> None:
    """Time one pass of the network, and a complete reconstruction."""
    model = solopix.load_model("general")
    network = load_weights(Refiner(model.details["architecture"]), model.arrays)
    print_header("Case", "The network, one pass", "Eager", "Speed-up", "The whole image", "Eager", "Speed-up")
    for case in CASES:
        ground_truth = load_camera_image(case[1])
        operator = build_operator(*case)
        run_network = torch.inference_mode()(
            partial(network, to_tensor(np.stack([ground_truth] * 5)[None], network))
        )
        reconstruct_image = partial(
            build_reconstructor("iunet", operator).reconstruct_frame,
            operator.forward(ground_truth)[:, None],
            NO_NOISE,
        )
        cells = []
        for function in (lambda run_network=run_network: run_network().cpu(), reconstruct_image):
            solopix_s = time_median_call_s(function)
            output = function()
            with patch.object(DenseBlock, "forward", forward_eagerly):
                eager_s = time_median_call_s(function)
                eager_output = function()
            assert np.allclose(output, eager_output, atol=2e-3)
            cells += [
                format_milliseconds(solopix_s),
                format_milliseconds(eager_s),
                format_ratio(eager_s / solopix_s),
            ]
        print_row(format_case(*case), *cells)
