"""Test a single device, before the rest of its rig is configured."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from ...calibration.alignment import draw_test_pattern
from ...common.images import format_shape
from ...drivers.table import Kind
from .config import Rig
from .connection import Devices

_SIMULATED_TABLES = {"display": {"driver": "sim-dmd"}, "detector": {"driver": "sim-card"}}
_DISPLAY_DURATION_S = 2.0
_READ_DURATION_S = 0.4
_TEST_ANGLE_DEG = 22.5


def run_self_test(kind: Kind, table: dict[str, Any], check_cancelled: Callable[[], None]) -> str:
    """Test the device that `table` configures, in an otherwise simulated rig, and describe the result."""
    with Devices(Rig(**_SIMULATED_TABLES | {kind: table})) as devices:
        return _SELF_TESTS[kind](devices, check_cancelled)


def _test_display(devices: Devices, check_cancelled: Callable[[], None]) -> str:
    recorder = devices.create_unsynchronized_recorder(check_cancelled)
    recorder.record_images(draw_test_pattern("checkerboard")[None], _DISPLAY_DURATION_S)
    info = devices.display.info
    return (
        f"Showed a checkerboard for {_DISPLAY_DURATION_S:g} s. The field has {format_shape(info.pixels)} "
        f"pixels, and the shortest exposure is {1e3 * info.min_exposure_s:.3g} ms."
    )


def _test_detector(devices: Devices, check_cancelled: Callable[[], None]) -> str:
    info = devices.detector.info
    recorder = devices.create_unsynchronized_recorder(check_cancelled)
    recording = recorder.record_images(draw_test_pattern("white")[None], _READ_DURATION_S)
    samples_v = recording.get_samples_v(0, 0.1, _READ_DURATION_S - 0.05)
    levels = " and ".join(f"{column.mean():.3f} V ± {1e3 * column.std():.2g} mV" for column in samples_v.T)
    message = f"Read {levels} at {info.sample_rate_hz:g} S/s."
    if np.any(samples_v <= info.limits_v[0]) or np.any(samples_v >= info.limits_v[1]):
        message += " The signal clips: dim the light, or choose a wider range."
    return message


def _test_wave_plate(devices: Devices, check_cancelled: Callable[[], None]) -> str:
    rotated_deg = devices.rotate_wave_plate(_TEST_ANGLE_DEG)
    returned_deg = devices.rotate_wave_plate(0)
    return (
        f"Sent to {_TEST_ANGLE_DEG}° and back to 0°, it reported {rotated_deg:.2f}° and {returned_deg:.2f}°."
    )


def _test_object_display(devices: Devices, check_cancelled: Callable[[], None]) -> str:
    with ExitStack() as exit_stack:
        object_display = devices.open_device("objects", exit_stack)
        object_display.present(draw_test_pattern("checkerboard") / 255, lambda uploaded: check_cancelled())
        recorder = devices.create_unsynchronized_recorder(check_cancelled)
        recorder.record_images(draw_test_pattern("white")[None], _DISPLAY_DURATION_S)
    return f"Showed a checkerboard for {_DISPLAY_DURATION_S:g} s."


_SELF_TESTS = {
    "display": _test_display,
    "detector": _test_detector,
    "wave_plate": _test_wave_plate,
    "objects": _test_object_display,
}
