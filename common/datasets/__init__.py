"""Training image sets: generated, downloaded or read from files."""
