"""trsm on device arrays as they are, in one launch and by cached plans.

The general path takes more host time than a mid-sized solve takes on a GPU.
"""

from math import prod
from typing import NamedTuple

from gpulinalg._backends.seam.descriptors import WIDEST_SOLVE, Batched, Problem, Solve
from gpulinalg._backends.seam.protocol import Backend, backend_of
from gpulinalg._backends.seam.view import Signature, View
from gpulinalg._base import tuning
from gpulinalg._base.layout import broadcast_strides, stored_order
from gpulinalg._ops.arrays import matrices
from gpulinalg._ops.checks import shapes
from gpulinalg._ops.linalg import batched, substitution, zero_pivots
from gpulinalg._ops.linalg.batched import Layout
from gpulinalg._ops.linalg.triangular_blas import Flags


class System(NamedTuple):
    """The solve X A = B, whose operands broadcast."""

    a: Layout
    b: Layout
    x: Layout
    flags: Flags
    conjugate_a: bool
    conjugate_b: bool


def describe_for_teams(backend: Backend, system: System) -> Batched | None:
    """Describe the solve for trsm_small.cu, if that is offered and is the fastest kernel."""
    a, b, x, flags, *conjugate = system
    batch, (sides, n) = x.shape[:-2], x.shape[-2:]
    problem = Problem("small_trsm", a.dtype, n, n, sides)
    if not (tuning.small_trsm_pays(prod(batch), n, sides) and backend.offers(problem)):
        return None
    operands = [each.transposed() for each in (a, b, x)]  # The kernel has A on the left.
    call = batched.describe(problem, batch, operands, tuple(conjugate))
    return call._replace(lower=not flags.lower, unit=flags.unit) if call else None


def describe_for_substitution(backend: Backend, system: System) -> Solve | None:
    """Describe the solve for one launch of the other triangular kernels, if they should take it."""
    a, b, x, flags, conjugate_a, conjugate_b = system
    batch, (sides, n) = x.shape[:-2], x.shape[-2:]
    is_one_launch = n <= WIDEST_SOLVE and sides <= tuning.MAX_UNBLOCKED_SIDES
    is_one_launch |= tuning.few_sides_pay(a.dtype, prod(batch), n, sides)
    is_vendors = prod(batch) == 1 and tuning.vendor_trsm_is_as_fast(a.dtype, n, sides)
    is_addressable = stored_order(a.shape, a.strides, a.dtype.itemsize) is not None
    if conjugate_b or is_vendors or not (is_one_launch and is_addressable):
        return None
    a_strides = broadcast_strides(a.shape, a.strides, (*batch, n, n))
    b_strides = broadcast_strides(b.shape, b.strides, x.shape)
    call, loops = substitution.plan(
        a.dtype, x.shape, flags, conjugate_a, a_strides, b_strides, x.strides
    )
    is_offered = backend.offers_solve(call) and (flags.unit or backend.offers_find_zero(call))
    return call if is_offered and not loops else None


class _Plan(NamedTuple):
    call: Batched | Solve
    result: Layout
    nbytes: int


def _plan(a: Signature, b: Signature, left: bool, flags: Flags) -> _Plan | None:
    backend = backend_of(a)
    if not (a.is_computable and b.is_computable and a.dtype == b.dtype and b.backend is backend):
        return None
    shape = shapes.solution_shape("trsm", a.shape, b.shape, left)
    order = "C" if len(a.shape) > 2 else matrices.result_order(b.shape, b.strides)
    result, nbytes = Layout.packed(shape, a.dtype, order), prod(shape) * a.dtype.itemsize
    if nbytes > backend.total_bytes:
        return None
    triangle, given, x = Layout.of(a), Layout.of(b), result
    if len(b.shape) == 1:
        given, x = given.as_columns().transposed(), x.as_columns().transposed()
    elif left:
        given, x = given.transposed(), x.transposed()
    if left:  # A X = B is X^T A^T = B^T.
        triangle, flags = triangle.transposed(), flags._replace(lower=not flags.lower)
    system = System(triangle, given, x, flags, a.conj, b.conj)
    call = describe_for_teams(backend, system) or describe_for_substitution(backend, system)
    return _Plan(call, result, nbytes) if call else None


def solve(a: View, b: View, left: bool, flags: Flags) -> View | None:
    """Return the solution as a new array, or None if the general path is needed."""
    signatures = a.signature or a.find_signature(), b.signature or b.find_signature()
    if not (plan := batched.cached(_plan, *signatures, left, flags)):
        return None
    backend, call = backend_of(a.memory), plan.call
    memory = zero_pivots.allocate_solution("trsm", a, flags.unit, plan.nbytes)
    x = View(memory, memory.ptr, *plan.result)
    if flags.unit:
        if isinstance(call, Solve):
            backend.solve(call, 1.0, a, b, x)
        else:
            backend.small_trsm(call, a, b, x)
        return x
    if isinstance(call, Solve):
        has_zero = backend.checked_solve(call, a, b, x)
    else:
        has_zero = backend.checked_trsm(call, a, b, x)
    if has_zero():
        zero_pivots.refuse_zero_diagonal("trsm", a)
    return x
