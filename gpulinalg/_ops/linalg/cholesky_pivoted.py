"""Cholesky with diagonal pivoting, as LAPACK's pstrf (Lucas, LAPACK Working Note 161).

One launch finds a panel of columns, and a product then takes their terms from a copy of the matrix.
No row or column is ever moved. The first panel reads only the diagonal and its pivots' own columns,
so a small rank r costs O(n r^2), and no copy.
"""

from functools import lru_cache
from math import isfinite
from typing import NamedTuple

from gpulinalg._backends.seam.descriptors import Batched, Gemm, Problem
from gpulinalg._backends.seam.protocol import Backend, backend_of
from gpulinalg._backends.seam.view import Signature, View
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import BLAS_TYPES, DType
from gpulinalg._base.layout import spans
from gpulinalg._ops.arrays import device_copy, matrices, placement
from gpulinalg._ops.checks import arguments, shapes
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg._ops.linalg import batched
from gpulinalg._ops.linalg.batched import Layout
from gpulinalg._ops.linalg.lu_small import USERS_PIVOT
from gpulinalg.errors import DTypeError, NotPositiveDefiniteError

_MAX_SPARE_BYTES = 1 << 20  # L is copied if it would keep more than this alive, and its own size.
_ROUTINE = "pivoted_cholesky"


def pivoted_cholesky(
    a: Operand, tol: complex | None, max_rank: object
) -> tuple[Operand, Operand, int]:
    dtype = shapes.common_type(_ROUTINE, a.dtype, None)
    if len(a.shape) != 2 or a.shape[0] != a.shape[1]:
        problem = f"a has shape {a.shape}, which is not one square matrix"
        raise arguments.refusal(_ROUTINE, "a", a.shape, problem, "Pass an array of shape (n, n)")
    n = a.shape[0]
    least, limit = _checked_tolerance(tol), min(_checked_rank(max_rank, n), n)
    if type(a) is View and (a.signature or a.find_signature()).is_computable:
        return _factor(a, least, limit)
    backend = common_backend(_ROUTINE, a=a)
    if n:
        factor, order, rank = _factor(placement.place(backend, a, dtype), least, limit)
    else:
        factor = device_copy.empty(backend, (0, 0), dtype)
        order, rank = device_copy.empty(backend, (0,), USERS_PIVOT), 0
    return matrices.deliver(factor, None, a), matrices.deliver(order, None, a), rank


def _checked_tolerance(tol: complex | None) -> float | None:
    if tol is None:
        return None
    if isinstance(tol, complex):
        raise DTypeError(f"{_ROUTINE}: tol={tol} must be real.")
    if not (isfinite(tol) and tol >= 0):
        fix = "Use a finite number of 0 or more, or None for the default"
        raise arguments.refusal(_ROUTINE, "tol", tol, f"tol={tol} is not valid", fix)
    return tol


def _checked_rank(max_rank: object, n: int) -> int:
    rank = n if max_rank is None else arguments.integer(_ROUTINE, "max_rank", max_rank)
    if rank < 0:
        problem = f"max_rank={arguments.shown(rank)} is negative"
        raise arguments.refusal(_ROUTINE, "max_rank", rank, problem, "Use 0 or more, or None")
    return rank


class _Plan(NamedTuple):
    """The first panel, whose results are itself and the state that pivoted_panel.cu explains."""

    first: batched.Plan
    later: Problem  # of the other panels


def _widest_panel(backend: Backend, dtype: DType, n: int, limit: int, otherwise: int) -> Problem:
    """Choose the widest panel that fits shared memory, or else that width in global memory."""
    widths = (min(width, limit) for width in tuning.SHARED_PIVOTED_PANELS)
    fitting = filter(backend.offers, (Problem("pivoted_panel", dtype, n, x) for x in widths))
    return next(fitting, Problem("pivoted_panel", dtype, n, otherwise, in_shared=False))


def _plan(a: Signature, limit: int) -> _Plan:
    backend, dtype, n = backend_of(a), a.dtype, a.shape[0]
    width = limit if limit <= tuning.ONLY_PIVOTED_PANEL else tuning.FIRST_PIVOTED_PANEL
    first = _widest_panel(backend, dtype, n, limit, width)
    panel = Layout.packed((n, max(first.n, 1)), dtype, "F")  # An empty one needs an address too.
    state = Layout.packed((n + 1,), BLAS_TYPES[dtype].real), Layout.packed((n + 2,), USERS_PIVOT)
    call = _describe(first, Layout.of(a), a.conj, 0)
    return _Plan(
        batched.plan(call, panel, *state), _widest_panel(backend, dtype, n, n, tuning.PIVOTED_PANEL)
    )


@lru_cache(maxsize=1024)
def _describe(problem: Problem, a: Layout, conjugate: bool, start: int) -> Batched:
    panel = Layout.packed((problem.m, problem.n), a.dtype, "F")
    vector = Layout((1, 1), (0, 0), a.dtype)  # The kernel takes its vectors as packed.
    call = batched.describe(problem, (), [a, vector, panel, vector, vector], (conjugate,))
    assert call is not None
    return call._replace(start=start)


def _factor(a: View, tol: float | None, limit: int) -> tuple[View, View, int]:
    """Return L, the order of the rows and the rank, which is at most `limit`."""
    backend, n = backend_of(a.memory), a.shape[0]
    plan: _Plan = batched.cached(_plan, a.signature or a.find_signature(), limit)
    factor, remaining, rows = plan.first.share(backend.allocate(plan.first.joint_bytes))
    tolerance = None
    if tol is not None:
        tolerance = device_copy.empty(backend, (), remaining.dtype)
        device_copy.fill(tolerance, tol)
    rank = backend.pivoted_panel(plan.first.call, a, tolerance, factor, remaining, rows, True)()
    if rank == factor.shape[1] < limit:
        factor, rank = _in_panels(plan.later, a, factor, limit, (tolerance, remaining, rows))
    if rank < 0:
        raise _not_semidefinite(remaining, rows)
    kept = factor.window((n, rank), factor.strides)
    spare = factor.shape[1] - rank
    if spare > rank and spare * factor.strides[1] > _MAX_SPARE_BYTES:
        kept = device_copy.duplicate(kept)
    return kept, rows.window((n,), rows.strides), rank


def _in_panels(
    problem: Problem, a: View, first: View, limit: int, state: tuple[View | None, View, View]
) -> tuple[View, int]:
    """Go on from the first panel, and return room for `limit` columns of L, and the rank."""
    backend, dtype, n = backend_of(a), a.dtype, a.shape[0]
    tolerance, remaining, rows = state
    work = device_copy.duplicate(a, order="F")
    factor = matrices.column_major(backend, (n, limit), dtype)
    device_copy.fill(factor, 0)  # The products also read the columns past the rank.
    rank = stop = first.shape[1]
    panel = matrices.block(factor, range(n), range(stop))
    device_copy.copy(panel, first)
    # herk would do half the work, but takes the host longer than a panel takes the GPU.
    product = Gemm(dtype, "N", "C" if dtype.kind == "c" else "T", n, n, 0, n, n, n)
    for count, own in enumerate(spans(limit - stop, problem.n), 1):
        backend.gemm(product._replace(k=panel.shape[1]), -1.0, panel, panel, 1.0, work, "vendor")
        start, stop = stop, stop + len(own)
        panel = matrices.block(factor, range(n), range(start, stop))
        call = _describe(problem._replace(n=len(own)), Layout.of(work), False, start)
        waits = count % tuning.PANELS_BETWEEN_WAITS == 0 or stop == limit
        found = backend.pivoted_panel(call, work, tolerance, panel, remaining, rows, waits)
        if waits and (rank := found()) < stop:
            break
    return factor, rank


def _not_semidefinite(remaining: View, rows: View) -> NotPositiveDefiniteError:
    rank, row = placement.to_host(rows)[-2:].tolist()
    if isfinite(left := placement.to_host(remaining)[row]):
        cause = (
            f"At rank {rank}, {left:.3g} is left of its diagonal element {row}. If that is only "
            "noise in a, pass a tol above its size"
        )
    else:
        cause = f"Its row {row} holds NaN or Inf, or is far too large for its diagonal element"
    message = f"{_ROUTINE}: a is not positive semidefinite. {cause}."
    return NotPositiveDefiniteError(message, index=row)
