"""Pattern operators, checked against their adjoints and their exposures."""

import tracemalloc

import numpy as np
import pytest

from solopix.common.errors import UsageError
from solopix.patterns.build import build_patterns
from solopix.patterns.dither import dither_exposures, get_dither_factor
from solopix.patterns.families import PATTERN_FAMILIES
from solopix.patterns.recipe import Recipe

VARIANTS = [
    *(
        {"patterns": name, "order": order}
        for name, family in PATTERN_FAMILIES.items()
        for order in family.orders
    ),
    *({"patterns": name, "pairs": False} for name in PATTERN_FAMILIES if name != "haar"),
    {"patterns": "fourier", "phase_steps": 3},
    {"patterns": "random-binary", "speckle_px": 3, "fill": 0.2},
]


@pytest.fixture(params=VARIANTS, ids=lambda variant: "-".join(map(str, variant.values())))
def variant(request):
    return request.param


@pytest.mark.parametrize("size", [(8, 8), (8, 32), (16, 8)])
def test_adjoint_satisfies_inner_product_identity(variant, size):
    operator = build_patterns(Recipe(size=size, count=41, **variant)).operator
    rng = np.random.default_rng(0)
    image = rng.normal(size=size)
    values = rng.normal(size=41)
    assert operator.forward(image) @ values == pytest.approx(np.sum(image * operator.adjoint(values)))


@pytest.mark.parametrize("size", [(8, 16), (16, 8)])
def test_exposures_reproduce_operator_buckets(variant, size):
    patterns = build_patterns(Recipe(size=size, **variant))
    image = np.random.default_rng(0).random(size)
    grouping = patterns.grouping
    readings = np.tensordot(patterns.exposures() / 255, image, 2).reshape(-1, grouping.steps)
    buckets = np.sum(grouping.weights * readings[grouping.group], axis=1)
    # Fringes are rounded to 256 levels.
    assert buckets == pytest.approx(patterns.operator.forward(image), abs=0.3 if patterns.smooth else 1e-9)


@pytest.mark.parametrize(
    ("family", "size"),
    [
        ("hadamard", (8, 16)),
        ("haar", (16, 8)),
        ("raster", (9, 8)),
        ("fourier", (8, 10)),
        ("fourier", (9, 11)),
    ],
)
def test_full_structured_set_is_orthonormal(family, size):
    basis = build_patterns(Recipe(patterns=family, size=size)).operator.basis
    rows = basis.forward(np.eye(size[0] * size[1]).reshape(-1, *size))
    assert rows @ rows.T == pytest.approx(np.eye(len(rows)), abs=1e-6)


@pytest.mark.parametrize("family", ["hadamard", "fourier", "haar", "raster"])
def test_structured_set_at_512_pixels_is_matrix_free(family):
    tracemalloc.start()
    patterns = build_patterns(Recipe(patterns=family, size=512))
    patterns.operator.adjoint(patterns.operator.forward(np.ones((512, 512))))
    exposures = patterns.exposures(range(1000, 1004))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert exposures.shape == (8, 512, 512)
    assert peak_bytes < 100e6


def test_random_patterns_respect_fill_speckle_prefix_and_seed():
    recipe = Recipe(patterns="random-binary", size=32, count=200, fill=0.2, speckle_px=4, pairs=False)
    exposures = build_patterns(recipe).exposures()
    assert np.mean(exposures > 0) == pytest.approx(0.2, abs=0.01)
    assert np.array_equal(exposures, exposures[:, ::4, ::4].repeat(4, 1).repeat(4, 2))
    assert np.array_equal(exposures[:50], build_patterns(recipe.changed(count=50)).exposures())
    assert not np.array_equal(exposures, build_patterns(recipe.changed(seed=1)).exposures())


@pytest.mark.parametrize(("low", "high", "dtype"), [(0, 1, bool), (0, 255, np.uint8), (-1, 1, float)])
def test_custom_patterns_are_independent_of_value_encoding(tmp_path, low, high, dtype):
    lit = np.random.default_rng(0).random((20, 8, 12)) < 0.5
    np.save(tmp_path / "custom.npy", np.where(lit, high, low).astype(dtype))
    patterns = build_patterns(Recipe(patterns=str(tmp_path / "custom.npy")))
    assert np.array_equal(patterns.exposures()[0::2], lit * 255)
    assert np.array_equal(patterns.operator.matrix, 2.0 * lit.reshape(20, -1) - 1)


def test_dithering_preserves_fringe_grey_levels():
    patterns = build_patterns(Recipe(patterns="fourier", size=32, count=30))
    exposures = patterns.exposures()
    dithered = dither_exposures(exposures, get_dither_factor(patterns, (768, 1024)))
    assert set(np.unique(dithered)) == {0, 255}
    assert np.abs(dithered.reshape(-1, 32, 8, 32, 8).mean((2, 4)) - exposures).mean() < 3


def test_dithering_grey_speckle_with_too_few_mirrors_raises():
    with pytest.raises(UsageError, match="too few to dither"):
        get_dither_factor(build_patterns(Recipe(patterns="random-grey", size=256, count=1)), (768, 1024))
