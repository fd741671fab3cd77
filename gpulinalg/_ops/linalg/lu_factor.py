"""lu_factor, det and slogdet, by LU factorisation with partial pivoting, as LAPACK's getrf.

Matrices that fit shared memory take one launch of the kernels that solve and inv use. Larger ones
take lu_large.py, or in a long batch lu_blocked.py, and the rest the vendor's getrf. One more launch
turns those factors into the results. A zero pivot is no error here, so nothing waits for the GPU.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from math import prod
from typing import Literal, NamedTuple, TypeAlias

from gpulinalg._backends.seam.descriptors import Batched, PreparedLu, Problem
from gpulinalg._backends.seam.protocol import Backend, backend_of
from gpulinalg._backends.seam.view import Memory, Signature, View
from gpulinalg._base import tracing, tuning
from gpulinalg._base.dtypes import BLAS_TYPES, DType
from gpulinalg._base.layout import Shape
from gpulinalg._ops.arrays import device_copy, matrices, placement, reductions
from gpulinalg._ops.checks import shapes
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg._ops.linalg import batched, lu_blocked, lu_large
from gpulinalg._ops.linalg.batched import Layout
from gpulinalg._ops.linalg.lu_small import PIVOT, USERS_PIVOT
from gpulinalg._routines.lapack import GETRF

Routine: TypeAlias = Literal["lu_factor", "det", "slogdet"]
# The factors, pivots, signs and logarithms, of which each routine has some.
_Layouts: TypeAlias = tuple[Layout | None, Layout | None, Layout | None, Layout | None]


def compute(routine: Routine, a: Operand) -> list[View] | list[Operand]:
    """Return the routine's results."""
    if type(a) is View and (done := _in_one_launch(routine, a)):
        return done
    dtype = shapes.common_type(routine, a.dtype, None)
    shapes.require_matrix(routine, "a", a.shape, square=routine != "lu_factor")
    backend = common_backend(routine, a=a)
    if not a.size:
        results = _of_empty(routine, backend, a.shape, dtype)
    elif a.shape[-2] != a.shape[-1]:
        results = _of_oblong(backend, a, dtype)
    else:
        results = _of_square(routine, placement.place(backend, a, dtype))
    return [matrices.deliver(result, None, a) for result in results]


def _layouts(routine: Routine, shape: Shape, dtype: DType) -> _Layouts:
    batch = shape[:-2]
    if routine == "lu_factor":
        pivots = Layout.packed((*batch, min(shape[-2:])), USERS_PIVOT)
        return Layout.of_result(shape, dtype), pivots, None, None
    logarithms = Layout.packed(batch, BLAS_TYPES[dtype].real) if routine == "slogdet" else None
    return None, None, Layout.packed(batch, dtype), logarithms


def _as_matrices(pivots: Layout | None, *numbers: Layout | None) -> list[Layout | None]:
    return [pivots and pivots.as_columns(), *(x and x.as_columns().as_columns() for x in numbers)]


def _fits_one_launch(a: View | Signature) -> bool:
    n = a.shape[-1]
    problem = Problem("small_lu", a.dtype, n, n)
    is_batch = prod(a.shape[:-2]) > 1
    return (is_batch or n <= tuning.MAX_SINGLE_SMALL_LU) and backend_of(a).holds(problem)


class _Plan(NamedTuple):
    plan: batched.Plan
    allocate: Callable[[], Memory]
    launch: PreparedLu


def _plan(routine: Routine, a: Signature) -> _Plan | None:
    is_square = len(a.shape) > 1 and a.shape[-2] == a.shape[-1]
    if not (is_square and a.is_computable and _fits_one_launch(a)):
        return None
    factors, *others = _layouts(routine, a.shape, a.dtype)
    problem = Problem("small_lu", a.dtype, a.shape[-2], a.shape[-1])
    operands = [Layout.of(a), factors, *_as_matrices(*others)]
    call = batched.describe(problem, a.shape[:-2], operands, (a.conj, False))
    backend = backend_of(a)
    if not (plan := batched.plan_if_offered(backend, call, factors, *others)):
        return None
    return _Plan(
        plan, backend.prepare_allocate(plan.joint_bytes), backend.prepare_small_lu(plan.call)
    )


def _in_one_launch(routine: Routine, a: View) -> list[View] | None:
    prepared: _Plan | None = batched.cached(_plan, routine, a.signature or a.find_signature())
    if not prepared:
        return None
    plan, allocate, launch = prepared
    if tracing.active:
        backend = backend_of(a)
        allocate = partial(backend.allocate, plan.joint_bytes)
        launch = partial(backend.small_lu, plan.call)
    results = plan.share(allocate())
    if routine == "lu_factor":
        launch(a, results[0], results[1], None, None)
    else:
        launch(a, None, None, results[0], results[1] if routine == "slogdet" else None)
    return results


def _of_empty(routine: Routine, backend: Backend, shape: Shape, dtype: DType) -> list[View]:
    layouts = _layouts(routine, shape, dtype)
    results = [device_copy.empty(backend, x.shape, x.dtype) for x in layouts if x]
    for result, value in zip(results, (1, 0), strict=False):  # An empty product is 1.
        device_copy.fill(result, value)
    return results


def _of_square(routine: Routine, a: View) -> list[View]:
    if _fits_one_launch(a) and (done := _in_one_launch(routine, batched.with_one_batch_axis(a))):
        return done
    backend, count, n = backend_of(a), prod(a.shape[:-2]), a.shape[-1]
    if lu_large.pays(backend, a.dtype, count, n):
        return _in_steps(routine, a)
    rows = device_copy.empty(backend, a.shape[:-1], PIVOT)
    pays = tuning.blocked_lu_pays(count, n, 0)
    if first := pays and lu_blocked.first_panel(backend, a.dtype, n, n):
        factors = device_copy.duplicate(a, order="C")
        lu_blocked.factor(matrices.as_stack(factors), matrices.as_stack(rows, 1), first)
    else:
        factors = matrices.column_major(backend, a.shape, a.dtype)
        device_copy.copy(factors, a)
        _by_getrf(matrices.as_stack(factors), matrices.as_stack(rows, 1))
    return _finish(routine, a, factors, rows)


def _in_steps(routine: Routine, a: View) -> list[View]:
    backend = backend_of(a)
    factors = matrices.column_major(backend, a.shape, a.dtype)
    device_copy.copy(factors, a)
    rows = device_copy.empty(backend, (*a.shape[:-2], min(a.shape[-2:])), PIVOT)
    lu_large.factor(matrices.as_stack(factors), matrices.as_stack(rows, 1))
    return _finish(routine, a, factors, rows)


def _by_getrf(stack: View, rows: View) -> None:
    backend, (count, n) = backend_of(stack), rows.shape
    if not (backend.has_batched_getrf and tuning.batched_lu_pays(count, n)):
        backend.getrf(stack, rows)
        return
    # Only a GPU that cannot run our kernels comes here. cuBLAS's batched LU would be quicker, but
    # squares complex pivots.
    for at in range(count):
        backend.getrf(
            *(x.window((1, *x.shape[1:]), x.strides, at * x.strides[0]) for x in (stack, rows))
        )


def _of_oblong(backend: Backend, given: Operand, dtype: DType) -> list[View]:
    batch, (m, n) = given.shape[:-2], given.shape[-2:]
    size, steps = max(m, n), min(m, n)
    if size <= tuning.MAX_PADDED_LU:
        square = device_copy.empty(backend, (*batch, size, size), dtype)
        device_copy.fill(square, 0)
        matrices.load(matrices.block(square, range(m), range(n)), given)
        factors, pivots = _of_square("lu_factor", square)
        kept = matrices.block(factors, range(m), range(n))
        return [kept, pivots.window((*batch, steps), pivots.strides)]
    a = placement.place(backend, given, dtype)
    if lu_large.can_take(backend, dtype, prod(batch), m, n):
        return _in_steps("lu_factor", a)
    factors = matrices.column_major(backend, a.shape, dtype)
    device_copy.copy(factors, a)
    rows = device_copy.empty(backend, (*batch, steps), USERS_PIVOT)
    for matrix, own in matrices.each_matrix(factors, matrices.with_axis(rows, -1)):
        matrices.failure_in("lu_factor", backend.call(GETRF[dtype], m, n, matrix, m, own))
    return _finish("lu_factor", a, factors, device_copy.duplicate(rows, PIVOT, "C"))


@lru_cache(maxsize=1024)
def _describe_finish(routine: Routine, factors: Layout) -> tuple[Batched, list[Layout | None]]:
    """Return the descriptor of `finish_lu`, and the layouts of what it writes."""
    shape, _, dtype = factors
    batch, (m, n) = shape[:-2], shape[-2:]
    _, *results = _layouts(routine, shape, dtype)
    rows = Layout.packed((*batch, min(m, n)), PIVOT)
    nans = Layout.packed(batch, BLAS_TYPES[dtype].real)
    operands = [factors, *_as_matrices(rows, nans), *_as_matrices(*results)]
    call = batched.describe(Problem("finish_lu", dtype, m, n), batch, operands)
    assert call is not None
    return call, results


def _finish(routine: Routine, a: View, factors: View, rows: View) -> list[View]:
    """Return the results, given LAPACK's factors of `a` and its packed int64 pivots."""
    backend = backend_of(a)
    nans = reductions.reduce("nan_if_nonfinite", len(a.shape) - 2, a)
    call, layouts = _describe_finish(routine, Layout.of(factors))
    pivots, signs, logarithms = (
        device_copy.empty(backend, x.shape, x.dtype) if x else None for x in layouts
    )
    backend.finish_lu(call, factors, rows, nans, pivots, signs, logarithms)
    return [x for x in (pivots and factors, pivots, signs, logarithms) if x]
