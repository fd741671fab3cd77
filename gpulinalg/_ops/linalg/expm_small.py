"""The exponentials of matrices that fit shared memory, in one launch of expm_small.cu."""

from gpulinalg._backends.seam.descriptors import Problem
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import Signature, View
from gpulinalg._ops.linalg import batched
from gpulinalg._ops.linalg.batched import Layout


def _plan(a: Signature) -> batched.Plan | None:
    if not a.is_computable or len(a.shape) < 2 or a.shape[-2] != a.shape[-1]:
        return None
    n, x = a.shape[-1], Layout.packed(a.shape, a.dtype)
    problem = Problem("small_expm", a.dtype, n, n)
    call = batched.describe(problem, a.shape[:-2], [Layout.of(a), x], (a.conj,))
    return batched.plan_if_offered(backend_of(a), call, x)


def exponentiate(a: View) -> View | None:
    """Return None if the kernel cannot take the view as it is."""
    if not (plan := batched.cached(_plan, a.signature or a.find_signature())):
        return None
    backend = backend_of(a.memory)
    x: View = plan.allocate(backend)[0]
    backend.small_expm(plan.call, a, x)
    return x
