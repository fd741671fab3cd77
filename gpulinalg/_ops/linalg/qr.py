"""The reduced QR factorisation, whose R has a real diagonal that is not negative.

Small matrices take Householder QR in qr_small.py, and those of middling size in qr_pipeline.py. Of
the rest, a wide one takes qr_small.py for its first square, and one tall one takes qr_cholesky.py.
Any other, and one on which that fails its checks, takes blocked Householder QR: that of
qr_blocked.py for a batch, or else the vendor's geqrf and orgqr.
"""

from contextlib import suppress
from math import prod

import numpy as np

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import BLAS_TYPES, HostArray
from gpulinalg._ops.arrays import device_copy, matrices, placement, reductions
from gpulinalg._ops.checks import arguments, shapes
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg._ops.linalg import (
    batched,
    cholesky,
    gram,
    qr_blocked,
    qr_cholesky,
    qr_pipeline,
    qr_small,
    trsm,
)
from gpulinalg._ops.linalg.gemm import dispatch
from gpulinalg._ops.linalg.triangular_blas import Flags
from gpulinalg.errors import NotPositiveDefiniteError

# With fewer rows, Q has too few rounding errors to need reorthogonalising.
_MIN_REORTHOGONALISED_ROWS = 32


def qr(a: Operand, method: object) -> tuple[Operand, Operand]:
    vendor = arguments.is_vendor("qr", method)
    if type(a) is View and not vendor and (factors := _try_fast_path(a)):
        return factors
    dtype = shapes.common_type("qr", a.dtype, None)
    shapes.require_matrix("qr", "a", a.shape)
    q, r = factor(placement.place(common_backend("qr", a=a), a, dtype), vendor)
    return matrices.deliver(q, None, a), matrices.deliver(r, None, a)


def _try_fast_path(a: View) -> tuple[View, View] | None:
    """Return Q and R from a kernel that takes the view as it is, or None."""
    return (both[0], both[1]) if (both := qr_pipeline.factor(a)) else qr_small.factor(a)


def is_tall(a: View) -> bool:
    """Tell if `a` is one matrix, and tall enough for Cholesky QR to pay."""
    m, n = a.shape[-2:]
    return len(a.shape) == 2 and n > 0 and tuning.cholesky_qr_pays(m, n)


def factor(a: View, vendor: bool = False) -> tuple[View, View]:
    """Return Q and R as new arrays. `a` must be aligned and in native byte order."""
    has_kernel = not vendor and (qr_pipeline.pays(a) or qr_small.problem_for(a))
    if has_kernel and (factors := _try_fast_path(batched.with_one_batch_axis(a))):
        return factors
    if not vendor and (factors := factor_if_wide(a)):
        return factors
    if not vendor and (factors := qr_cholesky.factor(a)):
        return factors
    return householder(a, vendor, min(a.shape[-2:]))


def factor_if_wide(a: View) -> tuple[View, View] | None:
    """Factor the first square in one launch, and get the rest of R as Q^H A. Or return None."""
    *batch, m, n = a.shape
    own, rest = range(m), range(m, n)
    if not (rest and qr_small.problem_for(square := matrices.block(a, own, own))):
        return None
    if not (factors := qr_small.factor(batched.with_one_batch_axis(square))):
        return None
    backend, (q, triangle) = backend_of(a), factors
    r = device_copy.empty(backend, (*batch, m, n), a.dtype)
    device_copy.copy(matrices.block(r, own, own), triangle)
    given, right = matrices.block(a, own, rest), matrices.block(r, own, rest)
    dispatch.gemm(q.adjoint(), given, 1.0, 0.0, right, "auto")
    # As on the other routes, Inf in a column becomes NaN in all of it.
    nans = reductions.reduce("nan_if_nonfinite", len(batch) + 1, given.transposed())
    spread_nans = device_copy.broadcast(matrices.with_axis(nans, -2), right.shape)
    backend.combine("+", right, right, spread_nans)
    return q, r


def householder(a: View, vendor: bool, q_columns: int) -> tuple[View, View]:
    """Factor in panels, ours or the vendor's, with each column scaled into the safe range.

    Q may have no columns, as many as R has rows, or m.
    """
    backend, dtype = backend_of(a), a.dtype
    *batch, m, n = a.shape
    count, k, real = prod(batch), min(m, n), BLAS_TYPES[dtype].real
    r = device_copy.empty(backend, (*batch, k, n), dtype)
    if not a.size:
        q = device_copy.empty(backend, (*batch, m, q_columns), dtype)
        device_copy.fill_identity(q)
        return q, r
    work = matrices.column_major(backend, a.shape, dtype)
    device_copy.copy(work, a)
    stack, scales = matrices.as_stack(work), device_copy.empty(backend, (count, n), real)
    backend.balance_columns(stack, scales)
    signs = device_copy.empty(backend, (count, k), real)
    lost_rank = device_copy.empty(backend, (count, k), np.dtype(bool))

    r_stack = matrices.as_stack(r)
    by_panels = not vendor and tuning.blocked_qr_pays(count, m)
    if by_panels and (first := qr_blocked.first_panel(backend, dtype, m, n)):
        reflectors = qr_blocked.factor(stack, first)
        has_lost_rank = backend.extract_r(stack, scales, r_stack, signs, lost_rank)
        del work, stack  # Q needs their room.
        q = device_copy.empty(backend, (*batch, m, q_columns), dtype)
        if not q_columns:
            return q, r
        q_stack = matrices.as_stack(q)
        qr_blocked.form_q(q_stack, reflectors, signs)
        del reflectors
    else:
        tau = device_copy.empty(backend, (count, k), dtype)
        backend.geqrf(stack, tau)
        has_lost_rank = backend.extract_r(stack, scales, r_stack, signs, lost_rank)
        if not q_columns:
            return matrices.block(work, range(m), range(0)), r
        if q_columns > n:
            work, stack = _widened(work, q_columns)
        q, q_stack = (matrices.block(x, range(m), range(q_columns)) for x in (work, stack))
        backend.orgqr(q_stack, tau)
        signed = matrices.block(q_stack, range(m), range(k))
        each_columns_sign = device_copy.broadcast(matrices.with_axis(signs, -2), signed.shape)
        backend.combine("*", signed, signed, each_columns_sign)

    # The device is still forming Q, so it does not stand idle for this wait.
    if m >= _MIN_REORTHOGONALISED_ROWS and has_lost_rank():
        is_finite = np.isfinite(placement.to_host(scales)).all(axis=1)
        chosen = np.flatnonzero(placement.to_host(lost_rank).any(axis=1) & is_finite)
        _reorthogonalise_some(q_stack, r_stack, chosen)
    # A wide matrix leaves the vendor's Q in only a part of its memory.
    is_part = q_stack.strides[0] > m * q_columns * dtype.itemsize
    return device_copy.duplicate(q) if is_part else q, r


def _widened(reflectors: View, columns: int) -> tuple[View, View]:
    """Copy the reflectors to the first columns of wider matrices. Return those, and a stack."""
    *batch, m, n = reflectors.shape
    wide = matrices.column_major(backend_of(reflectors), (*batch, m, columns), reflectors.dtype)
    device_copy.fill(matrices.block(wide, range(m), range(n, columns)), 0)
    device_copy.copy(matrices.block(wide, range(m), range(n)), reflectors)
    return wide, matrices.as_stack(wide)


def _reorthogonalise_some(q: View, r: View, chosen: HostArray) -> None:
    """Reorthogonalise the chosen matrices of two stacks. The others do not change by a bit."""
    backend = backend_of(q)
    if chosen.size == q.shape[0]:
        _reorthogonalise(q, r)
    elif chosen.size:
        table = placement.to_device(backend, chosen, np.dtype(np.int64))
        parts = [device_copy.empty(backend, (chosen.size, *x.shape[1:]), x.dtype) for x in (q, r)]
        for part, whole in zip(parts, (q, r), strict=True):
            backend.gather(part, whole, 0, table)
        _reorthogonalise(*parts)
        for part, whole in zip(parts, (q, r), strict=True):
            backend.scatter(whole, part, 0, table)


def _reorthogonalise(q: View, r: View) -> None:
    """Make a stack of Q orthogonal again by one round of Cholesky QR, and update R, both in place.

    Past a matrix's rank, the reflectors come from rounding errors. Where those are alike, as in a
    matrix of ones, the errors of a blocked algorithm's products add up instead of cancelling.
    """
    gram_matrices = gram.of_view(q)
    with suppress(NotPositiveDefiniteError):  # Only a Q that has overflowed is past mending.
        upper = cholesky.factor("qr", "q", gram_matrices, lower=False)
        trsm.solve_from_right(1.0, upper, q, q, Flags(lower=False, unit=False))
        rows = range(r.shape[-2])  # A complete Q has more columns.
        upper = matrices.block(upper, rows, rows)
        dispatch.gemm(upper, device_copy.duplicate(r), 1.0, 0.0, r, "auto")
        backend_of(q).keep_triangle(r, False, False)
