"""lstsq: the least-squares solution of least norm, at any rank, by the SVD as in LAPACK's gelss.

A tall problem is first reduced to a square one, R X = Q^H B, which has the same solutions.
"""

from math import prod

import numpy as np

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import BLAS_TYPES, DType, is_single
from gpulinalg._base.layout import Shape
from gpulinalg._ops.arrays import device_copy, matrices, placement, reductions
from gpulinalg._ops.arrays.elementwise import apply
from gpulinalg._ops.checks import arguments, shapes
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg._ops.linalg import (
    least_squares_tall,
    qr,
    qr_cholesky,
    qr_modes,
    rank,
    svd,
    svd_small,
)
from gpulinalg._ops.linalg.products import product

# From this ratio of rows to columns, the SVD of R saves more than finding R costs.
MIN_ASPECT_FOR_QR = 1.25
# B goes through the QR factorisation beside A if it has no more columns than this, or than A.
MAX_SIDES_BESIDE = 16
# In single precision, the default cutoff counts no more rows than this. With all of a million, it
# would drop every singular value under an eighth of the largest.
_MAX_SINGLE_PRECISION_ROWS = 256


def lstsq(a: Operand, b: Operand, rcond: float | None) -> list[Operand]:
    """Return the solution, the squared residual norms, the rank and the singular values."""
    dtype = shapes.common_type("lstsq", a.dtype, b.dtype)
    batch = _checked_batch(a.shape, b.shape)
    backend = common_backend("lstsq", a=a, b=b)
    m, n = a.shape[-2:]
    source, sides = placement.place(backend, a, dtype), placement.place(backend, b, dtype)
    if is_vector := len(b.shape) == 1:
        sides = matrices.with_axis(sides, -1)

    x, s, is_kept = _solve(source, sides, batch, _relative_cutoff(rcond, dtype, m, n))
    ranks = reductions.over_axes("count_nonzero", is_kept, -1)
    # As in NumPy, one matrix has residuals only if it is tall and of full rank.
    if batch or (m > n and placement.to_host(ranks) == n):
        residuals = _squared_residuals(source, sides, x)
    else:
        residuals = device_copy.empty(backend, (0,), s.dtype)
    if batch != a.shape[:-2]:
        ranks = device_copy.duplicate(device_copy.broadcast(ranks, batch))
        s = device_copy.duplicate(device_copy.broadcast(s, (*batch, min(m, n))), order="C")
    if is_vector:
        x = x.window(x.shape[:-1], x.strides[:-1])
    return [matrices.deliver(result, None, a, b) for result in (x, residuals, ranks, s)]


def _checked_batch(a: Shape, b: Shape) -> Shape:
    shapes.require_matrix("lstsq", "a", a)
    if not b or b[-2 if len(b) > 1 else 0] != a[-2]:
        problem = f"a has shape {a} and b has shape {b}, which do not fit"
        fix = f"b must have {a[-2]} {'rows' if len(b) > 1 else 'elements'}"
        if len(b) > 1 and b[-1] == a[-2]:
            fix += ". For a batch of vectors, pass b[..., None]"
        raise arguments.refusal("lstsq", "b", b, problem, fix)
    return shapes.common_batch("lstsq", a, b)


def _relative_cutoff(rcond: float | None, dtype: DType, m: int, n: int) -> float:
    eps = float(np.finfo(dtype).eps)
    if rcond is not None:
        return rcond if rcond > 0 else eps / 2  # as in LAPACK
    if is_single(dtype):
        return eps * min(max(m, n), max(min(m, n), _MAX_SINGLE_PRECISION_ROWS))
    return eps * max(m, n)


def _solve(a: View, b: View, batch: Shape, rcond: float) -> tuple[View, View, View]:
    """Return X, the singular values, and the mask of those that are over the cutoff."""
    a, b = _reduced(a, b, batch) if a.size and b.size else (a, b)
    u, s, vh = svd.thin("lstsq", a)
    is_kept = rank.over_cutoff(s, rcond)
    weights = product(u.adjoint(), b)
    if weights.size:
        apply("divide", weights, rank.divisors(s, is_kept), out=weights)
    return product(vh.adjoint(), weights), s, is_kept


def _reduced(a: View, b: View, batch: Shape) -> tuple[View, View]:
    """Return R and Q^H B where that pays, and else A and B."""
    (m, n), sides = a.shape[-2:], b.shape[-1]
    if m < MIN_ASPECT_FOR_QR * n or svd_small.problem_for(a, False, True):
        return a, b
    is_beside = prod(batch) == prod(a.shape[:-2]) and sides <= max(n, MAX_SIDES_BESIDE)
    if not (is_beside and qr_modes.beats_cholesky(a, n + sides)):
        if qr.is_tall(a):
            if reduced := least_squares_tall.reduce(a, b):
                return reduced
        elif is_beside and (factors := qr_cholesky.factor(a)):
            return factors[1], product(factors[0].adjoint(), b)
    if is_beside:
        rows = qr_modes.rows_of_r([a, device_copy.broadcast(b, (*batch, m, sides))], n)
        left, right = range(n), range(n, n + sides)
        r = matrices.block(rows, left, left)
        own_axes = len(a.shape)  # Any axes that B adds have length 1.
        r = r.window(r.shape[-own_axes:], r.strides[-own_axes:])
        return r, matrices.block(rows, left, right)
    q, r = qr.factor(a)
    return r, product(q.adjoint(), b)


def _squared_residuals(a: View, b: View, x: View) -> View:
    """Return the squared norm of each column of A X - B."""
    errors = product(a, x)
    if not errors.size:
        shape = (*errors.shape[:-2], errors.shape[-1])
        return rank.zeros(backend_of(a), shape, BLAS_TYPES[a.dtype].real)
    apply("subtract", errors, b, out=errors)
    norms = reductions.reduce("norm", len(errors.shape) - 1, errors.transposed())
    return apply("multiply", norms, norms, out=norms)
