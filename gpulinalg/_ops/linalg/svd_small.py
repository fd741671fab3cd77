"""The SVD of small matrices, and of batches, in one launch of svd_small.cu."""

from math import prod

from gpulinalg._backends.seam.descriptors import PivotCheck, Problem
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import Signature, View
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import BLAS_TYPES
from gpulinalg._ops.linalg import batched
from gpulinalg._ops.linalg.batched import Layout


def problem_for(a: View | Signature, full: bool, vectors: bool) -> Problem | None:
    """Return the kernel's problem, if that is the fastest route for these matrices."""
    backend, (n, m) = backend_of(a), sorted(a.shape[-2:])
    u_columns = (m if full else n) if vectors else 0
    problem = Problem("small_svd", a.dtype, m, n, u_columns)
    if not backend.holds(problem):
        problem = problem._replace(in_shared=False)
    if not full and tuning.qr_first_pays(m, n, problem.in_shared):
        return None
    pays = tuning.small_svd_pays(prod(a.shape[:-2]), m, n, u_columns, problem.in_shared)
    return problem if pays and backend.holds(problem) else None


def _plan(a: Signature, full: bool, vectors: bool, flags_overflow: bool) -> batched.Plan | None:
    if not (a.is_computable and len(a.shape) > 1 and (problem := problem_for(a, full, vectors))):
        return None
    *batch, m, n = a.shape
    k = min(m, n)
    s = Layout.packed((*batch, k), BLAS_TYPES[a.dtype].real)
    u = Layout.of_result((*batch, m, m if full else k), a.dtype) if vectors else None
    vh = Layout.of_result((*batch, n if full else k, n), a.dtype) if vectors else None
    source, left, right = Layout.of(a), u, vh
    if m < n:  # The factors of the transpose are those of A, transposed and swapped.
        source, left, right = source.transposed(), vh and vh.transposed(), u and u.transposed()
    call = batched.describe(problem, tuple(batch), [source, s.as_columns(), left, right], (a.conj,))
    call = call and call._replace(flags_overflow=flags_overflow)
    return batched.plan_if_offered(backend_of(a), call, u, s, vh)


def decompose(a: View, full: bool, vectors: bool) -> list[View] | None:
    """Return [U, S, V^H], or [S] alone.

    Return None if another route must take the view, or name a matrix that is not finite.
    """
    started = start(a, full, vectors)
    return None if not started or started[1]() else started[0]


def start(
    a: View, full: bool, vectors: bool, flags_overflow: bool = False
) -> tuple[list[View], PivotCheck] | None:
    """Do as `decompose`, but leave the caller to wait for the check."""
    signature = a.signature or a.find_signature()
    if not (plan := batched.cached(_plan, signature, full, vectors, flags_overflow)):
        return None
    backend = backend_of(a.memory)
    results = plan.allocate(backend)
    if vectors:
        left, s, right = results if a.shape[-2] >= a.shape[-1] else reversed(results)
        has_failed = backend.small_svd(plan.call, a, s, left, right)
    else:
        has_failed = backend.small_svd(plan.call, a, results[0], None, None)
    return results, has_failed
