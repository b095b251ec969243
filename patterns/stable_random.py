"""Reproducible random numbers from SHAKE-128. NumPy's generators may change between versions."""

import hashlib

import numpy as np


def generate_integers(seed: int, count: int, dtype: str) -> np.ndarray:
    """Return `count` uniform integers of `dtype`. For one seed, a shorter result is a prefix of a longer."""
    stream = hashlib.shake_128(f"solopix {seed}".encode())
    return np.frombuffer(stream.digest(count * np.dtype(dtype).itemsize), dtype)


def generate_permutation(count: int, seed: int) -> np.ndarray:
    """Return a permutation that keeps 0 first: in most families only pattern 0 measures the image mean."""
    return np.r_[0, 1 + np.argsort(generate_integers(seed, count - 1, "<u8"), kind="stable")]
