"""The U-net of dense blocks inside IU-net."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Self, cast

import torch
from torch import nn
from torch.nn import functional

from .layers import pad_to_multiple


class DenseBlock(nn.Module):
    """Four densely connected 3×3 layers, followed by a 1×1 layer back to `width` channels.

    Each group of features is convolved once for all the layers that it feeds. This equals the layer-by-layer
    sum, with wider products and far less copying.
    """

    def __init__(self, width: int, growth: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout2d(dropout)
        self.layers = nn.ModuleList(
            nn.Conv2d(width + index * growth, growth, 3, padding=1) for index in range(4)
        )
        self.merge = nn.Conv2d(width + 4 * growth, width, 1)
        self._width = width
        self._growth = growth
        self._cached_weights: tuple[torch.Tensor, ...] | None = None

    def train(self, mode: bool = True) -> Self:
        """Set the training mode. In evaluation mode the weights are constant, so they are regrouped once."""
        with torch.no_grad():
            self._cached_weights = None if mode else self._regroup_weights()
        return super().train(mode)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """Map (count, width, h, w) features to the same shape."""
        bias, input_weight, *later_weights = self._cached_weights or self._regroup_weights()
        outputs = [features]
        partial_sums = torch.conv2d(features, input_weight, bias, padding=1)
        for weight in later_weights:
            completed, remaining = partial_sums.split_with_sizes([self._growth, len(weight)], 1)
            outputs.append(completed.relu())
            partial_sums = torch.conv2d(outputs[-1], weight, padding=1).add_(remaining)
        merged = self.merge(torch.cat([*outputs, partial_sums.relu_()], 1))
        return features + (self.dropout(merged) if self.training else merged)

    def _regroup_weights(self) -> tuple[torch.Tensor, ...]:
        """Return all biases, then each feature group's weights in all the layers that it feeds."""
        layers = cast(list[nn.Conv2d], list(self.layers))
        groups = [
            layer.weight.split([self._width] + index * [self._growth], 1)
            for index, layer in enumerate(layers)
        ]
        weights = (
            torch.cat([layer_groups[index] for layer_groups in groups[index:]])
            for index in range(len(groups))
        )
        return (
            torch.cat([cast(torch.Tensor, layer.bias) for layer in layers]),
            *(weight.contiguous(memory_format=torch.channels_last) for weight in weights),
        )


class DenseUnet(nn.Module):
    """A U-net of dense blocks, for images of any size.

    Parameters
    ----------
    input_count
        The number of input planes.
    widths
        The number of channels at each level.
    growth
        The channels added by each layer of a dense block.
    fold
        The pixel-unshuffle factor applied to the input, which makes the network much faster on a CPU.
    dropout
        The dropout rate after each block.
    zero_init_head
        Initialise the last layer to zero, so that the untrained output is zero.
    """

    def __init__(
        self,
        input_count: int,
        widths: Sequence[int],
        growth: int,
        fold: int = 2,
        dropout: float = 0.0,
        zero_init_head: bool = True,
    ) -> None:
        super().__init__()
        self._fold = fold
        width_pairs = list(pairwise(widths))
        self.stem = nn.Conv2d(fold**2 * input_count, widths[0], 3, padding=1)
        self.encoders = nn.ModuleList(DenseBlock(width, growth, dropout) for width in widths)
        self.widen = nn.ModuleList(
            nn.Conv2d(outer_width, inner_width, 1) for outer_width, inner_width in width_pairs
        )
        self.narrow = nn.ModuleList(
            nn.Conv2d(inner_width, outer_width, 1) for outer_width, inner_width in width_pairs
        )
        self.decoders = nn.ModuleList(DenseBlock(width, growth, dropout) for width in widths[:-1])
        self.head = nn.Conv2d(widths[0], fold**2, 3, padding=1)
        for parameter in self.head.parameters() if zero_init_head else ():
            nn.init.zeros_(parameter)

    def forward(self, planes: torch.Tensor) -> torch.Tensor:
        """Map (count, input_count, h, w) planes to (count, h, w) images."""
        height, width = planes.shape[-2:]
        planes = pad_to_multiple(self._fold * 2 ** len(self.widen), planes)
        folded = functional.pixel_unshuffle(planes, self._fold).contiguous(memory_format=torch.channels_last)
        skips = [self.encoders[0](self.stem(folded))]
        for level, widen in enumerate(self.widen, 1):
            skips.append(self.encoders[level](widen(functional.max_pool2d(skips[-1], 2))))
        features = skips.pop()
        for level in reversed(range(len(self.decoders))):
            upsampled = functional.interpolate(self.narrow[level](features), scale_factor=2.0)
            features = self.decoders[level](skips[level] + upsampled)
        return functional.pixel_shuffle(self.head(features), self._fold)[:, 0, :height, :width]


def compute_correlations(predictions: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Return the (count,) Pearson correlations of corresponding images, for IU-net's loss."""
    first, second = (images.flatten(1).float() for images in (predictions, targets))
    return torch.cosine_similarity(first - first.mean(1, keepdim=True), second - second.mean(1, keepdim=True))
