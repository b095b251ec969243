"""Restrict a display's field to a region of interest, to measure it at a higher resolution."""

import numpy as np

from ...acquisition.storage.schema import Header
from ...common.errors import SolopixError
from ...common.images import Area, Shape
from ...drivers.field import FIELD_SETTING_NAMES, compute_covered_area, compute_enclosing_field
from .config import Rig
from .connection import Devices


def convert_region_to_field(header: Header, region: Area, rig: Rig) -> Area:
    """Return the display field that covers a region of a run's image.

    Parameters
    ----------
    header
        The run's header.
    region
        Top, left, height and width, in image pixels.
    rig
        The current rig, which must be the one that measured the run.

    Returns
    -------
    Area
        Top, left, height and width, in display pixels.
    """
    stored_rig = header.rig_info
    if header.display is None or stored_rig is None:
        raise SolopixError("An imported run does not record its display field. Measure the scene first.")
    if stored_rig.name != rig.name:
        raise SolopixError(f"That run was measured on {stored_rig.name}. Choose that rig first.")
    shape = np.array(header.plan.shape)
    origin = np.array(region[:2])
    size = np.array(region[2:])
    is_flipped = [stored_rig.flips.flip_vertical, stored_rig.flips.flip_horizontal]
    origin = np.where(is_flipped, shape - origin - size, origin)
    covered_area = np.array(compute_covered_area(header.plan.shape, header.display))
    cell_size = covered_area[2:] / shape
    area = np.r_[covered_area[:2] + origin * cell_size, size * cell_size].tolist()
    return compute_enclosing_field(area, header.plan.shape, header.display)


def apply_field(rig: Rig, field: Area, shape: Shape) -> Rig:
    """Return `rig` with its display restricted to `field`, in display pixels.

    A simulated scene is fixed to the area that patterns of `shape` cover on the rig's original field.
    """
    bench = rig.bench
    if rig.simulated and bench.scene_area is None:
        with Devices(rig.changed(calibration=None), fast=True) as devices:
            assert devices.bench
            bench = bench.changed(scene_area=devices.bench.optics.get_view_area(shape))
    return rig.changed(display=rig.display | dict(zip(FIELD_SETTING_NAMES, field, strict=True)), bench=bench)
