"""The SVD of one matrix by LAPACK's gesdd: reduce to Q^H A P, divide and conquer, and go back.

Every step is orthogonal, so it is stable at any rank and condition number, and needs no check.
"""

from gpulinalg._backends.seam.protocol import Backend, backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import FLOAT64, DType
from gpulinalg._ops.arrays import device_copy, matrices
from gpulinalg._ops.linalg import gebrd, ormqr, tridiagonal
from gpulinalg._ops.linalg.products import item


def offers(backend: Backend, dtype: DType, m: int, n: int) -> bool:
    return gebrd.offers(backend, dtype, m, n) and backend.offers_tridiagonal(n, True)


def decompose(a: View, s: View, u: View | None, v: View | None) -> bool:
    """Write S, and U and V if they are given. Return False if our kernels could not run after all.

    `a` must be packed, column-major, not wide and in the safe range. It is destroyed.
    """
    backend, (m, n) = backend_of(a), a.shape
    bands, taus = (device_copy.workspace(backend, (n, 2), x) for x in (FLOAT64, a.dtype))
    if not gebrd.reduce(a, bands, taus):
        return False
    solved = tridiagonal.Eigenproblem(_column(bands, 0, n), _column(bands, 1, n - 1), True)
    device_copy.copy(s, _reversed(solved.values))
    if not (u and v):
        return True

    if m > n:
        device_copy.fill_identity(u)
    for target, is_left in ((matrices.block(u, range(n), range(n)), True), (v, False)):
        device_copy.copy(target, _reversed(solved.vectors(range(n), is_left)))
    right = device_copy.workspace(backend, (n - 1, n - 1), a.dtype)
    device_copy.copy(right, matrices.block(a, range(n - 1), range(1, n)).adjoint())
    ormqr.apply_reflectors(right, _column(taus, 1, n - 1), matrices.block(v, range(1, n), range(n)))
    ormqr.apply_reflectors(a, _column(taus, 0, n), u)
    return True


def _column(matrix: View, at: int, length: int) -> View:
    return item(matrices.block(matrix, range(length), range(2)).transposed(), at)


def _reversed(view: View) -> View:
    """Return a view with the last axis backwards."""
    *strides, stride = view.strides
    return view.window(view.shape, (*strides, -stride), (view.shape[-1] - 1) * stride)
