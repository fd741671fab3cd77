"""The other modes of qr: R alone, and a square Q."""

from collections.abc import Sequence

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tuning
from gpulinalg._ops.arrays import device_copy, matrices, placement
from gpulinalg._ops.checks import arguments, shapes
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg._ops.linalg import batched, qr, qr_cholesky, qr_pipeline, qr_small, qr_tree


def factor(a: Operand, mode: object, method: object) -> Sequence[Operand]:
    """Return [Q, R], or [R] alone."""
    mode = arguments.choice("qr", "mode", mode, ("reduced", "complete", "r"))
    vendor = arguments.is_vendor("qr", method)
    if type(a) is View and not vendor and (factors := _try_fast_path(a, mode)):
        return factors
    dtype = shapes.common_type("qr", a.dtype, None)
    shapes.require_matrix("qr", "a", a.shape)
    source = placement.place(common_backend("qr", a=a), a, dtype)
    if mode == "r":
        factors = [_r_alone(source, vendor)]
    elif mode == "complete" and a.shape[-2] > a.shape[-1]:
        factors = _complete(source, vendor)
    else:
        factors = qr.factor(source, vendor)
    return [matrices.deliver(x, None, a) for x in factors]


def _try_fast_path(a: View, mode: str) -> Sequence[View] | None:
    """Return the factors from a kernel that takes the view as it is, or None."""
    if factors := qr_pipeline.factor(a, mode):
        return factors
    if mode == "complete":
        return qr_small.complete(a)
    is_long = len(a.shape) == 2 and a.shape[0] > tuning.MAX_ROWS_FOR_ONE_TEAM
    return [r] if mode == "r" and not is_long and (r := qr_small.r_alone(a)) else None


def _r_alone(a: View, vendor: bool) -> View:
    if vendor or not a.size:
        return qr.householder(a, vendor, q_columns=0)[1]
    a = batched.with_one_batch_axis(a)
    if alone := qr_pipeline.factor(a, "r"):
        return alone[0]
    a, _ = qr_tree.shortened(a)
    if r := qr_small.r_alone(a):
        return r
    return (qr.factor_if_wide(a) or qr_cholesky.factor(a) or qr.householder(a, False, 0))[1]


def _complete(a: View, vendor: bool) -> Sequence[View]:
    """Return a square Q, and an R of the shape of A, which has more rows than columns."""
    if not vendor and (factors := _try_fast_path(batched.with_one_batch_axis(a), "complete")):
        return factors
    m, n = a.shape[-2:]
    q, triangle = qr.householder(a, vendor, q_columns=m)
    r = device_copy.empty(backend_of(a), a.shape, a.dtype)
    device_copy.fill(r, 0)
    device_copy.copy(matrices.block(r, range(n), range(n)), triangle)
    return q, r
