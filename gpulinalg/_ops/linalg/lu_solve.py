"""lu_solve and cho_solve: two triangular solves with given factors, as LAPACK's getrs and potrs.

Factors that fit shared memory take one launch of getrs_small.cu. For larger ones, one launch checks
the factors and exchanges the rows, beside two of our triangular solves.
"""

from math import prod
from typing import NamedTuple

import numpy as np

from gpulinalg._backends.seam.descriptors import Batched, PivotCheck, Problem, Solve
from gpulinalg._backends.seam.protocol import Backend, backend_of
from gpulinalg._backends.seam.view import Signature, View
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import HostArray, compute_type
from gpulinalg._base.layout import Shape, reshaped_strides, stored_order
from gpulinalg._ops.arrays import device_copy, matrices, placement
from gpulinalg._ops.checks import arguments, shapes
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg._ops.linalg import batched, trsm, trsm_fast
from gpulinalg._ops.linalg.batched import Layout
from gpulinalg._ops.linalg.lu_small import USERS_PIVOT
from gpulinalg._ops.linalg.triangular_blas import Flags
from gpulinalg.errors import DTypeError, SingularMatrixError


class Form(NamedTuple):
    """How the given array becomes a lower and an upper triangle."""

    routine: str
    name: str  # of that array, in messages
    transposed: bool = False
    conjugated: bool = False


LU_FORMS = tuple(Form("lu_solve", "lu", trans > 0, trans == 2) for trans in range(3))
# By the value of `lower`. The lower triangle is L, or else the adjoint of U.
CHOLESKY_FORMS = Form("cho_solve", "c", True, True), Form("cho_solve", "c")


def solve(form: Form, a: Operand, pivots: Operand | None, b: Operand) -> Operand:
    """Solve with LU factors and their pivots, or with a Cholesky factor and None."""
    if type(a) is View and type(b) is View and not isinstance(pivots, np.ndarray):
        done = _by_plan(form, a, pivots, b, (a, pivots))
        if done:
            return done
    routine = form.routine
    types = compute_type(f"{routine}: {form.name}", a.dtype), compute_type(f"{routine}: b", b.dtype)
    dtype, shape = np.result_type(*types), _solution_shape(form, a, pivots, b)
    backend = common_backend(routine, **{form.name: a}, piv=pivots, b=b)
    if 0 in shape:
        return matrices.deliver(device_copy.empty(backend, shape, dtype), None, a, pivots, b)
    rows = None if pivots is None else _place_pivots(backend, pivots)
    factors, sides = (placement.place(backend, operand, dtype) for operand in (a, b))
    x = _by_plan(form, factors, rows, sides, (a, pivots))
    if not x:  # The batch axes do not merge, or BLAS cannot address the factors.
        batch = shape[: -min(len(b.shape), 2)]
        factors = _merged(matrices.addressable(factors), batch, 2)
        sides = _merged(sides, batch, 2) if len(b.shape) > 1 else sides
        rows = rows and _merged(rows, batch, 1)
        x = _by_plan(form, factors, rows, sides, (a, pivots))
        assert x is not None
    return matrices.deliver(x, None, a, pivots, b)


def _solution_shape(
    form: Form, a: Operand | Signature, pivots: Operand | Signature | None, b: Operand | Signature
) -> Shape:
    shapes.require_matrix(form.routine, form.name, a.shape, square=True)
    if pivots is not None and pivots.shape != a.shape[:-1]:
        problem = f"lu has shape {a.shape} and piv has shape {pivots.shape}, which do not fit"
        fix = f"Pass the piv that lu_factor gave with lu, of shape {a.shape[:-1]}"
        raise arguments.refusal(form.routine, "piv", pivots.shape, problem, fix)
    return shapes.solution_shape(form.routine, a.shape, b.shape, left=True, name=form.name)


def _place_pivots(backend: Backend, pivots: Operand) -> View:
    if pivots.dtype.kind not in "iu":
        raise DTypeError(
            f"lu_solve: piv has type {pivots.dtype}. Pass the integers that lu_factor gave."
        )
    if not np.can_cast(pivots.dtype, USERS_PIVOT):  # Narrowing could make a bad pivot look good.
        _refuse_bad_pivot(_on_host(pivots))
    return placement.place(backend, pivots, USERS_PIVOT)


def _merged(view: View, batch: Shape, kept_axes: int) -> View:
    """Broadcast an operand to the batch, and copy it if its axes would not merge into one."""
    whole = device_copy.broadcast(view, (*batch, *view.shape[-kept_axes:]))
    if kept_axes == 2:
        return batched.with_one_batch_axis(whole)
    columns = batched.with_one_batch_axis(matrices.with_axis(whole, -1))
    return columns.window(whole.shape, columns.strides[:-1])


class _Triangle(NamedTuple):
    """One of the two solves with large factors, which is done in place."""

    a: Layout
    conjugate: bool
    flags: Flags
    call: Solve | None  # if it is one launch


class _Plan(NamedTuple):
    launch: batched.Plan  # of getrs_small.cu, or of the exchanges if there are triangles
    triangles: tuple[_Triangle, ...] = ()
    sides: Layout | None = None  # how those see the result


def _one_launch_pays(backend: Backend, count: int, n: int, sides: int) -> bool:
    is_tall = sides >= tuning.MIN_SIDES_FOR_SUBSTITUTION and count * sides >= tuning.MIN_TALL_ROWS
    is_large = count == 1 and n > tuning.MAX_SINGLE_SMALL_GETRS
    return not (backend.has_matrix_kernels and (is_tall or is_large))


class _System(NamedTuple):
    """The operands as the kernels see them, with vectors as columns."""

    factors: Layout  # whose lower triangle comes first
    pivots: Layout | None
    b: Layout
    x: Layout
    conjugate_factors: bool
    conjugate_b: bool
    transposed: bool  # as in `Batched`

    def describe(self, problem: Problem, first: Layout, *conjugate: bool) -> Batched | None:
        operands = [first, self.pivots, self.b, self.x]
        call = batched.describe(problem, self.x.shape[:-2], operands, conjugate)
        return call._replace(transposed=self.transposed) if call else None


def _with_batch_as_sides(system: _System) -> _System:
    """Take a batch of vectors that share their factors as one block of right sides."""
    factors, pivots, b, x = system[:4]
    count, n = prod(x.shape[:-2]), x.shape[-2]
    is_one_block = count > 1 and x.shape[-1] == 1 and prod(factors.shape[:-2]) == 1
    if not is_one_block:
        return system
    across = reshaped_strides(b.shape[:-2], b.strides[:-2], b.dtype.itemsize, (count,))
    if across is None:
        return system
    return system._replace(
        factors=Layout(factors.shape[-2:], factors.strides[-2:], factors.dtype),
        pivots=pivots and Layout(pivots.shape[-2:], pivots.strides[-2:], pivots.dtype),
        b=Layout((n, count), (b.strides[-2], *across), b.dtype),
        x=Layout.packed((n, count), x.dtype, "F"),
    )


def _plan(form: Form, a: Signature, pivots: Signature | None, b: Signature) -> _Plan | None:
    backend = backend_of(a)
    if not (a.is_computable and b.is_computable and a.dtype == b.dtype and b.backend is backend):
        return None
    shape = _solution_shape(form, a, pivots, b)
    if pivots and not (pivots.backend is backend and _are_plain_pivots(pivots)):
        return None
    is_vector = len(b.shape) == 1
    result = Layout.packed(shape, a.dtype) if is_vector else Layout.of_result(shape, a.dtype)
    system = _System(
        Layout.of(a).transposed() if form.transposed else Layout.of(a),
        Layout.of(pivots).as_columns() if pivots else None,
        Layout.of(b).as_columns() if is_vector else Layout.of(b),
        result.as_columns() if is_vector else result,
        conjugate_factors=a.dtype.kind == "c" and a.conj != form.conjugated,
        conjugate_b=b.conj,
        transposed=form.transposed and pivots is not None,
    )
    system = _with_batch_as_sides(system)
    *batch, n, sides = system.x.shape
    problem = Problem("small_getrs", a.dtype, n, n, sides)
    if _one_launch_pays(backend, prod(batch), n, sides) and backend.offers(problem):
        call = system.describe(problem, system.factors, system.conjugate_factors, b.conj)
        return _Plan(batched.plan(call, result)) if call else None
    return _plan_substitution(backend, system, problem._replace(job="exchange_rows"), result)


def _plan_substitution(
    backend: Backend, system: _System, problem: Problem, result: Layout
) -> _Plan | None:
    factors, pivots, _, x, conjugate, _, transposed = system
    shape, strides, dtype = factors
    if transposed:  # The exchanges come last, and read the solution.
        system = system._replace(b=x, conjugate_b=False)
    diagonal = Layout(shape[:-1], (*strides[:-2], sum(strides[-2:])), dtype).as_columns()
    call = system.describe(problem, diagonal, system.conjugate_b)
    stored = stored_order(shape, strides, dtype.itemsize)
    if call is None or stored is None or stored[1] > backend.largest_size:
        return None
    lower = factors, conjugate, Flags(True, unit=bool(pivots) and not transposed)
    upper = factors, conjugate, Flags(False, unit=transposed)
    if not pivots:
        upper = factors.transposed(), dtype.kind == "c" and not conjugate, Flags(False, False)
    triangles = tuple(_Triangle(*each, _describe(backend, *each, x)) for each in (lower, upper))
    return _Plan(batched.plan(call, result), triangles, x)


def _are_plain_pivots(pivots: Signature) -> bool:
    return pivots.dtype == USERS_PIVOT and not any(x % 4 for x in (pivots.address, *pivots.strides))


def _describe(
    backend: Backend, a: Layout, conjugate: bool, flags: Flags, x: Layout
) -> Solve | None:
    """Describe A X = B as X^T A^T = B^T, if one launch of our kernels should solve it."""
    rows, flipped = x.transposed(), flags._replace(lower=not flags.lower)
    system = trsm_fast.System(a.transposed(), rows, rows, flipped, conjugate, False)
    return trsm_fast.describe_for_substitution(backend, system)


def _by_plan(
    form: Form, a: View, pivots: View | None, b: View, given: tuple[Operand, Operand | None]
) -> View | None:
    """Return the solution as a new array, or None if the views cannot be taken as they are.

    `given` has the user's own factors and pivots, by which a bad one is named.
    """
    plan = batched.cached(
        _plan,
        form,
        a.signature or a.find_signature(),
        pivots and (pivots.signature or pivots.find_signature()),
        b.signature or b.find_signature(),
    )
    if not plan:
        return None
    backend = backend_of(a.memory)
    x: View = plan.launch.allocate(backend)[0]
    if plan.triangles:
        is_bad = _by_substitution(plan, a, pivots, b, x)
    else:
        is_bad = backend.small_getrs(plan.launch.call, a, pivots, b, x)
    if is_bad():
        _refuse_factors(form, *given)
    return x


def _by_substitution(plan: _Plan, a: View, pivots: View | None, b: View, x: View) -> PivotCheck:
    backend, call = backend_of(a), plan.launch.call
    if not call.transposed:
        is_bad = _exchange(call, a, pivots, b, x)
        _substitute(plan, a, x)
        return is_bad
    (work,) = plan.launch.allocate(backend)
    device_copy.copy(work, device_copy.broadcast(b, x.shape))
    _substitute(plan, a, work)
    return _exchange(call, a, pivots, work, x)


def _exchange(call: Batched, a: View, pivots: View | None, b: View, x: View) -> PivotCheck:
    """Run `exchange_rows`, on views that have one batch axis and the descriptor's strides."""

    def as_described(view: View, at: int, *shape: int) -> View:
        strides = [stride * view.dtype.itemsize for stride in call.strides[at]]
        return view.window((call.batch, *shape), (*strides[: 1 + len(shape)],))

    n, sides = call.problem.n, call.problem.columns
    diagonal, rows = as_described(a, 0, n), pivots and as_described(pivots, 1, n)
    source, target = as_described(b, 2, n, sides), as_described(x, 3, n, sides)
    return backend_of(a).exchange_rows(call, diagonal, rows, source, target)


def _substitute(plan: _Plan, a: View, x: View) -> None:
    assert plan.sides is not None
    for layout, conjugate, flags, call in plan.triangles:
        if call:
            backend_of(a).solve(call, 1.0, a, x, x)
            continue
        sides = x.window(plan.sides.shape, plan.sides.strides)
        triangle = View(a.memory, a.ptr, *layout, conjugate)
        triangle = device_copy.broadcast(triangle, (*sides.shape[:-2], *layout.shape[-2:]))
        trsm.solve_from_left(triangle, sides, flags)


def _on_host(operand: Operand) -> HostArray:
    return placement.to_host(operand) if isinstance(operand, View) else operand


def _refuse_bad_pivot(pivots: HostArray) -> None:
    n = pivots.shape[-1]
    if (bad := (pivots < np.arange(n)) | (pivots >= n)).any():
        at = tuple(np.argwhere(bad)[0].tolist())
        value = int(pivots[at])
        problem = f"{matrices.named('piv', at)} is {value}, but must be from {at[-1]} to {n - 1}"
        fix = "Pass the row exchanges that lu_factor gives, which count from 0 and not from 1"
        raise arguments.refusal("lu_solve", "piv", value, problem, fix)


def _refuse_factors(form: Form, a: Operand, pivots: Operand | None) -> None:
    if pivots is not None:
        _refuse_bad_pivot(_on_host(pivots))
    zeros = _on_host(a.diagonal() if isinstance(a, View) else a.diagonal(0, -2, -1)) == 0
    if zeros.any():
        *batch, index = np.argwhere(zeros)[0].tolist()
        entry = matrices.named(form.name, (*batch, index, index))
        raise SingularMatrixError(
            f"{form.routine}: the matrix is singular, because its factor's diagonal entry {entry} "
            "is zero.",
            index=index,
            batch_index=tuple(batch) or None,
        )
