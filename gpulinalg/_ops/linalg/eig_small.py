"""The eigenpairs of small general matrices, and of batches, in one launch of eig_small.cu."""

from math import prod

import numpy as np

from gpulinalg._backends.seam.descriptors import Problem
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import Signature, View
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import COMPLEX64
from gpulinalg._ops.linalg import batched
from gpulinalg._ops.linalg.batched import Layout


def _problem_for(a: Signature, wants_vectors: bool) -> Problem | None:
    *batch, n, _ = a.shape
    problem = Problem("small_eig", a.dtype, n, n, n if wants_vectors else 0)
    if backend_of(a).holds(problem):
        return problem
    least = max(tuning.MIN_EIG_BATCH_IN_GLOBAL_MEMORY, n // 32)
    pays = n <= tuning.MAX_BATCHED_N and prod(batch) >= least
    return problem._replace(in_shared=False) if pays else None


def _plan(a: Signature, wants_vectors: bool) -> batched.Plan | None:
    if not a.is_computable or len(a.shape) < 2 or a.shape[-2] != a.shape[-1]:
        return None
    if not (problem := _problem_for(a, wants_vectors)):
        return None
    complex_type = np.result_type(a.dtype, COMPLEX64)
    values = Layout.packed(a.shape[:-1], complex_type)
    vectors = Layout.of_result(a.shape, complex_type) if wants_vectors else None
    operands = [Layout.of(a), values.as_columns(), vectors]
    call = batched.describe(problem, a.shape[:-2], operands, (a.conj,))
    return batched.plan_if_offered(backend_of(a), call, values, vectors)


def diagonalise(a: View, wants_vectors: bool) -> list[View] | None:
    """Return [the eigenvalues, the eigenvectors], or the first alone.

    Return None if another route must take the view, or name a matrix that is not finite.
    """
    if not (plan := batched.cached(_plan, a.signature or a.find_signature(), wants_vectors)):
        return None
    backend = backend_of(a.memory)
    results = plan.allocate(backend)
    has_failed = backend.small_eig(plan.call, a, results[0], results[1] if wants_vectors else None)
    return None if has_failed() else results
