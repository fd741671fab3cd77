"""The shapes and types that the operations on matrices take, and those of their results."""

from functools import lru_cache

import numpy as np

from gpulinalg._base.dtypes import COMPLEX64, DType, compute_type
from gpulinalg._base.layout import Shape, broadcast_shape
from gpulinalg._ops.checks import arguments


@lru_cache(maxsize=1024)
def common_type(routine: str, a: DType, b: DType | None, complex_scalar: bool = False) -> DType:
    types = [compute_type(f"{routine}: a", a)]
    if complex_scalar:
        types.append(COMPLEX64)
    if b is not None:
        types.append(compute_type(f"{routine}: b", b))
    return np.result_type(*types)


def require_matrix(routine: str, name: str, shape: Shape, square: bool = False) -> None:
    if len(shape) < 2 or (square and shape[-1] != shape[-2]):
        problem = f"{name} has shape {shape}, which is not {'square' if square else 'a matrix'}"
        fix = f"Pass an array of shape (..., {'n' if square else 'm'}, n)"
        raise arguments.refusal(routine, name, shape, problem, fix)


def common_batch(routine: str, a: Shape, b: Shape, name: str = "a") -> Shape:
    """Return the broadcast batch shape, given the whole shapes of two operands."""
    if a[:-2] == b[:-2]:
        return a[:-2]
    batch = broadcast_shape(a[:-2], b[:-2])
    if batch is None:
        problem = f"the batch shapes {a[:-2]} of {name} and {b[:-2]} of b do not broadcast"
        fix = "Matching batch axes must be equal, or 1"
        raise arguments.refusal(routine, "b", b, problem, fix)
    return batch


def solution_shape(routine: str, a: Shape, b: Shape, left: bool, name: str = "a") -> Shape:
    """Check the shapes of A X = B, or of X A = B if not `left`, and return the shape of X.

    As in NumPy, `b` is a vector only if it has one axis. `name` is that of A in messages.
    """
    require_matrix(routine, name, a, square=True)
    n = a[-1]
    axis, other_axis = (-2, -1) if left and len(b) > 1 else (-1, -2)
    if not b or b[axis] != n:
        lines = "rows" if left else "columns"
        fix = f"b must have {n} {lines if len(b) > 1 else 'elements'}"
        if len(b) > 1 and b[other_axis] == n:
            fix += ", or may be meant transposed"
        problem = f"{name} has shape {a} and b has shape {b}, which do not fit"
        raise arguments.refusal(routine, "b", b, problem, fix)
    return common_batch(routine, a, b, name) + b[-2:]
