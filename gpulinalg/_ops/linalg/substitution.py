"""X A = alpha B by substitution, for a triangle of any size. It is stable however ill conditioned.

A backend solves against up to WIDEST_SOLVE columns at once. A larger triangle is taken a block of
columns at a time, and a product then takes that block's terms from the columns still to come.
"""

from functools import lru_cache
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
    job: Solve
    loops: tuple[Axis, ...]  # batch axes left to the host, with byte strides in a, b and x


@lru_cache(maxsize=1024)
def plan(dtype: DType, shape: Shape, flags: Flags, conjugate_a: bool, *strides: Strides) -> Plan:
    """X's shape, and the strides of A, B and X. The backend takes the longest batch axis."""
    axes = merged_axes(shape[:-2], *(each[:-2] for each in strides))
    *loops, (count, *following) = sorted(axes) or [(1, 0, 0, 0)]
    a, b, x = (element_strides(*pair, dtype) for pair in zip(following, strides, strict=True))
    job = Solve(dtype, count, shape[-2], shape[-1], *flags, conjugate_a, a, b, x)
    return Plan(job, tuple(loops))


def find_zero(a: View) -> PivotCheck | None:
    """As the backend's, for a view that one launch can search."""
    if not (
        a.dtype in BLAS_TYPES
        and a.size
        and device_copy.is_plain(a)
        and backend_of(a).has_matrix_kernels
    ):
        return None
    if 0 in a.strides[:-2]:
        a = device_copy.without_repeats(a, kept_axes=2)
    job, loops = plan(a.dtype, a.shape, Flags(True, False), False, *[a.strides] * 3)
    return (
        None
        if loops or not backend_of(a).offers_find_zero(job)
        else backend_of(a).find_zero(job, a)
    )


def _solve_at_once(alpha: complex, a: View, b: View, x: View, flags: Flags) -> None:
    job, loops = plan(a.dtype, x.shape, flags, a.conj, a.strides, b.strides, x.strides)
    if not backend_of(a).offers_solve(job):
        solve_by_vendor(alpha, a, b, x, flags)
        return
    for stacks in each_shifted(loops, a, b, x) if loops else [(a, b, x)]:
        backend_of(a).solve(job, alpha, *stacks)


def solve(alpha: complex, a: View, b: View, x: View, flags: Flags) -> None:
    """The views are plain and not empty, with one type and batch shape. Only `a` may be conjugated.

    BLAS can address `a` and `x`. `x` is apart from `a`, and is either `b` or apart from it.
    """
    height, n = x.shape[-2:]
    is_narrow = (
        height * parts_of(a.dtype) > tuning.MIN_SIDES_FOR_TWO_TALL_SOLVES and n <= 2 * _NARROW_BLOCK
    )
    width = _NARROW_BLOCK if is_narrow else tuning.TRSM_BLOCK // parts_of(a.dtype)
    if n <= (width if height > tuning.MAX_UNBLOCKED_SIDES else WIDEST_SOLVE):
        _solve_at_once(alpha, a, b, x, flags)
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
        # The other rows of an inverse are zero in these columns.
        rows = range(height) if not identity else range(own.start, n) if lower else range(own.stop)
        solved = block(x, rows, own)
        _solve_at_once(1.0, block(a, own, own), solved, solved, flags)
        if to_come:
            terms, rest = block(a, own, to_come), block(x, rows, to_come)
            dispatch.gemm(solved, terms, -1.0, 1.0, rest, "auto" if is_narrow else "vendor")
