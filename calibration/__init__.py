"""Rig calibration, correction of readings, and fault diagnosis."""
