"""X A = B by substitution, for a triangle of any size. It is stable however ill conditioned A is.

A backend solves against up to WIDEST_SOLVE columns at once. A larger triangle is taken a block of
columns at a time, and a product then takes that block's terms from the columns still to come.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from gpulinalg._backends.protocol import WIDEST_SOLVE, Solve
from gpulinalg._backends.view import View, each_shifted
from gpulinalg._dtypes import BLAS_TYPES, DType, parts_of
from gpulinalg._layout import Axis, Shape, Strides, merged_axes
from gpulinalg._ops import copies, products

# Wider blocks make the products more efficient, and the solves less.
BLOCK = 512  # in reals


class _Plan(NamedTuple):
    job: Solve
    loops: tuple[Axis, ...]  # batch axes left to the host, with byte strides in a and x


@lru_cache(maxsize=1024)
def _plan(
    dtype: DType, shape: Shape, a: Strides, x: Strides, lower: bool, unit: bool, identity: bool
) -> _Plan:
    """`shape` is that of X. The backend takes the longest batch axis."""
    *loops, (count, a_next, x_next) = sorted(merged_axes(shape[:-2], a[:-2], x[:-2])) or [(1, 0, 0)]
    a_steps, x_steps = (
        (following // dtype.itemsize, down // dtype.itemsize, across // dtype.itemsize)
        for following, down, across in ((a_next, *a[-2:]), (x_next, *x[-2:]))
    )
    job = Solve(dtype, count, shape[-2], shape[-1], lower, unit, identity, a_steps, x_steps)
    return _Plan(job, tuple(loops))


def find_zero(a: View) -> Callable[[], bool] | None:
    """As the backend's, for a view that one launch can search."""
    if not (a.dtype in BLAS_TYPES and a.size and copies.is_plain(a) and a.backend.can_solve):
        return None
    plan = _plan(a.dtype, a.shape, a.strides, a.strides, True, False, False)
    return None if plan.loops else a.backend.find_zero(plan.job, a)


def _block(view: View, rows: range, columns: range) -> View:
    offset = rows.start * view.strides[-2] + columns.start * view.strides[-1]
    return view.window((*view.shape[:-2], len(rows), len(columns)), view.strides, offset)


def _solve_at_once(a: View, x: View, lower: bool, unit: bool, identity: bool) -> None:
    plan = _plan(a.dtype, x.shape, a.strides, x.strides, lower, unit, identity)
    for a_stack, x_stack in each_shifted(plan.loops, a, x) if plan.loops else [(a, x)]:
        a.backend.solve(plan.job, a_stack, x_stack)


def solve(a: View, x: View, lower: bool, unit: bool, identity: bool) -> None:
    """Overwrite B, which is in `x` unless it is the `identity`, with X.

    The views are plain, unconjugated, separate and not empty, and have one type and batch shape.
    BLAS can address them.
    """
    height, n = x.shape[-2:]
    if n <= WIDEST_SOLVE:
        _solve_at_once(a, x, lower, unit, identity)
        return
    if identity:
        copies.fill(x, 0)
    width = BLOCK // parts_of(a.dtype)
    starts = range(0, n, width)
    for start in reversed(starts) if lower else starts:
        own = range(start, min(start + width, n))
        to_come = range(start) if lower else range(own.stop, n)
        # The other rows of an inverse are zero in these columns.
        rows = range(height) if not identity else range(start, n) if lower else range(own.stop)
        solved = _block(x, rows, own)
        _solve_at_once(_block(a, own, own), solved, lower, unit, identity)
        if to_come:
            terms, rest = _block(a, own, to_come), _block(x, rows, to_come)
            products.gemm(solved, terms, -1.0, 1.0, rest, "vendor")
