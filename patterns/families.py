"""The table of pattern families."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PatternFamily:
    """The builder and the properties of a pattern family."""

    builder: str
    """Import path of a function from a `Recipe` to a `PatternSet`."""
    orders: tuple[str, ...] = ("natural",)
    """The first is the default."""
    signed: bool = False
    """The family's rows have both signs, and imported buckets are interpreted accordingly."""
    stored: bool = False
    """The builder returns a stack, which a run must store because the recipe may not reproduce it."""


ORDERS = ("natural", "sequency", "zigzag", "cake-cutting", "row-major", "random")

PATTERN_FAMILIES = {
    "random-binary": PatternFamily("solopix.patterns.random_patterns:build_random_binary_patterns"),
    "random-grey": PatternFamily("solopix.patterns.random_patterns:build_random_grey_patterns"),
    "hadamard": PatternFamily(
        "solopix.patterns.hadamard:build_hadamard_patterns",
        ("zigzag", "natural", "sequency", "cake-cutting", "row-major", "random"),
        signed=True,
    ),
    "fourier": PatternFamily(
        "solopix.patterns.fourier:build_fourier_patterns", ("zigzag", "natural", "random"), signed=True
    ),
    "haar": PatternFamily("solopix.patterns.haar:build_haar_patterns", ("natural", "random"), signed=True),
    "raster": PatternFamily("solopix.patterns.raster:build_raster_patterns", ("natural", "random")),
    "designed": PatternFamily("solopix.patterns.designed:build_designed_stack", stored=True),
}
