"""cuBLAS's extensions to BLAS, which no Fortran library has, in NumPy."""

from collections.abc import Callable

import numpy as np

from gpulinalg._backends.cpu.arrays import stored
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import HostArray
from gpulinalg._routines.blas3 import DGMM, GEAM
from gpulinalg._routines.family import Family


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


EXTENSIONS: dict[Family, Callable[..., None]] = {GEAM: _geam, DGMM: _dgmm}
