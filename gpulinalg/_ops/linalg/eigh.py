"""The Hermitian eigenproblem, standard and generalised."""

from functools import partial

import numpy as np

from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import BLAS_TYPES, HostArray
from gpulinalg._ops.arrays import device_copy, matrices, placement
from gpulinalg._ops.checks import arguments, shapes
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg._ops.linalg import cholesky, eigh_solvers, scaling, trsm
from gpulinalg._ops.linalg.triangular_blas import Flags
from gpulinalg.errors import ConvergenceError

_LOWER, _UPPER = Flags(lower=True, unit=False), Flags(lower=False, unit=False)


def not_converged(routine: str, batch: tuple[int, ...]) -> ConvergenceError:
    message = f"{routine}: the iteration did not converge on {matrices.named('a', batch)}."
    return ConvergenceError(message, batch_index=batch or None)


def _subset(value: object, n: int) -> range:
    if value is None:
        return range(n)
    name, fix = "subset_by_index", f"Pass [first, last] with 0 <= first <= last <= {n - 1}"
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if not isinstance(value, (tuple, list, range)) or len(value) != 2:
        problem = f"{name}={arguments.shown(value)} is not a pair"
        raise arguments.refusal("eigh", name, value, problem, fix)
    first, last = (arguments.integer("eigh", name, end) for end in value)
    if not 0 <= first <= last < n:
        problem = f"{name}=[{first}, {last}] does not fit a matrix of size {n}"
        raise arguments.refusal("eigh", name, (first, last), problem, fix)
    return range(first, last + 1)


def eigh(
    a: Operand, b: Operand | None, lower: object, values_only: object, subset: object
) -> tuple[Operand, Operand | None]:
    lower = arguments.switch("eigh", "lower", lower)
    vectors = not arguments.switch("eigh", "eigvals_only", values_only)
    dtype = shapes.common_type("eigh", a.dtype, None if b is None else b.dtype)
    shapes.require_matrix("eigh", "a", a.shape, square=True)
    n, batch = a.shape[-1], a.shape[:-2]
    if b is not None:
        if b.shape[-2:] != (n, n):
            problem, fix = (
                f"a has shape {a.shape} and b has shape {b.shape}",
                f"b must be {n} x {n}",
            )
            raise arguments.refusal("eigh", "b", b.shape, problem, fix)
        batch = shapes.common_batch("eigh", a.shape, b.shape)
    chosen, backend = _subset(subset, n), common_backend("eigh", a=a, b=b)
    work = matrices.column_major(backend, (*batch, n, n), dtype)
    values = device_copy.empty(backend, (*batch, n), BLAS_TYPES[dtype].real)

    adjoint = None
    if work.size:
        if b is not None:
            factor = cholesky.factor("eigh", "b", placement.place(backend, b, dtype), lower)
            factor = device_copy.broadcast(factor, work.shape)
            adjoint = factor.adjoint() if lower else factor
        load = partial(_load, a, lower, adjoint)
        scales = load(work)
        if (failed := eigh_solvers.diagonalise(work, values, vectors, load)) is not None:
            raise not_converged("eigh", matrices.batch_index(failed, batch))
        if scales is not None:
            scaling.multiply(values, scales[..., None])

    if len(chosen) < n:
        offset = chosen.start * values.dtype.itemsize
        values = values.window((*batch, len(chosen)), values.strides, offset)
        if vectors:  # A copy, so that the other vectors' memory can go.
            kept = matrices.block(work, range(n), chosen)
            work = device_copy.duplicate(
                kept, order=matrices.result_order(kept.shape, kept.strides)
            )
    if vectors and adjoint:
        trsm.solve_from_left(adjoint, work, _UPPER)
    found = matrices.deliver(values, None, a, b)
    return found, matrices.deliver(work, None, a, b) if vectors else None


def _load(a: Operand, lower: bool, adjoint: View | None, work: View) -> HostArray | None:
    """Write the standard problem in the safe range, and return what it was divided by.

    With B = L L^H, that is the problem for L^-1 A L^-H. `adjoint` is L^H.
    """
    if adjoint is None:
        return scaling.load("eigh", work, placement.place(work.backend, a, work.dtype), lower)
    matrices.load_hermitian(work, a, lower)
    trsm.solve_from_left(adjoint.adjoint(), work, _LOWER)
    trsm.solve_from_right(1.0, adjoint, work, work, _UPPER)
    work.backend.mirror(work)  # Rounding leaves the two triangles unlike.
    return scaling.balance("eigh", work, "holds NaN or Inf, or overflows when b is divided out")
