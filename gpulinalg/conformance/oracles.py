"""Measures the error of a result in units of rounding error. A NaN gives an infinite ratio."""

from typing import Any

import numpy as np

from gpulinalg._base.dtypes import HostArray
from gpulinalg.conformance._engine.rounding import (
    check_shape,
    element_ratios,
    factor_size,
    one_norm,
    relative,
    widened,
)
from gpulinalg.conformance._engine.storage import host

__all__ = [
    "FACTOR_LIMIT",
    "INVERSE_LIMIT",
    "PRODUCT_LIMIT",
    "eigenpair_ratio",
    "factor_ratio",
    "gaussian_kernel_factor",
    "hermitian",
    "inverse_ratio",
    "orthogonality_ratio",
    "product_ratio",
    "solution_ratio",
    "triangle",
]

# A result passes if its ratio is under the limit.
PRODUCT_LIMIT = 1.0
INVERSE_LIMIT = FACTOR_LIMIT = 30.0


def product_ratio(
    result: Any,
    a: Any,
    b: Any,
    alpha: complex = 1,
    beta: complex = 0,
    before: Any = None,
    *,
    random_data: bool = False,
) -> float:
    """Return the worst ratio of an element's error to the rounding bound of a matrix product.

    The bound is c eps (|alpha| |A| |B| + |beta| |before|), plus a term for underflow. The ratio
    must be under PRODUCT_LIMIT. `before` is what out held, and eps is that of the operands.
    c is k + 2, which holds for any order of summation, and twice that for complex types. With
    `random_data` it is at most 8 sqrt(k), because k eps allows anything when k is in the millions.
    """
    ratios = element_ratios(result, a, b, alpha, beta, before, random_data=random_data)
    return float(ratios.max(initial=0))


def triangle(a: Any, *, lower: bool, unit_diagonal: bool = False) -> HostArray:
    """Return the triangular matrix that `a` stands for, with zeros in the other triangle."""
    kept = np.tril(host(a)) if lower else np.triu(host(a))
    return np.where(np.eye(kept.shape[-1], dtype=bool), 1, kept) if unit_diagonal else kept


def hermitian(a: Any, *, lower: bool) -> HostArray:
    """Return the Hermitian matrix that one triangle of `a` stands for."""
    a = host(a)
    strict = np.tril(a, -1) if lower else np.triu(a, 1)
    return np.asarray(np.where(np.eye(a.shape[-1], dtype=bool), a.real, strict + strict.mT.conj()))


def inverse_ratio(x: Any, a: Any) -> float:
    """Return LAPACK's ||X A - I|| / (n ||A|| ||X|| u) in the 1-norm, for the better of XA and AX.

    It must be under INVERSE_LIMIT, and tells nothing near a condition number of 1 / u. Both
    triangles of both matrices are read. For a batch, the worst ratio is returned.
    """
    x, a = host(x), host(a)
    check_shape(x, a.shape)
    n, dtype = a.shape[-1], a.dtype
    with np.errstate(all="ignore"):
        x, a = widened(x.size * n, x, a)
        residual = np.minimum(one_norm(x @ a - np.eye(n)), one_norm(a @ x - np.eye(n)))
        return relative(residual, one_norm(a) * one_norm(x), n, dtype)


def solution_ratio(x: Any, a: Any, b: Any, alpha: complex = 1) -> float:
    """Return ||A x - alpha b|| / (n ||A|| ||x|| u) in the 1-norm, for the worst column of X."""
    x, a, b = host(x), host(a), host(b)
    n, dtype = a.shape[-1], a.dtype
    with np.errstate(all="ignore"):
        x, a, b = widened(x.size * n, x, a, b)
        residuals = abs(a @ x - alpha * b).sum(axis=-2)
        return relative(residuals, one_norm(a)[..., None] * abs(x).sum(axis=-2), n, dtype)


def factor_ratio(a: Any, left: Any, right: Any) -> float:
    """Return ||left right - A|| / (s ||A|| u) in the 1-norm. s is max(n, sqrt(m)) for m >= n."""
    a, left, right = host(a), host(left), host(right)
    with np.errstate(all="ignore"):
        wide, left, right = widened(a.size * left.shape[-1], a, left, right)
        return relative(
            one_norm(left @ right - wide), one_norm(wide), factor_size(a.shape), a.dtype
        )


def orthogonality_ratio(q: Any, b: Any = None, *, size: float | None = None) -> float:
    """Return ||Q^H B Q - I|| / (size u) in the 1-norm.

    By default B is I, and `size` is max(n, sqrt(m)) for an m x n Q.
    """
    q = host(q)
    with np.errstate(all="ignore"):
        wide = widened(q.size * q.shape[-1], q)[0]
        error = wide.mT.conj() @ (wide if b is None else host(b) @ wide) - np.eye(q.shape[-1])
        return relative(one_norm(error), 1, size or factor_size(q.shape), q.dtype)


def eigenpair_ratio(values: Any, vectors: Any, a: Any, b: Any = None) -> float:
    """Return ||A V - B V w|| / (n ||A|| ||V|| u) in the 1-norm. Both triangles are read."""
    a, vectors = host(a), host(vectors)
    with np.errstate(all="ignore"):
        wide, vectors = widened(vectors.size * a.shape[-1], a, vectors)
        images = vectors if b is None else host(b) @ vectors
        residual = one_norm(wide @ vectors - images * host(values)[..., None, :])
        return relative(residual, one_norm(wide) * one_norm(vectors), a.shape[-1], a.dtype)


def gaussian_kernel_factor(n: int, shift: float = 1e-12) -> HostArray:
    """Return the lower Cholesky factor of exp(-(x_i - x_j)^2 / 0.02) + shift I.

    The x_i are n points in [0, 1]. Random triangles hide an unstable inverse. This one exposes it.
    """
    x = np.linspace(0, 1, n)
    return np.linalg.cholesky(np.exp(-(np.subtract.outer(x, x) ** 2) / 0.02) + shift * np.eye(n))
