"""Each family of routines in reference order, made for one type letter at a time."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from gpulinalg._array.array import unwrap, unwrap_output, unwrap_scalar
from gpulinalg._backends.protocol import Backend, Gemm, Op
from gpulinalg._backends.view import View
from gpulinalg._dtypes import BLAS_TYPES
from gpulinalg._ops import copies, products, transfers, triangular
from gpulinalg._ops.operands import Operand, common_backend
from gpulinalg._reference.checks import Batch, Checker, Stored
from gpulinalg._tracing import traced

_TYPES = {kind.letter: dtype for dtype, kind in BLAS_TYPES.items()}
_Function = TypeVar("_Function", bound=Callable[..., None])


def _publish(function: _Function, module: str, letter: str) -> tuple[_Function, Checker]:
    """Name a routine for its type, and make the checker that knows its arguments."""
    function.__name__ = function.__qualname__ = letter + function.__name__
    function.__module__ = f"gpulinalg.{module}"
    function.__doc__ = (function.__doc__ or "").format(dtype=_TYPES[letter])
    parameters = function.__code__.co_varnames[: function.__code__.co_argcount]
    published = cast(_Function, traced(function.__name__)(function))
    return published, Checker(function.__name__, module.upper(), _TYPES[letter], parameters)


def gemm_routine(letter: str) -> Callable[..., None]:
    def gemm(
        transa: str, transb: str, m: int, n: int, k: int,
        alpha: complex, a: Any, lda: int, b: Any, ldb: int, beta: complex, c: Any, ldc: int,
    ) -> None:  # fmt: skip
        """C = alpha op(A) op(B) + beta C on {dtype} buffers, where C is m x n.

        op(A) is m x k and op(B) is k x n. A flag is "N" (as stored), "T" (transposed) or "C"
        (conjugated and transposed).
        """
        _gemm(check, (transa, transb), (m, n, k), alpha, beta, (a, b, c), (lda, ldb, ldc))

    gemm, check = _publish(gemm, "blas", letter)
    return gemm


def gemm_strided_batched_routine(letter: str) -> Callable[..., None]:
    def gemm_strided_batched(
        transa: str, transb: str, m: int, n: int, k: int,
        alpha: complex, a: Any, lda: int, stride_a: int, b: Any, ldb: int, stride_b: int,
        beta: complex, c: Any, ldc: int, stride_c: int, batch_count: int,
    ) -> None:  # fmt: skip
        """`batch_count` products as in gemm, on {dtype} buffers.

        A stride counts the elements from one matrix to the next. 0 reuses one A or B.
        """
        count = check.size("batch_count", batch_count)
        strides = {"stride_a": stride_a, "stride_b": stride_b, "stride_c": stride_c}
        batches = tuple(Batch(count, check.size(*stride)) for stride in strides.items())
        _gemm(check, (transa, transb), (m, n, k), alpha, beta, (a, b, c), (lda, ldb, ldc), batches)

    gemm_strided_batched, check = _publish(gemm_strided_batched, "blas", letter)
    return gemm_strided_batched


def _stored(name: str, flag: str, sizes: dict[str, int]) -> Stored:
    """`sizes` names the rows and columns of op(matrix)."""
    (first, rows), (second, columns) = list(sizes.items())[:: 1 if flag == "N" else -1]
    why = f"With trans{name}={flag!r}, {name.upper()} is stored as {first} x {second}"
    other = f"trans{name}={'T' if flag == 'N' else 'N'!r}"
    return Stored(name, rows, columns, f"{why} = {rows} x {columns}", other)


def _gemm(
    check: Checker,
    flags: tuple[str, str],
    sizes: tuple[int, int, int],
    alpha: Any,
    beta: Any,
    buffers: tuple[Any, Any, Any],
    lds: tuple[int, int, int],
    batches: tuple[Batch | None, ...] = (None, None, None),
) -> None:
    routine, dtype = check.routine, check.dtype
    transa, transb = check.flag("transa", flags[0], "NTC"), check.flag("transb", flags[1], "NTC")
    m, n, k = map(check.size, "mnk", sizes)
    alpha = check.scalar("alpha", unwrap_scalar(routine, "alpha", alpha))
    beta = check.scalar("beta", unwrap_scalar(routine, "beta", beta))
    layouts = (
        _stored("a", transa, {"m": m, "k": k}),
        _stored("b", transb, {"k": k, "n": n}),
        Stored("c", m, n, f"C is stored as m x n = {m} x {n}"),
    )
    operands = (
        unwrap(routine, "a", buffers[0]),
        unwrap(routine, "b", buffers[1]),
        unwrap_output(routine, "c", buffers[2]),
    )
    a, b, c = map(check.matrix, layouts, operands, lds, batches)
    check.output("c", c, batches[2], a=a, b=b)
    backend = common_backend(routine, a=a, b=b, c=c)

    if alpha == 0 or k == 0 or 0 in c.shape:
        products.scale(c, beta)
        return
    left, lda, stride_a = _place(backend, a, lds[0], batches[0])
    right, ldb, stride_b = _place(backend, b, lds[1], batches[1])
    result, ldc, stride_c = _place(backend, c, lds[2], batches[2], upload=beta != 0)
    count = batches[0].size if batches[0] else 1
    ops = cast(tuple[Op, Op], (transa, transb))
    call = Gemm(dtype, *ops, m, n, k, lda, ldb, ldc, count, stride_a, stride_b, stride_c)
    backend.gemm(call, alpha, left, right, beta, result, "vendor")
    transfers.assign(c, result)


def _place(
    backend: Backend, matrix: Operand, ld: int, batch: Batch | None, upload: bool = True
) -> tuple[View, int, int]:
    """The matrices on the device, with their ld and stride: the user's own, unless uploaded."""
    stride = batch.stride if batch else 0
    if isinstance(matrix, View):
        return matrix, int(ld), stride
    distinct = matrix[:1] if batch and not stride else matrix
    *count, rows, columns = distinct.shape
    packed = copies.empty(backend, (*count, columns, rows), matrix.dtype).transposed()
    if upload:
        transfers.upload(packed, distinct)
    return packed, rows, rows * columns if stride else 0


def trtri_routine(letter: str) -> Callable[..., None]:
    def trtri(uplo: str, diag: str, n: int, a: Any, lda: int) -> None:
        """Overwrite the "U" or "L" triangle of an n x n {dtype} matrix with its inverse.

        `diag` is "U" for a unit diagonal, which is left as it is, or "N". Raises
        SingularMatrixError if a diagonal entry is zero.
        """
        lower, unit = check.flag("uplo", uplo, "UL") == "L", check.flag("diag", diag, "NU") == "U"
        n = check.size("n", n)
        stored = Stored("a", n, n, f"A is stored as n x n = {n} x {n}")
        matrix = check.matrix(stored, unwrap_output(check.routine, "a", a), lda, None)
        check.output("a", matrix, None)
        backend = common_backend(check.routine, a=matrix)
        if n == 0:
            return
        if isinstance(matrix, View):
            # cuSOLVER writes ones on a unit diagonal, where LAPACK leaves it alone.
            diagonal = copies.duplicate(matrix.diagonal()) if unit else None
            triangular.invert_in_place(check.routine, matrix, lower, unit)
            if diagonal is not None:
                copies.copy(matrix.diagonal(), diagonal)
        else:
            work = _place(backend, matrix, lda, None)[0]
            triangular.invert_in_place(check.routine, work, lower, unit)
            # The rest of the square may be another thread's, as in a packed LU factorisation.
            triangle = np.tri(n, k=-unit, dtype=bool)
            np.copyto(matrix, transfers.to_host(work), where=triangle if lower else triangle.T)

    trtri, check = _publish(trtri, "lapack", letter)
    return trtri
