"""The simulated drivers, whose constructors take `(settings, bench)`, and the built-in rig files."""

from pathlib import Path

from ..drivers.table import Driver

SIMULATED_DRIVERS = {
    "sim-dmd": Driver(
        "display",
        "solopix.sim_hardware.displays:SimDmdSettings",
        "solopix.sim_hardware.displays:SimDmd",
        "A simulated DMD with a sync output.",
    ),
    "sim-projector": Driver(
        "display",
        "solopix.sim_hardware.displays:SimProjectorSettings",
        "solopix.sim_hardware.displays:SimProjector",
        "A simulated LED projector.",
    ),
    "sim-card": Driver(
        "detector",
        "solopix.sim_hardware.detector:SimDetectorSettings",
        "solopix.sim_hardware.detector:SimDetector",
        "Simulated photodiodes and a 16-bit card.",
    ),
    "sim-plate": Driver(
        "wave_plate",
        "solopix.sim_hardware.stages:SimWavePlateSettings",
        "solopix.sim_hardware.stages:SimWavePlate",
        "A simulated half-wave plate.",
    ),
}

BUILT_IN_RIGS = {
    name: Path(__file__).parent / "rigs" / f"{name}.toml"
    for name in ("sim-dmd", "sim-projector", "sim-scatter")
}
