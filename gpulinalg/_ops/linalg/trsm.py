"""trsm: the solution of a triangular system with many right sides.

Usual calls take trsm_fast.py. Others take our blocked substitution (substitution.py), or the
vendor's trsm where that is as fast.
"""

from math import prod

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tuning
from gpulinalg._ops.arrays import device_copy, matrices
from gpulinalg._ops.checks import arguments
from gpulinalg._ops.checks.operands import Operand
from gpulinalg._ops.linalg import substitution, trsm_fast, zero_pivots
from gpulinalg._ops.linalg.batched import Layout
from gpulinalg._ops.linalg.triangular_blas import Flags, solve_by_vendor
from gpulinalg._ops.linalg.triangular_call import check_call, check_options, compute


def _vendor_is_as_fast(x: View) -> bool:
    rows, n = x.shape[-2:]
    is_batch = x.size > rows * n  # cuBLAS's trsm would take it one matrix at a time.
    return not is_batch and tuning.vendor_trsm_is_as_fast(x.dtype, n, rows)


def _by_vendor(alpha: complex, a: View, b: View, x: View, flags: Flags) -> None:
    """Solve by the vendor's trsm, in a copy if that has to see a few long sides as columns."""
    rows, n = x.shape[-2:]
    work = x
    has_few_long_sides = rows <= tuning.MAX_FEW_SIDES and n >= tuning.MIN_LONG_SIDE
    if has_few_long_sides and matrices.as_stored(x, True)[0] == "F":
        work = device_copy.empty(backend_of(x), x.shape, x.dtype)
    solve_by_vendor(alpha, a, b, work, flags)
    device_copy.copy(x, work)


def _by_teams(alpha: complex, a: View, b: View, x: View, flags: Flags) -> bool:
    """Solve a long batch of small systems with a team for each, or return False."""
    if x.conj or flags.identity or prod(x.shape[:-2]) < tuning.MIN_SMALL_TRSM_BATCH:
        return False
    backend = backend_of(a)
    sides = b if alpha == 1 else x
    system = trsm_fast.System(
        Layout.of(a), Layout.of(sides), Layout.of(x), flags, a.conj, sides.conj
    )
    if not (call := trsm_fast.describe_for_teams(backend, system)):
        return False
    if alpha != 1:  # It comes first, as in BLAS: the solution without it may be out of range.
        device_copy.copy(x, b)
        device_copy.scale(x, alpha)
    backend.small_trsm(call, a, sides, x)
    return True


def solve_from_right(alpha: complex, a: View, b: View, x: View, flags: Flags) -> None:
    """Solve X A = alpha B, as `substitution.solve` does, but any view may be conjugated."""
    if _by_teams(alpha, a, b, x, flags):
        return
    if not backend_of(a).has_matrix_kernels or _vendor_is_as_fast(x):
        _by_vendor(alpha, a, b, x, flags)
        return
    if x.conj:
        alpha, a, b, x = alpha.conjugate(), a.conjugated(), b.conjugated(), x.conjugated()
    if b.conj:
        device_copy.copy(x, b)
        b = x
    substitution.solve(alpha, a, b, x, flags)


def solve_from_left(a: View, x: View, flags: Flags) -> None:
    """Solve A X = B in place. `x` holds B on entry."""
    rows = x.transposed()
    solve_from_right(1.0, a.transposed(), rows, rows, flags._replace(lower=not flags.lower))


def trsm(
    a: Operand, b: Operand, out: Operand | None, alpha: complex, method: object, *options: object
) -> Operand:
    """Solve A X = alpha B or X A = alpha B. The options are lower, side and unit_diagonal."""
    vendor = arguments.is_vendor("trsm", method)
    is_usual = out is None and not vendor and type(alpha) is float and alpha == 1
    if is_usual and type(a) is View and type(b) is View:
        done = trsm_fast.solve(a, b, *check_options("trsm", *options))
        if done:
            return done
    call = check_call("trsm", a, b, out, alpha, *options)
    call.backend.require_sound_solve(call.dtype, call.shape)
    ignores_diagonal = call.flags.unit or call.is_trivial
    with zero_pivots.checking_diagonal("trsm", a, ignores_diagonal, can_wait=out is None):
        work = compute(call, a, b, out, solve_by_vendor if vendor else solve_from_right)
    return matrices.deliver(work, out, a, b)
