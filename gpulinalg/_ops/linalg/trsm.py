"""trsm: the solution of a triangular system with many right sides."""

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tuning
from gpulinalg._ops.arrays import device_copy, matrices
from gpulinalg._ops.checks import arguments
from gpulinalg._ops.checks.operands import Operand
from gpulinalg._ops.linalg import substitution, zero_pivots
from gpulinalg._ops.linalg.triangular_blas import Flags, solve_by_vendor
from gpulinalg._ops.linalg.triangular_call import check_call, compute


def _vendor_is_as_fast(x: View) -> bool:
    rows, n = x.shape[-2:]
    is_batch = x.size > rows * n  # which cuBLAS's trsm would take one matrix at a time
    return not is_batch and tuning.vendor_trsm_is_as_fast(x.dtype, n, rows)


def solve_from_right(alpha: complex, a: View, b: View, x: View, flags: Flags) -> None:
    """X A = alpha B, on the terms of `substitution.solve`, but with any view conjugated."""
    if not backend_of(a).has_matrix_kernels or _vendor_is_as_fast(x):
        solve_by_vendor(alpha, a, b, x, flags)
        return
    if x.conj:
        alpha, a, b, x = alpha.conjugate(), a.conjugated(), b.conjugated(), x.conjugated()
    if b.conj:
        device_copy.copy(x, b)
        b = x
    substitution.solve(alpha, a, b, x, flags)


def solve_from_left(a: View, x: View, flags: Flags) -> None:
    """A X = B in place."""
    rows = x.transposed()
    solve_from_right(1.0, a.transposed(), rows, rows, flags._replace(lower=not flags.lower))


def trsm(
    a: Operand, b: Operand, out: Operand | None, alpha: complex, method: object, *options: object
) -> Operand:
    """The options are lower, side and unit_diagonal."""
    vendor = arguments.is_vendor("trsm", method)
    call = check_call("trsm", a, b, out, alpha, *options)
    call.backend.require_sound_solve(call.dtype, call.shape)
    with zero_pivots.checking_diagonal("trsm", a, call.flags.unit or call.is_trivial, out is None):
        work = compute(call, a, b, out, solve_by_vendor if vendor else solve_from_right)
    return matrices.deliver(work, out, a, b)
