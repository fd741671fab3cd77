"""Oracles, in units of rounding error. A NaN never passes."""

import numpy as np
import scipy.linalg
from storage import host


def _wider(values):
    """Extended precision where it is affordable."""
    values = np.asarray(values)
    real = np.longdouble if values.size <= 20_000 else np.float64
    return values.astype(np.result_type(real, np.complex64) if values.dtype.kind == "c" else real)


def assert_product(result, a, b, alpha=1, beta=0, before=None):
    """|C - Cref| <= c(k) eps (|alpha| |A| |B| + |beta| |C0|), element by element."""
    result = host(result)
    a, b = _wider(a), _wider(b)
    reference, scale = alpha * (a @ b), abs(alpha) * (abs(a) @ abs(b))
    if beta != 0:
        reference, scale = reference + beta * _wider(before), scale + abs(beta) * abs(before)
    k, limits = a.shape[-1], np.finfo(result.dtype)
    # k eps would allow anything when k is in the millions.
    growth = min(k + 2, 8 * np.sqrt(max(k, 1))) * (2 if result.dtype.kind == "c" else 1)
    assert result.shape == reference.shape
    assert np.all(abs(result - reference) <= growth * (limits.eps * scale + limits.tiny))


def clean_triangle(a, lower, unit):
    triangle = np.tril(a) if lower else np.triu(a)
    return np.where(np.eye(a.shape[-1], dtype=bool), 1, triangle) if unit else triangle


def inverse_ratio(x, a):
    """LAPACK's ||X A - I|| / (n ||A|| ||X|| u) in the 1-norm, for the better of X A and A X."""
    n, roundoff = len(a), np.finfo(x.dtype).eps / 2
    x, a = _wider(x), _wider(a)

    def norm(matrix):
        return abs(matrix).sum(axis=0).max()

    residual = np.minimum(norm(x @ a - np.eye(n)), norm(a @ x - np.eye(n)))
    return residual / (n * norm(a) * norm(x) * roundoff)


def assert_inverse(result, a, lower, unit=False):
    result = host(result)
    assert result.shape == a.shape
    assert np.array_equal(result, clean_triangle(result, lower, unit))
    for index in np.ndindex(a.shape[:-2]) if a.size else ():
        assert inverse_ratio(result[index], clean_triangle(a[index], lower, unit)) < 30


def poisoned_triangle(values, lower, unit):
    """Well conditioned, with NaN wherever a routine must not look."""
    n = values.shape[-1]
    matrix = (values / max(n, 1) / 4 + 2 * np.eye(n)).astype(values.dtype)
    used = np.tri(n, k=-1 if unit else 0, dtype=bool)
    matrix[..., ~(used if lower else used.T)] = np.nan
    return matrix


def gaussian_kernel_factor(n):
    """Random triangles hide an unstable inverse. This one exposes it."""
    x = np.linspace(0, 1, n)
    kernel = np.exp(-(np.subtract.outer(x, x) ** 2) / 0.02) + 1e-12 * np.eye(n)
    return scipy.linalg.cholesky(kernel, lower=True)
