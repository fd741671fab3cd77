"""LU again in NumPy, because OpenBLAS silently fails to divide by a subnormal pivot."""

import numpy as np

from gpulinalg._base.dtypes import HostArray


def _eliminate(matrix: HostArray, rows: HostArray) -> None:
    """Do as getrf, in place and a column at a time, for pivots of any size."""
    limits = np.finfo(matrix.dtype)
    for k in range(len(rows)):
        other = k + int(np.argmax(abs(matrix[k:, k].real) + abs(matrix[k:, k].imag)))
        matrix[[k, other]], rows[k] = matrix[[other, k]], other + 1
        column = matrix[k:, k]
        if column[0] != 0:
            # NumPy's complex division takes a reciprocal, which must not overflow.
            scaled = column / limits.eps if abs(column[0]) < limits.tiny else column
            column[1:] = scaled[1:] / scaled[0]
            matrix[k + 1 :, k + 1 :] -= np.outer(column[1:], matrix[k, k + 1 :])


def mend(factors: HostArray, pivots: HostArray, given: HostArray) -> None:
    """Redo those factors of the stack `given` that have such a pivot."""
    diagonals = factors.diagonal(0, 1, 2)
    sizes = np.maximum(abs(diagonals.real), abs(diagonals.imag))
    is_subnormal = (sizes > 0) & (sizes < np.finfo(factors.dtype).tiny)
    for at in np.flatnonzero(is_subnormal.any(axis=1)):
        factors[at] = given[at]
        _eliminate(factors[at], pivots[at])
