"""Cholesky with diagonal pivoting, as LAPACK's pstrf (Lucas, LAPACK Working Note 161).

One launch finds a panel of columns, and herk then takes their terms from a copy of the matrix. No
row or column is ever moved. The first panel reads only the diagonal and its pivots' own columns, so
a small rank r costs O(n r^2), and no copy.
"""

from functools import lru_cache
from math import isfinite

from gpulinalg._backends.seam.descriptors import Batched, Problem
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import BLAS_TYPES
from gpulinalg._ops.arrays import device_copy, matrices, placement
from gpulinalg._ops.checks import arguments, shapes
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg._ops.linalg import batched, gram
from gpulinalg._ops.linalg.batched import Layout
from gpulinalg._ops.linalg.lu_small import USERS_PIVOT
from gpulinalg.errors import DTypeError, NotPositiveDefiniteError

# One block reads a panel's earlier columns at each step, while herk has the whole GPU. So panels
# are narrow, but for the first, which may spare the copy. Up to the last width it is the only one.
PIVOTED_PANEL, FIRST_PIVOTED_PANEL, ONLY_PIVOTED_PANEL = 32, 64, 128
# The host waits for the rank after this many panels. Those past the rank are wasted.
PANELS_BETWEEN_WAITS = 4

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
    backend = common_backend(_ROUTINE, a=a)
    if n:
        factor, order, rank = _Factorisation(placement.place(backend, a, dtype), least).run(limit)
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


@lru_cache(maxsize=1024)
def _describe(a: Layout, conjugate: bool, panel: Layout, start: int) -> Batched:
    n, width = panel.shape
    vector = Layout((1, 1), (0, 0), a.dtype)  # The kernel takes its vectors as packed.
    problem = Problem("pivoted_panel", a.dtype, n, width)
    call = batched.describe(problem, (), [a, vector, panel, *[vector] * 4], (conjugate,))
    assert call is not None
    return call._replace(start=start)


class _Factorisation:
    """The state that the panels pass on, which pivoted_panel.cu explains."""

    def __init__(self, a: View, tol: float | None) -> None:
        backend, real, n = backend_of(a), BLAS_TYPES[a.dtype].real, a.shape[0]
        self._a, self._backend, self._rows = a, backend, range(n)
        self._tolerance = None
        if tol is not None:
            self._tolerance = device_copy.empty(backend, (), real)
            device_copy.fill(self._tolerance, tol)
        self._remaining = device_copy.empty(backend, (n + 1,), real)
        self._order, self._places, self._progress = (
            device_copy.empty(backend, (length,), USERS_PIVOT) for length in (n, n, 2)
        )

    def run(self, limit: int) -> tuple[View, View, int]:
        """Return L, the order of the rows and the rank, which is at most `limit`."""
        width = limit if limit <= ONLY_PIVOTED_PANEL else FIRST_PIVOTED_PANEL
        factor = self._columns(max(width, 1))  # Even an empty panel must have an address.
        self._find_panel(self._a, matrices.block(factor, self._rows, range(width)), 0)
        rank = self._rank()
        if rank == width < limit:
            factor, rank = self._in_panels(factor, limit)
        kept = matrices.block(factor, self._rows, range(rank))
        is_wasteful = 2 * rank < factor.shape[1]
        return device_copy.duplicate(kept) if is_wasteful else kept, self._order, rank

    def _columns(self, count: int) -> View:
        return matrices.column_major(self._backend, (len(self._rows), count), self._a.dtype)

    def _in_panels(self, first: View, limit: int) -> tuple[View, int]:
        work, factor = self._columns(len(self._rows)), self._columns(limit)
        device_copy.copy(work, self._a)
        device_copy.fill(factor, 0)  # herk also reads the columns past the rank.
        rank = stop = first.shape[1]
        panel = matrices.block(factor, self._rows, range(stop))
        device_copy.copy(panel, first)
        while rank == stop < limit:
            for _ in range(PANELS_BETWEEN_WAITS):
                if stop < limit:
                    gram.update_lower(-1.0, panel.adjoint(), 1.0, work)
                    start, stop = stop, min(stop + PIVOTED_PANEL, limit)
                    panel = matrices.block(factor, self._rows, range(start, stop))
                    self._find_panel(work, panel, start)
            rank = self._rank()
        return factor, rank

    def _find_panel(self, a: View, panel: View, start: int) -> None:
        call = _describe(Layout.of(a), a.conj, Layout.of(panel), start)
        state = self._remaining, self._order, self._places, self._progress
        self._backend.pivoted_panel(call, a, self._tolerance, panel, *state)

    def _rank(self) -> int:
        """Wait for the panels, and return the columns that they have found."""
        rank, row = map(int, placement.to_host(self._progress))
        if row < 0:
            return rank
        remaining = self._remaining
        left = float(placement.to_host(remaining.window((), (), row * remaining.strides[0])))
        if isfinite(left):
            cause = (
                f"After {rank} steps, {left:.3g} is left of its diagonal element {row}. If that is "
                "only noise in a, pass a tol above its size"
            )
        else:
            cause = f"Its row {row} holds NaN or Inf, or is far too large for its diagonal element"
        raise NotPositiveDefiniteError(
            f"{_ROUTINE}: a is not positive semidefinite. {cause}.", index=row
        )
