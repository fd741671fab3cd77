"""Eigenpairs of small Hermitian matrices, in one launch of eigh_small.cu or eigh_block.cu."""

from math import prod

from gpulinalg._backends.seam.descriptors import PivotCheck, Problem
from gpulinalg._backends.seam.protocol import Backend, backend_of
from gpulinalg._backends.seam.view import Signature, View
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import BLAS_TYPES, DType
from gpulinalg._base.layout import Shape
from gpulinalg._ops.linalg import batched
from gpulinalg._ops.linalg.batched import Layout


def problem_for(backend: Backend, dtype: DType, shape: Shape) -> Problem | None:
    """Return the kernel's problem, if that is the fastest route for such matrices."""
    *batch, n, _ = shape
    count = prod(batch)
    if tuning.small_eigh_pays(count, n):
        problem = Problem("small_eigh", dtype, n, n)
        return problem if backend.holds(problem) else None
    problem = Problem("block_eigh", dtype, n, n)
    problem = problem._replace(in_shared=backend.holds(problem))
    pays = tuning.block_eigh_pays(dtype, count, n, problem.in_shared)
    return problem if pays and backend.holds(problem) else None


def _plan(a: Signature, lower: bool, wants_vectors: bool) -> batched.Plan | None:
    if not a.is_computable or len(a.shape) < 2 or a.shape[-2] != a.shape[-1]:
        return None
    if not (problem := problem_for(backend_of(a), a.dtype, a.shape)):
        return None
    values = Layout.packed(a.shape[:-1], BLAS_TYPES[a.dtype].real)
    vectors = Layout.of_result(a.shape, a.dtype) if wants_vectors else None
    # An upper triangle is the lower one of the adjoint, which is the same matrix.
    source, conjugate = (Layout.of(a), a.conj) if lower else (Layout.of(a).transposed(), not a.conj)
    operands = [source, values.as_columns(), vectors]
    call = batched.describe(problem, a.shape[:-2], operands, (conjugate,))
    return batched.plan_if_offered(backend_of(a), call, values, vectors)


def start(a: View, lower: bool, wants_vectors: bool) -> tuple[View, View | None, PivotCheck] | None:
    """Launch the kernel if it takes the view. The check waits, and tells if it failed."""
    if not (plan := batched.cached(_plan, a.signature or a.find_signature(), lower, wants_vectors)):
        return None
    backend = backend_of(a.memory)
    results = plan.allocate(backend)
    values, vectors = results[0], results[1] if wants_vectors else None
    return values, vectors, backend.small_eigh(plan.call, a, values, vectors)


def diagonalise(a: View, lower: bool, wants_vectors: bool) -> tuple[View, View | None] | None:
    """Return None if another route must take the view, or name a matrix that is not finite."""
    if not (started := start(a, lower, wants_vectors)):
        return None
    values, vectors, has_failed = started
    return None if has_failed() else (values, vectors)


def diagonalise_in_place(problem: Problem, stack: View, values: View, wants_vectors: bool) -> bool:
    """Overwrite a stack with its eigenvectors if asked, and return whether all converged."""
    operands = [Layout.of(stack), Layout.of(values).as_columns(), Layout.of(stack)]
    call = batched.describe(problem, stack.shape[:1], operands)
    assert call is not None
    has_failed = backend_of(stack).small_eigh(call, stack, values, stack if wants_vectors else None)
    return not has_failed()
