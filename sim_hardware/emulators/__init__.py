"""Emulators of vendor devices on the simulated bench. The real drivers run against them unchanged."""
