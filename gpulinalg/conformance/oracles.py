"""Judges of results, in units of rounding error. A NaN in a result gives an infinite ratio."""

import math
from typing import Any

import numpy as np

from gpulinalg._dtypes import HostArray, compute_type
from gpulinalg.conformance._rounding import check_shape, element_ratios, widened
from gpulinalg.conformance._storage import host

__all__ = [
    "INVERSE_LIMIT",
    "PRODUCT_LIMIT",
    "gaussian_kernel_factor",
    "inverse_ratio",
    "product_ratio",
    "triangle",
]

# A result passes if its ratio is under the limit.
PRODUCT_LIMIT = 1.0
INVERSE_LIMIT = 30.0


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
    """The worst element's error over c eps (|alpha| |A| |B| + |beta| |before|) and underflow.

    It must be under PRODUCT_LIMIT. `before` is what out held, and eps is that of the operands.
    c is k + 2, which holds for any order of summation, and twice that for complex types. With
    `random_data` it is at most 8 sqrt(k), because k eps allows anything when k is in the millions.
    """
    ratios = element_ratios(result, a, b, alpha, beta, before, random_data=random_data)
    return float(ratios.max(initial=0))


def triangle(a: Any, *, lower: bool, unit_diagonal: bool = False) -> HostArray:
    """The triangular matrix that `a` stands for, with zeros in the other triangle."""
    kept = np.tril(host(a)) if lower else np.triu(host(a))
    return np.where(np.eye(kept.shape[-1], dtype=bool), 1, kept) if unit_diagonal else kept


def inverse_ratio(x: Any, a: Any) -> float:
    """LAPACK's ||X A - I|| / (n ||A|| ||X|| u) in the 1-norm, for the better of X A and A X.

    It must be under INVERSE_LIMIT, and is blind near a condition number of 1 / u. Both matrices
    are taken whole. Of a batch, the worst counts.
    """
    x, a = host(x), host(a)
    check_shape(x, a.shape)
    if not x.size:
        return 0.0
    n, roundoff = a.shape[-1], float(np.finfo(compute_type("oracle: a", a.dtype)).eps) / 2

    def norm(matrices: HostArray) -> Any:
        return abs(matrices).sum(axis=-2).max(axis=-1)

    with np.errstate(all="ignore"):
        x, a = widened(x.size * n, x, a)
        residual = np.minimum(norm(x @ a - np.eye(n)), norm(a @ x - np.eye(n)))
        worst = float(np.max(residual / (norm(a) * norm(x)) / (n * roundoff)))
    return math.inf if math.isnan(worst) else worst


def gaussian_kernel_factor(n: int, shift: float = 1e-12) -> HostArray:
    """The lower Cholesky factor of exp(-(x_i - x_j)^2 / 0.02) + shift I, for n points in [0, 1].

    Random triangles hide an unstable inverse. This one exposes it.
    """
    x = np.linspace(0, 1, n)
    return np.linalg.cholesky(np.exp(-(np.subtract.outer(x, x) ** 2) / 0.02) + shift * np.eye(n))
