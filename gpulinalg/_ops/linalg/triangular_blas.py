"""The vendor's trsm and trmm, on views with the triangle on the right."""

from typing import NamedTuple

from gpulinalg._backends.seam.descriptors import Op
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._ops.arrays import device_copy, matrices
from gpulinalg._routines.blas3 import TRMM, TRSM
from gpulinalg._routines.family import Family


class Flags(NamedTuple):
    lower: bool
    unit: bool
    identity: bool = False  # as in descriptors.Solve


def _by_vendor(
    family: Family,
    alpha: complex,
    a: View,
    b: View,
    x: View,
    flags: Flags,
) -> None:
    """Copy `b` to `x`, and run `family`, which is trsm or trmm, on each matrix there."""
    a_order, triangle = matrices.as_stored(a, flags.lower, flags.unit)
    x_order, stored = matrices.as_stored(x, flags.lower)
    # BLAS cannot conjugate without transposing, so then the whole equation is conjugated.
    conjugate = a.conj if a_order == x_order else x.conj
    op: Op = "N"
    if a_order != x_order:
        op = "C" if a.conj != conjugate else "T"
    side, (m, n) = "R", x.shape[-2:]
    if x_order == "C":  # BLAS sees the transposed equation, with the triangle on the left.
        side, m, n = "L", n, m
    head = side, triangle.uplo, op, triangle.diag, m, n, alpha.conjugate() if conjugate else alpha
    held = x if x.conj == conjugate else x.conjugated()
    device_copy.copy(held, b)
    for matrix, rows in matrices.each_matrix(a, held):
        backend_of(a).call(family[a.dtype], *head, matrix, triangle.ld, rows, stored.ld)
    device_copy.copy(x, held)


def solve_by_vendor(alpha: complex, a: View, b: View, x: View, flags: Flags) -> None:
    """Solve X A = alpha B by the vendor's trsm."""
    if not flags.identity:
        _by_vendor(TRSM, alpha, a, b, x, flags)
        return
    height, n = x.shape[-2:]
    inverse = matrices.block(x, range(n) if flags.lower else range(height - n, height), range(n))
    device_copy.copy(x, b)
    device_copy.fill_identity(inverse)
    _by_vendor(TRSM, alpha, a, x, x, flags)
    # An Inf or a NaN in the triangle would have spoilt the zeros.
    backend_of(x).keep_triangle(inverse, flags.lower, flags.unit)


def multiply_by_vendor(alpha: complex, a: View, b: View, x: View, flags: Flags) -> None:
    """Compute X = alpha B A by the vendor's trmm."""
    _by_vendor(TRMM, alpha, a, b, x, flags)
