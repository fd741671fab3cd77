"""The triangular inverse."""

from collections.abc import Callable, Iterator

import numpy as np

from gpulinalg._backends.protocol import Op, Side, Triangle
from gpulinalg._backends.view import View, each_shifted
from gpulinalg._dtypes import compute_type
from gpulinalg._layout import Order, leading_dimension, nearest_order
from gpulinalg._ops import arguments, copies, substitution, transfers
from gpulinalg._ops.operands import Operand, check_out, common_backend, views_overlap
from gpulinalg.errors import SingularMatrixError


def trtri(a: Operand, lower: object, unit: object, out: Operand | None, method: object) -> Operand:
    vendor = arguments.choice("trtri", "method", method, ("auto", "vendor")) == "vendor"
    lower = arguments.switch("trtri", "lower", lower)
    unit = arguments.switch("trtri", "unit_diagonal", unit)
    dtype = compute_type("trtri: a", a.dtype)
    if len(a.shape) < 2 or a.shape[-1] != a.shape[-2]:
        problem = f"a has shape {a.shape}, which is not square"
        raise arguments.refusal(
            "trtri", "a", a.shape, problem, "Pass an array of shape (..., n, n)"
        )
    if out is not None:
        check_out("trtri", out, a.shape, dtype)
    backend = common_backend("trtri", a=a, out=out)
    # A new result can be dropped, so the GPU need not stand idle while we wait for the search.
    finish_check = None if unit else _check_diagonal(a, later=out is None and not vendor)

    try:
        work = _inverse(transfers.place(backend, a, dtype), lower, unit, out, vendor)
    finally:
        # Also after an error, since a singular matrix is the first thing to tell.
        if finish_check:
            finish_check()
    if out is None:
        return work if isinstance(a, View) else transfers.to_host(work)
    transfers.assign(out, work)
    return out


def _inverse(a: View, lower: bool, unit: bool, out: Operand | None, vendor: bool) -> View:
    """In `out`, if that can be written where it is."""
    if isinstance(out, View) and copies.is_plain(out) and _stored_order(out):
        work = out
    else:
        order: Order = "C" if len(a.shape) > 2 else nearest_order(a.shape, a.strides)
        work = copies.empty(a.backend, a.shape, a.dtype, order)
    if work.size:
        (_invert_by_vendor if vendor else _invert_by_substitution)(work, a, lower, unit)
    return work


def singular(routine: str, index: int, batch: tuple[int, ...] = ()) -> SingularMatrixError:
    entry = ", ".join(map(str, (*batch, index, index)))
    return SingularMatrixError(
        f"{routine}: the matrix is singular, because its diagonal entry a[{entry}] is zero.",
        index=index,
        batch_index=batch or None,
    )


def _check_diagonal(a: Operand, later: bool) -> Callable[[], None] | None:
    """Raises for a zero on the diagonal. With `later`, it may leave that to what it returns."""
    found = substitution.find_zero(a) if isinstance(a, View) else None

    def finish() -> None:
        if found is None or found():
            _refuse_zero_diagonal(a)

    if found and later:
        return finish
    finish()
    return None


def _refuse_zero_diagonal(a: Operand) -> None:
    diagonal = transfers.to_host(a.diagonal()) if isinstance(a, View) else a.diagonal(0, -2, -1)
    if not diagonal.all():
        *batch, index = np.argwhere(diagonal == 0)[0].tolist()
        raise singular("trtri", index, tuple(batch))


def _stored_order(view: View) -> tuple[Order, int] | None:
    """The order and leading dimension with which BLAS can address the matrices."""
    orders: tuple[Order, Order] = ("F", "C")
    for order in orders:
        if ld := leading_dimension(view.shape, view.strides, view.dtype.itemsize, order):
            return order, ld
    return None


def _as_stored(view: View, lower: bool, unit: bool) -> tuple[Order, Triangle]:
    """BLAS sees a row-major matrix as its transpose, which has the other triangle."""
    stored = _stored_order(view)
    assert stored is not None
    order, ld = stored
    return order, Triangle(view.shape[-1], ld, lower == (order == "F"), unit)


def _matrices(*views: View) -> Iterator[tuple[View, ...]]:
    """Each matrix of the views' batch."""
    axes = tuple(zip(views[0].shape[:-2], *(view.strides for view in views), strict=False))
    return each_shifted(axes, *(view.window(view.shape[-2:], view.strides[-2:]) for view in views))


def invert_in_place(routine: str, matrix: View, lower: bool, unit: bool) -> None:
    """The vendor's routine on one matrix that BLAS can address."""
    info = matrix.backend.trtri(_as_stored(matrix, lower, unit)[1], matrix)
    if info > 0:
        raise singular(routine, info - 1)
    if info < 0:
        problem = f"the library rejected its argument {-info}, which had passed our checks"
        raise arguments.refusal(routine, "", None, problem, "Please report this")


def _invert_by_vendor(work: View, source: View, lower: bool, unit: bool) -> None:
    copies.copy(work, source)
    for (matrix,) in _matrices(work):
        invert_in_place("trtri", matrix, lower, unit)
    work.backend.keep_triangle(work, lower, unit)


def _invert_by_substitution(work: View, source: View, lower: bool, unit: bool) -> None:
    """Solve X A = I. That is stable on ill-conditioned triangles, where Xtrtri loses digits.

    It is X A, and not A X, that ends up near I in every memory order, as with LAPACK.
    """
    if not _stored_order(source) or views_overlap(work, source):
        source = copies.duplicate(source, order="C" if len(source.shape) > 2 else None)
    # Conjugation commutes with the inverse, so the solve takes the memory as it is.
    a, x = (view.conjugated() if view.conj else view for view in (source, work))
    if work.backend.can_solve:
        substitution.solve(a, x, lower, unit, identity=True)
    else:
        _solve_by_vendor(x, a, lower, unit)
    if source.conj != work.conj:
        copies.copy(work, work.conjugated())


def _solve_by_vendor(work: View, source: View, lower: bool, unit: bool) -> None:
    order, triangle = _as_stored(source, lower, unit)
    work_order, result = _as_stored(work, lower, unit)
    side: Side = "R" if work_order == "F" else "L"
    op: Op = "N" if order == work_order else "T"
    copies.fill(work, 0)
    copies.fill(work.diagonal(), 1)
    for a, x in _matrices(source, work):
        work.backend.trsm(side, triangle, op, a, x, result.ld)
    # An Inf or a NaN in the triangle would have spoilt the zeros.
    work.backend.keep_triangle(work, lower, unit)
