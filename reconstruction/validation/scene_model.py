"""What validation asks of a statistical model of scenes, as seen through one set of patterns."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ...patterns.operators import Operator


@dataclass(frozen=True, eq=False)
class Outliers:
    """Indices of buckets that do not belong to the scene.

    Attributes
    ----------
    certain : numpy.ndarray
        Those that no scene explains.
    suspected : numpy.ndarray
        Those that a grating or a point source would also explain.
    """

    certain: np.ndarray
    suspected: np.ndarray


class SceneModel(Protocol):
    """A model of one operator's buckets. Every `buckets` is (patterns,), with NaN where unmeasured.

    Attributes
    ----------
    needs_phase_test : bool
        An unknown coarse-to-fine order would also earn `compute_evidence`, so only signs prove an image.
    """

    needs_phase_test: bool

    @property
    def operator(self) -> Operator:
        """The patterns."""
        ...

    @property
    def flat_buckets(self) -> np.ndarray:
        """The buckets of an image of ones."""
        ...

    def compute_evidence(self, buckets: np.ndarray) -> float:
        """Return the log-likelihood ratio of `buckets` against the same values shuffled, in nats.

        Offset, drift, sign and a few outliers barely change it.
        """
        ...

    def compute_phase_evidence(self, buckets: np.ndarray) -> float | None:
        """Return further evidence from the signs, in nats; None if `compute_evidence` includes them."""
        ...

    def is_sparse(self, buckets: np.ndarray) -> bool:
        """Return whether the scene is a grating or a few points, for which evidence means little."""
        ...

    def whiten_rows(self, buckets: np.ndarray, baseline: np.ndarray) -> np.ndarray:
        """Return `buckets` and the (patterns, terms) `baseline` side by side, as independent rows.

        The scene contributes unit variance to each row, so least squares estimates the baseline.
        """
        ...

    def find_outliers(self, buckets: np.ndarray) -> Outliers:
        """Return the outliers among `buckets`, which may still have an offset and drift."""
        ...

    def estimate_scales(self, buckets: np.ndarray) -> np.ndarray:
        """Return the expected magnitude of the scene's detail in each bucket."""
        ...

    def estimate_image(self, buckets: np.ndarray) -> np.ndarray:
        """Return a linear estimate of the scene, (height, width)."""
        ...
