"""The singular value decomposition."""

import numpy as np

from gpulinalg._backends.view import View
from gpulinalg._dtypes import BLAS_TYPES
from gpulinalg._ops import arguments, copies, matrices, orthogonal, products, ranges, transfers
from gpulinalg._ops.operands import Operand, common_backend
from gpulinalg._ops.spectral import not_converged

# The widths from which the quick routine beats QR iteration, with the vectors and without.
LEAST_QUICK, LEAST_QUICK_FOR_VALUES = 24, 160

_Factors = tuple[View, View | None, View | None]  # S, U and V^H


def svd(a: Operand, full: object, vectors: object) -> list[Operand]:
    """U, S and V^H, or S alone."""
    vectors = arguments.switch("svd", "compute_uv", vectors)
    full = arguments.switch("svd", "full_matrices", full) and vectors
    dtype = matrices.common_type("svd", a.dtype, None)
    matrices.require_matrix("svd", "a", a.shape)
    source = transfers.place(common_backend("svd", a=a), a, dtype)
    if a.shape[-2] >= a.shape[-1]:
        s, u, vh = _of_upright(source, full, vectors)
    else:
        s, vh, u = _of_upright(source.transposed(), full, vectors)
        u, vh = u and u.transposed(), vh and vh.transposed()
    return [matrices.deliver(factor, None, a) for factor in (u, s, vh) if factor]


def _of_upright(a: View, full: bool, vectors: bool) -> _Factors:
    if full or not orthogonal.is_tall(a):
        return _decompose(a, full, vectors)
    q, r = orthogonal.factor(a)
    s, u, vh = _decompose(r, False, vectors)
    product = u and products.gemm(q, u, 1.0, 0.0, None, "auto")
    assert not isinstance(product, np.ndarray)
    return s, product, vh


def _decompose(a: View, full: bool, vectors: bool) -> _Factors:
    backend, dtype, (*batch, m, n) = a.backend, a.dtype, a.shape
    s = copies.empty(backend, (*batch, n), BLAS_TYPES[dtype].real)
    quick = n >= (LEAST_QUICK if vectors else LEAST_QUICK_FOR_VALUES)
    u_shape, vh_shape = (*batch, m, m if full else n), (*batch, n, n)
    u, vh = (
        matrices.column_major(backend, shape, dtype) if vectors else None
        for shape in (u_shape, vh_shape)
    )
    if not a.size:
        if u and u.size:
            copies.fill(u, 0)
            copies.fill(u.diagonal(), 1)
        return s, u, vh
    source = matrices.column_major(backend, a.shape, dtype)
    copies.copy(source, a)
    scales = ranges.balance("svd", "holds NaN or Inf", source)
    stacks = [source, matrices.with_axis(s, -1), *([u, vh] if u and vh else [])]
    for index, parts in zip(np.ndindex(*batch), matrices.each_matrix(*stacks), strict=True):
        matrix, column, *factors = parts
        values = column.window((n,), column.strides[:1])
        if not (quick and _quickly(matrix, values, *factors)):
            left, right = factors or (None, None)
            if matrices.failure_in("svd", backend.gesvd(matrix, values, left, right)):
                raise not_converged("svd", index)
    if scales is not None:
        ranges.multiply(s, scales[..., None])
    return s, u, vh


def _quickly(a: View, s: View, u: View | None = None, vh: View | None = None) -> bool:
    """Whether that reached full accuracy. `a` is kept for another try."""
    backend, n = a.backend, a.shape[1]
    v = matrices.column_major(backend, (n, n), a.dtype)
    u = u or matrices.column_major(backend, a.shape, a.dtype)
    accurate = backend.quick_svd(copies.duplicate(a, order="F"), s, u, v)
    if accurate and vh:
        copies.copy(vh, v.transposed().conjugated())
    return accurate
