"""Right-looking LU of a stack in panels, as LAPACK's getrf.

Our kernel takes one panel of every matrix, and a batched product updates the rest. Right sides
ride along as further columns, so they need no exchange or forward substitution of their own.
"""

from gpulinalg._backends.seam.descriptors import Gemm, Problem
from gpulinalg._backends.seam.protocol import Backend, backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import DType
from gpulinalg._base.layout import spans
from gpulinalg._ops.arrays import matrices
from gpulinalg._ops.linalg import batched


def first_panel(backend: Backend, dtype: DType, n: int, columns: int) -> Problem | None:
    """Choose the widest panel that our kernel can take, if it can take one."""
    panels = (Problem("lu_panel", dtype, n, min(x, n), columns) for x in tuning.PANEL_WIDTHS)
    return next(filter(backend.offers, panels), None)


def factor(augmented: View, pivots: View, first: Problem) -> None:
    """Replace a row-major stack of [A, B] by [LU, L^-1 P B], and write LAPACK's pivots as int64."""
    backend = backend_of(augmented)
    count, n, columns = augmented.shape
    pivots = matrices.with_axis(pivots, -1)
    call = batched.describe(first, (count,), [*map(batched.Layout.of, (augmented, pivots))])
    assert call is not None
    # The blocks of a product never overlap, and gemm's search for that would take most of the time.
    ld, size = columns, n * columns
    product = Gemm(first.dtype, "N", "N", 0, 0, 0, ld, ld, ld, count, size, size, size)
    for own in spans(n, first.n):
        below, right = range(own.stop, n), range(own.stop, columns)
        problem = first._replace(m=n - own.start, n=len(own))
        backend.lu_panel(
            call._replace(problem=problem, start=own.start),
            matrices.block(augmented, range(own.start, n), range(columns)),
            matrices.block(pivots, own, range(1)),
        )
        if below:  # BLAS sees each block transposed, so U comes first.
            upper, lower, rest = (
                matrices.block(augmented, *at)
                for at in ((own, right), (below, own), (below, right))
            )
            sized = product._replace(m=len(right), n=len(below), k=len(own))
            backend.gemm(sized, -1.0, upper, lower, 1.0, rest, "vendor")
