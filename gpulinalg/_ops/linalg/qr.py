"""The reduced QR factorisation, whose R has a real diagonal that is not negative."""

from itertools import compress

import numpy as np

from gpulinalg._backends.seam.descriptors import Triangle
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import FLOAT64, HostArray
from gpulinalg._base.layout import nearest_order
from gpulinalg._ops.arrays import device_copy, matrices, placement
from gpulinalg._ops.checks import arguments, shapes
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg._ops.linalg import gram, scaling, trsm
from gpulinalg._ops.linalg.gemm import dispatch
from gpulinalg._ops.linalg.triangular_blas import Flags

_MAX_ROUNDS = 5
_MIN_REFINED = 32  # rows, of which fewer have too few rounding errors to matter


def qr(a: Operand, method: object) -> tuple[Operand, Operand]:
    vendor, dtype = arguments.is_vendor("qr", method), shapes.common_type("qr", a.dtype, None)
    shapes.require_matrix("qr", "a", a.shape)
    q, r = factor(placement.place(common_backend("qr", a=a), a, dtype), vendor)
    return matrices.deliver(q, None, a), matrices.deliver(r, None, a)


def is_tall(a: View) -> bool:
    m, n = a.shape[-2:]
    return len(a.shape) == 2 and n > 0 and m >= max(tuning.MIN_CHOLESKY_QR_ROWS, 3 * n * n)


def factor(a: View, vendor: bool = False) -> tuple[View, View]:
    """Of a plain view."""
    return (not vendor and is_tall(a) and _by_cholesky(a)) or _by_reflections(a)


def _upper_factor(overlap: HostArray, rounding: float) -> HostArray | None:
    """With the least shift that makes it exist. A shifted round only improves the conditioning."""
    for shift in (0, 16 * rounding, 4096 * rounding):
        try:
            return np.linalg.cholesky(overlap + shift * np.diag(overlap.diagonal()), upper=True)
        except np.linalg.LinAlgError:
            continue
    return None


def _by_cholesky(a: View) -> tuple[View, View] | None:
    """Rounds of Q = Q R^-1, with R from Q^H Q. None if they cannot vouch for the result.

    Substitution keeps A = Q R to rounding while the columns of Q stay short. A round that starts
    from a nearly orthogonal Q ends orthogonal to rounding. Both conditions are checked.
    """
    n, dtype = a.shape[1], a.dtype
    least, most = scaling.safe_range(dtype)
    q = device_copy.empty(backend_of(a), a.shape, dtype, nearest_order(a.shape, a.strides))
    source, r = a, np.eye(n)
    for _ in range(_MAX_ROUNDS):
        found = gram.gram(source, 1.0, 0.0, None, "auto")
        assert isinstance(found, View)
        overlap = placement.to_host(found).astype(np.result_type(dtype, FLOAT64))
        lengths = np.sqrt(overlap.diagonal().real)
        if not (least < lengths.min() and lengths.max() < (most if source is a else 2)):
            return None
        upper = _upper_factor(overlap, n * float(np.finfo(dtype).eps))
        if upper is None:
            return None
        upper = upper.astype(dtype)
        triangle = placement.to_device(backend_of(a), upper, dtype)
        trsm.solve_from_right(1.0, triangle, source, q, Flags(lower=False, unit=False))
        source, r = q, upper @ r
        if np.linalg.norm(overlap / np.outer(lengths, lengths) - np.eye(n)) < 0.5:
            return q, placement.to_device(backend_of(a), r, dtype)
    return None


def _by_reflections(a: View) -> tuple[View, View]:
    backend, (*batch, m, n) = backend_of(a), a.shape
    k = min(m, n)
    if not a.size:
        q, r = (device_copy.empty(backend, (*batch, *sides), a.dtype) for sides in ((m, k), (k, n)))
        return q, r
    work = matrices.column_major(backend, a.shape, a.dtype)
    device_copy.copy(work, a)
    sizes = scaling.largest(work.transposed(), len(batch) + 1)
    if (scales := scaling.scales_for(sizes)) is not None:
        sizes = sizes / scales
        scaling.multiply(work, 1 / scales[..., None, :])
    stack, tau = (
        matrices.as_stack(work),
        device_copy.empty(backend, (work.size // (m * n), k), a.dtype),
    )
    backend.geqrf(stack, tau)
    r = device_copy.duplicate(matrices.block(work, range(k), range(n)), order="C")
    backend.orgqr(matrices.block(stack, range(m), range(k)), tau)
    q = matrices.block(work, range(m), range(k))

    diagonal = placement.to_host(r.diagonal()).real
    if m >= _MIN_REFINED:
        is_noise = abs(diagonal) < np.finfo(a.dtype).eps ** 0.5 * sizes[..., :k]
        for pair in compress(matrices.each_matrix(q, r), is_noise.any(axis=-1).ravel()):
            _reorthogonalise(*pair)

    # The signs that make the factors unique, whichever way they were found.
    signs = np.where(diagonal < 0, -1, 1).astype(a.dtype)
    scaling.multiply(q, signs[..., None, :])
    scaling.multiply(r, signs[..., None])
    if scales is not None:
        scaling.multiply(r, scales[..., None, :])
    backend.keep_triangle(r, False, False)
    return q if k == n else device_copy.duplicate(q), r


def _reorthogonalise(q: View, r: View) -> None:
    """By a round of Cholesky QR, in place.

    Past a matrix's rank, the reflectors come from rounding errors. Where those are alike, as in a
    matrix of ones, the errors of cuSOLVER's Q add up instead of cancelling.
    """
    if upper := orthonormalise(q, lower=False):
        backend_of(q).keep_triangle(upper, False, False)
        backend_of(q).keep_triangle(r, False, False)
        dispatch.gemm(upper, device_copy.duplicate(r), 1.0, 0.0, r, "auto")


def orthonormalise(q: View, lower: bool) -> View | None:
    """Replace a nearly orthonormal Q by Q R^-1, where R^H R = Q^H Q, and return R.

    Only its upper triangle is R's. `lower` is the triangle in which potrf works. If that fails,
    Q is left as it is, and the result is None.
    """
    k = q.shape[1]
    overlap = device_copy.workspace(backend_of(q), (k, k), q.dtype)
    gram.gram(q, 1.0, 0.0, overlap, "auto")
    if backend_of(q).potrf(Triangle(k, k, lower), overlap):
        return None
    upper = overlap.adjoint() if lower else overlap
    trsm.solve_from_right(1.0, upper, q, q, Flags(lower=False, unit=False))
    return upper
