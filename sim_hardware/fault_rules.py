"""The simulated devices that each bench fault needs in order to have an effect."""

from .detector import SimDetectorSettings
from .settings import BenchSettings

_PROJECTOR_FAULTS = ("nonlinear-display", "dropped-refresh", "refresh-mismatch")
_SYNC_LINE_FAULTS = ("lost-sync-edge",)
_TWO_DETECTOR_FAULTS = ("dead-channel", "swapped-channels", "unpolarized-source", "polarizer-misaligned")


def is_fault_effective(fault: str, display_driver: str, detector: SimDetectorSettings) -> bool:
    """Return whether `fault` changes what a rig with this display driver and detector measures."""
    if fault in _PROJECTOR_FAULTS:
        return display_driver == "sim-projector"
    if fault in _SYNC_LINE_FAULTS:
        return bool(detector.sync)
    if fault in _TWO_DETECTOR_FAULTS:
        return detector.photodiodes == 2
    return True


def clear_connection_faults(bench: BenchSettings) -> BenchSettings:
    """Return `bench` without the faults that reconnecting the DAQ card would end."""
    return bench.changed(unplugged_after_s=None, overflow_after_s=None)
