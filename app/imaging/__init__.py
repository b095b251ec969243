"""Reconstruct images from stored runs and from live data."""
