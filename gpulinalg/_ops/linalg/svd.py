"""The singular value decomposition."""

import numpy as np

from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import BLAS_TYPES
from gpulinalg._ops.arrays import device_copy, matrices, placement
from gpulinalg._ops.checks import arguments, shapes
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg._ops.linalg import qr, scaling, svd_solvers
from gpulinalg._ops.linalg.eigh import not_converged
from gpulinalg._ops.linalg.gemm import dispatch
from gpulinalg.errors import ConvergenceError, OutOfMemoryError

# The widths from which the quick routines beat QR iteration, with the vectors and without.
MIN_QUICK, MIN_QUICK_FOR_VALUES = 24, 160

_Factors = tuple[View, View | None, View | None]  # S, U and V^H


def svd(a: Operand, full: object, vectors: object) -> list[Operand]:
    """U, S and V^H, or S alone."""
    vectors = arguments.switch("svd", "compute_uv", vectors)
    full = arguments.switch("svd", "full_matrices", full) and vectors
    dtype = shapes.common_type("svd", a.dtype, None)
    shapes.require_matrix("svd", "a", a.shape)
    source = placement.place(common_backend("svd", a=a), a, dtype)
    m, n = a.shape[-2:]
    try:
        s, u, vh = _of_upright(source if m >= n else source.transposed(), full, vectors)
    except OutOfMemoryError as error:
        if full and max(m, n) >= 2 * min(m, n):  # Otherwise, the thin one is hardly smaller.
            side = f"{max(m, n):,}"
            error.add_note(f"One factor is {side} x {side}, unless you pass full_matrices=False.")
        raise
    if m < n:
        u, vh = vh and vh.transposed(), u and u.transposed()
    return [matrices.deliver(factor, None, a) for factor in (u, s, vh) if factor]


def _of_upright(a: View, full: bool, vectors: bool) -> _Factors:
    if full or not qr.is_tall(a):
        return _decompose(a, full, vectors)
    q, r = qr.factor(a)
    try:
        s, u, vh = _decompose(r, False, vectors)
    except ConvergenceError:  # R can overflow where A does not.
        return _decompose(a, False, vectors)
    product = u and dispatch.gemm(q, u, 1.0, 0.0, None, "auto")
    assert not isinstance(product, np.ndarray)
    return s, product, vh


def _decompose(a: View, full: bool, vectors: bool) -> _Factors:
    backend, dtype, (*batch, m, n) = a.backend, a.dtype, a.shape
    quick = n >= (MIN_QUICK if vectors else MIN_QUICK_FOR_VALUES)
    s, u, vh = device_copy.empty(backend, (*batch, n), BLAS_TYPES[dtype].real), None, None
    if vectors or quick:  # The vendor's quick routine finds them in any case.
        u = matrices.column_major(backend, (*batch, m, m if full else n), dtype)
        vh = matrices.column_major(backend, (*batch, n, n), dtype)
        vh = vh.adjoint() if quick else vh
    if a.size:
        work = matrices.column_major(backend, a.shape, dtype)
        scales = scaling.load("svd", work, a)
        stacks = [a, work, matrices.with_axis(s, -1), *([u, vh] if u and vh else [])]
        for at, parts in enumerate(matrices.each_matrix(*stacks) if batch else [stacks]):
            scale = 1 if scales is None else scales.flat[at]
            if not _decompose_one(quick, vectors, scale, *parts):
                raise not_converged("svd", matrices.batch_index(at, a.shape[:-2]))
        if scales is not None:
            scaling.multiply(s, scales[..., None])
    elif u and u.size:
        device_copy.fill_identity(u)
    return (s, u, vh) if vectors else (s, None, None)


def _decompose_one(
    quick: bool,
    vectors: bool,
    scale: float,
    a: View,
    work: View,
    column: View,
    u: View | None = None,
    vh: View | None = None,
) -> bool:
    """Whether it converged. `work` is `a` over its scale, and is destroyed."""
    s = column.window(column.shape[:1], column.strides[:1])

    def reload() -> None:
        device_copy.copy(work, a)
        device_copy.scale(work, 1 / float(scale))

    if quick and u and vh:
        return svd_solvers.decompose_quickly(work, s, u, vh.adjoint(), vectors, reload)
    return svd_solvers.decompose(work, s, u, vh, reload)
