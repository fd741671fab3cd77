"""The reduction of one large Hermitian matrix to a real tridiagonal Q^H A Q, and products with Q.

These are LAPACK's sytrd and ormtr. The reduction goes in panels until the rest of the matrix fits
the GPU's shared memory, and one launch then finishes it.
"""

from typing import NamedTuple

from gpulinalg._backends.seam.protocol import Backend, backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import FLOAT64, DType, parts_of
from gpulinalg._base.layout import spans
from gpulinalg._ops.arrays import device_copy, matrices
from gpulinalg._ops.linalg import trsm
from gpulinalg._ops.linalg.gemm import dispatch
from gpulinalg._ops.linalg.products import item
from gpulinalg._ops.linalg.triangular_blas import Flags
from gpulinalg._routines.blas3 import HER2K


class Reduced(NamedTuple):
    diagonal: View  # float64
    couplings: View  # float64
    reflectors: View  # in the lower triangle, with their leading ones on its diagonal
    tau: View


def _panels(backend: Backend, dtype: DType, n: int) -> range | None:
    """Return the first column of each panel, or None if our kernels cannot reduce the matrix."""
    width = tuning.SYTRD_PANEL_WIDTH
    for first in range(0, n - 1, width):
        if backend.offers_sytrd(dtype, n - first, False):
            return range(0, first, width)
        if not first and not backend.offers_sytrd(dtype, n, True):
            break
    return None


def offers(backend: Backend, dtype: DType, n: int) -> bool:
    return _panels(backend, dtype, n) is not None


def reduce(a: View) -> Reduced | None:
    """Reduce a packed column-major matrix in the safe range in place, from its lower triangle.

    Return None if the process has too little of the GPU. The matrix is then spoilt.
    """
    backend, n, dtype = backend_of(a), a.shape[0], a.dtype
    if (panels := _panels(backend, dtype, n)) is None:
        return None
    d, e = (device_copy.empty(backend, (size,), FLOAT64) for size in (n, n - 1))
    tau = device_copy.empty(backend, (n - 1,), dtype)
    messages = device_copy.empty(backend, (backend.sytrd_message_bytes(dtype, n) // 8,), FLOAT64)
    device_copy.fill(messages, 0)
    width = panels.step
    w = matrices.column_major(backend, (n, width), dtype) if panels else None
    for first in panels:
        assert w is not None
        if not backend.sytrd(a, first, d, e, tau, w, messages):
            return None
        rest = range(first + width, n)
        v_below = matrices.block(a, rest, range(first, rest.start))
        w_below, trailing = matrices.block(w, rest, range(width)), matrices.block(a, rest, rest)
        backend.call(
            HER2K[dtype], "L", "N", len(rest), width, -1.0, v_below, n, w_below, n, 1.0, trailing, n
        )
    if not backend.sytrd(a, panels.stop, d, e, tau, None, messages):
        return None
    return Reduced(d, e, matrices.block(a, range(1, n), range(n - 1)), tau)


def _triangular_factors(v: View, tau: View, groups: list[range]) -> View:
    """Find the T with which each group of reflectors is I - V T V^H, as larft does.

    With D = diag(tau), and U the part of V^H V above the diagonal, T solves T (I + U D) = D.
    """
    backend, width = backend_of(v), len(groups[0])
    shape, size = (len(groups), width, width), v.dtype.itemsize
    grams, factors = (device_copy.workspace(backend, shape, v.dtype) for _ in range(2))
    padded = device_copy.workspace(backend, (width, len(groups)), v.dtype).transposed()
    for each in (grams, factors, padded):
        device_copy.fill(each, 0)
    device_copy.copy(padded.window(tau.shape, (size,)), tau)
    for at, own in enumerate(groups):
        own_v = matrices.block(v, range(own.start, v.shape[0]), own)
        gram = matrices.block(item(grams, at), range(len(own)), range(len(own)))
        dispatch.gemm(own_v.adjoint(), own_v, 1.0, 0.0, gram, "vendor")
    backend.combine("*", grams, grams, padded.window(shape, (width * size, 0, size)))
    device_copy.copy(factors.diagonal(), padded)
    trsm.solve_from_right(1.0, grams, factors, factors, Flags(lower=False, unit=True))
    return factors


def apply_reflectors(v: View, tau: View, z: View) -> None:
    """Replace Z by H_0 H_1 ... Z, as ormqr does. The reflectors have their ones on V's diagonal.

    This zeroes V above that.
    """
    backend, (m, count), columns = backend_of(v), v.shape, range(z.shape[1])
    backend.keep_triangle(v, True, False)
    groups = list(spans(count, tuning.REFLECTORS_IN_A_PRODUCT // parts_of(v.dtype)))
    factors = _triangular_factors(v, tau, groups)
    scratch = device_copy.workspace(backend, (2, len(groups[0]), len(columns)), v.dtype)
    for at, own in reversed([*enumerate(groups)]):
        rows, square = range(own.start, m), range(len(own))
        own_v, own_z = matrices.block(v, rows, own), matrices.block(z, rows, columns)
        inner, along = (matrices.block(item(scratch, x), square, columns) for x in (0, 1))
        t = matrices.block(item(factors, at), square, square)
        dispatch.gemm(own_v.adjoint(), own_z, 1.0, 0.0, inner, "vendor")
        dispatch.gemm(t, inner, 1.0, 0.0, along, "vendor")
        dispatch.gemm(own_v, along, -1.0, 1.0, own_z, "vendor")


def multiply_by_q(reduced: Reduced, z: View) -> None:
    """Replace a matrix of the reflectors' type by Q Z. No reflector touches the first row."""
    n, columns = z.shape
    apply_reflectors(
        reduced.reflectors, reduced.tau, matrices.block(z, range(1, n), range(columns))
    )
