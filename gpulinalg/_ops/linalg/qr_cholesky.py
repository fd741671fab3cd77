"""QR of one tall matrix by repeated Cholesky QR (CholeskyQR2): Q = Q R^-1, where R^H R = Q^H Q.

Substitution keeps A = Q R to rounding while the columns of Q stay short. A round that starts from a
nearly orthogonal Q ends orthogonal to rounding. Both conditions are checked.
"""

import numpy as np

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import FLOAT64, DType, HostArray
from gpulinalg._base.layout import nearest_order
from gpulinalg._ops.arrays import device_copy, placement, reductions
from gpulinalg._ops.linalg import cholesky, gram, scaling, trsm
from gpulinalg._ops.linalg.products import product
from gpulinalg._ops.linalg.triangular_blas import Flags

_MAX_ROUNDS = 5
_NEARLY_ORTHOGONAL = 0.5  # a bound on the Frobenius norm of Q^H Q - I
_MAX_DOWNLOADED_BYTES = 64 << 10
_UPPER = Flags(lower=False, unit=False)


def factor(a: View) -> tuple[View, View] | None:
    """Return Q and R, or None if they cannot be trusted, or another route is quicker."""
    if len(a.shape) != 2 or not a.size:
        return None
    if tuning.two_rounds_pay(*a.shape) and (factors := _in_two_rounds(a)):
        return factors
    return _in_shifted_rounds(a) if tuning.cholesky_qr_pays(*a.shape) else None


def new_q(a: View) -> View:
    return device_copy.empty(backend_of(a), a.shape, a.dtype, nearest_order(a.shape, a.strides))


def _in_two_rounds(a: View) -> tuple[View, View] | None:
    """Run two rounds with their factors on the device, if the first makes Q nearly orthogonal.

    It does so up to a condition number of about 1 / sqrt(eps), whatever the columns' lengths. It
    does not matter how accurate the first factor is, so its squares need no check of their range.
    """
    if not backend_of(a).has_matrix_kernels:
        return None
    if not (first := cholesky.try_unchecked(gram.of_view(a), lower=False)):
        return None
    q = new_q(a)
    trsm.solve_from_right(1.0, first, a, q, _UPPER)
    gram_matrix = gram.of_view(q)
    # A bad pivot spoils Q, so it shows here. So near the identity, the second factor can have none.
    is_near = _distance_from_identity(gram_matrix) < _NEARLY_ORTHOGONAL
    if not (is_near and (second := cholesky.try_unchecked(gram_matrix, lower=False))):
        return None
    trsm.solve_from_right(1.0, second, q, q, _UPPER)
    return q, product(second, first)


def _distance_from_identity(a: View) -> float:
    """Return the Frobenius norm of A - I. A small matrix is quicker to download than to reduce."""
    if a.size * a.dtype.itemsize <= _MAX_DOWNLOADED_BYTES:
        difference = placement.to_host(a).ravel("K")
        difference[:: a.shape[0] + 1] -= 1
        return float(np.vdot(difference, difference).real ** 0.5)
    copy = device_copy.duplicate(a)
    backend_of(a).combine("-", copy.diagonal(), a.diagonal(), np.ones((), a.dtype))
    return float(placement.to_host(reductions.reduce("norm", 0, copy)))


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


def gram_on_host(q: View) -> HostArray:
    """Download Q^H Q, in double precision."""
    return placement.to_host(gram.of_view(q)).astype(np.result_type(q.dtype, FLOAT64))


def plan_round(
    gram_matrix: HostArray, dtype: DType, is_first: bool
) -> tuple[HostArray, bool] | None:
    """Return a round's upper factor and whether it is the last, or None if it cannot be trusted."""
    n, (least, most) = len(gram_matrix), scaling.safe_range(dtype)
    lengths = np.sqrt(gram_matrix.diagonal().real)
    if not (least < lengths.min() and lengths.max() < (most if is_first else 2)):
        return None
    upper = _shifted_cholesky(gram_matrix, n * float(np.finfo(dtype).eps))
    if upper is None:
        return None
    cosines = gram_matrix / np.outer(lengths, lengths)
    return upper.astype(dtype), bool(np.linalg.norm(cosines - np.eye(n)) < _NEARLY_ORTHOGONAL)


def _in_shifted_rounds(a: View) -> tuple[View, View] | None:
    """Find each round's small factor on the host, which can shift it, and stop when Q is done."""
    backend, dtype = backend_of(a), a.dtype
    q, source, r = new_q(a), a, np.eye(a.shape[1])
    for _ in range(_MAX_ROUNDS):
        if not (planned := plan_round(gram_on_host(source), dtype, is_first=source is a)):
            return None
        upper, is_last = planned
        trsm.solve_from_right(1.0, placement.to_device(backend, upper, dtype), source, q, _UPPER)
        source, r = q, upper @ r
        if is_last:
            return q, placement.to_device(backend, r, dtype)
    return None
