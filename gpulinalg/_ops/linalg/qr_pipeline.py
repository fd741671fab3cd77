"""Householder QR in qr_pipeline.cu, which spreads each matrix over many multiprocessors."""

from math import prod

from gpulinalg._backends.seam.descriptors import Problem
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import Signature, View
from gpulinalg._base import tuning
from gpulinalg._ops.linalg import batched
from gpulinalg._ops.linalg.batched import Layout


def pays(a: View | Signature) -> bool:
    """Tell if this is the fastest route for such matrices, whatever their layout."""
    *batch, m, n = a.shape
    return 0 not in a.shape and tuning.qr_pipeline_pays(a.dtype, prod(batch), m, n)


def _plan(a: Signature, mode: str) -> batched.Plan | None:
    if not (a.is_computable and len(a.shape) > 1 and pays(a)):
        return None
    *batch, m, n = a.shape
    inner = m if mode == "complete" else min(m, n)
    q = None if mode == "r" else Layout.of_result((*batch, m, inner), a.dtype)
    r = Layout.packed((*batch, inner, n), a.dtype)
    problem = Problem("pipelined_qr", a.dtype, m, n, inner if q else 0)
    call = batched.describe(problem, tuple(batch), [Layout.of(a), q, r], (a.conj,))
    return batched.plan(call, q, r) if call and backend_of(a).offers_pipelined_qr(call) else None


def takes(a: View) -> bool:
    return bool(batched.cached(_plan, a.signature or a.find_signature(), "r"))


def factor(a: View, mode: str = "reduced") -> list[View] | None:
    """Return [Q, R], or [R] alone, or None if another route is quicker or the only one."""
    if not (plan := batched.cached(_plan, a.signature or a.find_signature(), mode)):
        return None
    backend = backend_of(a.memory)
    factors: list[View] = plan.allocate(backend)
    backend.pipelined_qr(plan.call, a, None if mode == "r" else factors[0], factors[-1])
    return factors
