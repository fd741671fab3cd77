"""The reduction of one large Hermitian matrix to a real tridiagonal Q^H A Q, and products with Q.

These are LAPACK's sytrd and ormtr. The reduction goes in panels until the rest of the matrix fits
the GPU's shared memory, and one launch then finishes it.
"""

from typing import NamedTuple

from gpulinalg._backends.seam.protocol import Backend, backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import FLOAT64, DType
from gpulinalg._ops.arrays import device_copy, matrices
from gpulinalg._ops.linalg import ormqr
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


def multiply_by_q(reduced: Reduced, z: View) -> None:
    """Replace a matrix of the reflectors' type by Q Z. No reflector touches the first row."""
    n, columns = z.shape
    below = matrices.block(z, range(1, n), range(columns))
    ormqr.apply_reflectors(reduced.reflectors, reduced.tau, below)
