"""Wang's Net, reconstructed from a description: dense layers, then multi-scale convolutional paths."""

import torch
from torch import nn

from ...common.images import Shape
from .layers import ResidualBlock, pad_to_multiple

_HIDDEN_UNITS = 1024
_SCALES = (2, 4, 8)
_WIDTH = 16


class WangNet(nn.Module):
    """An end-to-end network from `input_count` buckets to an image of `shape`."""

    def __init__(self, input_count: int, shape: Shape) -> None:
        super().__init__()
        self.dense = nn.Sequential(
            nn.Linear(input_count, _HIDDEN_UNITS),
            nn.LeakyReLU(0.2),
            nn.Linear(_HIDDEN_UNITS, shape[0] * shape[1]),
            nn.Unflatten(1, (1, *shape)),
        )
        self.paths = nn.ModuleList(
            nn.Sequential(
                nn.PixelUnshuffle(scale),
                nn.Conv2d(scale**2, _WIDTH, 3, padding=1),
                ResidualBlock(_WIDTH),
                nn.ReLU(),
                nn.Conv2d(_WIDTH, scale**2, 3, padding=1),
                nn.PixelShuffle(scale),
            )
            for scale in _SCALES
        )

    def forward(self, buckets: torch.Tensor) -> torch.Tensor:
        """Map (count, input_count) buckets to (count, h, w) images."""
        initial = self.dense(buckets)
        padded = pad_to_multiple(max(_SCALES), initial)
        return sum((path(padded) for path in self.paths), padded)[
            :, 0, : initial.shape[2], : initial.shape[3]
        ]
