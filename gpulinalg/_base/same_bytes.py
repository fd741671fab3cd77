"""Compares host arrays bit for bit, so that NaN equals itself and -0.0 differs from 0.0."""

import numpy as np

from gpulinalg._base.dtypes import HostArray


def have_same_bytes(first: HostArray, second: HostArray) -> bool:
    """Compare two arrays of one shape and type, in C order."""
    word = np.dtype(f"u{min(first.itemsize, 8)}")
    return np.array_equal(first.ravel().view(word), second.ravel().view(word))
