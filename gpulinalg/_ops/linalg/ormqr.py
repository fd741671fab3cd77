"""The product of many Householder reflectors with a matrix, in wide groups (larft, larfb)."""

import numpy as np

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import FLOAT64, DType, parts_of
from gpulinalg._base.layout import divide_up, spans
from gpulinalg._ops.arrays import device_copy, matrices
from gpulinalg._ops.linalg import trsm
from gpulinalg._ops.linalg.gemm import dispatch
from gpulinalg._ops.linalg.products import item, write_inner_products
from gpulinalg._ops.linalg.triangular_blas import Flags

# A sum over the rows has one piece for so many reflectors. More pieces gain little accuracy.
_REFLECTORS_FOR_EACH_PIECE = 256
_ALIGNED_ROWS = 32  # A piece that starts at a multiple is as well aligned as the whole.


def _write_gram(v: View, gram: View) -> None:
    """Write V^H V, right to about its last bit.

    A matrix such as all ones has reflectors with many equal elements. The rounding errors of their
    sums all have one sign, and a wide group would lose that much orthogonality for each reflector.
    So V is split. Its high part has half the bits, and as v^H v <= 2, that part's sums are exact.
    """
    backend, bits = backend_of(v), int(np.finfo(v.dtype).nmant)
    high, low = (device_copy.workspace(backend, v.shape, v.dtype) for _ in range(2))
    shift = 1.5 * 2.0 ** (bits // 2 + 1) * (1 + 1j if v.dtype.kind == "c" else 1)
    # The shift rounds away the low bits. Subtractions of packed arrays need only one kernel.
    device_copy.copy(low, v)
    backend.combine("-", high, low, np.array(-shift, v.dtype))
    backend.combine("-", high, high, np.array(shift, v.dtype))
    backend.combine("-", low, low, high)
    for left, right, beta in ((high, low, 0.0), (low, v, 1.0), (high, high, 1.0)):
        dispatch.gemm(left.adjoint(), right, 1.0, beta, gram, "vendor")


def _as_type(stack: View, dtype: DType) -> View:
    if stack.dtype == dtype:
        return stack
    converted = device_copy.workspace(backend_of(stack), stack.shape, dtype)
    device_copy.copy(converted, stack)
    return converted


def _triangular_factors(v: View, tau: View, groups: list[range]) -> View:
    """Find the T with which each group of reflectors is I - V T V^H, as larft does.

    With D = diag(tau), and U the part of V^H V above the diagonal, T solves T (I + U D) = D.
    That takes double precision, since nearly parallel reflectors make the triangle ill-conditioned.
    """
    backend, width = backend_of(v), len(groups[0])
    shape, wide = (len(groups), width, width), np.result_type(v.dtype, FLOAT64)
    grams = device_copy.workspace(backend, shape, v.dtype)
    factors = device_copy.workspace(backend, shape, wide)
    padded = device_copy.workspace(backend, (width, len(groups)), wide).transposed()
    for each in (grams, factors, padded):
        device_copy.fill(each, 0)
    device_copy.copy(padded.window(tau.shape, (wide.itemsize,)), tau)
    for at, own in enumerate(groups):
        own_v = matrices.block(v, range(own.start, v.shape[0]), own)
        gram = matrices.block(item(grams, at), range(len(own)), range(len(own)))
        _write_gram(own_v, gram)
    grams, size = _as_type(grams, wide), wide.itemsize
    backend.combine("*", grams, grams, padded.window(shape, (width * size, 0, size)))
    device_copy.copy(factors.diagonal(), padded)
    trsm.solve_from_right(1.0, grams, factors, factors, Flags(lower=False, unit=True))
    return _as_type(factors, v.dtype)


def _terms_in_a_sum(m: int, count: int) -> int:
    """Choose how many of the m rows one product adds up, when there are `count` reflectors.

    A long sum of equal terms has a large rounding error, and each nearly parallel reflector adds
    one. So more reflectors take shorter sums.
    """
    pieces = divide_up(count, _REFLECTORS_FOR_EACH_PIECE)
    return _ALIGNED_ROWS * divide_up(m, _ALIGNED_ROWS * pieces)


def apply_reflectors(v: View, tau: View, z: View) -> None:
    """Replace Z by H_0 H_1 ... Z, as ormqr does. The reflectors have their ones on V's diagonal.

    This zeroes V above that.
    """
    backend, (m, count), columns = backend_of(v), v.shape, range(z.shape[1])
    backend.keep_triangle(v, True, False)
    groups = list(spans(count, tuning.REFLECTORS_IN_A_PRODUCT // parts_of(v.dtype)))
    factors, terms = _triangular_factors(v, tau, groups), _terms_in_a_sum(m, count)
    room_for_y = device_copy.workspace(backend, (m, len(groups[0])), v.dtype)
    room_for_along = device_copy.workspace(backend, (len(groups[0]), len(columns)), v.dtype)
    for at, own in reversed([*enumerate(groups)]):
        rows, square = range(own.start, m), range(len(own))
        own_v, own_z = matrices.block(v, rows, own), matrices.block(z, rows, columns)
        y = matrices.block(room_for_y, rows, square)
        along = matrices.block(room_for_along, square, columns)
        t = matrices.block(item(factors, at), square, square)
        # Y = V T^H comes first. Where reflectors are nearly parallel, that cancels what they share,
        # which would give V^H Z large rounding errors.
        dispatch.gemm(own_v, t.adjoint(), 1.0, 0.0, y, "vendor")
        write_inner_products(y, own_z, along, terms)
        dispatch.gemm(own_v, along, -1.0, 1.0, own_z, "vendor")
