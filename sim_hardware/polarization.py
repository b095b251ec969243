"""Mueller calculus for the source, the materials and the analyser."""

from collections.abc import Mapping

import numpy as np

from ..common.errors import UsageError
from ..common.settings import Settings, setting
from ..common.validation import get_by_name

# Depolarizers, with m22 and m44 from Xu et al. (2023). That m33 = m22 and that all are equally bright
# are our assumptions.
MATERIALS = {
    "steel": np.diag([1, 0.975, 0.975, 0.99]),
    "stone": np.diag([1, 0.385, 0.385, 0.35]),
    "wood": np.diag([1, 0.215, 0.215, 0.16]),
    "mirror": np.eye(4),
    "black": np.zeros((4, 4)),
}
_Row = tuple[float, float, float, float]


class Material(Settings):
    """A depolarizer, unless `polarizer_deg` or a full `mueller` matrix is set."""

    reflectance: float = setting(1.0, "Reflectance for unpolarized light.", limits=(0, 1))
    m22: float = setting(1.0, "Fraction of 0°/90° polarization preserved.", limits=(-1, 1))
    m33: float | None = setting(
        None, "Fraction of ±45° polarization preserved; m22 if not set.", limits=(-1, 1)
    )
    m44: float = setting(0.0, "Fraction of circular polarization preserved.", limits=(-1, 1))
    polarizer_deg: float | None = setting(
        None, "The axis of an ideal polarizer.", unit="°", limits=(-180, 180), label="Polarizer angle"
    )
    mueller: tuple[_Row, _Row, _Row, _Row] | None = None

    def compute_mueller_matrix(self) -> np.ndarray:
        """Return the (4, 4) Mueller matrix, including the reflectance."""
        if self.mueller is not None:
            return self.reflectance * np.array(self.mueller)
        if self.polarizer_deg is not None:
            axis = compute_source_stokes(self.polarizer_deg, 0)
            return self.reflectance * np.outer(axis, axis) / 2
        return self.reflectance * np.diag([1, self.m22, self.m22 if self.m33 is None else self.m33, self.m44])


def build_material_matrices(
    materials: str | None, custom_materials: Mapping[str, Material] | None = None
) -> np.ndarray:
    """Return the (count, 4, 4) Mueller matrices of the comma-separated `materials`.

    They are ordered from the scene's white level to its black level. The default is "stone,black".
    """
    names = [name.strip() for name in (materials or "stone,black").split(",")]
    if len(names) < 2:
        raise UsageError(f"`materials` is '{materials}', but must be OBJECT,BACKGROUND, such as steel,stone.")
    matrices = MATERIALS | {
        name: material.compute_mueller_matrix() for name, material in (custom_materials or {}).items()
    }
    return np.stack(
        [
            Material(polarizer_deg=name.partition(":")[2]).compute_mueller_matrix()  # pyright: ignore[reportArgumentType]
            if name.startswith("polarizer:")
            else get_by_name(name, matrices, "material")
            for name in names
        ]
    )


def compute_source_stokes(polarizer_deg: float, extinction: float) -> np.ndarray:
    """Return the (4,) Stokes vector, with S0 = 1, behind a polarizer with the given extinction ratio."""
    polarization_degree = (1 - extinction) / (1 + extinction)
    angle = np.radians(2 * polarizer_deg)
    return np.array([1, polarization_degree * np.cos(angle), polarization_degree * np.sin(angle), 0])


def build_analyser_matrix(plate_deg: float, extinction: float) -> np.ndarray:
    """Return the (2, 4) map from a Stokes vector to the detectors, through half-wave plate and splitter."""
    angle = np.radians(4 * plate_deg)
    polarized_part = (1 - 2 * extinction) * np.array([0, np.cos(angle), np.sin(angle), 0])
    return (np.array([1, 0, 0, 0]) + np.array([polarized_part, -polarized_part])) / 2
