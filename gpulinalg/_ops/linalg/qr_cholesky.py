"""QR of one tall, narrow matrix by repeated Cholesky QR (CholeskyQR2).

A Gram matrix that is not numerically positive definite gets a shift (shifted Cholesky QR).
"""

import numpy as np

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import FLOAT64, HostArray
from gpulinalg._base.layout import nearest_order
from gpulinalg._ops.arrays import device_copy, placement
from gpulinalg._ops.linalg import gram, scaling, trsm
from gpulinalg._ops.linalg.triangular_blas import Flags

_MAX_ROUNDS = 5


def _shifted_cholesky(gram_matrix: HostArray, rounding: float) -> HostArray | None:
    """Return the upper Cholesky factor, with the least of three shifts that works, or None.

    A shifted round does not make Q orthogonal. It only improves its conditioning for the next.
    """
    for shift in (0, 16 * rounding, 4096 * rounding):
        try:
            return np.linalg.cholesky(
                gram_matrix + shift * np.diag(gram_matrix.diagonal()), upper=True
            )
        except np.linalg.LinAlgError:
            continue
    return None


def factor(a: View) -> tuple[View, View] | None:
    """Repeat Q = Q R^-1, where R^H R = Q^H Q. Return None if the result cannot be trusted.

    Substitution keeps A = Q R to rounding while the columns of Q stay short. A round that starts
    from a nearly orthogonal Q ends orthogonal to rounding. Both conditions are checked.
    """
    backend = backend_of(a)
    n, dtype = a.shape[1], a.dtype
    least, most = scaling.safe_range(dtype)
    q = device_copy.empty(backend, a.shape, dtype, nearest_order(a.shape, a.strides))
    source, r = a, np.eye(n)
    for _ in range(_MAX_ROUNDS):
        found = gram.gram(source, 1.0, 0.0, None, "auto")
        assert isinstance(found, View)
        gram_matrix = placement.to_host(found).astype(np.result_type(dtype, FLOAT64))
        lengths = np.sqrt(gram_matrix.diagonal().real)
        longest_allowed = most if source is a else 2
        if not (least < lengths.min() and lengths.max() < longest_allowed):
            return None
        upper = _shifted_cholesky(gram_matrix, n * float(np.finfo(dtype).eps))
        if upper is None:
            return None
        upper = upper.astype(dtype)
        triangle = placement.to_device(backend, upper, dtype)
        trsm.solve_from_right(1.0, triangle, source, q, Flags(lower=False, unit=False))
        source, r = q, upper @ r
        cosines = gram_matrix / np.outer(lengths, lengths)
        if np.linalg.norm(cosines - np.eye(n)) < 0.5:
            return q, placement.to_device(backend, r, dtype)
    return None
