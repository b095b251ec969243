"""Drivers for serial devices: microcontroller detectors and the ELL14 rotation mount."""
