"""Gamma correction for greyscale displays."""

import numpy as np

from ..common.errors import UsageError
from ..common.settings import setting
from .field import FieldSettings


class GreyDisplaySettings(FieldSettings):
    """Field settings and the intensity response of a greyscale display."""

    gamma: float = setting(
        2.2, "Exponent of the screen's response: intensity = input ** gamma.", limits=(0.3, 5)
    )
    gamma_table: tuple[float, ...] | None = setting(
        None, "Overrides gamma: intensities measured at evenly spaced inputs from 0 to 255."
    )

    def check(self) -> None:
        """Raise `UsageError` unless `gamma_table` is unset or increases from black to white."""
        table = self.gamma_table
        if table is not None and (len(table) < 2 or min(np.diff(table)) < 0 or table[-1] == table[0]):
            raise UsageError("gamma_table must contain two or more values that increase from black to white.")

    def compute_drive_levels(self) -> np.ndarray:
        """Return the (256,) uint8 lookup table from linear intensity to display input."""
        inputs = np.linspace(0, 1, 256)
        if self.gamma_table is None:
            intensity = inputs**self.gamma
        else:
            table = np.array(self.gamma_table)
            # The response is nearly linear after gamma encoding, so a short table interpolates accurately.
            encoded = ((table - table[0]) / np.ptp(table)) ** (1 / 2.2)
            intensity = np.interp(inputs, np.linspace(0, 1, len(table)), encoded) ** 2.2
        levels = np.abs(intensity - inputs[:, None]).argmin(axis=1).astype(np.uint8)
        levels[[0, -1]] = 0, 255
        return levels
