"""QR of matrices that fit shared memory, in one launch of qr_small.cu."""

from math import prod

from gpulinalg._backends.seam.descriptors import Problem
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import Signature, View
from gpulinalg._base import tuning
from gpulinalg._ops.linalg import batched
from gpulinalg._ops.linalg.batched import Layout


def problem_for(a: View | Signature) -> Problem | None:
    """Return the kernel's problem, if that is the fastest route for these matrices."""
    *batch, m, n = a.shape
    problem = Problem("small_qr", a.dtype, m, n)
    pays = 0 not in a.shape and tuning.small_qr_pays(a.dtype, prod(batch), m, n)
    return problem if pays and backend_of(a).holds(problem) else None


def _plan(a: Signature) -> batched.Plan | None:
    if not (a.is_computable and len(a.shape) > 1 and (problem := problem_for(a))):
        return None
    *batch, m, n = a.shape
    q = Layout.of_result((*batch, m, min(m, n)), a.dtype)
    r = Layout.packed((*batch, min(m, n), n), a.dtype)
    call = batched.describe(problem, tuple(batch), [Layout.of(a), q, r], (a.conj,))
    return batched.plan_if_offered(backend_of(a), call, q, r)


def factor(a: View) -> tuple[View, View] | None:
    """Return Q and R, or None if the kernel cannot take the view as it is."""
    if not (plan := batched.cached(_plan, a.signature or a.find_signature())):
        return None
    backend = backend_of(a.memory)
    q, r = plan.allocate(backend)
    backend.small_qr(plan.call, a, q, r)
    return q, r


def _plan_for_r(a: Signature) -> batched.Plan | None:
    if not (plan := _plan(a)):
        return None
    *batch, m, n = a.shape
    return batched.plan(plan.call, Layout.packed((*batch, min(m, n), n), a.dtype))


def r_alone(a: View) -> View | None:
    """Do as `factor`, but do not form Q."""
    if not (plan := batched.cached(_plan_for_r, a.signature or a.find_signature())):
        return None
    backend = backend_of(a.memory)
    r: View = plan.allocate(backend)[0]
    backend.small_qr(plan.call, a, None, r)
    return r


def _plan_complete(a: Signature) -> batched.Plan | None:
    if not (a.is_computable and len(a.shape) > 1 and a.shape[-2] > a.shape[-1] and problem_for(a)):
        return None
    *batch, m, n = a.shape
    q, r = Layout.of_result((*batch, m, m), a.dtype), Layout.packed(a.shape, a.dtype)
    problem = Problem("complete_qr", a.dtype, m, n)
    call = batched.describe(problem, tuple(batch), [Layout.of(a), q, r], (a.conj,))
    return batched.plan_if_offered(backend_of(a), call, q, r)


def complete(a: View) -> list[View] | None:
    """Do as `factor` for tall matrices, with a square Q, in one launch of qr_complete.cu."""
    if not (plan := batched.cached(_plan_complete, a.signature or a.find_signature())):
        return None
    backend = backend_of(a.memory)
    q, r = plan.allocate(backend)
    backend.complete_qr(plan.call, a, q, r)
    return [q, r]
