"""solve and inv, by LU factorisation with partial pivoting, as LAPACK's getrf and getrs.

The vendor's routine factors. One large matrix with several right sides then takes our own
triangular solves in place of getrs.
"""

import numpy as np

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tuning
from gpulinalg._ops.arrays import device_copy, matrices, placement, reductions
from gpulinalg._ops.checks import shapes
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg._ops.linalg import lu_extreme_pivots, substitution, trsm
from gpulinalg._ops.linalg.triangular_blas import Flags
from gpulinalg.errors import SingularMatrixError

_PIVOT = np.dtype(np.int64)


def solve(a: Operand, b: Operand) -> Operand:
    dtype = shapes.common_type("solve", a.dtype, b.dtype)
    shape = shapes.solution_shape("solve", a.shape, b.shape, left=True)
    backend = common_backend("solve", a=a, b=b)
    if 0 in shape:
        return matrices.deliver(device_copy.empty(backend, shape, dtype), None, a, b)
    source, sides = (placement.place(backend, operand, dtype) for operand in (a, b))
    if len(b.shape) > 1:
        return matrices.deliver(_solve("solve", source, sides), None, a, b)
    x = _solve("solve", source, matrices.with_axis(sides, -1))
    return matrices.deliver(x.window(shape, x.strides[:-1]), None, a, b)


def inv(a: Operand) -> Operand:
    dtype = shapes.common_type("inv", a.dtype, None)
    shapes.require_matrix("inv", "a", a.shape, square=True)
    source = placement.place(common_backend("inv", a=a), a, dtype)
    if not a.size:
        return matrices.deliver(device_copy.empty(backend_of(source), a.shape, dtype), None, a)
    return matrices.deliver(_solve("inv", source, None), None, a)


def _solve(routine: str, a: View, b: View | None) -> View:
    """Return X with A X = B as a new array, or the inverse of A if `b` is None."""
    backend, n = backend_of(a), a.shape[-1]
    batch = shapes.common_batch(routine, a.shape, (b or a).shape)
    # One matrix is factored once, however many right sides it has.
    shared = a.size == n * n
    factors = matrices.column_major(backend, a.shape if shared else (*batch, n, n), a.dtype)
    matrices.load(factors, a)
    stack = matrices.as_stack(factors)
    pivots = device_copy.empty(backend, stack.shape[:2], _PIVOT)
    backend.getrf(stack, pivots)
    # cuBLAS's batched LU squares a complex pivot: see lu_extreme_pivots.py.
    squares_pivots = a.dtype.kind == "c" and not shared
    has_zero = None if squares_pivots else substitution.find_zero(stack)

    # cuSOLVER's getrf can drop a NaN, so add one to the right sides of a non-finite matrix.
    nans = reductions.reduce("nan_if_nonfinite", len(a.shape) - 2, a)
    x = matrices.column_major(backend, (*batch, n, (b or a).shape[-1]), a.dtype)
    nans_as_matrices = nans.window((*nans.shape, 1, 1), (*nans.strides, 0, 0))
    spread_nans = device_copy.broadcast(nans_as_matrices, x.shape)
    if b:
        backend.combine("+", x, device_copy.broadcast(b, x.shape), spread_nans)
    else:
        device_copy.copy(x, spread_nans)
        backend.combine("+", x.diagonal(), x.diagonal(), np.ones((), a.dtype))
    sides = x.window((n, x.size // n), x.strides[-2:]) if shared else x
    if shared and backend.has_matrix_kernels and n >= tuning.MIN_LU_BY_OUR_SOLVES and x.size > n:
        solved = _substitute(stack.window((n, n), stack.strides[1:]), pivots, sides)
        x = solved.window(x.shape, x.strides)
    else:
        backend.getrs(stack, pivots, matrices.as_stack(sides))
    if squares_pivots:
        if lu_extreme_pivots.are_all_safe(stack):
            return x
        lu_extreme_pivots.solve_again(a, b, factors, x)
    if has_zero is None or has_zero():
        _refuse_zero_pivot(routine, factors, nans)
    return x


def _substitute(factors: View, pivots: View, sides: View) -> View:
    """Do the work of getrs with our own triangular solves, and return a new array."""
    backend = backend_of(sides)
    order = device_copy.empty(backend, sides.shape[:1], _PIVOT)
    backend.row_order(order, pivots)
    x = matrices.column_major(backend, sides.shape, sides.dtype)
    backend.gather(x, sides, 0, order)
    trsm.solve_from_left(factors, x, Flags(lower=True, unit=True))
    trsm.solve_from_left(factors, x, Flags(lower=False, unit=False))
    return x


def _refuse_zero_pivot(routine: str, factors: View, nans: View) -> None:
    """Raise if a finite matrix has a zero pivot. `nans` is 0 for each finite matrix."""
    finite = placement.to_host(nans) == 0
    zeros = (placement.to_host(factors.diagonal()) == 0) & finite[..., None]
    if zeros.any():
        *position, index = np.argwhere(zeros)[0].tolist()
        batch = tuple(position[len(position) - finite.ndim :])
        raise SingularMatrixError(
            f"{routine}: {matrices.named('a', batch)} is singular. Elimination met a zero pivot in "
            f"column {index}, which is zero or a combination of the columns before it.",
            index=index,
            batch_index=batch or None,
        )
