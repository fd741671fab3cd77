"""The routines on triangles in reference order, made for one type letter at a time."""

from collections.abc import Callable
from typing import Any, cast

from gpulinalg._array.array import unwrap, unwrap_output
from gpulinalg._backends.seam.descriptors import Op, Side, Triangle, TriangularCall
from gpulinalg._checked import buffers
from gpulinalg._checked.checks import MatrixLayout
from gpulinalg._ops.arrays import placement
from gpulinalg._ops.checks.operands import common_backend
from gpulinalg._ops.linalg import cholesky, zero_pivots
from gpulinalg._ops.linalg import trtri as _trtri
from gpulinalg._ops.linalg.gemm import dispatch

_SUMMARIES = {
    "trsm": "Overwrite B with X, where op(A) X = alpha B, or X op(A) = alpha B",
    "trmm": "Overwrite B with alpha op(A) B, or alpha B op(A)",
}


def sided_routine(family: str, letter: str) -> Callable[..., None]:
    """`family` is "trsm" or "trmm"."""

    def sided(
        side: str, uplo: str, transa: str, diag: str, m: int, n: int,
        alpha: complex, a: Any, lda: int, b: Any, ldb: int,
    ) -> None:  # fmt: skip
        routine, side = check.routine, check.flag("side", side, "LR")
        lower, op = check.flag("uplo", uplo, "UL") == "L", check.flag("transa", transa, "NTC")
        unit = check.flag("diag", diag, "NU") == "U"
        m, n = check.size("m", m), check.size("n", n)
        alpha = check.scalar("alpha", alpha)
        size, k = ("m", m) if side == "L" else ("n", n)
        why = f"With side={side!r}, A is stored as {size} x {size} = {k} x {k}"
        triangle = check.matrix(MatrixLayout("a", k, k, why), unwrap(routine, "a", a), lda, None)
        stored = MatrixLayout("b", m, n, f"B is stored as m x n = {m} x {n}")
        block = check.matrix(stored, unwrap_output(routine, "b", b), ldb, None)
        check.output("b", block, None, a=triangle)
        backend = common_backend(routine, a=triangle, b=block)
        if alpha == 0 or m * n == 0:
            dispatch.scale(block, 0)
            return
        with zero_pivots.checking_diagonal(
            routine, triangle, unit or family == "trmm", can_wait=False
        ):
            left = buffers.placed_input(backend, triangle, lda)
            right = buffers.placed(backend, block, ldb)
        call = TriangularCall(
            cast(Side, side), cast(Op, op), Triangle(k, left.ld, lower, unit), m, n, right.ld
        )
        getattr(backend, family)(call, alpha, left.view, right.view)
        placement.assign(block, right.view)

    sided.__doc__ = f"""{_SUMMARIES[family]} if `side` is "R", on {{dtype}} buffers.

        B is m x n, and A is its "U" or "L" triangle. `diag` is "U" for a unit diagonal, or "N".
        """
    sided, check = buffers.publish(sided, "blas", letter, family)
    return sided


def trtri_routine(letter: str) -> Callable[..., None]:
    def trtri(uplo: str, diag: str, n: int, a: Any, lda: int) -> None:
        """Overwrite the "U" or "L" triangle of an n x n {dtype} matrix with its inverse.

        `diag` is "U" for a unit diagonal, which is left as it is, or "N". Raises
        SingularMatrixError if a diagonal entry is zero.
        """
        lower, unit = check.flag("uplo", uplo, "UL") == "L", check.flag("diag", diag, "NU") == "U"
        matrix = buffers.square_output(check, "a", check.size("n", n), a, lda)
        check.output("a", matrix, None)
        backend = common_backend(check.routine, a=matrix)
        if matrix.size:
            with buffers.placed_triangle(backend, matrix, lda, lower, unit) as work:
                _trtri.invert_in_place(check.routine, work.view, lower, unit)

    trtri, check = buffers.publish(trtri, "lapack", letter)
    return trtri


def potrf_routine(letter: str) -> Callable[..., None]:
    def potrf(uplo: str, n: int, a: Any, lda: int) -> None:
        """Overwrite the "U" or "L" triangle of an n x n {dtype} matrix with its Cholesky factor.

        Raises NotPositiveDefiniteError, also for NaN or Inf.
        """
        lower = check.flag("uplo", uplo, "UL") == "L"
        matrix = buffers.square_output(check, "a", check.size("n", n), a, lda)
        check.output("a", matrix, None)
        backend = common_backend(check.routine, a=matrix)
        if matrix.size:
            with buffers.placed_triangle(backend, matrix, lda, lower) as work:
                cholesky.factor_in_place(check.routine, "a", work.view, lower)

    potrf, check = buffers.publish(potrf, "lapack", letter)
    return potrf
