"""The reduced QR factorisation, whose R has a real diagonal that is not negative.

Matrices that fit shared memory take Householder QR in one launch of our kernel. One tall, narrow
matrix takes repeated Cholesky QR (CholeskyQR2), with a shift if the Gram matrix is not numerically
positive definite (shifted Cholesky QR). Any other, and one on which that fails its checks, takes
blocked Householder QR: that of qr_blocked.py for a batch, or else the vendor's geqrf and orgqr.
"""

from itertools import compress
from math import prod

import numpy as np

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import BLAS_TYPES, FLOAT64, HostArray
from gpulinalg._base.layout import nearest_order
from gpulinalg._ops.arrays import device_copy, matrices, placement
from gpulinalg._ops.checks import arguments, shapes
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg._ops.linalg import batched, gram, qr_blocked, qr_small, scaling, trsm
from gpulinalg._ops.linalg.gemm import dispatch
from gpulinalg._ops.linalg.triangular_blas import Flags
from gpulinalg._routines.lapack import POTRF

_MAX_ROUNDS = 5
# With fewer rows, Q has too few rounding errors to need reorthogonalising.
_MIN_REORTHOGONALISED_ROWS = 32


def qr(a: Operand, method: object) -> tuple[Operand, Operand]:
    vendor = arguments.is_vendor("qr", method)
    if type(a) is View and not vendor and (factors := qr_small.factor(a)):
        return factors
    dtype = shapes.common_type("qr", a.dtype, None)
    shapes.require_matrix("qr", "a", a.shape)
    q, r = factor(placement.place(common_backend("qr", a=a), a, dtype), vendor)
    return matrices.deliver(q, None, a), matrices.deliver(r, None, a)


def is_tall(a: View) -> bool:
    """Tell if `a` is one matrix, and tall enough for Cholesky QR to pay."""
    m, n = a.shape[-2:]
    return len(a.shape) == 2 and n > 0 and tuning.cholesky_qr_pays(m, n)


def factor(a: View, vendor: bool = False) -> tuple[View, View]:
    """Return Q and R as new arrays. `a` must be aligned and in native byte order."""
    if not vendor and qr_small.problem_for(a):
        factors = qr_small.factor(batched.with_one_batch_axis(a))
        if factors:
            return factors
    if not vendor and is_tall(a) and (factors := _cholesky_qr(a)):
        return factors
    return _householder_qr(a, vendor)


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


def _cholesky_qr(a: View) -> tuple[View, View] | None:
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


def _householder_qr(a: View, vendor: bool) -> tuple[View, View]:
    """Factor in panels, ours or the vendor's, with each column scaled into the safe range."""
    backend, dtype = backend_of(a), a.dtype
    *batch, m, n = a.shape
    count, k, real = prod(batch), min(m, n), BLAS_TYPES[dtype].real
    r = device_copy.empty(backend, (*batch, k, n), dtype)
    if not a.size:
        return device_copy.empty(backend, (*batch, m, k), dtype), r
    work = matrices.column_major(backend, a.shape, dtype)
    device_copy.copy(work, a)
    stack, scales = matrices.as_stack(work), device_copy.empty(backend, (count, n), real)
    backend.balance_columns(stack, scales)
    signs = device_copy.empty(backend, (count, k), real)
    lost_rank = device_copy.empty(backend, (count, k), np.dtype(bool))

    by_panels = not vendor and tuning.blocked_qr_pays(count, m)
    if by_panels and (first := qr_blocked.first_panel(backend, dtype, m, n)):
        reflectors = qr_blocked.factor(stack, first)
        backend.extract_r(stack, scales, matrices.as_stack(r), signs, lost_rank)
        del work, stack  # Q needs their room.
        order = matrices.result_order(a.shape, a.strides)
        q = device_copy.empty(backend, (*batch, m, k), dtype, order)
        qr_blocked.form_q(matrices.as_stack(q), reflectors, signs)
        return q, r

    tau = device_copy.empty(backend, (count, k), dtype)
    backend.geqrf(stack, tau)
    has_lost_rank = backend.extract_r(stack, scales, matrices.as_stack(r), signs, lost_rank)
    q_stack = matrices.block(stack, range(m), range(k))
    backend.orgqr(q_stack, tau)
    backend.combine(
        "*", q_stack, q_stack, device_copy.broadcast(matrices.with_axis(signs, -2), q_stack.shape)
    )
    q = matrices.block(work, range(m), range(k))
    # The device is still forming Q, so it does not stand idle for this wait.
    if m >= _MIN_REORTHOGONALISED_ROWS and has_lost_rank():
        chosen = np.ravel(placement.to_host(lost_rank).any(axis=1))
        for pair in compress(matrices.each_matrix(q, r), chosen):
            _reorthogonalise(*pair)
    return device_copy.duplicate(q) if k < n else q, r  # If wide, Q is only a part of `work`.


def _reorthogonalise(q: View, r: View) -> None:
    """Make Q orthogonal again by one round of Cholesky QR, and update R, both in place.

    Past a matrix's rank, the reflectors come from rounding errors. Where those are alike, as in a
    matrix of ones, the errors of cuSOLVER's Q add up instead of cancelling.
    """
    backend = backend_of(q)
    if upper := orthonormalise(q, lower=False):
        backend.keep_triangle(upper, False, False)
        dispatch.gemm(upper, device_copy.duplicate(r), 1.0, 0.0, r, "auto")
        backend.keep_triangle(r, False, False)


def orthonormalise(q: View, lower: bool) -> View | None:
    """Replace a nearly orthonormal Q by Q R^-1, where R^H R = Q^H Q, and return R.

    Only the result's upper triangle is valid. `lower` is the triangle in which potrf works. If
    potrf fails, Q is left as it is, and the result is None.
    """
    backend = backend_of(q)
    k = q.shape[1]
    gram_matrix = device_copy.workspace(backend, (k, k), q.dtype)
    gram.gram(q, 1.0, 0.0, gram_matrix, "auto")
    if backend.call(POTRF[q.dtype], "L" if lower else "U", k, gram_matrix, k):
        return None
    upper = gram_matrix.adjoint() if lower else gram_matrix
    trsm.solve_from_right(1.0, upper, q, q, Flags(lower=False, unit=False))
    return upper
