"""DecNet, reconstructed from a description: a residual encoder-decoder with skip connections."""

from itertools import pairwise

import torch
from torch import nn

from ...common.errors import SolopixError
from ...common.images import Shape, format_shape
from .layers import ResidualBlock, pad_to_multiple

_WIDTHS = (16, 32, 64, 128)


class DecNet(nn.Module):
    """A convolutional network from a field to an image of the same size.

    Parameters
    ----------
    input_count
        h × w for intensities, or twice that for interleaved real and imaginary parts.
    shape
        The image's height and width.
    """

    def __init__(self, input_count: int, shape: Shape) -> None:
        super().__init__()
        plane_count, remainder = divmod(input_count, shape[0] * shape[1])
        if remainder or plane_count not in (1, 2):
            raise SolopixError(
                f"decnet needs one value of the field for each of the {format_shape(shape)} pixels."
            )
        self._shape = shape
        self.encoders = nn.ModuleList(
            nn.Sequential(nn.Conv2d(outer_width, inner_width, 2, stride=2), ResidualBlock(inner_width))
            for outer_width, inner_width in pairwise((plane_count, *_WIDTHS))
        )
        self.decoders = nn.ModuleList(
            nn.Sequential(
                ResidualBlock(inner_width), nn.ConvTranspose2d(inner_width, outer_width, 2, stride=2)
            )
            for outer_width, inner_width in pairwise((1, *_WIDTHS))
        )

    def forward(self, field: torch.Tensor) -> torch.Tensor:
        """Map a (count, input_count) field to (count, h, w) images."""
        planes = pad_to_multiple(
            2 ** len(_WIDTHS), field.reshape(len(field), *self._shape, -1).permute(0, 3, 1, 2)
        )
        skips = [planes]
        for encoder in self.encoders:
            skips.append(encoder(skips[-1]))
        features = torch.zeros_like(skips[-1])
        for decoder in reversed(self.decoders):
            features = decoder(features + skips.pop())
        return features[:, 0, : self._shape[0], : self._shape[1]]
