"""eigh: the Hermitian eigenproblem, standard and generalised.

This file checks the arguments, and keeps the eigenpairs that were asked for. A generalised problem
is reduced to a standard one in eigh_generalised.py. Small matrices go straight to eigh_small.py,
and the others are scaled and go to eigh_routes.py.
"""

from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import BLAS_TYPES
from gpulinalg._base.layout import Shape
from gpulinalg._ops.arrays import device_copy, matrices, placement
from gpulinalg._ops.checks import arguments, shapes
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg._ops.linalg import (
    batched,
    eigh_generalised,
    eigh_interval,
    eigh_routes,
    eigh_small,
    scaling,
)
from gpulinalg.errors import ConvergenceError

_Bounds: TypeAlias = tuple[float, float]


class _Request(NamedTuple):
    a: Operand
    b: Operand | None
    lower: bool
    wants_vectors: bool
    kind: int  # LAPACK's type of problem


def not_converged(routine: str, batch: tuple[int, ...]) -> ConvergenceError:
    message = f"{routine}: the iteration did not converge on {matrices.named('a', batch)}."
    return ConvergenceError(message, batch_index=batch or None)


def _subset(value: object, n: int) -> range:
    """Check `subset_by_index`, and return the range of eigenvalues to keep."""
    if value is None:
        return range(n)
    name = "subset_by_index"
    fix = f"Pass [first, last] with 0 <= first <= last <= {n - 1}"
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if not isinstance(value, (tuple, list, range)) or len(value) != 2:
        problem = f"{name}={arguments.shown(value)} is not a pair"
        raise arguments.refusal("eigh", name, value, problem, fix)
    first, last = (arguments.integer("eigh", name, end) for end in value)
    if not 0 <= first <= last < n:
        problem = f"{name}=[{first}, {last}] does not fit a matrix of size {n}"
        raise arguments.refusal("eigh", name, (first, last), problem, fix)
    return range(first, last + 1)


def _problem_type(value: object, b: Operand | None) -> int:
    kind = arguments.integer("eigh", "type", value)
    if kind not in (1, 2, 3):
        raise arguments.refusal("eigh", "type", kind, f"type={kind} is not valid", "Use 1, 2 or 3")
    if kind != 1 and b is None:
        problem = f"type={kind} is a generalised problem, but there is no b"
        raise arguments.refusal("eigh", "type", kind, problem, "Pass b, or leave type at 1")
    return kind


def _common_shape(a: Operand, b: Operand | None) -> Shape:
    shapes.require_matrix("eigh", "a", a.shape, square=True)
    if b is None:
        return a.shape
    n = a.shape[-1]
    if b.shape[-2:] != (n, n):
        problem = f"a has shape {a.shape} and b has shape {b.shape}"
        raise arguments.refusal("eigh", "b", b.shape, problem, f"b must be {n} x {n}")
    return (*shapes.common_batch("eigh", a.shape, b.shape), n, n)


def eigh(
    a: Operand,
    b: Operand | None,
    lower: object,
    values_only: object,
    subset: object,
    interval: object = None,
    kind: object = 1,
) -> tuple[Operand, Operand | None]:
    lower = arguments.switch("eigh", "lower", lower)
    wants_vectors = not arguments.switch("eigh", "eigvals_only", values_only)
    kind = 1 if type(kind) is int and kind == 1 else _problem_type(kind, b)
    is_usual = b is None and subset is None and interval is None
    if is_usual and type(a) is View and (done := eigh_small.diagonalise(a, lower, wants_vectors)):
        return done
    request = _Request(a, b, lower, wants_vectors, kind)
    if interval is None:
        values, vectors = _by_index(request, subset)
    else:
        values, vectors = _by_value(request, eigh_interval.checked(interval, subset))
    return matrices.deliver(values, None, a, b), vectors and matrices.deliver(vectors, None, a, b)


def _by_value(request: _Request, bounds: _Bounds) -> tuple[View, View | None]:
    """Find all the eigenvalues, and keep the pairs that lie within the bounds."""
    a, b, lower, wants_vectors, _ = request
    if not isinstance(a, View):
        dtype = shapes.common_type("eigh", a.dtype, None if b is None else b.dtype)
        a = placement.place(common_backend("eigh", a=a, b=b), a, dtype)
        request = request._replace(a=a)
    if b is None and (done := eigh_interval.by_small_kernel(bounds, a, lower, wants_vectors)):
        return done
    return eigh_interval.chosen(bounds, *_by_index(request, None, bounds))


def _by_index(
    request: _Request, subset: object, bounds: _Bounds | None = None
) -> tuple[View, View | None]:
    """With `bounds`, the vectors of the eigenvalues outside them may be left with anything."""
    a, b, lower, wants_vectors, kind = request
    dtype = shapes.common_type("eigh", a.dtype, None if b is None else b.dtype)
    shape = _common_shape(a, b)
    chosen = _subset(subset, shape[-1])
    backend = common_backend("eigh", a=a, b=b)
    if b is None and subset is None and a.size and eigh_small.problem_for(backend, dtype, shape):
        source = batched.with_one_batch_axis(placement.place(backend, a, dtype))
        if done := eigh_small.diagonalise(source, lower, wants_vectors):
            return done
        del source  # The other routes need the room.

    work = matrices.column_major(backend, shape, dtype)
    adjoint = None
    if work.size and b is not None:
        adjoint = eigh_generalised.factor(b, lower, work)
        eigh_generalised.reduce(a, lower, adjoint, kind, work)
    if adjoint and (done := eigh_small.diagonalise(work, True, wants_vectors)):
        values, work = done[0], done[1] or work
    else:
        values = _in_place(request, adjoint, work, chosen, bounds)

    if len(chosen) < shape[-1]:
        offset = chosen.start * values.dtype.itemsize
        values = values.window((*shape[:-2], len(chosen)), values.strides, offset)
        work = _copy_of_columns(work, chosen) if wants_vectors else work
    if not wants_vectors:
        return values, None
    return values, eigh_generalised.transform_back(adjoint, kind, work) if adjoint else work


def _in_place(
    request: _Request, adjoint: View | None, work: View, chosen: range, bounds: _Bounds | None
) -> View:
    """Write the eigenvectors of the standard problem to `work`, and return the eigenvalues.

    With the `adjoint` of B's factor, `work` must already hold that problem.
    """
    a, _, lower, wants_vectors, kind = request
    values = device_copy.empty(backend_of(work), work.shape[:-1], BLAS_TYPES[work.dtype].real)
    if not work.size:
        return values
    load = partial(eigh_generalised.load, a, lower, adjoint, kind)
    scales = eigh_generalised.balance(kind, work) if adjoint else load(work)
    wanted = bounds if bounds and scales is None else chosen
    failed = eigh_routes.diagonalise(work, values, wants_vectors, load, wanted=wanted)
    if failed is not None:
        raise not_converged("eigh", matrices.batch_index(failed, work.shape[:-2]))
    if scales is not None:
        scaling.multiply(values, scales[..., None])
    return values


def _copy_of_columns(vectors: View, chosen: range) -> View:
    """Copy some vectors, so that the memory of the others can be freed."""
    kept = matrices.block(vectors, range(vectors.shape[-2]), chosen)
    return device_copy.duplicate(kept, order=matrices.result_order(kept.shape, kept.strides))
