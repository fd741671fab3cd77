"""X A = alpha B by substitution, for a triangle of any size. It is stable at any conditioning.

A backend solves against up to WIDEST_SOLVE columns at once, or any number for a few sides. A larger
triangle is taken a block of columns at a time, and a product then takes that block's terms from the
columns still to come.
"""

from functools import lru_cache
from math import prod
from typing import NamedTuple

from gpulinalg._backends.seam.descriptors import WIDEST_SOLVE, PivotCheck, Solve
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View, each_shifted
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import BLAS_TYPES, DType, parts_of
from gpulinalg._base.layout import Axis, Shape, Strides, merged_axes, spans
from gpulinalg._ops.arrays import device_copy
from gpulinalg._ops.arrays.matrices import block, element_strides
from gpulinalg._ops.linalg.gemm import dispatch
from gpulinalg._ops.linalg.triangular_blas import Flags, solve_by_vendor

_NARROW_BLOCK = 32  # the widest triangle that tall_solve.cu takes


class Plan(NamedTuple):
    call: Solve
    loops: tuple[Axis, ...]  # batch axes left to the host, with byte strides in a, b and x


@lru_cache(maxsize=1024)
def plan(dtype: DType, shape: Shape, flags: Flags, conjugate_a: bool, *strides: Strides) -> Plan:
    """Plan a solve, given the shape of X and the strides of A, B and X.

    The backend takes the longest batch axis, and the host loops over the others.
    """
    axes = merged_axes(shape[:-2], *(each[:-2] for each in strides))
    *loops, (count, *following) = sorted(axes) or [(1, 0, 0, 0)]
    a, b, x = (element_strides(*pair, dtype) for pair in zip(following, strides, strict=True))
    call = Solve(dtype, count, shape[-2], shape[-1], *flags, conjugate_a, a, b, x)
    return Plan(call, tuple(loops))


def find_zero(a: View) -> PivotCheck | None:
    """Start a search for a zero on the diagonals, or return None if one launch cannot do it."""
    backend = backend_of(a)
    if not (a.dtype in BLAS_TYPES and a.size and device_copy.is_plain(a)):
        return None
    if not backend.has_matrix_kernels:
        return None
    if 0 in a.strides[:-2]:
        a = device_copy.without_repeats(a, kept_axes=2)
    flags = Flags(lower=True, unit=False)
    call, loops = plan(a.dtype, a.shape, flags, False, a.strides, a.strides, a.strides)
    if loops or not backend.offers_find_zero(call):
        return None
    return backend.find_zero(call, a)


def _solve_unblocked(alpha: complex, a: View, b: View, x: View, flags: Flags) -> None:
    backend = backend_of(a)
    call, loops = plan(a.dtype, x.shape, flags, a.conj, a.strides, b.strides, x.strides)
    if not backend.offers_solve(call):
        solve_by_vendor(alpha, a, b, x, flags)
        return
    for stacks in each_shifted(loops, a, b, x) if loops else [(a, b, x)]:
        backend.solve(call, alpha, *stacks)


def solve(alpha: complex, a: View, b: View, x: View, flags: Flags) -> None:
    """Solve X A = alpha B, and write the solution to `x`.

    The views must be plain and not empty, with one type and batch shape. Only `a` may be
    conjugated. BLAS must be able to address `a` and `x`. `x` must not overlap `a`, and must either
    be `b` or not overlap it.
    """
    height, n = x.shape[-2:]
    real_sides = height * parts_of(a.dtype)
    is_narrow = real_sides > tuning.MIN_SIDES_FOR_TWO_TALL_SOLVES and n <= 2 * _NARROW_BLOCK
    # With a few sides, the host's time for each block counts most.
    parts = parts_of(a.dtype) if height > tuning.MAX_FEW_SIDES else 1
    width = _NARROW_BLOCK if is_narrow else tuning.TRSM_BLOCK // parts
    count = prod(x.shape[:-2])
    has_few_sides = not flags.identity and tuning.few_sides_pay(a.dtype, count, n, height)
    if has_few_sides or n <= (width if height > tuning.MAX_UNBLOCKED_SIDES else WIDEST_SOLVE):
        _solve_unblocked(alpha, a, b, x, flags)
        return
    lower, _, identity = flags
    if identity:
        device_copy.fill(x, 0)
    else:
        device_copy.copy(x, b)
        device_copy.scale(x, alpha)
    blocks = list(spans(n, width))
    for own in reversed(blocks) if lower else blocks:
        to_come = range(own.start) if lower else range(own.stop, n)
        rows = range(height)
        if identity:  # The other rows of an inverse are zero in these columns.
            rows = range(own.start, n) if lower else range(own.stop)
        solved = block(x, rows, own)
        _solve_unblocked(1.0, block(a, own, own), solved, solved, flags)
        if to_come:
            terms, rest = block(a, own, to_come), block(x, rows, to_come)
            dispatch.gemm(solved, terms, -1.0, 1.0, rest, "auto" if is_narrow else "vendor")
