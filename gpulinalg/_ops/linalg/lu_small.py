"""solve and inv for matrices that fit shared memory, in one launch of lu_small.cu."""

from math import prod
from typing import NamedTuple

import numpy as np

from gpulinalg._backends.seam.descriptors import Problem
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import Signature, View
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import DType
from gpulinalg._base.layout import Shape
from gpulinalg._ops.arrays import device_copy
from gpulinalg._ops.checks import shapes
from gpulinalg._ops.linalg import batched
from gpulinalg._ops.linalg.batched import Layout

PIVOT = np.dtype(np.int64)  # of getrf and lu_panel, which count from 1
USERS_PIVOT = np.dtype(np.int32)  # of lu_factor, which counts from 0


class Solved(NamedTuple):
    x: View
    has_zero_pivot: bool
    factors: View | None = None  # with `pivots`, as lu_factor gives them
    pivots: View | None = None


def _problem(dtype: DType, batch: Shape, n: int, sides: int) -> Problem:
    in_registers = tuning.solves_in_registers(dtype, prod(batch), n, sides)
    return Problem("small_solve", dtype, n, n, sides, in_registers=in_registers)


def pays(a: View | Signature, batch: Shape, sides: int) -> bool:
    """Tell if the kernel fits, and is the fastest route for `a` broadcast to that batch."""
    n, uses = a.shape[-1], prod(batch) // prod(a.shape[:-2])
    problem = _problem(a.dtype, batch, n, sides)
    return tuning.small_solve_pays(prod(batch), n, uses) and backend_of(a).holds(problem)


def _plan(a: Signature, b: Signature | None, keeps_factors: bool) -> batched.Plan | None:
    sides = b or a
    are_alike = a.dtype == sides.dtype and a.backend is sides.backend
    if not (are_alike and a.is_computable and sides.is_computable):
        return None
    shape = shapes.solution_shape("solve" if b else "inv", a.shape, sides.shape, left=True)
    if len(sides.shape) == 1:
        x = Layout.packed(shape, a.dtype)
        given, wanted = Layout.of(sides).as_columns(), x.as_columns()
    else:
        x = Layout.of_result(shape, a.dtype)
        given, wanted = Layout.of(sides), x
    batch, (n, columns) = wanted.shape[:-2], wanted.shape[-2:]
    if not pays(a, batch, columns):
        return None
    factors = Layout.packed((*batch, n, n), a.dtype) if keeps_factors else None
    pivots = Layout.packed((*batch, n), USERS_PIVOT) if keeps_factors else None
    operands = [Layout.of(a), given if b else None, wanted, factors, pivots and pivots.as_columns()]
    problem = _problem(a.dtype, batch, n, columns)
    call = batched.describe(problem, batch, operands, (a.conj, sides.conj))
    return batched.plan_if_offered(backend_of(a), call, x, factors, pivots)


def solve(a: View, b: View | None, keeps_factors: bool = False) -> Solved | None:
    """Solve, or invert if `b` is None. Return None if the kernel cannot take the views as given."""
    b_signature = b and (b.signature or b.find_signature())
    plan = batched.cached(_plan, a.signature or a.find_signature(), b_signature, keeps_factors)
    if not plan:
        return None
    backend = backend_of(a.memory)
    x, *kept = plan.allocate(backend)
    factors, pivots = kept or (None, None)
    return Solved(x, backend.small_solve(plan.call, a, b, x, factors, pivots)(), factors, pivots)


def merged(view: View, batch: Shape) -> View:
    """Broadcast an operand to the batch, and copy it if its axes would not merge into one."""
    return batched.with_one_batch_axis(device_copy.broadcast(view, (*batch, *view.shape[-2:])))
