"""The singular value decomposition.

Small matrices, and batches, take one launch of svd_small.cu. A wide matrix is transposed, and a
tall one may first be reduced to the R of its QR factorisation.

Otherwise a matrix with few columns takes QR iteration (gesvd). With more, it takes a "direct"
method: svd_large.py, or else the vendor's polar decomposition (gesvdp), whose result is checked and
redone by QR iteration. If QR iteration fails on the device, LAPACK runs on the host.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import BLAS_TYPES
from gpulinalg._ops.arrays import device_copy, matrices, placement
from gpulinalg._ops.checks import arguments, shapes
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg._ops.linalg import batched, qr, residuals, scaling, svd_large, svd_small
from gpulinalg._ops.linalg.eigh import not_converged
from gpulinalg._ops.linalg.gemm import dispatch
from gpulinalg.errors import ConvergenceError, OutOfMemoryError

_Result = TypeVar("_Result")
_Factors = tuple[View, View | None, View | None]  # S, U and V^H


def svd(a: Operand, full: object, vectors: object) -> list[Operand]:
    """Return [U, S, V^H], or [S] alone."""
    vectors = arguments.switch("svd", "compute_uv", vectors)
    full = arguments.switch("svd", "full_matrices", full) and vectors
    try:
        if type(a) is View and (done := svd_small.decompose(a, full, vectors)):
            return [*done]
        return _by_any_route(a, full, vectors)
    except OutOfMemoryError as error:
        m, n = a.shape[-2:]
        if full and max(m, n) >= 2 * min(m, n):  # Else a thin factor is hardly smaller.
            side = f"{max(m, n):,}"
            error.add_note(f"One factor is {side} x {side}, unless you pass full_matrices=False.")
        raise


def with_factors(
    routine: str, a: View, finish: Callable[..., _Result], vectors: bool = True
) -> _Result:
    """Return finish(U, S, V^H), or finish(S), for the thin SVD of a plain view.

    The errors name `routine`. `finish` may queue its work while our kernel is still running, and is
    then called again if that has failed. So it must not wait, nor take a job that has a check.
    """
    if started := svd_small.start(a, False, vectors, flags_overflow=True):
        factors, has_failed = started
        result = finish(*factors)
        if not has_failed():
            return result
    return finish(*_on_behalf_of(routine, a, vectors))


def _on_behalf_of(routine: str, a: View, vectors: bool) -> list[View]:
    """Take any route. A value that overflows is refused, as the rest would count as 0."""
    cause = "holds NaN or Inf, or has a norm that overflows"
    try:
        factors = [x for x in _by_any_route(a, False, vectors) if isinstance(x, View)]
    except ConvergenceError as error:
        # For lstsq, `a` may be an R that has overflowed.
        text = str(error).removeprefix("svd").replace("holds NaN or Inf", cause)
        raise ConvergenceError(routine + text, batch_index=error.batch_index) from None
    s = factors[1 if vectors else 0]
    largest = s.window(s.shape[:-1], s.strides[:-1])
    if s.size and (overflows := np.isinf(placement.to_host(largest))).any():
        at = matrices.batch_index(int(overflows.argmax()), largest.shape)
        problem = f"the largest singular value of {matrices.named('a', at)} overflows {s.dtype}"
        raise ConvergenceError(f"{routine}: {problem}. Scale it down.", batch_index=at or None)
    return factors


def _by_any_route(a: Operand, full: bool, vectors: bool) -> list[Operand]:
    dtype = shapes.common_type("svd", a.dtype, None)
    shapes.require_matrix("svd", "a", a.shape)
    source = placement.place(common_backend("svd", a=a), a, dtype)
    m, n = a.shape[-2:]
    s, u, vh = _decompose_not_wide(source if m >= n else source.transposed(), full, vectors)
    if m < n:
        u, vh = (vh.transposed(), u.transposed()) if u and vh else (None, None)
    return [matrices.deliver(factor, None, a) for factor in (u, s, vh) if factor]


def _takes_qr_first(a: View, vectors: bool) -> bool:
    """Tell if a thin SVD is faster from R, or can take a whole batch at once only that way."""
    m, n = a.shape[-2:]
    if not a.size or svd_small.problem_for(a, False, vectors):
        return False
    is_quicker_whole = a.size == m * n and tuning.gebrd_beats_qr_first(m, n)
    if is_quicker_whole and svd_large.offers(backend_of(a), a.dtype, m, n):
        return False
    return qr.is_tall(a) or tuning.qr_first_pays(m, n, in_shared=False)


def _decompose_not_wide(a: View, full: bool, vectors: bool) -> _Factors:
    """Decompose matrices with m >= n. A tall one is reduced by QR first, unless `full`."""
    if full or not _takes_qr_first(a, vectors):
        return _decompose(a, full, vectors)
    q, r = qr.factor(a)
    try:
        s, u, vh = _decompose(r, False, vectors)
    except ConvergenceError:  # R can overflow where A does not.
        return _decompose(a, False, vectors)
    product = dispatch.gemm(q, u, 1.0, 0.0, None, "auto") if u else None
    assert not isinstance(product, np.ndarray)
    return s, product, vh


def _decompose(a: View, full: bool, vectors: bool) -> _Factors:
    if a.size and svd_small.problem_for(a, full, vectors):
        done = svd_small.decompose(batched.with_one_batch_axis(a), full, vectors)
        if done:
            return (done[1], done[0], done[2]) if vectors else (done[0], None, None)
    backend, dtype = backend_of(a), a.dtype
    *batch, m, n = a.shape
    direct = n >= tuning.MIN_DIRECT_SVD
    s = device_copy.empty(backend, (*batch, n), BLAS_TYPES[dtype].real)
    u = vh = None
    if vectors:
        u = matrices.column_major(backend, (*batch, m, m if full else n), dtype)
        vh = matrices.column_major(backend, (*batch, n, n), dtype)
        vh = vh.adjoint() if direct else vh
    if a.size:
        work = matrices.column_major(backend, a.shape, dtype)
        scales = scaling.load("svd", work, a)
        batches = [a, work, matrices.with_axis(s, -1)]
        if u and vh:
            batches += [u, vh]
        for at, parts in enumerate(matrices.each_matrix(*batches) if batch else [batches]):
            scale = 1 if scales is None else scales.flat[at]
            if not _decompose_one(direct, scale, *parts):
                raise not_converged("svd", matrices.batch_index(at, a.shape[:-2]))
        if scales is not None:
            scaling.multiply(s, scales[..., None])
    elif u and u.size:
        device_copy.fill_identity(u)
    return s, u, vh


def _decompose_one(
    direct: bool,
    scale: float,
    a: View,
    work: View,
    column: View,
    u: View | None = None,
    vh: View | None = None,
) -> bool:
    """Decompose one matrix, and return whether that converged.

    `work` holds `a / scale`, and is destroyed. The singular values go to `column`.
    """
    s = column.window(column.shape[:1], column.strides[:1])

    def reload() -> None:
        device_copy.copy(work, a)
        device_copy.scale(work, 1 / float(scale))

    if direct:
        return _by_direct_method(work, s, u, vh and vh.adjoint(), reload)
    return by_qr_iteration(work, s, u, vh, reload)


def _by_direct_method(
    a: View, s: View, u: View | None, v: View | None, reload: Callable[[], object]
) -> bool:
    """Take our kernels if they can run. Otherwise try Xgesvdp, and then QR iteration."""
    backend, (m, n) = backend_of(a), a.shape
    if svd_large.offers(backend, a.dtype, m, n):
        if svd_large.decompose(a, s, u, v):
            return True
        reload()
    if u or n >= tuning.MIN_POLAR_SVD_FOR_VALUES:
        if _by_polar_decomposition(a, s, u, v):
            return True
        reload()
    if not v:
        return by_qr_iteration(a, s, None, None, reload)
    vh = matrices.column_major(backend, v.shape, v.dtype)
    converged = by_qr_iteration(a, s, u, vh, reload)
    device_copy.copy(v.adjoint(), vh)
    return converged


def _by_polar_decomposition(a: View, s: View, u: View | None, v: View | None) -> bool:
    """Run gesvdp, and return whether its result can be kept.

    cuSOLVER can report success on a wrong result for an ill-conditioned matrix.
    """
    backend = backend_of(a)
    # It computes the vectors even if they are not wanted.
    u = u or matrices.column_major(backend, a.shape, a.dtype)
    v = v or matrices.column_major(backend, (s.size, s.size), a.dtype)
    check = residuals.SvdCheck(a) if backend.needs_result_checks else None
    if not backend.gesvdp(a, s, u, v):
        return False
    if check is None:
        return True
    is_right, values = check.judge(u, s, v)
    # Values far under the rounding error show a graded matrix. QR iteration often gets those
    # right, so leave the matrix to it.
    is_graded = (values > 0) & (values < values[0] * np.finfo(s.dtype).eps ** 2)
    return is_right and not is_graded.any()


def by_qr_iteration(
    a: View, s: View, u: View | None, vh: View | None, reload: Callable[[], object]
) -> bool:
    """Run gesvd, or LAPACK on the host if that fails, and return whether either converged.

    `a` must be in the safe range and not wide. It is destroyed, and `reload` writes it again.
    """
    if not matrices.failure_in("svd", backend_of(a).gesvd(a, s, u, vh)):
        return True
    reload()
    is_full = u is not None and u.shape[0] == u.shape[1]
    try:
        found = np.linalg.svd(placement.to_host(a), is_full)
    except np.linalg.LinAlgError:
        return False
    for target, factor in zip((u, s, vh), found, strict=True):
        if target:
            placement.upload(target, factor)
    return True
