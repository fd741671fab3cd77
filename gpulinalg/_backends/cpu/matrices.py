"""The CPU device's matrix jobs. Each passes the job's descriptor to SciPy's BLAS or LAPACK."""

import ctypes

import numpy as np

from gpulinalg._backends.cpu.arrays import keep_triangle, ordered, stored
from gpulinalg._backends.cpu.fortran import LARGEST_INTEGER, flags, integer, scalar, start
from gpulinalg._backends.seam.descriptors import (
    ElementStrides,
    Factor,
    Gemm,
    Herk,
    Method,
    PivotCheck,
    Solve,
    Triangle,
    TriangularCall,
)
from gpulinalg._backends.seam.jobs import MatrixJobs
from gpulinalg._backends.seam.view import View
from gpulinalg._backends.seam.watching import watched
from gpulinalg._base.dtypes import BLAS_TYPES, DType, HostArray
from gpulinalg._base.layout import Shape, stored_order


def _matrices(view: View, call: Solve | Factor, rows: int, strides: ElementStrides) -> HostArray:
    byte_strides = tuple(stride * call.dtype.itemsize for stride in strides)
    return stored(view.window((call.batch, rows, call.n), byte_strides))


def _as_column_major(matrix: HostArray) -> tuple[bool, int]:
    """Return whether BLAS must take the matrix transposed, and its leading dimension."""
    found = stored_order(matrix.shape, matrix.strides, matrix.itemsize)
    assert found is not None
    return found[0] == "C", found[1]


def _trsm_or_trmm(
    family: str, dtype: DType, call: TriangularCall, alpha: complex, a: int, b: int
) -> None:
    uplo, diag = flags(call.a)
    start(family, dtype)(
        call.side.encode(), uplo, call.op.encode(), diag, integer("m", call.m),
        integer("n", call.n), scalar(alpha, dtype), a, integer("lda", call.a.ld), b,
        integer("ldb", call.ldb),
    )  # fmt: skip


def _substitute(a: HostArray, x: HostArray, lower: bool, unit: bool) -> None:
    """Solve X A = B in place by trsm. `x` holds B at first.

    BLAS sees a row-major matrix as its transpose, so the call may become A^T X^T = B^T.
    """
    (a_flipped, lda), (x_flipped, ldb) = _as_column_major(a), _as_column_major(x)
    m, n = x.T.shape if x_flipped else x.shape
    triangle = Triangle(len(a), lda, lower != a_flipped, unit)
    call = TriangularCall(
        "L" if x_flipped else "R", "N" if a_flipped == x_flipped else "T", triangle, m, n, ldb
    )
    _trsm_or_trmm("trsm", x.dtype, call, 1, a.ctypes.data, x.ctypes.data)


def _factor_corner(corner: HostArray) -> bool:
    """Factor a panel's square top block in place by potrf. Return whether a pivot was bad."""
    flipped, ld = _as_column_major(corner)
    info = ctypes.c_int()
    start("potrf", corner.dtype)(
        b"U" if flipped else b"L", integer("n", len(corner)), corner.ctypes.data,
        integer("lda", ld), ctypes.byref(info),
    )  # fmt: skip
    if info.value:
        corner[:, info.value - 1 :] = np.nan
    return not np.isfinite(corner.diagonal()).all()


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
        dtype, size = call.dtype, call.dtype.itemsize
        m, n, k, lda, ldb, ldc = (
            integer(name, getattr(call, name)) for name in ("m", "n", "k", "lda", "ldb", "ldc")
        )
        alpha_ref, beta_ref = scalar(alpha, dtype), scalar(beta, dtype)
        gemm = start("gemm", dtype)
        for at in range(call.batch):
            gemm(
                call.op_a.encode(), call.op_b.encode(), m, n, k, alpha_ref,
                a.ptr + at * call.stride_a * size, lda, b.ptr + at * call.stride_b * size, ldb,
                beta_ref, c.ptr + at * call.stride_c * size, ldc,
            )  # fmt: skip

    @watched
    @ordered
    def herk(self, call: Herk, alpha: float, a: View, beta: float, c: View) -> None:
        real = BLAS_TYPES[a.dtype].real
        start("herk" if a.dtype.kind == "c" else "syrk", a.dtype)(
            flags(call.c)[0], b"C" if call.adjoint else b"N", integer("n", call.c.n),
            integer("k", call.k), scalar(alpha, real), a.ptr, integer("lda", call.lda),
            scalar(beta, real), c.ptr, integer("ldc", call.c.ld),
        )  # fmt: skip

    @watched
    @ordered
    def trsm(self, call: TriangularCall, alpha: complex, a: View, b: View) -> None:
        _trsm_or_trmm("trsm", a.dtype, call, alpha, a.ptr, b.ptr)

    @watched
    @ordered
    def trmm(self, call: TriangularCall, alpha: complex, a: View, b: View) -> None:
        _trsm_or_trmm("trmm", a.dtype, call, alpha, a.ptr, b.ptr)

    @watched
    @ordered
    def solve(self, call: Solve, alpha: complex, a: View, b: View, x: View) -> None:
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
