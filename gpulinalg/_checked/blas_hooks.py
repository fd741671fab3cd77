"""The BLAS families that need more than a call to the vendor, and calls that have no terms."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpulinalg._backends.seam import recording
from gpulinalg._backends.seam.descriptors import Gemm, Op
from gpulinalg._backends.seam.protocol import Backend
from gpulinalg._backends.seam.view import View
from gpulinalg._checked.call import Call, Hook
from gpulinalg._ops.arrays import device_copy, matrices, placement
from gpulinalg._ops.linalg import zero_pivots
from gpulinalg._ops.linalg.gemm import dispatch
from gpulinalg._routines import FAMILIES, blas1, blas3
from gpulinalg._routines.family import Family


def finish_without_terms(call: Call) -> bool:
    """Deal with alpha=0 or an empty sum, on which libraries differ. Return whether that is all.

    Otherwise the call has been changed to one that reads only zeros, and must be run.
    """
    family, given = call.routine.family, call.arguments
    if family.without_terms == "keep":
        return True
    ((name, output),) = ((name, x) for name, x in family.buffers.items() if x.intent != "in")
    factor = given["beta"] if family.without_terms == "scale" else 0
    if not output.is_one_triangle(given):
        dispatch.scale(given[name], factor)
        return True
    if factor == 1:
        return True
    zeros = matrices.column_major(call.backend, (given["n"], 1), call.routine.dtype)
    device_copy.fill(zeros, 0)
    given.update(trans="N", k=1, alpha=1.0, a=zeros, lda=given["n"], b=zeros, ldb=given["n"])
    return False


def _gemm(
    backend: Backend, transa: Op, transb: Op, m: int, n: int, k: int,
    alpha: complex, a: View, lda: int, b: View, ldb: int, beta: complex, c: View, ldc: int,
) -> None:  # fmt: skip
    product = Gemm(c.dtype, transa, transb, m, n, k, lda, ldb, ldc)
    backend.gemm(product, alpha, a, b, beta, c, "vendor")


def _gemm_strided_batched(
    backend: Backend, transa: Op, transb: Op, m: int, n: int, k: int,
    alpha: complex, a: View, lda: int, stride_a: int, b: View, ldb: int, stride_b: int,
    beta: complex, c: View, ldc: int, stride_c: int, count: int,
) -> None:  # fmt: skip
    strides = stride_a, stride_b, stride_c
    product = Gemm(c.dtype, transa, transb, m, n, k, lda, ldb, ldc, count, *strides)
    backend.gemm(product, alpha, a, b, beta, c, "vendor")


def _nrm2(backend: Backend, n: int, x: View, incx: int) -> Any:
    """Go forwards, since cuBLAS and older BLAS return 0 for a negative increment."""
    return backend.call(blas1.NRM2[x.dtype], n, x, abs(incx))


# These take the backend and the arguments in order, and need no more than each buffer's start.
# gemm has a job of its own, which avoids cuBLAS's defects.
DIRECT: dict[Family, Callable[..., Any]] = {
    blas1.NRM2: _nrm2,
    blas3.GEMM: _gemm,
    blas3.GEMM_STRIDED_BATCHED: _gemm_strided_batched,
}


def _by_direct_hook(call: Call) -> Any:
    return DIRECT[call.routine.family](call.backend, *call.arguments.values())


def refuse_zero_diagonal(call: Call, triangle: View) -> None:
    """Raise SingularMatrixError for a zero on the diagonal, which BLAS would divide by."""
    with zero_pivots.checking_diagonal(call.routine.name, triangle, False, can_wait=False):
        pass


def _diagonal_as_matrix(call: Call) -> View:
    """Return a square view that has the diagonal of the call's triangle, however that is stored."""
    given, buffers = call.arguments, call.routine.family.buffers
    n, is_lower = given["n"], given["uplo"] == "L"
    if "ap" in buffers:
        columns = np.arange(n, dtype=np.int64)
        starts = columns * (2 * n - columns + 1) // 2 if is_lower else columns * (columns + 3) // 2
        diagonal = device_copy.empty(call.backend, (n,), call.routine.dtype)
        table = placement.to_device(call.backend, starts, starts.dtype)
        call.backend.gather(diagonal, given["ap"], 0, table)
        return diagonal.window((n, n), (diagonal.dtype.itemsize, 0))
    a: View = given["a"]
    if buffers["a"].storage == "band":  # The diagonal is the first row of the band, or the last.
        return a.window((n, n), (0, a.strides[1]), 0 if is_lower else given["k"] * a.dtype.itemsize)
    return a


def _triangular_solve(call: Call) -> None:
    # A captured solve cannot tell the host. A zero then gives Inf or NaN, as in any BLAS.
    if call.arguments["diag"] == "N" and not recording.current():
        refuse_zero_diagonal(call, _diagonal_as_matrix(call))
    call.run()


HOOKS: dict[Family, Hook] = {
    **dict.fromkeys(DIRECT, _by_direct_hook),
    **{x: _triangular_solve for x in FAMILIES if (x.standard, x.failure) == ("BLAS", "singular")},
}
