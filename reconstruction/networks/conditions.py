"""Randomized patterns, counts, noise and illumination for training IU-net."""

from dataclasses import dataclass

import numpy as np

from ...common.images import Shape, resample_by_area
from ...patterns.build import build_patterns
from ...patterns.operators import Operator
from ...patterns.recipe import Recipe
from ..first_stage import FirstStage, ProjectedPrior
from ..image_prior import ImagePrior, standardize_images
from ..orthonormalize import Orthonormalizer, OrthonormalSystem

_PATTERN_CHOICES = (
    *[("random-binary", "natural")] * 9,
    ("random-grey", "natural"),
    ("hadamard", "zigzag"),
    ("hadamard", "cake-cutting"),
    ("hadamard", "random"),
    ("fourier", "zigzag"),
)
MIN_PATTERN_COUNT = 24
MAX_PATTERN_COUNT = 1200
# Relative to a bucket's variation. The default bench gives about 0.2 for a steel digit on stone.
_RELATIVE_NOISE_RANGE = (0.03, 0.6)


@dataclass(frozen=True, eq=False)
class MeasurementCondition:
    """A pattern set and noise level, with the matching first stage."""

    system: OrthonormalSystem
    stage: FirstStage
    noise_std: np.ndarray
    offset_coefficients: np.ndarray
    """The coefficients of a bucket offset equal to the noise's standard deviation."""

    @classmethod
    def from_operator(
        cls, prior: ImagePrior, operator: Operator, count: int, relative_noise: float
    ) -> "MeasurementCondition":
        """Build the condition for the first `count` rows of `operator`."""
        system = Orthonormalizer(operator).get_system(np.arange(count))
        bucket_noise = relative_noise / np.sqrt(np.median(system.noise_gain))
        variance = bucket_noise**2 * system.noise_gain
        offset = system.compute_coefficients(np.full(count, bucket_noise))
        stage = FirstStage(ProjectedPrior(prior.resize_to_field(operator.shape), system), variance)
        return cls(system, stage, np.sqrt(variance), offset)

    @classmethod
    def sample_condition(
        cls,
        prior: ImagePrior,
        operator: Operator | None,
        shape: Shape,
        has_uniform_background: bool,
        rng: np.random.Generator,
    ) -> "MeasurementCondition":
        """Draw a random condition: all or a prefix of `operator`, or any family if that is None."""
        relative_noise = (
            0.0 if rng.random() < 0.5 else float(np.exp(rng.uniform(*np.log(_RELATIVE_NOISE_RANGE))))
        )
        if operator is not None:
            use_all_rows = rng.random() < 0.85
            return cls.from_operator(
                prior,
                operator,
                operator.count if use_all_rows else int(rng.integers(operator.count) + 1),
                relative_noise,
            )
        shape = (max(8, shape[0] // 2), max(8, shape[1] // 2)) if rng.random() < 0.15 else shape
        # Objects on a uniform background need few buckets; natural images need many.
        log_position = rng.beta(1.2, 1.8) if has_uniform_background else rng.beta(2.5, 1)
        count = min(
            shape[0] * shape[1],
            round(MIN_PATTERN_COUNT * (MAX_PATTERN_COUNT / MIN_PATTERN_COUNT) ** log_position),
        )
        family, order = _PATTERN_CHOICES[rng.integers(len(_PATTERN_CHOICES))]
        if family == "hadamard" and any(side & (side - 1) for side in shape):
            family, order = _PATTERN_CHOICES[0]
        recipe = Recipe(
            patterns=family,
            order=order,
            size=shape,
            count=count,
            seed=int(rng.integers(2**31)),
            pairs=bool(rng.random() < 0.7),
        )
        return cls.from_operator(prior, build_patterns(recipe).operator, count, relative_noise)

    def simulate_measurement(
        self, images: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Simulate noisy measurements of (count, h, w) `images`.

        No gain or background is simulated, because the network is invariant to both by construction.

        Returns
        -------
        targets : numpy.ndarray
            The images at this field's size, standardised.
        coefficients : numpy.ndarray
            (count, rows).
        """
        targets = standardize_images(resample_by_area(images, self.system.rows.shape))
        noise, offset = (
            rng.standard_normal((len(images), size)) for size in (len(self.offset_coefficients), 1)
        )
        return targets, self.system.rows.forward(
            targets
        ) + self.noise_std * noise + self.offset_coefficients * offset / 2


def apply_random_illumination(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add a random background to each image, and non-uniform illumination to a third of them."""
    background, falloff, centre_y, centre_x = rng.random((4, len(images), 1, 1), np.float32)
    y, x = (np.linspace(0, 1, side, dtype=np.float32) for side in images.shape[1:])
    illumination = (
        1 - np.maximum(falloff - 0.67, 0) * ((y[:, None] - centre_y) ** 2 + (x - centre_x) ** 2) / 2
    )
    return (images + background) * illumination
