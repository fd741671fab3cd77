"""The products in reference order, made for one type letter at a time."""

from collections.abc import Callable
from typing import Any, cast

from gpulinalg._array.array import unwrap, unwrap_output
from gpulinalg._backends.seam.descriptors import Gemm, Herk, Op, Triangle
from gpulinalg._checked import buffers
from gpulinalg._checked.checks import Batch, Checker, MatrixLayout
from gpulinalg._ops.arrays import device_copy, placement
from gpulinalg._ops.checks.operands import common_backend
from gpulinalg._ops.linalg.gemm import dispatch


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

    gemm, check = buffers.publish(gemm, "blas", letter)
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

    gemm_strided_batched, check = buffers.publish(gemm_strided_batched, "blas", letter)
    return gemm_strided_batched


def _stored(
    name: str, flag: str, sizes: dict[str, int], option: str = "", turned: str = "T"
) -> MatrixLayout:
    """`sizes` names the rows and columns of op(matrix), and `option` the flag's argument."""
    option = option or f"trans{name}"
    (first, rows), (second, columns) = list(sizes.items())[:: 1 if flag == "N" else -1]
    why = f"With {option}={flag!r}, {name.upper()} is stored as {first} x {second}"
    other = f"{option}={turned if flag == 'N' else 'N'!r}"
    return MatrixLayout(name, rows, columns, f"{why} = {rows} x {columns}", other)


def _gemm(
    check: Checker,
    flags: tuple[str, str],
    sizes: tuple[int, int, int],
    alpha: Any,
    beta: Any,
    given: tuple[Any, Any, Any],
    lds: tuple[int, int, int],
    batches: tuple[Batch | None, ...] = (None, None, None),
) -> None:
    routine, dtype = check.routine, check.dtype
    transa, transb = check.flag("transa", flags[0], "NTC"), check.flag("transb", flags[1], "NTC")
    m, n, k = map(check.size, "mnk", sizes)
    alpha = check.scalar("alpha", alpha)
    beta = check.scalar("beta", beta)
    layouts = (
        _stored("a", transa, {"m": m, "k": k}),
        _stored("b", transb, {"k": k, "n": n}),
        MatrixLayout("c", m, n, f"C is stored as m x n = {m} x {n}"),
    )
    operands = (
        unwrap(routine, "a", given[0]),
        unwrap(routine, "b", given[1]),
        unwrap_output(routine, "c", given[2]),
    )
    a, b, c = map(check.matrix, layouts, operands, lds, batches)
    check.output("c", c, batches[2], a=a, b=b)
    backend = common_backend(routine, a=a, b=b, c=c)

    if alpha == 0 or k == 0 or 0 in c.shape:
        dispatch.scale(c, beta)
        return
    left, lda, stride_a = buffers.placed_input(backend, a, lds[0], batches[0])
    right, ldb, stride_b = buffers.placed_input(backend, b, lds[1], batches[1])
    result, ldc, stride_c = buffers.placed(backend, c, lds[2], batches[2], upload=beta != 0)
    count = batches[0].size if batches[0] else 1
    ops = cast(tuple[Op, Op], (transa, transb))
    call = Gemm(dtype, *ops, m, n, k, lda, ldb, ldc, count, stride_a, stride_b, stride_c)
    backend.gemm(call, alpha, left, right, beta, result, "vendor")
    placement.assign(c, result)


def herk_routine(letter: str) -> Callable[..., None]:
    """syrk for a real type."""
    is_complex = letter in "cz"

    def herk(
        uplo: str, trans: str, n: int, k: int,
        alpha: float, a: Any, lda: int, beta: float, c: Any, ldc: int,
    ) -> None:  # fmt: skip
        """The "U" or "L" triangle of C = alpha op(A) op(A)^H + beta C, on {dtype} buffers.

        C is n x n and op(A) is n x k. `trans` is "N" or "C", or for a real type also "T". `alpha`
        and `beta` are real.
        """
        routine, lower = check.routine, check.flag("uplo", uplo, "UL") == "L"
        trans = check.flag("trans", trans, "NC" if is_complex else "NTC")
        n, k = check.size("n", n), check.size("k", k)
        alpha = check.scalar("alpha", alpha, real=True).real
        beta = check.scalar("beta", beta, real=True).real
        stored = _stored("a", trans, {"n": n, "k": k}, "trans", "C" if is_complex else "T")
        source = check.matrix(stored, unwrap(routine, "a", a), lda, None)
        square = buffers.square_output(check, "c", n, c, ldc)
        check.output("c", square, None, a=source)
        backend = common_backend(routine, a=source, c=square)
        has_terms = alpha != 0 and k > 0
        if n == 0 or (beta == 1 and not has_terms):
            return
        if has_terms:
            terms = buffers.placed_input(backend, source, lda)
        else:  # One row of zeros, since libraries differ on what alpha=0 and k=0 may read.
            terms = buffers.Placed(device_copy.empty(backend, (1, n), check.dtype), 1, 0)
            device_copy.fill(terms.view, 0)
            trans, k, alpha = "C", 1, 1.0
        with buffers.placed_triangle(backend, square, ldc, lower) as result:
            call = Herk(Triangle(n, result.ld, lower), trans != "N", k, terms.ld)
            backend.herk(call, alpha, terms.view, beta, result.view)

    herk, check = buffers.publish(herk, "blas", letter, "herk" if is_complex else "syrk")
    return herk
