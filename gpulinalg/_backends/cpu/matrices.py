"""The CPU device's matrix jobs. Each passes the job's descriptor to SciPy's BLAS or LAPACK."""

from typing import Any

import numpy as np

from gpulinalg._backends.cpu import reference_calls, subnormal_pivots
from gpulinalg._backends.cpu.arrays import keep_triangle, ordered, stored
from gpulinalg._backends.cpu.by_numpy import BY_NUMPY
from gpulinalg._backends.cpu.fortran import LARGEST_INTEGER
from gpulinalg._backends.seam.descriptors import (
    ElementStrides,
    Factor,
    Gemm,
    Method,
    PivotCheck,
    Solve,
)
from gpulinalg._backends.seam.jobs.matrices import MatrixJobs
from gpulinalg._backends.seam.view import View
from gpulinalg._backends.seam.watching import watched
from gpulinalg._base.dtypes import DType, HostArray
from gpulinalg._base.layout import Shape, stored_order
from gpulinalg._base.tracing import starting
from gpulinalg._routines.blas3 import GEMM, TRSM
from gpulinalg._routines.family import Routine
from gpulinalg._routines.lapack import GETRF, POTRF


def _matrices(view: View, call: Solve | Factor, rows: int, strides: ElementStrides) -> HostArray:
    byte_strides = tuple(stride * call.dtype.itemsize for stride in strides)
    return stored(view.window((call.batch, rows, call.n), byte_strides))


def _as_column_major(matrix: HostArray) -> tuple[bool, int]:
    """Return whether BLAS must take the matrix transposed, and its leading dimension."""
    found = stored_order(matrix.shape, matrix.strides, matrix.itemsize)
    assert found is not None
    return found[0] == "C", found[1]


def _call(routine: Routine, *arguments: Any) -> Any:
    starting(routine.name)
    return reference_calls.call(routine, arguments)


def _substitute(a: HostArray, x: HostArray, lower: bool, unit: bool) -> None:
    """Solve X A = B in place by trsm. `x` holds B at first.

    BLAS sees a row-major matrix as its transpose, so the call may become A^T X^T = B^T.
    """
    (a_flipped, lda), (x_flipped, ldb) = _as_column_major(a), _as_column_major(x)
    m, n = x.T.shape if x_flipped else x.shape
    side, trans = "L" if x_flipped else "R", "N" if a_flipped == x_flipped else "T"
    flags = side, "L" if lower != a_flipped else "U", trans, "U" if unit else "N"
    _call(TRSM[x.dtype], *flags, m, n, 1, a.ctypes.data, lda, x.ctypes.data, ldb)


def _factor_corner(corner: HostArray) -> bool:
    """Factor a panel's square top block in place by potrf. Return whether a pivot was bad."""
    flipped, ld = _as_column_major(corner)
    uplo = "U" if flipped else "L"
    if info := _call(POTRF[corner.dtype], uplo, len(corner), corner.ctypes.data, ld):
        corner[:, info - 1 :] = np.nan
    return not np.isfinite(corner.diagonal()).all()


def _getrf(routine: Routine, m: int, n: int, a: View, lda: int, ipiv: View) -> int:
    size = a.dtype.itemsize
    factors = stored(a.window((1, m, n), (0, size, lda * size)))
    given = factors.copy("K")
    _call(routine, m, n, a.ptr, lda, ipiv.ptr)
    pivots = stored(ipiv.window((1, min(m, n)), (0, ipiv.dtype.itemsize)))
    subnormal_pivots.mend(factors, pivots, given)
    zeros = np.flatnonzero(factors[0].diagonal() == 0)
    return int(zeros[0]) + 1 if zeros.size else 0


class CpuMatrixJobs(MatrixJobs):
    has_matrix_kernels = True
    largest_size = LARGEST_INTEGER

    def obstacle_to(self, method: Method, dtype: DType, shape: Shape) -> str:
        return "it needs a GPU, and this call runs on the CPU device"

    @watched
    @ordered
    def gemm(
        self, call: Gemm, alpha: complex, a: View, b: View, beta: complex, c: View, method: Method
    ) -> None:
        routine, size = GEMM[call.dtype], call.dtype.itemsize
        for at in range(call.batch):
            _call(
                routine, call.op_a, call.op_b, call.m, call.n, call.k, alpha,
                a.ptr + at * call.stride_a * size, call.lda,
                b.ptr + at * call.stride_b * size, call.ldb,
                beta, c.ptr + at * call.stride_c * size, call.ldc,
            )  # fmt: skip

    @watched
    @ordered
    def call(self, routine: Routine, *arguments: Any) -> Any:
        if by_numpy := BY_NUMPY.get(routine):
            starting(routine.name)
            return by_numpy(*arguments)
        if routine.family is GETRF:
            return _getrf(routine, *arguments)
        return _call(routine, *(x.ptr if isinstance(x, View) else x for x in arguments))

    @watched
    @ordered
    def solve(self, call: Solve, alpha: complex, a: View, b: View, x: View) -> None:
        self._solve(call, alpha, a, b, x)

    @watched
    @ordered
    def checked_solve(self, call: Solve, a: View, b: View, x: View) -> PivotCheck:
        self._solve(call, 1.0, a, b, x)
        return self._find_zero(call, a)

    def _solve(self, call: Solve, alpha: complex, a: View, b: View, x: View) -> None:
        n = call.n
        result = _matrices(x, call, call.rows, call.x_strides)
        result[...] = _matrices(b, call, call.rows, call.b_strides)
        inverses = result[:, :n] if call.lower else result[:, -n:]
        if call.identity:
            inverses[...] = 0
            inverses[:, range(n), range(n)] = 1
        if alpha != 1:
            result *= alpha
        # BLAS cannot conjugate A in every layout, so solve conj(X) A = conj(B) instead.
        if call.conjugate_a:
            np.conjugate(result, out=result)
        for triangle, rows in zip(_matrices(a, call, n, call.a_strides), result, strict=True):
            _substitute(triangle, rows, call.lower, call.unit)
        if call.conjugate_a:
            np.conjugate(result, out=result)
        if call.identity:
            keep_triangle(inverses, call.lower, call.unit)

    @watched
    @ordered
    def find_zero(self, call: Solve, a: View) -> PivotCheck:
        return self._find_zero(call, a)

    def _find_zero(self, call: Solve, a: View) -> PivotCheck:
        found = not _matrices(a, call, call.n, call.a_strides).diagonal(0, 1, 2).all()
        return lambda: found

    @watched
    @ordered
    def factor(self, call: Factor, a: View, x: View) -> PivotCheck:
        n = call.n
        result = _matrices(x, call, call.rows, call.x_strides)
        source = _matrices(a, call, call.rows, call.a_strides)
        result[...] = source.conj() if call.conjugate_a else source
        failed = False
        for panel in result:
            failed |= _factor_corner(panel[:n])
            if call.rows > n:
                _substitute(panel[:n].conj().T, panel[n:], lower=False, unit=False)
        keep_triangle(result, lower=True, unit=False)
        return lambda: failed
