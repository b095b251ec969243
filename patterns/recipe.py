"""The settings that determine a pattern set."""

import re
from typing import Any

from pydantic import field_validator

from ..common.errors import UsageError
from ..common.images import Shape, format_shape
from ..common.settings import Settings, setting
from .families import ORDERS, PATTERN_FAMILIES

SIDE_LIMITS = (8, 512)


def parse_size(size: str | int | Shape) -> Shape:
    """Parse N, "HEIGHTxWIDTH" or a pair into (height, width). Raise `UsageError` for anything else."""
    if isinstance(size, tuple | list):
        size = format_shape(size)
    match = re.fullmatch(r"\s*(\d+)\s*(?:[xX×]\s*(\d+)\s*)?", str(size))
    if match is None:
        raise UsageError(f"size is '{size}', but must be N or HEIGHTxWIDTH, such as 32 or 32x64.")
    return int(match[1]), int(match[2] or match[1])


class Recipe(Settings):
    """The settings from which `build_patterns` builds a pattern set."""

    patterns: str = setting(
        "hadamard", f"A family ({', '.join(PATTERN_FAMILIES)}), or your own as FILE[:KEY]."
    )
    order: str | None = setting(None, "Order of the patterns; each family has a default.", choices=ORDERS)
    size: int | Shape = setting((32, 32), "Field size, N or HxW.", unit="pixels", limits=SIDE_LIMITS)
    count: int | None = setting(None, "Patterns in a frame, not counting inverses.", limits=(1, 2**22))
    ratio: float | None = setting(
        None,
        "Sampling ratio (patterns per pixel), instead of a count.",
        limits=(1e-6, 64),
        label="Sampling ratio",
    )
    seed: int = setting(0, "Seed of random patterns and orders.", limits=(0, 2**31 - 1))
    pairs: bool = setting(
        True,
        "Also show each pattern's inverse, to cancel offsets and detect sync slips.",
        label="Inverse patterns",
    )
    speckle_px: int = setting(
        1, "Side of a random pattern's cells.", unit="pixels", limits=(1, 256), label="Speckle size"
    )
    fill: float = setting(
        0.5, "Fraction of a random binary pattern that is lit.", limits=(0.001, 0.999), label="Fill factor"
    )
    design_images: str = setting("glyphs", "Training images from which designed patterns are computed.")
    phase_steps: int = setting(4, "Phase steps for each Fourier coefficient.", limits=(3, 4))

    @field_validator("size", mode="before")
    @classmethod
    def _parse_size(cls, size: Any) -> Shape:
        return parse_size(size)

    def check(self) -> None:
        """Raise `UsageError` if both `count` and `ratio` are set."""
        if self.count is not None and self.ratio is not None:
            raise UsageError("Give a count or a ratio, not both.")

    @property
    def shape(self) -> Shape:
        """The field's height and width."""
        return parse_size(self.size)

    @property
    def pixel_count(self) -> int:
        """The number of pixels in the field."""
        return self.shape[0] * self.shape[1]

    def get_pattern_count(self, available: int | None = None) -> int:
        """Return the number of patterns to use. Raise `UsageError` if it exceeds `available`."""
        if self.ratio is not None:
            count = max(1, round(self.ratio * self.pixel_count))
        else:
            count = self.count or available or self.pixel_count
        if available is not None and count > available:
            raise UsageError(
                f"count is {count}, outside its range of 1 to {available} "
                f"for {self.patterns} patterns of {format_shape(self.shape)}."
            )
        return count

    def require_powers_of_two(self) -> None:
        """Raise `UsageError` unless both sides are powers of two."""
        if any(side & (side - 1) for side in self.shape):
            raise UsageError(
                f"size is {format_shape(self.shape)}, but {self.patterns} patterns need sides that are "
                "powers of two (8, 16, 32 ... 512). fourier and the random families take any size."
            )
