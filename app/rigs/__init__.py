"""Rig configuration, device discovery and device connections."""
