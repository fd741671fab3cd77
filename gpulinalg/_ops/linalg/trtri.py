"""trtri: the inverse of a triangular matrix, by solving X A = I with substitution.

The vendor's trtri runs only with method="vendor", because it loses digits on ill-conditioned
matrices.
"""

from functools import lru_cache
from math import prod

from gpulinalg._backends.seam.descriptors import WIDEST_SOLVE, Solve
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import Signature, View
from gpulinalg._base.dtypes import compute_type
from gpulinalg._base.layout import Strides, contiguous_strides, stored_order
from gpulinalg._ops.arrays import device_copy, matrices, placement
from gpulinalg._ops.checks import arguments, shapes
from gpulinalg._ops.checks.operands import Operand, check_out, common_backend, views_overlap
from gpulinalg._ops.linalg import substitution, zero_pivots
from gpulinalg._ops.linalg.triangular_blas import Flags, solve_by_vendor
from gpulinalg._routines.lapack import TRTRI


def trtri(a: Operand, lower: object, unit: object, out: Operand | None, method: object) -> Operand:
    vendor = arguments.is_vendor("trtri", method)
    lower = arguments.switch("trtri", "lower", lower)
    unit = arguments.switch("trtri", "unit_diagonal", unit)
    is_usual = out is None and not vendor
    if is_usual and type(a) is View:
        fast = _fast_plan(a.signature or a.find_signature(), lower, unit)
        if fast:
            return _invert_by_fast_path(a, *fast)
    dtype = compute_type("trtri: a", a.dtype)
    shapes.require_matrix("trtri", "a", a.shape, square=True)
    if out is not None:
        check_out("trtri", out, a.shape, dtype)
    backend = common_backend("trtri", a=a, out=out)
    with zero_pivots.checking_diagonal("trtri", a, unit, can_wait=is_usual):
        work = _inverse(placement.place(backend, a, dtype), lower, unit, out, vendor)
    return matrices.deliver(work, out, a)


@lru_cache(maxsize=1024)
def _fast_plan(a: Signature, lower: bool, unit: bool) -> tuple[Solve, Strides, int] | None:
    """Plan the inverse of such a view in one launch, or return None if that cannot be.

    The plan is the descriptor, and the result's strides and bytes.
    """
    backend = backend_of(a)
    shape, size = a.shape, a.dtype.itemsize
    shapes.require_matrix("trtri", "a", shape, square=True)
    if not (a.is_computable and backend.has_matrix_kernels) or shape[-1] > WIDEST_SOLVE:
        return None
    strides = contiguous_strides(shape, size, matrices.result_order(shape, a.strides))
    flags = Flags(lower, unit, identity=True)
    call, loops = substitution.plan(a.dtype, shape, flags, a.conj, a.strides, strides, strides)
    nbytes = prod(shape) * size
    if loops or nbytes > backend.total_bytes or not stored_order(shape, a.strides, size):
        return None
    is_offered = backend.offers_solve(call) and (unit or backend.offers_find_zero(call))
    return (call, strides, nbytes) if is_offered else None


def _invert_by_fast_path(a: View, call: Solve, strides: Strides, nbytes: int) -> View:
    """Run the plan of `_fast_plan`.

    The general path takes more host time than a mid-sized inverse takes on a GPU.
    """
    backend = backend_of(a.memory)
    memory = zero_pivots.allocate_solution("trtri", a, call.unit, nbytes)
    x = View(memory, memory.ptr, a.shape, strides, a.dtype)
    if call.unit:
        backend.solve(call, 1.0, a, x, x)
    elif backend.checked_solve(call, a, x, x)():
        zero_pivots.refuse_zero_diagonal("trtri", a)
    return x


def _is_huge(out: View) -> bool:
    """Tell if the vendor might refuse the matrix for its size, after `out` has been written."""
    _, stored = matrices.as_stored(out, True)
    return stored.n * stored.ld >= 2**31


def _inverse(a: View, lower: bool, unit: bool, out: Operand | None, vendor: bool) -> View:
    """Return the inverse, which is `out` itself if that can be written directly."""
    if isinstance(out, View) and matrices.can_compute_in(out) and not (vendor and _is_huge(out)):
        work = out
    else:
        order = matrices.result_order(a.shape, a.strides)
        work = device_copy.empty(backend_of(a), a.shape, a.dtype, order)
    if work.size:
        invert = _invert_by_vendor if vendor else _invert_by_substitution
        invert(work, a, lower, unit)
    return work


def invert_in_place(routine: str, matrix: View, lower: bool, unit: bool) -> None:
    """Run the vendor's trtri on one matrix that BLAS can address."""
    _, (uplo, diag, n, ld) = matrices.as_stored(matrix, lower, unit)
    info = backend_of(matrix).call(TRTRI[matrix.dtype], uplo, diag, n, matrix, ld)
    if matrices.failure_in(routine, info):
        raise zero_pivots.singular(routine, info - 1)


def _invert_by_vendor(work: View, source: View, lower: bool, unit: bool) -> None:
    device_copy.copy(work, source)
    for (matrix,) in matrices.each_matrix(work):
        invert_in_place("trtri", matrix, lower, unit)
    backend_of(work).keep_triangle(work, lower, unit)


def _invert_by_substitution(work: View, source: View, lower: bool, unit: bool) -> None:
    """Solve X A = I. That is stable on ill-conditioned triangles, where Xtrtri loses digits.

    It is X A, and not A X, that ends up near I in every memory order, as with LAPACK.
    """
    if views_overlap(work, source):
        order = matrices.result_order(source.shape, source.strides)
        source = device_copy.duplicate(source, order=order)
    a, x = matrices.addressable(source), work
    if x.conj:
        a, x = a.conjugated(), x.conjugated()
    solve = substitution.solve if backend_of(work).has_matrix_kernels else solve_by_vendor
    solve(1.0, a, x, x, Flags(lower, unit, identity=True))
