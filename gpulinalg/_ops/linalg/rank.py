"""pinv and matrix_rank, which drop the singular values that are not over a cutoff."""

from functools import lru_cache
from math import inf

import numpy as np

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import FLOAT64, DType, is_single
from gpulinalg._base.layout import broadcast_shape
from gpulinalg._ops.arrays import matrices, placement, reductions
from gpulinalg._ops.arrays.elementwise import apply
from gpulinalg._ops.checks import arguments, shapes
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg._ops.linalg import svd
from gpulinalg._ops.linalg.products import product
from gpulinalg.errors import DTypeError

Tolerance = float | Operand | None  # An array has one for each matrix.
# In single precision, the default cutoff counts no more rows than this. With all of a million, it
# would drop every singular value under an eighth of the largest.
_MAX_SINGLE_PRECISION_ROWS = 256


@lru_cache(maxsize=1024)
def default_rcond(dtype: DType, m: int, n: int) -> float:
    """Return the relative cutoff of lstsq and pinv."""
    size = max(m, n)
    if is_single(dtype):
        size = min(size, max(min(m, n), _MAX_SINGLE_PRECISION_ROWS))
    return size * float(np.finfo(dtype).eps)


def over_cutoff(s: View, rtol: float | View) -> View:
    """Return the mask of the singular values that are over `rtol` times their largest."""
    largest = s.window((*s.shape[:-1], min(s.shape[-1], 1)), s.strides)
    return apply("greater", s, apply("multiply", largest, rtol))


def divide_rows(x: View, s: View, is_kept: View) -> None:
    """Divide each row by its singular value in place, or by Inf if that is dropped."""
    if not x.size:
        return
    divisors = matrices.with_axis(apply("where", is_kept, s, inf), -1)
    if x.dtype.kind == "c":  # A complex division would take 1 / s, which can overflow.
        x = x.retyped(s.dtype, (*x.shape, 2), (*x.strides, s.dtype.itemsize))
        divisors = matrices.with_axis(divisors, -1)
    apply("divide", x, divisors, out=x)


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
    rtol = default_rcond(dtype, *a.shape[-2:]) if rtol is None else rtol
    relative = _placed("pinv", "rtol", rtol, source)

    def finish(u: View, s: View, vh: View) -> View:
        divide_rows(vh if vh.size <= u.size else u.transposed(), s, over_cutoff(s, relative))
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
