"""lstsq: the least-squares solution of least norm, at any rank.

A tall problem is first shortened by QR factorisation, which keeps its solutions. One that then fits
shared memory takes lstsq_small.cu, which solves it if its singular values show full rank. Any other
is solved by the SVD, as in LAPACK's gelss.
"""

from math import prod

import numpy as np

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tuning
from gpulinalg._base.layout import Shape
from gpulinalg._ops.arrays import device_copy, matrices, placement, reductions
from gpulinalg._ops.arrays.elementwise import apply
from gpulinalg._ops.checks import arguments, shapes
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg._ops.linalg import (
    least_squares_small,
    least_squares_tall,
    qr,
    qr_cholesky,
    qr_pipeline,
    qr_tree,
    rank,
    svd,
    svd_small,
)
from gpulinalg._ops.linalg.products import product

# The solution, the residuals, the rank and the singular values. As in NumPy, one matrix that lacks
# full rank has no residuals.
_Results = tuple[View, View | None, View, View]


def lstsq(a: Operand, b: Operand, rcond: float | None) -> list[Operand]:
    """Return the solution, the squared residual norms, the rank and the singular values."""
    dtype = shapes.common_type("lstsq", a.dtype, b.dtype)
    batch = _checked_batch(a.shape, b.shape)
    backend = common_backend("lstsq", a=a, b=b)
    m, n = a.shape[-2:]
    source, sides = placement.place(backend, a, dtype), placement.place(backend, b, dtype)
    if is_vector := len(b.shape) == 1:
        sides = matrices.with_axis(sides, -1)

    if rcond is None:
        rcond = rank.default_rcond(dtype, m, n)
    elif rcond <= 0:  # as in LAPACK
        rcond = float(np.finfo(dtype).eps) / 2
    x, residuals, ranks, s = _solve(source, sides, batch, rcond)
    if residuals is None or not (batch or m > n):
        residuals = device_copy.empty(backend, (0,), s.dtype)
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


def _solve(a: View, b: View, batch: Shape, rcond: float) -> _Results:
    if not (a.size and b.size):
        return _by_svd(a, b, (a, b), batch, rcond)
    a, sides = _triangle_of_both(a, b, batch) or qr_tree.shortened(a, b)
    assert sides is not None
    whole = a, b = a, sides  # The residuals are those of this problem.
    if not (started := least_squares_small.start(a, b, rcond)):
        a, b = _square_problem(a, b, batch)
        if a is whole[0] or not (started := least_squares_small.start(a, b, rcond)):
            return _by_svd(a, b, whole, batch, rcond)
    (x, residuals, ranks, s), has_left_some = started
    if a is not whole[0]:
        residuals = _squared_residuals(*whole, x)
    if not has_left_some():
        return x, residuals, ranks, s
    redone = _by_svd(a, b, whole, batch, rcond)
    if not batch:
        return redone
    # The matrices of full rank keep their results, so that their neighbours change no bit.
    is_left = apply("less", ranks, 0)
    for kept, new in zip((x, residuals, ranks, s), redone, strict=True):
        spare_axes = len(kept.shape) - len(batch)
        mask = is_left.window(batch + (1,) * spare_axes, is_left.strides + (0,) * spare_axes)
        apply("where", mask, new, kept, out=kept)
    return x, residuals, ranks, s


def _triangle_of_both(a: View, b: View, batch: Shape) -> tuple[View, View] | None:
    """Shorten one tall problem with one side to the R of [A b], which keeps its residual too."""
    m, n = a.shape[-2:]
    if batch or b.shape[-1] > 1 or n < tuning.MIN_LSTSQ_COLUMNS_FOR_PIPELINE:
        return None
    if m < tuning.MIN_ASPECT_FOR_QR * n or not qr_pipeline.takes(a):
        return None
    if not (factors := qr_pipeline.factor(_side_by_side(a, b, batch), "r")):
        return None
    (r,), rows = factors, range(n + 1)
    return matrices.block(r, rows, range(n)), matrices.block(r, rows, range(n, n + 1))


def _side_by_side(a: View, b: View, batch: Shape) -> View:
    (m, n), sides = a.shape[-2:], b.shape[-1]
    both = matrices.column_major(backend_of(a), (*batch, m, n + sides), a.dtype)
    matrices.load(matrices.block(both, range(m), range(n)), a)
    matrices.load(matrices.block(both, range(m), range(n, n + sides)), b)
    return both


def _by_svd(a: View, b: View, whole: tuple[View, View], batch: Shape, rcond: float) -> _Results:
    """Solve at any rank. `whole` is the problem before any reduction to a square one."""

    def finish(u: View, s: View, vh: View) -> tuple[View, View, View]:
        is_kept, weights = rank.over_cutoff(s, rcond), product(u.adjoint(), b)
        rank.divide_rows(weights, s, is_kept)
        return product(vh.adjoint(), weights), reductions.over_axes("count_nonzero", is_kept, -1), s

    x, ranks, s = svd.with_factors("lstsq", a, finish)
    if batch != ranks.shape:
        ranks = device_copy.duplicate(device_copy.broadcast(ranks, batch), order="C")
        s = device_copy.duplicate(device_copy.broadcast(s, (*batch, s.shape[-1])), order="C")
    m, n = whole[0].shape[-2:]
    has_residuals = batch or (m > n and placement.to_host(ranks) == n)
    return x, _squared_residuals(*whole, x) if has_residuals else None, ranks, s


def _square_problem(a: View, b: View, batch: Shape) -> tuple[View, View]:
    """Return R and Q^H B where that pays, and else A and B."""
    (m, n), sides = a.shape[-2:], b.shape[-1]
    if m < tuning.MIN_ASPECT_FOR_QR * n or svd_small.problem_for(a, False, True):
        return a, b
    if both := qr_pipeline.factor(a):
        return both[1], product(both[0].adjoint(), b)
    if qr.is_tall(a) and (reduced := least_squares_tall.reduce(a, b)):
        return reduced
    # With several columns beside A, cuSOLVER would spread a NaN in one of them to the next.
    fits_beside = prod(batch) == prod(a.shape[:-2]) and sides == 1
    if factors := qr_cholesky.factor(a) if fits_beside else qr.factor(a):
        return factors[1], product(factors[0].adjoint(), b)
    # The R of [A B] holds both, and needs no Q.
    left, right = range(n), range(n, n + sides)
    _, r = qr.householder(_side_by_side(a, b, batch), False, q_columns=0)
    return matrices.block(r, left, left), matrices.block(r, left, right)


def _squared_residuals(a: View, b: View, x: View) -> View:
    """Return the squared norm of each column of A X - B."""
    errors = product(a, x)
    apply("subtract", errors, b, out=errors)
    norms = reductions.reduce("norm", len(errors.shape) - 1, errors.transposed())
    return apply("multiply", norms, norms, out=norms)
