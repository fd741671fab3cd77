"""R and Q^H B for one tall least-squares problem of any rank, by repeated Cholesky QR.

Cholesky QR of a rank-deficient A can fail, because Q has no direction for a dependent column. So
this factors A with n more rows under it: a diagonal of eps times its columns' lengths. That has
full rank, and differs from A by no more than rounding does. Those rows of Q stay on the host.
"""

import numpy as np

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._ops.arrays import device_copy, placement
from gpulinalg._ops.linalg import qr_cholesky, trsm
from gpulinalg._ops.linalg.products import product
from gpulinalg._ops.linalg.triangular_blas import Flags

_MAX_ROUNDS = 6


def reduce(a: View, b: View) -> tuple[View, View] | None:
    """Return R and Q^H B, or None if they cannot be trusted. The checks are those of `gl.qr`."""
    backend, n, dtype = backend_of(a), a.shape[1], a.dtype
    eps = float(np.finfo(dtype).eps)
    q, source, r = qr_cholesky.new_q(a), a, np.eye(n)
    for _ in range(_MAX_ROUNDS):
        gram_matrix = qr_cholesky.gram_on_host(source)
        if not np.isfinite(gram_matrix).all():
            return None
        if source is a:
            lengths = np.sqrt(gram_matrix.diagonal().real)
            is_dead = lengths == 0  # Such a column takes any length for now, and none in R.
            if is_dead.all():
                return None
            under = np.diag(np.where(is_dead, lengths.max(), eps * lengths))
        gram_matrix += under.conj().T @ under
        if not (planned := qr_cholesky.plan_round(gram_matrix, dtype, is_first=source is a)):
            return None
        upper, is_last = planned
        triangle, r = placement.to_device(backend, upper, dtype), upper @ r
        # The last solve is cheaper on Q^H B than on Q. But A^H B itself could be out of range.
        if is_last and source is q:
            projected = product(q.adjoint(), b)
            lower = device_copy.broadcast(triangle.adjoint(), (*b.shape[:-2], n, n))
            trsm.solve_from_left(lower, projected, Flags(lower=True, unit=False))
            break
        trsm.solve_from_right(1.0, triangle, source, q, Flags(lower=False, unit=False))
        if is_last:
            projected = product(q.adjoint(), b)
            break
        source, under = q, np.linalg.solve(upper.T, under.T).T
    else:
        return None
    return placement.to_device(backend, r * ~is_dead, dtype), projected
