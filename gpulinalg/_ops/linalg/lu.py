"""solve and inv, by LU factorisation with partial pivoting, as LAPACK's getrf and getrs.

Matrices that fit shared memory are factored and solved in one launch of our kernel. Larger ones are
eliminated together with their right sides, by lu_large.py or in a long batch by lu_blocked.py.
Otherwise the factors come first, and one large matrix with several right sides then takes our own
triangular solves in place of getrs.
"""

from collections.abc import Callable
from functools import partial
from math import prod

import numpy as np

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tuning
from gpulinalg._base.layout import Shape
from gpulinalg._ops.arrays import device_copy, matrices, placement, reductions
from gpulinalg._ops.checks import shapes
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg._ops.linalg import (
    lu_blocked,
    lu_extreme_pivots,
    lu_large,
    lu_small,
    substitution,
    trsm,
)
from gpulinalg._ops.linalg.triangular_blas import Flags
from gpulinalg.errors import SingularMatrixError


def solve(a: Operand, b: Operand) -> Operand:
    if type(a) is View and type(b) is View and (done := _in_one_launch("solve", a, b, a)):
        return done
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
    if type(a) is View and (done := _in_one_launch("inv", a, None, a)):
        return done
    dtype = shapes.common_type("inv", a.dtype, None)
    shapes.require_matrix("inv", "a", a.shape, square=True)
    source = placement.place(common_backend("inv", a=a), a, dtype)
    if not a.size:
        return matrices.deliver(device_copy.empty(backend_of(source), a.shape, dtype), None, a)
    return matrices.deliver(_solve("inv", source, None), None, a)


def _in_one_launch(routine: str, a: View, b: View | None, given: View) -> View | None:
    """Try our kernel. `given` is `a` before any broadcasting, by which a bad matrix is named."""
    solved = lu_small.solve(a, b)
    if solved and solved.has_zero_pivot:  # Only the factors tell which matrix and column it was.
        del solved
        solved = lu_small.solve(a, b, keeps_factors=True)
        assert solved is not None
        assert solved.factors is not None
        _refuse_zero_pivot(routine, solved.factors, _nans_of(given))
    return solved.x if solved else None


def _solve(routine: str, a: View, b: View | None) -> View:
    """Return X with A X = B as a new array, or the inverse of A if `b` is None."""
    backend, n, sides = backend_of(a), a.shape[-1], (b or a).shape[-1]
    batch = shapes.common_batch(routine, a.shape, (b or a).shape)
    if lu_small.pays(a, batch, sides):
        x = _in_one_launch(routine, lu_small.merged(a, batch), b and lu_small.merged(b, batch), a)
        if x:
            return x
    is_shared = a.size == n * n and prod(batch) > 1
    if not is_shared and lu_large.pays(backend, a.dtype, prod(batch), n, sides):
        augmented = matrices.column_major(backend, (*batch, n, n + sides), a.dtype)
        return _with_sides(routine, a, b, augmented, lu_large.factor)
    # Only our trsm takes the batch of U factors at once.
    can_take_panels = backend.has_matrix_kernels and not is_shared
    if can_take_panels and tuning.blocked_lu_pays(prod(batch), n, sides):
        first = lu_blocked.first_panel(backend, a.dtype, n, n + sides)
        if first:
            augmented = device_copy.empty(backend, (*batch, n, n + sides), a.dtype)
            return _with_sides(routine, a, b, augmented, partial(lu_blocked.factor, first=first))
    return _factors_first(routine, batch, a, b)


def _nans_of(a: View) -> View:
    """Return 0 for each finite matrix, and NaN for the others."""
    return reductions.reduce("nan_if_nonfinite", len(a.shape) - 2, a)


def _load_sides(x: View, b: View | None, nans: View) -> None:
    """Write B or the identity, with NaN for a matrix that is not finite. getrf can drop a NaN."""
    backend = backend_of(x)
    nans_as_matrices = nans.window((*nans.shape, 1, 1), (*nans.strides, 0, 0))
    spread_nans = device_copy.broadcast(nans_as_matrices, x.shape)
    if b:
        backend.combine("+", x, device_copy.broadcast(b, x.shape), spread_nans)
    else:
        device_copy.copy(x, spread_nans)
        backend.combine("+", x.diagonal(), x.diagonal(), np.ones((), x.dtype))


def _with_sides(
    routine: str, a: View, b: View | None, augmented: View, factor: Callable[[View, View], None]
) -> View:
    """Eliminate [A, B] in `augmented`, which leaves only the solve with U."""
    backend, (*batch, n, columns) = backend_of(a), augmented.shape
    factors, x = (matrices.block(augmented, range(n), own) for own in (range(n), range(n, columns)))
    matrices.load(factors, a)
    nans = _nans_of(a)
    _load_sides(x, b, nans)
    pivots = device_copy.empty(backend, (prod(batch), n), lu_small.PIVOT)
    factor(matrices.as_stack(augmented), pivots)
    has_zero = substitution.find_zero(factors)
    trsm.solve_from_left(factors, x, Flags(lower=False, unit=False))
    x = device_copy.duplicate(x, order="C")
    if has_zero is None or has_zero():
        _refuse_zero_pivot(routine, factors, nans)
    return x


def _factors_first(routine: str, batch: Shape, a: View, b: View | None) -> View:
    backend, n = backend_of(a), a.shape[-1]
    # One matrix is factored once, however many right sides it has.
    shared = a.size == n * n
    factors = matrices.column_major(backend, a.shape if shared else (*batch, n, n), a.dtype)
    matrices.load(factors, a)
    stack = matrices.as_stack(factors)
    pivots = device_copy.empty(backend, stack.shape[:2], lu_small.PIVOT)
    if shared and lu_large.pays(backend, a.dtype, 1, n):
        lu_large.factor(stack, pivots)
    else:
        backend.getrf(stack, pivots)
    # cuBLAS's batched LU squares a complex pivot: see lu_extreme_pivots.py.
    squares_pivots = a.dtype.kind == "c" and not shared
    has_zero = None if squares_pivots else substitution.find_zero(stack)

    nans = _nans_of(a)
    x = matrices.column_major(backend, (*batch, n, (b or a).shape[-1]), a.dtype)
    _load_sides(x, b, nans)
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
    order = device_copy.empty(backend, sides.shape[:1], lu_small.PIVOT)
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
