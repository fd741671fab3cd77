"""Computes reference results in higher precision, and bounds on rounding error."""

import math
from typing import Any

import numpy as np

from gpulinalg._base.dtypes import HostArray, compute_type, is_single
from gpulinalg._ops.checks.arguments import refusal
from gpulinalg.conformance._engine.storage import host

# Extended precision has no BLAS, and takes about 10 ms for this many real multiplications.
_MAX_EXTENDED = 2_000_000


def widened(multiplications: int, *arrays: HostArray) -> list[HostArray]:
    """Return the arrays in higher precision, if that many multiplications are affordable in it."""
    single = all(is_single(compute_type("oracle", x.dtype)) for x in arrays)
    cost = multiplications * (4 if any(x.dtype.kind == "c" for x in arrays) else 1)
    real = np.longdouble if cost <= _MAX_EXTENDED and not single else np.float64
    return [
        x.astype(np.result_type(real, np.complex64) if x.dtype.kind == "c" else real, copy=False)
        for x in arrays
    ]


def reference_product(
    a: Any, b: Any, alpha: complex = 1, beta: complex = 0, before: Any = None
) -> HostArray:
    """Return `alpha * a @ b + beta * before` in higher precision. A term times 0 is not read."""
    a, b = host(a), host(b)
    if alpha == 0:
        a, b = np.zeros_like(a), np.zeros_like(b)
    a, b = widened(a.size * b.size // max(a.shape[-1], 1), a, b)
    reference = alpha * (a @ b)
    if beta != 0:
        if before is None:
            problem = f"beta={beta} scales what out held, but there is no before"
            raise refusal("oracle", "before", None, problem, "Pass before=")
        reference = reference + beta * widened(0, host(before))[0]
    return np.asarray(reference)


def element_ratios(
    result: Any,
    a: Any,
    b: Any,
    alpha: complex = 1,
    beta: complex = 0,
    before: Any = None,
    *,
    random_data: bool = False,
) -> HostArray:
    """Return each element's error over its bound, which `oracles.product_ratio` describes."""
    result, a, b = host(result), host(a), host(b)
    with np.errstate(all="ignore"):
        reference = reference_product(a, b, alpha, beta, before)
        check_shape(result, reference.shape)
        sizes = [abs(x).astype(np.float64, copy=False) for x in (a, b)]
        scale = abs(alpha) * (sizes[0] @ sizes[1]) if alpha != 0 else 0.0
        if beta != 0:
            scale = scale + abs(beta) * abs(host(before)).astype(np.float64)
        k = a.shape[-1]
        limits = np.finfo(np.result_type(*(compute_type("oracle", x.dtype) for x in (a, b))))
        growth = min(k + 2, 8 * math.sqrt(max(k, 1))) if random_data else k + 2
        underflow = (k + 2) * float(limits.tiny) * max(abs(alpha), 1)
        complex_factor = 2 if result.dtype.kind == "c" else 1
        bound = (growth * float(limits.eps) * scale + underflow) * complex_factor
        ratios = np.asarray(abs(result - reference) / bound, np.float64)
    return np.where(np.isnan(ratios), np.inf, ratios)


def one_norm(matrices: HostArray) -> Any:
    return abs(matrices).sum(axis=-2).max(axis=-1, initial=0)


def relative(errors: Any, scales: Any, size: float, dtype: Any) -> float:
    """Return the worst of errors / (scales size u). A zero error gives 0, and NaN infinity."""
    roundoff = float(np.finfo(compute_type("oracle", dtype)).eps) / 2
    with np.errstate(all="ignore"):
        worst = float(np.where(errors == 0, 0, errors / scales).max(initial=0))
    return math.inf if math.isnan(worst) else worst / (max(size, 1) * roundoff)


def factor_size(shape: tuple[int, ...]) -> float:
    """Return the size that scales a ratio. LAPACK's longer side allows anything on a tall block."""
    short, long = sorted(shape[-2:])
    return max(short, math.sqrt(long))


def check_shape(result: HostArray, shape: tuple[int, ...]) -> None:
    if result.shape != shape:
        problem = f"the result has shape {result.shape}"
        raise refusal("oracle", "result", result.shape, problem, f"It must have shape {shape}")


def vendors_allowance(n: int, dtype: Any) -> float:
    """Return the ratio up to which cusolverDnXtrtri is excused on an ill-conditioned triangle.

    That routine reaches several hundred, and an inverse by products alone 1e5. A result that is
    pure noise scores about 1 / (n u).
    """
    return min(1e6, float(n * np.finfo(dtype).eps / 2) ** -0.5)
