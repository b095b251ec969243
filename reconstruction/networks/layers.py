"""Layers that several networks share."""

import torch
from torch import nn
from torch.nn import functional


class ResidualBlock(nn.Module):
    """Two 3×3 convolutions of `width` channels with a skip connection."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """Map (count, width, h, w) features to the same shape."""
        return features + self.second(functional.relu(self.first(features)))


def pad_to_multiple(multiple: int, planes: torch.Tensor) -> torch.Tensor:
    """Pad the bottom and right of (count, channels, h, w) `planes` to a `multiple`, replicating edges."""
    height, width = planes.shape[-2:]
    return functional.pad(planes, (0, -width % multiple, 0, -height % multiple), mode="replicate")
