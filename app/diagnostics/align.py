"""Live detector readings, for aligning the optics."""

from collections.abc import Callable, Generator

from ...calibration.alignment import MeterReading, draw_test_pattern, stream_meter_readings
from ...calibration.run_corrections import RunCorrections
from ..rigs.config import DEFAULT_RIG
from ..rigs.connection import RigSource, ensure_connected


def align(
    rig: RigSource = DEFAULT_RIG, picture: str | Callable[[], str] = "white"
) -> Generator[MeterReading]:
    """Show a test pattern and yield about five detector readings a second, until the generator is closed.

    Parameters
    ----------
    rig
        A rig, its name or its file; or connected `Devices`.
    picture
        The name of the test pattern, or a function that returns the current name.
    """
    get_pattern_name = (lambda: picture) if isinstance(picture, str) else picture
    # Reject an unknown name before connecting.
    draw_test_pattern(get_pattern_name())
    with ensure_connected(rig) as devices:
        calibration = devices.rig.calibration
        unmixing = RunCorrections(devices.detector.info.photodiodes, calibration).unmixing
        devices.rotate_wave_plate(None)
        yield from stream_meter_readings(
            devices.create_unsynchronized_recorder(lambda: None),
            get_pattern_name,
            calibration.dark_v if calibration else None,
            unmixing,
        )
