"""Judges of results, in units of rounding error. A NaN in a result gives an infinite ratio."""

import math
from typing import Any

import numpy as np

from gpulinalg._dtypes import BLAS_TYPES, FLOAT32, HostArray, compute_type
from gpulinalg._ops.arguments import refusal
from gpulinalg.conformance._storage import host

__all__ = [
    "INVERSE_LIMIT",
    "PRODUCT_LIMIT",
    "gaussian_kernel_factor",
    "inverse_ratio",
    "product_ratio",
    "product_ratios",
    "product_reference",
    "triangle",
]

# A result passes if its ratio is under the limit.
PRODUCT_LIMIT = 1.0
INVERSE_LIMIT = 30.0

# Extended precision has no BLAS, and takes about 10 ms for this many real multiplications.
_MOST_EXTENDED = 2_000_000


def _widened(multiplications: int, *arrays: HostArray) -> list[HostArray]:
    """In higher precision where that is affordable."""
    single = all(BLAS_TYPES[compute_type("oracle", x.dtype)].real == FLOAT32 for x in arrays)
    cost = multiplications * (4 if any(x.dtype.kind == "c" for x in arrays) else 1)
    real = np.longdouble if cost <= _MOST_EXTENDED and not single else np.float64
    return [
        x.astype(np.result_type(real, np.complex64) if x.dtype.kind == "c" else real, copy=False)
        for x in arrays
    ]


def product_reference(
    a: Any, b: Any, alpha: complex = 1, beta: complex = 0, before: Any = None
) -> HostArray:
    """`alpha * a @ b + beta * before`, in higher precision. A term times 0 is not read."""
    a, b = host(a), host(b)
    if alpha == 0:
        a, b = np.zeros_like(a), np.zeros_like(b)
    a, b = _widened(a.size * b.size // max(a.shape[-1], 1), a, b)
    reference = alpha * (a @ b)
    if beta != 0:
        if before is None:
            problem = f"beta={beta} scales what out held, but there is no before"
            raise refusal("oracle", "before", None, problem, "Pass before=")
        reference = reference + beta * _widened(0, host(before))[0]
    return np.asarray(reference)


def product_ratios(
    result: Any,
    a: Any,
    b: Any,
    alpha: complex = 1,
    beta: complex = 0,
    before: Any = None,
    *,
    random_data: bool = False,
) -> HostArray:
    """Each element's error, over c eps (|alpha| |A| |B| + |beta| |before|) and an underflow term.

    c is k + 2, which holds for any order of summation, and twice that for complex types. With
    `random_data` it is at most 8 sqrt(k), because k eps allows anything when k is in the millions.
    """
    result, a, b = host(result), host(a), host(b)
    with np.errstate(all="ignore"):
        reference = product_reference(a, b, alpha, beta, before)
        _check_shape(result, reference.shape)
        sizes = [abs(x).astype(np.float64, copy=False) for x in (a, b)]
        scale = abs(alpha) * (sizes[0] @ sizes[1]) if alpha != 0 else 0.0
        if beta != 0:
            scale = scale + abs(beta) * abs(host(before)).astype(np.float64)
        k, limits = a.shape[-1], np.finfo(compute_type("oracle: result", result.dtype))
        growth = min(k + 2, 8 * math.sqrt(max(k, 1))) if random_data else k + 2
        underflow = (k + 2) * float(limits.tiny) * max(abs(alpha), 1)
        bound = (growth * float(limits.eps) * scale + underflow) * (1 + (result.dtype.kind == "c"))
        ratios = np.asarray(abs(result - reference) / bound, np.float64)
    return np.where(np.isnan(ratios), np.inf, ratios)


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
    """The largest of `product_ratios`, which must be under PRODUCT_LIMIT."""
    ratios = product_ratios(result, a, b, alpha, beta, before, random_data=random_data)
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
    _check_shape(x, a.shape)
    if not x.size:
        return 0.0
    n, roundoff = a.shape[-1], float(np.finfo(compute_type("oracle: x", x.dtype)).eps) / 2

    def norm(matrices: HostArray) -> Any:
        return abs(matrices).sum(axis=-2).max(axis=-1)

    with np.errstate(all="ignore"):
        x, a = _widened(x.size * n, x, a)
        residual = np.minimum(norm(x @ a - np.eye(n)), norm(a @ x - np.eye(n)))
        worst = float(np.max(residual / (norm(a) * norm(x)) / (n * roundoff)))
    return math.inf if math.isnan(worst) else worst


def gaussian_kernel_factor(n: int, shift: float = 1e-12) -> HostArray:
    """The lower Cholesky factor of exp(-(x_i - x_j)^2 / 0.02) + shift I, for n points in [0, 1].

    Random triangles hide an unstable inverse. This one exposes it.
    """
    x = np.linspace(0, 1, n)
    return np.linalg.cholesky(np.exp(-(np.subtract.outer(x, x) ** 2) / 0.02) + shift * np.eye(n))


def _check_shape(result: HostArray, shape: tuple[int, ...]) -> None:
    if result.shape != shape:
        problem = f"the result has shape {result.shape}"
        raise refusal("oracle", "result", result.shape, problem, f"It must have shape {shape}")
