"""LU of one large matrix or a short batch, as LAPACK's getrf, by lu_step.cu.

That kernel updates the rest of the matrix after each narrow panel, while it factors the next.
Where that update would take longer than the panel, it is given one block of columns at a time, and
the rest takes a triangular solve and one deep product.
"""

from gpulinalg._backends.seam.protocol import Backend, backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import DType, parts_of
from gpulinalg._ops.arrays.matrices import block
from gpulinalg._ops.linalg import trsm
from gpulinalg._ops.linalg.gemm import dispatch
from gpulinalg._ops.linalg.triangular_blas import Flags


def can_take(backend: Backend, dtype: DType, count: int, rows: int, columns: int) -> bool:
    return rows * columns < 2**31 and backend.offers_lu_steps(dtype, count, rows)


def pays(backend: Backend, dtype: DType, count: int, n: int, sides: int = 0) -> bool:
    """Tell if this is the fastest way to factor square matrices, with `sides` more columns."""
    has_few_sides = n * sides * dtype.itemsize <= tuning.MAX_RIDING_BYTES
    is_wanted = has_few_sides if count == 1 else sides <= 2 * n
    if not (is_wanted and tuning.lu_steps_pay(dtype, count, n)):
        return False
    return can_take(backend, dtype, count, n, n + sides)


def factor(a: View, pivots: View) -> None:
    """Replace a stack by its LU factors, and write LAPACK's pivots as int64.

    Right sides that follow a square matrix as further columns become L^-1 P B.
    """
    backend, (count, rows, columns) = backend_of(a), a.shape
    steps, start = min(rows, columns), 0
    most = tuning.MAX_LU_STEP_NUMBERS // (count * parts_of(a.dtype))
    while (stop := start + tuning.LU_BLOCK) < steps and (rows - start) * (columns - start) > most:
        own, below, right = range(start, stop), range(stop, rows), range(stop, columns)
        backend.lu_steps(a, pivots, own, stop)
        upper = block(a, own, right)
        trsm.solve_from_left(block(a, own, own), upper, Flags(lower=True, unit=True))
        dispatch.gemm(block(a, below, own), upper, -1.0, 1.0, block(a, below, right), "vendor")
        start = stop
    backend.lu_steps(a, pivots, range(start, steps), columns)
