"""Check, calibrate and align a rig."""
