"""The routines that the CPU device does in NumPy, because SciPy's BLAS lacks or fails them."""

import math
from collections.abc import Callable

import numpy as np

from gpulinalg._backends.cpu.arrays import stored
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import COMPLEX64, COMPLEX128, HostArray
from gpulinalg._routines.blas1 import ROTG
from gpulinalg._routines.blas3 import DGMM, GEAM
from gpulinalg._routines.family import Routine


def _op(flag: str, m: int, n: int, buffer: View, ld: int) -> HostArray:
    """Return the m x n matrix op(A). It is a view of the buffer unless it is conjugated."""
    size = buffer.dtype.itemsize
    strides = (size, ld * size) if flag == "N" else (ld * size, size)
    matrix = stored(buffer.window((m, n), strides))
    return matrix.conj() if flag == "C" else matrix


def _geam(
    transa: str, transb: str, m: int, n: int,
    alpha: complex, a: View, lda: int, beta: complex, b: View, ldb: int, c: View, ldc: int,
) -> None:  # fmt: skip
    total = np.zeros((m, n), c.dtype, "F")
    if alpha != 0:
        total += alpha * _op(transa, m, n, a, lda)
    if beta != 0:
        total += beta * _op(transb, m, n, b, ldb)
    _op("N", m, n, c, ldc)[...] = total


def _dgmm(
    mode: str, m: int, n: int, a: View, lda: int, x: View, incx: int, c: View, ldc: int
) -> None:
    diagonal = stored(x.window((m if mode == "L" else n,), (abs(incx) * x.dtype.itemsize,)))
    if incx < 0:
        diagonal = diagonal[::-1]
    factors = diagonal[:, None] if mode == "L" else diagonal
    _op("N", m, n, c, ldc)[...] = factors * _op("N", m, n, a, lda)


def _complex_rotg(a: View, b: View, c: View, s: View) -> None:
    """Find the rotation with no squares. OpenBLAS's is wrong when they near the range's ends."""
    a_cell, b_cell, c_cell, s_cell = (stored(view.window((), ())) for view in (a, b, c, s))
    f, g = complex(a_cell), complex(b_cell)
    if g == 0:
        c_cell[...], s_cell[...] = 1, 0
        return
    f_size, g_size = (math.hypot(z.real, z.imag) for z in (f, g))
    norm, phase = math.hypot(f_size, g_size), f / f_size if f else 1
    c_cell[...], s_cell[...] = f_size / norm, phase * (g.conjugate() / norm)
    a_cell[...] = phase * norm


BY_NUMPY: dict[Routine, Callable[..., None]] = {
    **dict.fromkeys(GEAM.routines.values(), _geam),
    **dict.fromkeys(DGMM.routines.values(), _dgmm),
    **dict.fromkeys((ROTG[COMPLEX64], ROTG[COMPLEX128]), _complex_rotg),
}
