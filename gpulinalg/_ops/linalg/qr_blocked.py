"""Householder QR of a stack in panels, as LAPACK's geqrf and orgqr.

Our kernel factors one panel of every matrix, and gives its Q as I - W V^H. Batched products apply
that to the rest.
"""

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


class Panel(NamedTuple):
    start: int
    v: View
    w: View


def first_panel(backend: Backend, dtype: DType, m: int, n: int) -> Problem:
    """Choose the widest panel that fits shared memory, or else one in global memory."""
    panels = [Problem("qr_panel", dtype, m, min(width, m, n)) for width in tuning.PANEL_WIDTHS]
    return next(filter(backend.holds, panels), panels[0]._replace(in_shared=False))


def factor(stack: View, first: Problem) -> list[Panel]:
    """Leave R in the upper triangles of a balanced stack, and return the reflectors."""
    backend = backend_of(stack)
    count, m, n = stack.shape
    panels = []
    for own in spans(min(m, n), first.n):
        rows = range(own.start, m)
        a = matrices.block(stack, rows, own)
        v, w = (matrices.column_major(backend, a.shape, a.dtype) for _ in range(2))
        problem = first._replace(m=len(rows), n=len(own))
        call = batched.describe(problem, (count,), [*map(batched.Layout.of, (a, v, w))])
        assert call is not None
        backend.qr_panel(call, a, v, w)
        if own.stop < n:
            _subtract_projection(matrices.block(stack, rows, range(own.stop, n)), v, w)
        panels.append(Panel(own.start, v, w))
    return panels


def form_q(q: View, panels: list[Panel], signs: View) -> None:
    """Write the first columns of the reflectors' product, times their signs, to a stack."""
    _, m, k = q.shape
    device_copy.fill(q, 0)
    device_copy.copy(q.diagonal(), signs)
    for start, v, w in reversed(panels):
        _subtract_projection(matrices.block(q, range(start, m), range(start, k)), w, v)


def _subtract_projection(a: View, left: View, right: View) -> None:
    """Replace A by A - left right^H A."""
    count, _, n = a.shape
    inner = matrices.column_major(backend_of(a), (count, right.shape[-1], n), a.dtype)
    dispatch.gemm(right.adjoint(), a, 1.0, 0.0, inner, "vendor")
    dispatch.gemm(left, inner, -1.0, 1.0, a, "vendor")
