"""Householder QR of a stack in panels, as LAPACK's geqrf and orgqr.

Our kernel factors one panel of every matrix, and gives its Q as I - W V^H. Batched products apply
that to the rest.
"""

from math import isqrt
from typing import NamedTuple

from gpulinalg._backends.seam.descriptors import Problem
from gpulinalg._backends.seam.protocol import Backend, backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import DType
from gpulinalg._base.layout import spans
from gpulinalg._ops.arrays import device_copy, matrices
from gpulinalg._ops.linalg import batched
from gpulinalg._ops.linalg.gemm import dispatch
from gpulinalg._ops.linalg.products import write_inner_products

_MIN_TERMS_IN_A_SUM = 160


class Reflectors(NamedTuple):
    """The V and W of every panel, each in the panel's own rows and columns of a stack."""

    v: View
    w: View
    width: int  # of a panel
    scratch: View  # for the product of a panel with the rest


def first_panel(backend: Backend, dtype: DType, m: int, n: int) -> Problem | None:
    """Choose the widest panel that fits shared memory, or else a narrow one in global memory."""
    panels = [Problem("qr_panel", dtype, m, min(width, m, n)) for width in tuning.PANEL_WIDTHS]
    return next(filter(backend.offers, [*panels, panels[-1]._replace(in_shared=False)]), None)


def factor(stack: View, first: Problem) -> Reflectors:
    """Leave R in the upper triangles of a balanced stack, and return the reflectors."""
    backend = backend_of(stack)
    count, m, n = stack.shape
    k = min(m, n)
    v, w, scratch = (
        matrices.column_major(backend, (count, *shape), stack.dtype)
        for shape in ((m, k), (m, k), (first.n, n))
    )
    call = batched.describe(first, (count,), [*map(batched.Layout.of, (stack, v, w))])
    assert call is not None
    for own in spans(k, first.n):
        rows = range(own.start, m)
        panel, own_v, own_w = (matrices.block(x, rows, own) for x in (stack, v, w))
        problem = first._replace(m=len(rows), n=len(own))
        backend.qr_panel(call._replace(problem=problem), panel, own_v, own_w)
        if own.stop < n:
            _subtract(matrices.block(stack, rows, range(own.stop, n)), own_v, own_w, scratch)
    return Reflectors(v, w, first.n, scratch)


def form_q(q: View, reflectors: Reflectors, signs: View) -> None:
    """Write the first columns of the reflectors' product, times their signs, to a stack."""
    (count, m, columns), k = q.shape, signs.shape[-1]
    scratch = reflectors.scratch
    device_copy.fill(q, 0)
    if columns > k:  # A complete Q
        device_copy.fill(q.diagonal(), 1)
        scratch = matrices.column_major(backend_of(q), (count, reflectors.width, columns), q.dtype)
    device_copy.copy(matrices.block(q, range(k), range(k)).diagonal(), signs)
    for own in reversed([*spans(k, reflectors.width)]):
        rows = range(own.start, m)
        v, w = (matrices.block(x, rows, own) for x in (reflectors.v, reflectors.w))
        _subtract(matrices.block(q, rows, range(own.start, columns)), w, v, scratch)


def _subtract(a: View, left: View, right: View, scratch: View) -> None:
    """Replace A by A - left right^H A."""
    (m, n), width = a.shape[-2:], right.shape[-1]
    inner = matrices.block(scratch, range(width), range(n))
    write_inner_products(right, a, inner, max(_MIN_TERMS_IN_A_SUM, 3 * isqrt(m)))
    dispatch.gemm(left, inner, -1.0, 1.0, a, "vendor")
