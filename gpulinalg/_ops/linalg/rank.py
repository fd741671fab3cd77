"""pinv and matrix_rank, which drop the singular values that are not over a cutoff."""

from math import inf

import numpy as np

from gpulinalg._backends.seam.protocol import Backend, backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import FLOAT64, DType
from gpulinalg._base.layout import Shape, broadcast_shape
from gpulinalg._ops.arrays import device_copy, matrices, placement, reductions
from gpulinalg._ops.arrays.elementwise import apply
from gpulinalg._ops.checks import arguments, shapes
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg._ops.linalg import svd
from gpulinalg._ops.linalg.products import product
from gpulinalg.errors import DTypeError

Tolerance = float | Operand | None  # An array has one for each matrix.


def zeros(backend: Backend, shape: Shape, dtype: DType) -> View:
    result = device_copy.empty(backend, shape, dtype)
    device_copy.fill(result, 0)
    return result


def over_cutoff(s: View, rtol: float | View) -> View:
    """Return the mask of the singular values that are over `rtol` times their largest."""
    largest = s.window((*s.shape[:-1], min(s.shape[-1], 1)), s.strides)
    return apply("greater", s, apply("multiply", largest, rtol))


def divisors(s: View, is_kept: View) -> View:
    """Return the singular values as columns, with Inf for those that are dropped."""
    return matrices.with_axis(apply("where", is_kept, s, inf), -1)


def _placed(routine: str, name: str, given: Tolerance, a: View) -> float | View:
    """Check a tolerance, and return it in a form that broadcasts against the singular values."""
    if given is None:
        return max(a.shape[-2:]) * float(np.finfo(a.dtype).eps)
    if isinstance(given, (int, float)):
        return given
    if given.dtype.kind not in "iuf":
        raise DTypeError(f"{routine}: {name} has type {given.dtype}. Pass real numbers.")
    batch = a.shape[:-2]
    if broadcast_shape(given.shape, batch) != batch:
        problem = f"{name} has shape {given.shape}, and the batch has shape {batch}"
        fix = "Pass one number, or one for each matrix"
        raise arguments.refusal(routine, name, given.shape, problem, fix)
    return matrices.with_axis(placement.place(backend_of(a), given, FLOAT64), -1)


def pinv(a: Operand, rtol: Tolerance) -> Operand:
    dtype = shapes.common_type("pinv", a.dtype, None)
    shapes.require_matrix("pinv", "a", a.shape)
    source = placement.place(common_backend("pinv", a=a, rtol=rtol), a, dtype)
    relative = _placed("pinv", "rtol", rtol, source)

    def finish(u: View, s: View, vh: View) -> View:
        if vh.size:
            smaller = vh if vh.size <= u.size else u.transposed()
            apply("divide", smaller, divisors(s, over_cutoff(s, relative)), out=smaller)
        return product(vh.adjoint(), u.adjoint())

    return matrices.deliver(svd.with_factors("pinv", source, finish), None, a)


def matrix_rank(a: Operand, tol: Tolerance, rtol: Tolerance) -> Operand:
    if tol is not None and rtol is not None:
        problem = "tol and rtol are both given"
        raise arguments.refusal("matrix_rank", "rtol", None, problem, "Pass only one of them")
    dtype = shapes.common_type("matrix_rank", a.dtype, None)
    source = placement.place(common_backend("matrix_rank", a=a, tol=tol, rtol=rtol), a, dtype)
    while len(source.shape) < 2:  # As in NumPy, a vector or a number has rank 0 or 1.
        source = matrices.with_axis(source, -1)
    name, given = ("rtol", rtol) if tol is None else ("tol", tol)
    bound = _placed("matrix_rank", name, given, source)

    def count(s: View) -> View:
        is_kept = over_cutoff(s, bound) if tol is None else apply("greater", s, bound)
        return reductions.over_axes("count_nonzero", is_kept, -1)

    return matrices.deliver(svd.with_factors("matrix_rank", source, count, vectors=False), None, a)
